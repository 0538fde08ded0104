//go:build kafka

package core

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// byKey holds each key's values in their order.
type byKey map[string][]string

func (b byKey) count() (n int) {
	for _, values := range b {
		n += len(values)
	}
	return n
}

func TestTwoGroupsSplitWhatKcatAndJavaWroteInEveryCodec(t *testing.T) {
	t.Parallel()
	cleanup := rig.New(t, 3)
	rest, topic := cleanup.Another(), cleanup.Topic
	keys := []string{topic + ".cleanup-nodes", topic + ".analyze-nodes", topic + ".process-events"}
	start := func(g *rig.Group, filter string) *rig.Sidecar {
		return rig.Start(t, rig.Options{Env: []string{
			"KEYFAN_BROKERS=" + strings.Join(g.Kafka.Brokers, ","), "TOPIC=" + topic, "GROUP_ID=" + g.Name, "PROCESS_KEY_FILTER=" + filter,
		}})
	}
	forCurl, forExec := start(cleanup, "cleanup-nodes"), start(rest, "not-cleanup-nodes")
	stopExec := execWorker(t, forExec)

	written := byKey{}
	random := rand.NewChaCha8([32]byte{})
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		for _, producer := range []*exec.Cmd{
			// The partitioner is Java's, so that a key stays on one partition.
			exec.CommandContext(t.Context(), "kcat", "-P", "-b", cleanup.Kafka.Brokers[0], "-t", topic, "-K", "\t", "-z", codec, "-X", "partitioner=murmur2_random", "-X", "linger.ms=200"),
			cleanup.Kafka.ToolCommand(t, "ConsoleProducer", "--topic", topic, "--compression-codec", codec, "--reader-property", "parse.key=true"),
		} {
			var lines bytes.Buffer
			for i := range 12 {
				noise := []byte("é\"\\<€>") // Java's tool reads text
				if producer.Args[0] == "kcat" {
					noise = make([]byte, 40)
					_, _ = random.Read(noise) // never fails
					noise = bytes.ReplaceAll(noise, []byte("\n"), []byte{0})
				}
				key, value := keys[i%len(keys)], fmt.Sprintf("%s %s %d %s %s", producer.Args[0], codec, i, noise, strings.Repeat("padding ", 40))
				written[key] = append(written[key], value)
				fmt.Fprintf(&lines, "%s\t%s\n", key, value)
			}
			producer.Stdin = &lines
			if out, err := producer.CombinedOutput(); err != nil {
				t.Fatalf("%s with %s: %v\n%s", producer.Args[0], codec, err, out)
			}
		}
	}
	requireCodecs(t, cleanup, written.count())

	gotCurl := curlWorker(t, forCurl, len(written[keys[0]]))
	rig.Eventually(t, "both groups to commit the ends", func() bool {
		ends, err := cleanup.Kafka.Admin(t).ListEndOffsets(t.Context(), topic)
		check(t, err)
		for partition, end := range ends[topic] {
			if cleanup.Commit(partition) != end.Offset || rest.Commit(partition) != end.Offset {
				return false
			}
		}
		return true
	})
	gotExec := stopExec()
	forCurl.None(quiet, rig.Pull{})
	if want := (byKey{keys[0]: written[keys[0]]}); !maps.EqualFunc(gotCurl, want, slices.Equal) {
		t.Errorf("curl got %q,\nwant %q", gotCurl, want)
	}
	if delete(written, keys[0]); !maps.EqualFunc(gotExec, written, slices.Equal) {
		t.Errorf("exec got %q,\nwant %q", gotExec, written)
	}
}

// requireCodecs checks that each producer did use each codec, as one may fall back on none.
func requireCodecs(t *testing.T, g *rig.Group, total int) {
	t.Helper()
	reader := g.Kafka.Client(t, kgo.ConsumeTopics(g.Topic))
	used := map[string]bool{}
	for seen := 0; seen < total; {
		fetches := reader.PollFetches(t.Context())
		check(t, fetches.Err())
		for _, r := range fetches.Records() {
			producer, _, _ := bytes.Cut(r.Value, []byte(" "))
			used[fmt.Sprintf("%s %d", producer, r.Attrs.CompressionType())] = true
			seen++
		}
	}
	if len(used) != 2*5 {
		t.Fatalf("the producers and codecs in the log are %v", used)
	}
}

