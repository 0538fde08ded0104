package relay

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/peerport"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// Self reports on this member, without a call to any peer.
func (r *Relay) Self() status.Member {
	self, err := r.cfg.Local.Status(context.Background())
	self.Problems = slices.Clip(self.Problems)
	if err != nil {
		self.Problems = append(self.Problems, err.Error())
	}
	if problem := r.port.Problem(); problem != "" {
		self.Problems = append(self.Problems, problem)
	}
	self.Name = r.cfg.Name
	self.Leases, self.Draining = r.leases.Count()
	var cut []string
	for _, l := range r.router.Table().Links {
		if reason := l.Cut(); reason != nil {
			cut = append(cut, fmt.Sprintf("%s (%v)", l.Member.Name, reason))
		}
	}
	if self.PeersUnreachable = len(cut); len(cut) > 0 && r.cfg.PeerListen != peerport.Off {
		if len(cut) > 3 {
			cut = append(cut[:3], fmt.Sprintf("%d more", len(cut)-3))
		}
		self.Problems = append(self.Problems, "peers are cut off: "+strings.Join(cut, ", "))
	}
	return self
}

// served is the dispatcher as peers see it, with the relay's part of the status.
type served struct {
	work.Local
	relay *Relay
}

func (s served) Status(context.Context) (status.Member, error) { return s.relay.Self(), nil }
