package dispatch

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/spill"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// faultyFile is a spill whose reads and writes first call fault.
type faultyFile struct {
	*spill.File
	mu    sync.Mutex
	fault func(write bool) error
}

func (f *faultyFile) set(fault func(write bool) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = fault
}

func (f *faultyFile) try(write bool) error {
	f.mu.Lock()
	fault := f.fault
	if f.mu.Unlock(); fault == nil {
		return nil
	}
	return fault(write)
}

func (f *faultyFile) Write(items ...[][]byte) ([]*spill.Ref, error) {
	if err := f.try(true); err != nil {
		return nil, err
	}
	return f.File.Write(items...)
}

func (f *faultyFile) Read(ref *spill.Ref) ([]byte, error) {
	if err := f.try(false); err != nil {
		return nil, err
	}
	return f.File.Read(ref)
}

func openFile(t *testing.T) *faultyFile {
	file, err := spill.Open(t.TempDir(), 64<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return &faultyFile{File: file}
}

// kafka is the log of the first partition. It serves catch-up reads until the test ends.
type kafka struct {
	mu     sync.Mutex
	log    []batch.Match
	reread int
}

func (r *rig) serveCatchUp() *kafka {
	k, p, wanted := new(kafka), r.parts[0], make(chan struct{}, 1)
	p.NotifyCatchUp(wanted)
	go func() {
		for r.Context().Err() == nil {
			if read, ok := p.BeginCatchUp(); ok {
				p.Refill(read.From, k.read(read.From.Offset))
				p.EndCatchUp(read.From)
				continue
			}
			select {
			case <-wanted:
				_ = r.pause(time.Millisecond) // the loop ends with the test
			case <-r.Context().Done():
			}
		}
	}()
	return k
}

func (k *kafka) read(from int64) batch.Chunk {
	k.mu.Lock()
	defer k.mu.Unlock()
	to := min(from+30, int64(len(k.log)))
	k.reread += int(to - from)
	return batch.Chunk{Matches: k.log[from:to], Next: to}
}

func (k *kafka) rereads() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.reread
}

func (k *kafka) produce(r *rig, keys string) {
	k.mu.Lock()
	k.log = append(k.log, records(int64(len(k.log)), keys).Matches...)
	k.mu.Unlock()
	r.scan(0, keys)
}

// await is a pull that waits for one task.
func (r *rig) await(stream string, key []byte, patience time.Duration) work.Task {
	r.Helper()
	ready, stop := r.Watch(work.Want{Stream: stream, Key: key})
	defer stop()
	for deadline := time.After(patience); ; {
		select {
		case <-ready:
		case <-deadline:
			r.Fatalf("no task of stream %q and key %q came in %v", stream, key, patience)
		}
		if tasks, _ := r.Take(r.Context(), work.Take{Want: work.Want{Stream: stream, Key: key}, Max: 1}); len(tasks) > 0 {
			return tasks[0]
		}
	}
}

func (r *rig) spillStatus() (m status.Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.describeSpill(&m)
	return m
}