// curlWorker pulls and acks n tasks, with one curl for each.
func curlWorker(t *testing.T, s *rig.Sidecar, n int) byKey {
	t.Helper()
	post := func(route string, body any) (reply rig.Reply) {
		encoded, err := json.Marshal(body)
		check(t, err)
		out, err := exec.Command("curl", curl(s.Socket, route, string(encoded))...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", route, err, out)
		}
		check(t, json.Unmarshal(out, &reply))
		return reply
	}
	got := byKey{}
	for range n {
		tasks := post("pull", rig.Pull{Wait: "1m"}).Tasks
		equal(t, "tasks", len(tasks), 1)
		got[tasks[0].Key] = append(got[tasks[0].Key], tasks[0].Value+string(tasks[0].ValueBase64))
		post("ack", rig.Fields{"ids": rig.IDs(tasks)})
	}
	return got
}

// execWorker starts keyfan exec. stop ends it and returns what its program got.
func execWorker(t *testing.T, s *rig.Sidecar) (stop func() byKey) {
	t.Helper()
	dir := t.TempDir()
	worker := exec.CommandContext(t.Context(), kafkatest.Binary(t), "exec", "--socket", s.Socket, "--parallel=4", "--",
		"sh", "-c", `base64 | tr -d '\n' >>"$0/$KEYFAN_TASK_KEY" && echo >>"$0/$KEYFAN_TASK_KEY"`, dir)
	var log bytes.Buffer
	worker.Stderr = &log
	check(t, worker.Start())
	return func() byKey {
		check(t, worker.Process.Signal(syscall.SIGTERM))
		if err := worker.Wait(); err != nil {
			t.Fatalf("keyfan exec: %v\n%s", err, &log)
		}
		files, err := os.ReadDir(dir)
		check(t, err)
		got := byKey{}
		for _, file := range files {
			lines, err := os.ReadFile(filepath.Join(dir, file.Name()))
			check(t, err)
			for _, line := range strings.Fields(string(lines)) {
				value, err := base64.StdEncoding.DecodeString(line)
				check(t, err)
				got[file.Name()] = append(got[file.Name()], string(value))
			}
		}
		return got
	}
}

func TestKafkasOwnToolDescribesTheGroup(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	g.Send(0, "key", "one", "two", "three")
	g.Send(1, "other", "one")
	first, second := g.Start(), g.Start()
	g.WaitSettled(2, first, second)
	first.Finish(2, rig.Pull{Key: "key"})
	first.Finish(1, rig.Pull{Key: "other"})
	g.WaitCommit(0, 2)
	g.WaitCommit(1, 1)

	out := g.Kafka.Tool(t, "consumer.group.ConsumerGroupCommand", "--describe", "--group", g.Name, "--timeout", "60000")
	table := strings.Join(strings.Fields(out), " ")
	offsets := []string{"0 2 3 1", "1 1 1 0"} // the partition, its commit, end and lag
	for _, s := range []*rig.Sidecar{first, second} {
		self := s.Self()
		contains(t, table, strings.Join([]string{g.Name, g.Topic, offsets[self.Partitions[0].Partition], self.ID, "/127.0.0.1", "keyfan-" + g.Name}, " "))
	}
}

func TestLogThatKafkaCompactedDeliversEachSurvivorOnce(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1, "cleanup.policy=compact", "compression.type=zstd", "segment.ms=100", "min.cleanable.dirty.ratio=0", "max.compaction.lag.ms=100")
	// Each call has a producer of its own, and Kafka keeps a producer's last
	// batch even when it is empty.
	spread(t, g, 50, 5, 8)
	g.Send(0, "once", "kept")
	spread(t, g, 100, 10, 8)
	const compacted = 151

	var survivors []int64
	rig.Eventually(t, "compaction", func() bool {
		roll := g.Record(0, "roll", "") // only a closed segment is compacted
		g.Kafka.Produce(t, roll)
		reader := g.Kafka.Client(t, kgo.ConsumeTopics(g.Topic))
		defer reader.Close()
		survivors = nil
		for last := int64(-1); last < roll.Offset; {
			fetches := reader.PollFetches(t.Context())
			check(t, fetches.Err())
			for _, r := range fetches.Records() {
				if last = r.Offset; last < compacted {
					survivors = append(survivors, last)
				}
			}
		}
		return len(survivors) == 11
	})
	end := g.Record(0, "roll", "")
	g.Kafka.Produce(t, end)

	s := g.Start("--exclude=roll")
	var got []int64
	for _, task := range s.Finish(len(survivors), rig.Pull{}) {
		got = append(got, task.Offset)
	}
	if slices.Sort(got); !slices.Equal(got, survivors) {
		t.Errorf("got the offsets %v, want %v", got, survivors)
	}
	s.None(quiet, rig.Pull{})
	g.WaitCommit(0, end.Offset+1)
	s.WaitMetric(0, "keyfan_offsets_lost_total")
	contains(t, s.Log(), "the topic is compacted")
}
