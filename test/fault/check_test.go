package fault

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

const s = time.Second

// run is a delivery of clean's record at offset, held from got to stopped.
func run(offset int64, got, stopped Time, outcome Outcome) Run {
	return Run{
		Place: Place{0, offset}, Key: []string{"a", "a", "other", "w", "w", "w"}[offset], Value: fmt.Sprint(offset),
		Asked: got, Got: got, Renewed: max(got, stopped-s), Stopped: stopped, Answered: stopped,
		Outcome: outcome, Finished: outcome == Acked,
	}
}

// clean has an ordered key, a key of another group and a key with concurrency 2.
func clean() History {
	h := History{Lease: 15 * s, SessionTimeout: 6 * s, Runs: []Run{
		run(0, 10*s, 20*s, Acked), run(1, 21*s, 30*s, Acked),
		run(3, 10*s, 20*s, Acked), run(4, 11*s, 30*s, Acked), run(5, 21*s, 22*s, Acked),
	}}
	for offset, concurrency := range []int{1, 1, 0, 2, 2, 2} {
		r := run(int64(offset), 0, 0, Acked)
		h.Records = append(h.Records, Record{r.Place, r.Key, r.Value, concurrency})
	}
	return h
}

func crash(at Time, partition int32) Fault {
	return Fault{Kind: KillSidecar, From: at, To: at + s, Crashed: []int32{partition}}
}

func TestCheckerCatchesEachPlantedFault(t *testing.T) {
	again := func(h *History, faults ...Fault) {
		h.Runs, h.Faults = append(h.Runs, run(1, 50*s, 51*s, Acked)), faults
	}
	lapsed := run(1, 21*s, 49*s, Refused)
	lapsed.Renewed = 30 * s
	for _, c := range []struct {
		name  string
		plant func(*History)
		want  Breach // empty where the promises allow it
	}{
		{"nothing", func(*History) {}, ""},
		{"a task that never came", func(h *History) { h.Runs = slices.Delete(h.Runs, 1, 2) }, Lost},
		{"a nacked task that never came again", func(h *History) { h.Runs[1] = run(1, 21*s, 30*s, Nacked) }, Lost},
		{"another group's key", func(h *History) { h.Runs = append(h.Runs, run(2, s, 2*s, Acked)) }, Foreign},
		{"a value that Kafka does not have", func(h *History) { again(h); h.Runs[5].Value = "x" }, Foreign},
		{"a key's tasks swapped", func(h *History) { h.Runs[1] = run(1, s, 2*s, Acked) }, Order},
		{"a task that passes a retry", func(h *History) {
			h.Runs[0] = run(0, 10*s, 20*s, Nacked)
			h.Runs = append(h.Runs, run(0, 40*s, 41*s, Acked))
		}, Order},
		{"a key over its concurrency", func(h *History) { h.Runs[4] = run(5, 12*s, 13*s, Acked) }, Overlap},
		{"two workers on one task", func(h *History) { h.Runs = append(h.Runs, run(3, 5*s, 10*s+s/2, Nacked)) }, Overlap},
		{"a dead worker's task before its lease ended", func(h *History) { h.Runs = append(h.Runs, run(0, s, 2*s, Died)) }, Overlap},
		{"a dead worker's task after its lease", func(h *History) { h.Runs[1] = run(1, 21*s, 22*s, Died); again(h) }, ""},
		{"an overlap with a task handed out as its owner crashed", func(h *History) {
			h.Runs, h.Faults = append(h.Runs, run(0, s, 11*s, Refused)), []Fault{crash(2*s, 0)}
		}, ""},
		{"a repeat with no fault", func(h *History) { again(h) }, Repeat},
		{"a repeat after SIGTERM", func(h *History) { again(h, Fault{Kind: Terminate, From: 31 * s, To: 32 * s}) }, Repeat},
		{"a repeat after another owner's crash", func(h *History) { again(h, crash(31*s, 1)) }, Repeat},
		{"a repeat of an ack long before a crash", func(h *History) { again(h, crash(40*s, 0)) }, Repeat},
		{"a repeat of an ack after a crash", func(h *History) { again(h, crash(29*s, 0)) }, Repeat},
		{"a repeat of a sync ack", func(h *History) { h.Runs[1].Sync = true; again(h, crash(31*s, 0)) }, Repeat},
		{"a repeat of a sync ack for a task handed out as its owner crashed", func(h *History) {
			h.Runs[1] = run(1, 29*s, 30*s, Acked)
			h.Runs[1].Sync = true
			again(h, crash(31*s, 0))
		}, Repeat},
		{"the same before that ack was answered", func(h *History) {
			h.Runs[1] = run(1, 39*s, 40*s, Acked)
			h.Runs[1].Sync, h.Runs[1].Answered = true, 52*s
			again(h, crash(41*s, 0))
		}, ""},
		{"a repeat of an ack just before a crash", func(h *History) { again(h, crash(31*s, 0)) }, ""},
		{"a repeat of an ack that Kafka was down for", func(h *History) {
			again(h, Fault{Kind: KillBroker, From: 29 * s, To: 45 * s}, crash(40*s, 0))
		}, ""},
		{"a repeat of an ack that waited for a dead leader", func(h *History) {
			h.Stalls = []Span{{29 * s, 35 * s}}
			again(h, crash(25*s, 1), crash(34*s, 0))
		}, ""},
		{"a repeat of an ack that waited for a live leader", func(h *History) {
			h.Stalls = []Span{{29 * s, 35 * s}}
			again(h, crash(34*s, 0))
		}, Repeat},
		{"a lease taken from a live worker", func(h *History) { h.Runs[1] = run(1, 21*s, 30*s, Refused); again(h, crash(28*s, 0)) }, Repeat},
		{"a lease that one crash let run out", func(h *History) { h.Runs[1] = lapsed; again(h, crash(31*s, 0)) }, Repeat},
		{"an ack that a cut link held up past the lease", func(h *History) {
			h.Runs[1].Answered = 52 * s
			again(h, Fault{Kind: CutLink, From: 29 * s, To: 51 * s})
		}, ""},
		{"an ack that nothing held up past the lease", func(h *History) { h.Runs[1].Answered = 52 * s; again(h) }, Repeat},
		{"a lease that a cut link let run out", func(h *History) {
			h.Runs[1] = lapsed
			again(h, Fault{Kind: CutLink, From: 31 * s, To: 48 * s})
		}, ""},
	} {
		h := clean()
		c.plant(&h)
		got := Check(h).Violations
		if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || got[0].Breach != c.want) {
			t.Errorf("%s: got %v, want %q", c.name, got, c.want)
		}
	}
}
