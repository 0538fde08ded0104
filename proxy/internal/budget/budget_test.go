package budget

import (
	"slices"
	"testing"
)

func newBudget() *Budget { return New(64<<20, func(int64) {}) }

func closed(turn <-chan struct{}) bool {
	select {
	case <-turn:
		return true
	default:
		return false
	}
}

// spend reserves shares until one has to wait, and returns those before it.
func spend(b *Budget) (shares []*Share, total int) {
	for {
		s := b.NewShare()
		bytes, _ := s.Reserve()
		if bytes == 0 {
			s.Release()
			return shares, total
		}
		shares, total = append(shares, s), total+bytes
	}
}

func TestSharesShrinkAndStayWithinTheBudget(t *testing.T) {
	shares, total := spend(newBudget())
	if first, last := shares[0].Bytes(), shares[len(shares)-1].Bytes(); first != MostShare || last != leastShare {
		t.Errorf("shares run from %d to %d bytes", first, last)
	}
	if total > replyBytes || len(shares) < smallBytes/leastShare {
		t.Errorf("%d shares took %d bytes", len(shares), total)
	}
}

func TestSharesWaitInTurn(t *testing.T) {
	b := newBudget()
	shares, _ := spend(b)
	first, quitter, second := b.NewShare(), b.NewShare(), b.NewShare()
	_, firstTurn := first.Reserve()
	quitter.Reserve()
	_, secondTurn := second.Reserve()
	quitter.Release()

	shares[len(shares)-1].Release()
	if bytes, _ := first.Reserve(); !closed(firstTurn) || closed(secondTurn) || bytes != leastShare {
		t.Fatalf("the first in line got %d bytes; the second's turn came: %v", bytes, closed(secondTurn))
	}
	shares[0].Fill(100, 1)
	if !closed(secondTurn) || second.Bytes() == 0 || quitter.Bytes() != 0 {
		t.Errorf("the second in line has %d bytes, and one that left it %d", second.Bytes(), quitter.Bytes())
	}
}

func TestOversizeReplyGoesOutAlone(t *testing.T) {
	b := newBudget()
	huge, next := b.NewShare(), b.NewShare()
	huge.Reserve()
	huge.Fill(3*replyBytes, 1)
	if bytes, _ := next.Reserve(); bytes != 0 || b.Waiting() != 1 {
		t.Errorf("%d bytes were free beside an oversize reply", bytes)
	}
	huge.Release()
	if next.Bytes() == 0 || b.Waiting() != 0 {
		t.Errorf("the next reply has %d bytes", next.Bytes())
	}
}

func TestSmallestShareFollowsTheSizeOfTasks(t *testing.T) {
	b := newBudget()
	sent := func(bytes int) {
		s := b.NewShare()
		s.Fill(bytes, 1)
		s.Release()
	}
	sent(1 << 20)
	shares, _ := spend(b)
	if len(shares) > replyBytes>>20 {
		t.Errorf("%d replies may each take a task of 1 MiB", len(shares))
	}
	for _, s := range shares {
		s.Release()
	}
	for range 30 {
		sent(100)
	}
	if shares, _ = spend(b); shares[len(shares)-1].Bytes() != leastShare {
		t.Error("the smallest share stayed large")
	}
}

func TestConnectionsBorrowFromTheBuffer(t *testing.T) {
	var mib []int64
	b := New(64<<20, func(bytes int64) { mib = append(mib, bytes>>20) })
	for _, n := range []int64{409, 1, -1, 1, -1, 9591, 10_000, -19_000, -1000} {
		if bytes := n * 5 << 10; n > 0 {
			b.Borrow(bytes)
		} else {
			b.Repay(-bytes)
		}
	}
	if want := []int64{62, 16, 60, 64}; !slices.Equal(mib, want) {
		t.Errorf("tasks were given %v MiB, want %v", mib, want)
	}
}
