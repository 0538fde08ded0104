package peer

import (
	"sync"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

// abandonFor is how long a member tries to say that a reply never came, and
// so how long an owner remembers what was in it.
const abandonFor = 2 * time.Minute

// unconfirmed remembers the leases in each reply that is not yet known to have
// arrived. A member whose link broke has no ids, only the name of its take.
type unconfirmed struct {
	mu    sync.Mutex
	takes map[string]sentReply
	swept time.Time
}

// A sentReply without ids marks a take that was abandoned.
type sentReply struct {
	ids []work.ID
	at  time.Time
}

// add reports false if the take was abandoned before it was served.
func (u *unconfirmed) add(take string, ids []work.ID, now time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, abandoned := u.takes[take]; abandoned {
		return false
	}
	u.put(take, sentReply{ids, now})
	return true
}

// abandon returns the leases of a take, once.
func (u *unconfirmed) abandon(take string, now time.Time) []work.ID {
	u.mu.Lock()
	defer u.mu.Unlock()
	ids := u.takes[take].ids
	u.put(take, sentReply{at: now})
	return ids
}

func (u *unconfirmed) forget(takes []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, take := range takes {
		delete(u.takes, take)
	}
}

func (u *unconfirmed) put(take string, entry sentReply) {
	if u.takes == nil {
		u.takes = map[string]sentReply{}
	}
	u.takes[take] = entry
	if entry.at.Sub(u.swept) < abandonFor {
		return
	}
	u.swept = entry.at
	for take, old := range u.takes {
		if entry.at.Sub(old.at) > abandonFor {
			delete(u.takes, take)
		}
	}
}
