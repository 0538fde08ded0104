package ledger_test

import (
	"slices"

	"github.com/keyfan/keyfan/proxy/internal/buffer"
)

// disk is a spill in memory. A Ref is a pointer to an extent's data.
type disk struct {
	fails  func() bool // nil for never
	stored map[*[]byte]bool
	batch  []buffer.Job // taken and not finished

	loaded, failed int // extents
	written        int // bytes
}

func (w *world) free(ref any) []byte {
	data, _ := ref.(*[]byte)
	if !w.stored[data] {
		w.Fatal("an extent was freed twice")
	}
	delete(w.stored, data)
	return *data
}

func (w *world) takeJobs() {
	w.effects()
	unused, jobs, _ := w.buffer.TakeJobs(w.now)
	for _, ref := range unused {
		w.free(ref)
	}
	w.batch = jobs
	w.effects()
}

func (w *world) finishJobs() {
	for i := range w.batch {
		j := &w.batch[i]
		if j.Failed = w.fails != nil && w.fails(); j.Failed {
			w.failed++
			continue
		}
		data := slices.Concat(j.Pieces...)
		if old, ok := j.Ref.(*[]byte); ok {
			data = slices.Concat(w.free(old), data)
			if !j.Write {
				w.stored[old] = true
			}
		}
		if j.Write {
			w.stored[&data], j.Ref, w.written = true, &data, w.written+len(data)
		} else {
			j.Data, w.loaded = data, w.loaded+1
		}
	}
	w.buffer.Finish(w.batch)
	w.batch = nil
	w.effects()
}

// runDisk does jobs until there are none.
func (w *world) runDisk() {
	for round := 0; ; round++ {
		w.finishJobs()
		if w.takeJobs(); w.batch == nil && !w.buffer.WantsDisk() {
			return
		}
		if round > 1000+len(w.log) {
			w.Fatal("the buffer has jobs without end")
		}
	}
}
