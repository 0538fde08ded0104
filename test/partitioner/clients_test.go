//go:build kafka

package partitioner

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/IBM/sarama"

	"github.com/keyfan/keyfan/internal/kafka/partitioner"
	"github.com/keyfan/keyfan/test/rig"
)

// Each client writes a record for each key, with its default partitioner.
var clients = []struct {
	name, hash string
	write      func(w *world, keys []string)
}{
	{"java", "murmur2", func(w *world, keys []string) {
		pipe(w, keys, w.Kafka.ToolCommand(w.t, "ConsoleProducer", "--topic", w.Topic, "--property", "parse.key=true"))
	}},
	{"librdkafka", "crc32", func(w *world, keys []string) {
		pipe(w, keys, exec.CommandContext(w.t.Context(), "kcat", "-P", "-b", strings.Join(w.Kafka.Brokers, ","), "-t", w.Topic, "-K", "\t"))
	}},
	{"sarama", "fnv1a", func(w *world, keys []string) {
		config := sarama.NewConfig()
		config.Producer.Return.Successes = true
		producer, err := sarama.NewSyncProducer(w.Kafka.Brokers, config)
		check(w.t, err)
		defer producer.Close()
		var messages []*sarama.ProducerMessage
		for _, key := range keys {
			messages = append(messages, &sarama.ProducerMessage{Topic: w.Topic, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder("value")})
		}
		check(w.t, producer.SendMessages(messages))
	}},
}

func pipe(w *world, keys []string, producer *exec.Cmd) {
	w.t.Helper()
	producer.Stdin = strings.NewReader(strings.Join(keys, "\tvalue\n") + "\tvalue\n")
	if out, err := producer.CombinedOutput(); err != nil {
		w.t.Fatalf("%v:\n%s", err, out)
	}
}

func TestEachPartitionerFitsItsRealClient(t *testing.T) {
	t.Parallel()
	// Keys of many lengths, which end in bytes of either sign.
	keys := []string{own}
	for i := range 500 {
		keys = append(keys, fmt.Sprint(i, strings.Repeat("k", i%17), strings.Repeat("é", i%3)))
	}
	for _, client := range clients {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			client.write(w, keys)
			var survey struct {
				Records int
				Flag    string `json:"partitioner_flag"`
			}
			if w.Run("keys", "--json").JSON(&survey); survey.Records != len(keys) || survey.Flag != client.hash {
				t.Fatalf("the survey finds %+v", survey)
			}
			s := w.start(client.name, shortTrail)
			s.Finish(1, rig.Pull{})
			kind, err := partitioner.Parse(client.name)
			check(t, err)
			w.layout = kind.On(partitions)
			w.waitUnread(s)

			client.write(w, keys)
			s.Finish(1, rig.Pull{})
			w.waitNoLag()
			if strings.Contains(s.Log(), misplaced) || s.Self().SpotBytes == 0 {
				t.Error("want spot reads, and no misplaced record")
			}
		})
	}
}
