package group

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
	"github.com/keyfan/keyfan/test/kafkatest"
)

func TestMain(m *testing.M) {
	kafkatest.RunAtOnce(16)
	goleak.VerifyTestMain(m)
}

// fleet is the members of one group. It fails the test where two of them are
// fresh owners of one partition.
type fleet struct {
	*kafkatest.Cluster
	t            *testing.T
	group, topic string

	mu   sync.Mutex // guards the pods too
	pods []*pod
}

// pod is a member and its handler.
type pod struct {
	*Member
	fleet      *fleet
	stop       func() error
	freshUntil *atomic.Pointer[time.Time] // as last published

	owned   []Partition
	revoked []Partition
	lost    int
	view    View
	revoke  func(context.Context, []Partition) // replaces the commit of lastOffset
}

const lastOffset = 99

func newFleet(t *testing.T, c *kafkatest.Cluster, partitions int) *fleet {
	f := &fleet{Cluster: c, t: t, group: c.Group(t), topic: kafkatest.Name("topic")}
	if partitions > 0 {
		c.CreateTopic(t, f.topic, partitions)
	}
	return f
}

func sharedFleet(t *testing.T, partitions int) *fleet {
	t.Parallel()
	return newFleet(t, kafkatest.Shared(t), partitions)
}

func (f *fleet) start(options ...func(*Config)) *pod {
	client, err := wire.New(wire.Config{Brokers: f.Brokers})
	if err != nil {
		f.t.Fatal(err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	n := len(f.pods)
	p := &pod{fleet: f, freshUntil: new(atomic.Pointer[time.Time])}
	p.freshUntil.Store(new(time.Time))
	cfg := Config{
		Client: client, Group: f.group, Topic: f.topic, SessionTimeout: time.Minute, Handler: p, Changed: p.setView,
		FreshUntil: func(t time.Time) { p.freshUntil.Store(&t) },
		Self:       Peer{Name: fmt.Sprint("pod", n), Address: fmt.Sprint("127.0.0.1:", n), Fingerprint: [32]byte{byte(n)}},
		Log:        slog.New(slog.NewTextHandler(f.t.Output(), nil)).With("pod", n),
	}
	cfg.Trouble = trouble.NewBoard(cfg.Log)
	for _, option := range options {
		option(&cfg)
	}
	p.Member = New(cfg)
	f.pods = append(f.pods, p)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- p.Run(ctx) }()
	p.stop = sync.OnceValue(func() error {
		cancel()
		defer client.Close()
		return <-done
	})
	f.t.Cleanup(func() {
		if err := p.stop(); err != nil {
			f.t.Error(err)
		}
	})
	return p
}

func session(d time.Duration) func(*Config) { return func(c *Config) { c.SessionTimeout = d } }

func (f *fleet) until(what string, done func() bool) {
	f.t.Helper()
	kafkatest.Eventually(f.t, what, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return done()
	})
}

// settle waits until the group is these pods, and they own the counts in any order.
func (f *fleet) settle(pods []*pod, counts ...int) {
	f.t.Helper()
	slices.Sort(counts)
	f.until(fmt.Sprint("the shares ", counts), func() bool {
		var got []int
		for _, p := range pods {
			if p.Report().State != status.Joined || len(p.view.Members) != len(pods) || p.term.Load().standing().moving ||
				p.view.Generation != pods[0].view.Generation {
				return false
			}
			got = append(got, len(p.owned))
		}
		slices.Sort(got)
		return slices.Equal(got, counts)
	})
}

// expel removes a member from the group behind its back.
func (f *fleet) expel(p *pod) {
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.Members = f.group, []kmsg.LeaveGroupRequestMember{{MemberID: p.Report().ID}}
	resp, err := req.RequestWith(f.t.Context(), f.Client(f.t))
	if err != nil || resp.ErrorCode != 0 || resp.Members[0].ErrorCode != 0 {
		f.t.Fatalf("expel: %+v, %v", resp, err)
	}
}

func (f *fleet) committed(partition int32) kadm.Offset {
	return f.Committed(f.t, f.group, f.topic)[partition]
}

func (p *pod) Fresh(now time.Time) bool { return now.Before(*p.freshUntil.Load()) }

func (p *pod) problems() string { return strings.Join(p.cfg.Trouble.List(), "; ") }

func (p *pod) waitForProblem(text string) {
	p.fleet.t.Helper()
	p.fleet.until("a problem with "+text, func() bool { return strings.Contains(p.problems(), text) })
}

// seen copies what the handler has been told.
func (p *pod) seen() pod {
	p.fleet.mu.Lock()
	defer p.fleet.mu.Unlock()
	return pod{owned: slices.Clone(p.owned), revoked: slices.Clone(p.revoked), lost: p.lost, view: p.view}
}

func (p *pod) onRevoke(revoke func(context.Context, []Partition)) {
	p.fleet.mu.Lock()
	defer p.fleet.mu.Unlock()
	p.revoke = revoke
}

func (p *pod) commit(ctx context.Context, part Partition, offset int64) error {
	return p.Commit(ctx, []wire.Commit{{Topic: part.Topic, Partition: part.Partition, Offset: offset, Epoch: -1}})[0]
}

func (p *pod) mustCommit(part Partition, offset int64) {
	t := p.fleet.t
	t.Helper()
	if err := p.commit(t.Context(), part, offset); err != nil {
		t.Fatalf("commit %d to %v: %v", offset, part, err)
	}
}

func (p *pod) Assigned(parts []Partition) {
	p.fleet.mu.Lock()
	defer p.fleet.mu.Unlock()
	for _, other := range p.fleet.pods {
		for _, part := range parts {
			if slices.Contains(other.owned, part) && (other == p || other.Fresh(time.Now())) {
				p.fleet.t.Errorf("%s got %v, which %s still owns", p.cfg.Self.Name, part, other.cfg.Self.Name)
			}
		}
	}
	p.owned = append(p.owned, parts...)
}

func (p *pod) Revoke(ctx context.Context, parts []Partition) {
	p.fleet.mu.Lock()
	revoke := p.revoke
	p.fleet.mu.Unlock()
	if revoke != nil {
		revoke(ctx, parts)
	} else {
		for _, part := range parts {
			if err := p.commit(ctx, part, lastOffset); err != nil {
				p.cfg.Log.Info("the last commit failed", "error", err) // tests read the offsets
			}
		}
	}
	p.fleet.mu.Lock()
	defer p.fleet.mu.Unlock()
	p.revoked = append(p.revoked, parts...)
	p.owned = slices.DeleteFunc(p.owned, func(part Partition) bool { return slices.Contains(parts, part) })
}

func (p *pod) Lost() {
	p.fleet.mu.Lock()
	defer p.fleet.mu.Unlock()
	p.owned = nil
	p.lost++
}

func (p *pod) setView(view View) {
	p.fleet.mu.Lock()
	defer p.fleet.mu.Unlock()
	p.view = view
}
