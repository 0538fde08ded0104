//go:build kafka

package fault

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/keyfan/keyfan/test/linktest"
	"github.com/keyfan/keyfan/test/rig"
)

// injector starts a fault every second or few, without waiting for the last to
// heal, unless both need the same target.
type injector struct {
	*world
	members []*pod
	// broker keeps two of the three brokers up.
	broker  sync.Mutex
	healing sync.WaitGroup
}

func (in *injector) run(count int) {
	defer in.healing.Wait()
	random := rand.New(rand.NewPCG(in.seed, 1<<33))
	between := func(low, high time.Duration) time.Duration {
		return low + time.Duration(random.Int64N(int64(high-low)))
	}
	round := slices.Clone(kinds)
	for n := 0; n < count && !in.t.Failed(); n++ {
		if n%len(round) == 0 {
			random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		}
		time.Sleep(between(s/2, 7*s/2))
		p := in.members[random.IntN(members)]
		switch kind := round[n%len(round)]; kind {
		case KillSidecar:
			in.kill(p, between(0, 2*s))
		case Pause:
			in.stop(kind, p, between(s/5, 3*s/2))
		case Freeze:
			in.stop(kind, p, between(rig.SessionTimeout+s, rig.SessionTimeout+4*s))
		case Terminate:
			in.inject(kind, p.name, &p.process, func(*Fault) { p.Restart() })
		case Join:
			in.join(members+n, between(3*s, 8*s))
		case KillBroker:
			// A slow machine restarts a broker in minutes. The other faults go on meanwhile.
			if broker, down := random.IntN(brokers), between(0, 4*s); in.broker.TryLock() {
				in.broker.Unlock()
				in.killBroker(broker, down)
			} else {
				in.kill(p, down/2)
			}
		case CutLink:
			length := between(s, 5*s)
			if n/len(round)%4 == 3 {
				length += lease
			}
			in.cut(p, []linktest.State{linktest.Cut, linktest.Frozen, linktest.Deaf}[random.IntN(3)], length)
		case KillWorker:
			victim := p.workers[random.IntN(workers)]
			in.inject(kind, p.name, new(sync.Mutex), func(*Fault) { victim.doomed.Store(true) })
		}
	}
}

// inject waits for the target, then runs a fault and its cure in the background.
func (in *injector) inject(kind Kind, name string, target *sync.Mutex, do func(*Fault)) {
	target.Lock()
	in.healing.Go(func() {
		defer target.Unlock()
		f := Fault{Kind: kind, Target: name, From: in.now()}
		do(&f)
		f.To = in.now()
		in.note(func(h *History) { h.Faults = append(h.Faults, f) })
	})
}

func (in *injector) kill(p *pod, down time.Duration) {
	in.inject(KillSidecar, p.name, &p.process, func(f *Fault) {
		if !p.Running() {
			in.t.Errorf("%s had exited by itself", p.name)
		}
		p.Kill()
		f.From = in.now()
		f.Crashed = in.orphans(p)
		time.Sleep(f.From + down - in.now())
		p.Restart()
	})
}

func (in *injector) stop(kind Kind, p *pod, length time.Duration) {
	in.inject(kind, p.name, &p.process, func(f *Fault) {
		p.Signal(syscall.SIGSTOP)
		time.Sleep(20 * time.Millisecond) // A signal takes a moment to stop every thread.
		if f.From = in.now(); kind == Freeze {
			f.Crashed = in.orphans(p)
		}
		time.Sleep(f.From + length - in.now())
		p.Signal(syscall.SIGCONT)
	})
}

func (in *injector) join(number int, stay time.Duration) {
	in.inject(Join, fmt.Sprint("pod-", number), new(sync.Mutex), func(*Fault) {
		p := in.startPod(number)
		time.Sleep(stay)
		p.Run("drain", "--wait").OK()
		p.stopWorkers()
		p.gone.Store(true)
		p.Stop()
	})
}

func (in *injector) killBroker(broker int, down time.Duration) {
	in.inject(KillBroker, fmt.Sprint("broker ", broker), &in.broker, func(*Fault) {
		in.group.Kafka.Kill(broker)
		time.Sleep(down)
		in.group.Kafka.Restart(in.t, broker)
		// Losing another broker before this one has caught up would be two faults.
		admin := in.group.Kafka.Admin(in.t)
		defer admin.Close()
		rig.Eventually(in.t, "every replica to be in sync", func() bool {
			topics, err := admin.ListTopicsWithInternal(in.t.Context())
			inSync := err == nil
			for _, topic := range topics {
				for _, partition := range topic.Partitions {
					inSync = inSync && len(partition.ISR) == brokers
				}
			}
			return inSync
		})
	})
}

// cut breaks the links of all peers to one member.
func (in *injector) cut(p *pod, state linktest.State, length time.Duration) {
	in.inject(CutLink, p.name, &p.network, func(*Fault) {
		p.link.Set(state)
		time.Sleep(length)
		p.link.Set(linktest.Up)
	})
}
