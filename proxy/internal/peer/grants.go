package peer

import (
	"sync"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

// abandonFor is how long a claimant tries to say that a reply never came, and
// so how long an owner remembers what was in it.
const abandonFor = 2 * time.Minute

// grants remembers the leases in each reply that is not yet known to have
// arrived. A claimant whose link broke has no ids, only the name of its claim.
type grants struct {
	mu     sync.Mutex
	claims map[string]grant
	swept  time.Time
}

// A grant without ids marks a claim that was abandoned.
type grant struct {
	ids []work.ID
	at  time.Time
}

// add reports false if the claim was abandoned before it was served.
func (g *grants) add(claim string, ids []work.ID, now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, abandoned := g.claims[claim]; abandoned {
		return false
	}
	g.put(claim, grant{ids, now})
	return true
}

// abandon returns the leases of a claim, once.
func (g *grants) abandon(claim string, now time.Time) []work.ID {
	g.mu.Lock()
	defer g.mu.Unlock()
	ids := g.claims[claim].ids
	g.put(claim, grant{at: now})
	return ids
}

func (g *grants) forget(claims []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, claim := range claims {
		delete(g.claims, claim)
	}
}

func (g *grants) put(claim string, entry grant) {
	if g.claims == nil {
		g.claims = map[string]grant{}
	}
	g.claims[claim] = entry
	if entry.at.Sub(g.swept) < abandonFor {
		return
	}
	g.swept = entry.at
	for name, old := range g.claims {
		if entry.at.Sub(old.at) > abandonFor {
			delete(g.claims, name)
		}
	}
}