func TestAFaultyDiskLosesNothingKeepsOrderAndStopsNobody(t *testing.T) {
	const backlog = 1000
	broken := errors.New("input/output error")
	for _, c := range []struct {
		name    string
		fault   func(r *rig, write bool) error
		problem string
	}{
		{"sound", func(*rig, bool) error { return nil }, ""},
		{"full", func(_ *rig, write bool) error { return map[bool]error{true: broken}[write] }, broken.Error()},
		{"damaged", func(_ *rig, write bool) error { return map[bool]error{false: broken}[write] }, broken.Error()},
		{"gone", func(*rig, bool) error { return broken }, broken.Error()},
		{"slow", func(r *rig, _ bool) error { return r.pause(3 * time.Second) }, errSlowDisk.Error()},
		{"stuck", func(r *rig, _ bool) error { return r.pause(time.Hour) }, errSlowDisk.Error()},
	} {
		t.Run(c.name, func(t *testing.T) {
			file, log := openFile(t), new(bytes.Buffer)
			run(t, func(cfg *Config) {
				cfg.Buffer, cfg.Spill, cfg.Log = 256<<10, file, slog.New(slog.NewTextHandler(log, nil))
			}, func(r *rig) {
				k := r.serveCatchUp()
				k.produce(r, strings.Repeat("a ", backlog/2)+"b")
				r.ack(r.await("b", nil, time.Second))
				if synctest.Wait(); r.spillStatus().SpillBytes == 0 {
					t.Fatal("nothing was spilled")
				}
				file.set(func(write bool) error { return c.fault(r, write) })
				k.produce(r, strings.Repeat("a ", backlog/2)+"b")
				r.ack(r.await("b", nil, 5*time.Second))
				var offsets []int64
				for range backlog {
					task := r.await("a", nil, 15*time.Second)
					offsets = append(offsets, task.Offset)
					r.ack(task)
				}
				if !slices.IsSorted(offsets) || len(slices.Compact(offsets)) != backlog {
					t.Errorf("the tasks came as %v", offsets)
				}
				m, faults := r.spillStatus(), min(len(c.problem), 1)
				if m.SpillProblem != c.problem || m.SpillBytes != 0 || min(int(m.SpillFailures), 1) != faults || min(k.rereads(), 1) != faults {
					t.Errorf("the status is %+v, and %d records were read again", m, k.rereads())
				}
				if strings.Count(log.String(), "the spill failed") != faults {
					t.Errorf("the log says:\n%s", log)
				}
			})
		})
	}
}

func (r *rig) pause(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-r.Context().Done():
		return r.Context().Err()
	}
}

func TestADiskThatWorksAgainIsUsedAgain(t *testing.T) {
	file := openFile(t)
	file.set(func(bool) error { return errors.New("no space left on device") })
	run(t, func(cfg *Config) { cfg.Buffer, cfg.Spill = 256<<10, file }, func(r *rig) {
		k := r.serveCatchUp()
		k.produce(r, strings.Repeat("a ", 1000)+"b")
		r.ack(r.await("b", nil, time.Second))
		if m := r.spillStatus(); m.SpillProblem == "" || m.SpillBytes != 0 {
			t.Fatalf("with a full disk the status is %+v", m)
		}
		file.set(nil)
		time.Sleep(diskRest + 5*time.Second)
		if m := r.spillStatus(); m.SpillProblem != "" || m.SpillBytes == 0 {
			t.Errorf("once the disk works the status is %+v", m)
		}
	})
}

func TestAPullByKeyPassesMoreKeysThanFitInMemory(t *testing.T) {
	var others strings.Builder
	for i := range 2000 {
		fmt.Fprint(&others, "a", i, " ")
	}
	for _, spilling := range []bool{false, true} {
		file := openFile(t)
		run(t, func(cfg *Config) {
			if cfg.Buffer = 1 << 20; spilling {
				cfg.Spill = file
			}
		}, func(r *rig) {
			k, key := r.serveCatchUp(), []byte("a-named")
			k.produce(r, others.String()+"a-named "+others.String()+"a-named")
			_, _ = r.Take(r.Context(), work.Take{Want: work.Want{Key: []byte("z-no-stream")}, Max: 1})
			if time.Sleep(time.Second); k.rereads() > 0 {
				t.Errorf("%d records were read again for a key of no stream", k.rereads())
			}
			for _, want := range []int64{2000, 4001} {
				task := r.await("a", key, 5*time.Second)
				if r.ack(task); task.Offset != want {
					t.Fatalf("offset %d came, want %d", task.Offset, want)
				}
			}
			reread := k.rereads()
			k.produce(r, others.String()+"a-named")
			if r.ack(r.await("a", key, time.Second)); k.rereads() != reread {
				t.Errorf("%d records were read again for a new task of the key", k.rereads()-reread)
			}
			for range 6000 {
				task := r.await("a", nil, 5*time.Second)
				if r.ack(task); bytes.Equal(task.Key, key) {
					t.Fatalf("offset %d came twice", task.Offset)
				}
			}
			r.expect(1, "")
		})
	}
}
