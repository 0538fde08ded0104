//go:build !race

package dispatch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

// Blocks and batches are allocated, each for many tasks.
func TestDeliveringAllocatesNothingForEachTask(t *testing.T) {
	const tasks = 5000
	for _, keys := range []int{1, 100, 1000, tasks} {
		r := newRig(t, 1, func(cfg *Config) { cfg.Buffer, cfg.Streams[0].Concurrency = 64<<20, 100 })
		var names strings.Builder
		for i := range tasks {
			fmt.Fprint(&names, " a", i%keys)
		}
		p, c := r.parts[0], records(0, names.String())
		ack := work.Settle{Verb: work.Ack}
		allocs := testing.AllocsPerRun(10, func() {
			from, _ := p.Frontier()
			for i := range c.Matches {
				m := &c.Matches[i]
				m.Offset, m.Value = from.Offset+int64(i), m.Value[:200]
			}
			c.Next = from.Offset + tasks
			p.Append(from, c)
			for left := tasks; left > 0; left -= len(ack.IDs) {
				taken, _ := r.Take(t.Context(), work.Take{Max: 100})
				if ack.IDs = ack.IDs[:0]; len(taken) == 0 {
					t.Fatalf("%d tasks did not come", left)
				}
				for i := range taken {
					ack.IDs = append(ack.IDs, taken[i].ID)
				}
				work.Recycle(taken)
				_, _ = r.Settle(t.Context(), ack)
			}
		})
		if t.Logf("%d keys: %.3f allocations a task", keys, allocs/tasks); allocs > tasks/10 {
			t.Errorf("with %d keys, %d tasks took %v allocations", keys, tasks, allocs)
		}
	}
}
