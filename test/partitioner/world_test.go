//go:build kafka

package partitioner

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/kafka/partitioner"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

const (
	partitions = 12
	// own is the group's key. The partitioners all put it on different partitions.
	own = "kubernetes.cleanup-nodes"
	// trail is for the tests that need commits to move.
	trail      = 2 * time.Second
	shortTrail = "--partitioner-trail=2s"
	misplaced  = "a record is not where --partitioner puts it"
)

func TestMain(m *testing.M) {
	kafkatest.RunAtOnce(8)
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a topic, a producer, and a group that is owed each record of its key once.
type world struct {
	*rig.Group
	t      *testing.T
	client *kgo.Client
	layout partitioner.Layout // the producer's

	others int             // the keys made up so far
	bytes  int             // of all keys and values
	owed   map[string]bool // by partition and offset
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{Group: rig.New(t, partitions), t: t, layout: partitioner.Murmur2.On(partitions), owed: map[string]bool{}}
	w.connect()
	return w
}

// connect makes a producer with the batch size and compression of Java's.
func (w *world) connect() {
	w.client = w.Kafka.Client(w.t, kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(16<<10), kgo.ProducerBatchCompression(kgo.NoCompression()))
}

func (w *world) start(name string, args ...string) *rig.Sidecar {
	w.t.Helper()
	return w.Start(append([]string{"--keys=" + own, "--partitioner=" + name}, args...)...)
}

// settled starts members with the producer's partitioner, and waits until they
// read only one partition.
func (w *world) settled(members int, args ...string) (group []*rig.Sidecar) {
	w.t.Helper()
	for range members {
		group = append(group, w.start("murmur2", args...))
	}
	w.WaitSettled(partitions, group...)
	w.busy(200)
	w.finish(group[0])
	w.waitUnread(group[0])
	return group
}

// waitUnread waits until only the home is read. A fetch that began before that still
// brings the others' next records, so it ends that fetch with a task.
func (w *world) waitUnread(s *rig.Sidecar) {
	w.t.Helper()
	w.waitAllButOne(s, status.PlacementUnread)
	w.write(own)
	w.finish(s)
}

// write sends a record of 1 kB for each key.
func (w *world) write(keys ...string) {
	w.t.Helper()
	value := make([]byte, 1000)
	records := make([]*kgo.Record, len(keys))
	for i, key := range keys {
		records[i] = &kgo.Record{Topic: w.Topic, Partition: w.layout.Place([]byte(key)), Key: []byte(key), Value: value}
	}
	check(w.t, w.client.ProduceSync(w.t.Context(), records...).FirstErr())
	for _, r := range records {
		if w.bytes += len(r.Key) + len(r.Value); string(r.Key) == own {
			w.owed[fmt.Sprint(r.Partition, "/", r.Offset)] = true
		}
	}
}

// busy writes n records. One in 200 is the group's, and each other has a new key.
func (w *world) busy(n int) {
	w.t.Helper()
	keys := make([]string, n)
	for i := range keys {
		if keys[i] = own; i%200 != 0 {
			keys[i] = "other-" + strconv.Itoa(w.others)
			w.others++
		}
	}
	w.write(keys...)
}

// finish requires exactly the tasks that are owed, and acks them.
func (w *world) finish(s *rig.Sidecar) {
	w.t.Helper()
	for _, task := range s.Finish(len(w.owed), rig.Pull{}) {
		at := fmt.Sprint(task.Partition, "/", task.Offset)
		if !w.owed[at] {
			w.t.Fatalf("%v is not owed", task)
		}
		delete(w.owed, at)
	}
}

// waitAllButOne waits until the group has one home, and all other partitions have a placement.
func (w *world) waitAllButOne(s *rig.Sidecar, placement string) {
	w.t.Helper()
	rig.Eventually(w.t, "all partitions but one to be "+placement, func() bool {
		counts := map[string]int{}
		for _, m := range s.Status().Members {
			for _, p := range m.Partitions {
				counts[p.Placement]++
			}
		}
		return counts[status.PlacementHome] == 1 && counts[placement] == w.layout.Size()-1
	})
}

// ends has each partition's end, exclusive.
func (w *world) ends() map[int32]int64 {
	w.t.Helper()
	listed, err := kadm.NewClient(w.client).ListEndOffsets(w.t.Context(), w.Topic)
	check(w.t, err)
	check(w.t, listed.Error())
	ends := map[int32]int64{}
	for index, end := range listed[w.Topic] {
		ends[index] = end.Offset
	}
	return ends
}

// reached counts the partitions whose commit is at or past an offset.
func (w *world) reached(offsets map[int32]int64) (n int) {
	w.t.Helper()
	for index, commit := range w.Kafka.Committed(w.t, w.Name, w.Topic) {
		if offset, ok := offsets[index]; ok && commit.At >= offset {
			n++
		}
	}
	return n
}

// waitNoLag waits until every commit is at its partition's end.
func (w *world) waitNoLag() {
	w.t.Helper()
	ends := w.ends()
	rig.Eventually(w.t, "the commits to reach the ends", func() bool { return w.reached(ends) == len(ends) })
}
