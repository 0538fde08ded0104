package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/group"
	"github.com/keyfan/keyfan/proxy/internal/peer"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// port is this member's peer port.
type port struct {
	mu     sync.Mutex
	server *peer.Server
	bound  *net.TCPAddr
	closed bool
	// problem is why the port has no address yet.
	problem string
}

func (p *port) close() {
	p.mu.Lock()
	server := p.server
	p.closed = true
	p.mu.Unlock()
	if server != nil {
		server.Close()
	}
}

func (p *port) state() (bound *net.TCPAddr, problem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bound, p.problem
}

func (p *port) report(problem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problem = problem
}

func (r *Relay) off() bool  { return r.cfg.PeerListen == "off" }
func (r *Relay) auto() bool { return r.cfg.PeerListen == "auto" || r.cfg.PeerListen == "" }

func (r *Relay) bind(address string) error {
	r.port.mu.Lock()
	defer r.port.mu.Unlock()
	if r.port.closed {
		return net.ErrClosed
	}
	listener, err := new(net.ListenConfig).Listen(r.life, "tcp", address)
	if err != nil {
		return fmt.Errorf("open the peer port: %w; set --peer-listen to a free address of this host, or to off", err)
	}
	r.port.bound, _ = listener.Addr().(*net.TCPAddr)
	r.port.server = peer.Serve(listener, peer.ServerConfig{
		Identity: r.identity,
		Local:    served{r.cfg.Local, r},
		Listed:   func(f peer.Fingerprint) bool { return r.routes.Load().listed[f] },
		Release:  r.giveBack,
		Log:      r.cfg.Log,
	})
	return nil
}

// served is the dispatcher as peers see it, with the relay's part of the status.
type served struct {
	work.Local
	relay *Relay
}

func (s served) Status(context.Context) (status.Member, error) { return s.relay.Self(), nil }

// Peer returns what this member publishes to the group. Where the address
// depends on the route to the brokers, it waits until one's name resolves.
func (r *Relay) Peer(ctx context.Context) (group.Peer, error) {
	self := group.Peer{Name: r.cfg.Name}
	if r.off() {
		return self, nil
	}
	if bound, _ := r.port.state(); bound == nil {
		host, err := r.hostTowardBrokers(ctx)
		if err != nil {
			return self, err
		}
		if err := r.bind(net.JoinHostPort(host, "0")); err != nil {
			return self, err
		}
	}
	bound, _ := r.port.state()
	host, port, err := net.SplitHostPort(r.cfg.PeerAdvertise)
	if err != nil { // No port, and perhaps no host either.
		host, port = strings.Trim(r.cfg.PeerAdvertise, "[]"), strconv.Itoa(bound.Port)
	}
	if host == "" && !bound.IP.IsUnspecified() {
		host = bound.IP.String()
	}
	if host == "" {
		if host, err = r.hostTowardBrokers(ctx); err != nil {
			return self, err
		}
	}
	self.Address, self.Fingerprint = net.JoinHostPort(host, port), r.identity.Fingerprint
	return self, nil
}

// hostTowardBrokers finds the local address from which a broker is reached.
// Connecting a UDP socket only consults the routing table and sends nothing.
func (r *Relay) hostTowardBrokers(ctx context.Context) (string, error) {
	defer r.port.report("")
	for first := true; ; first = false {
		err := errors.New("none is set")
		for _, broker := range r.cfg.Brokers {
			if _, _, noPort := net.SplitHostPort(broker); noPort != nil {
				broker = net.JoinHostPort(strings.Trim(broker, "[]"), "9092")
			}
			var conn net.Conn
			if conn, err = (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "udp", broker); err == nil {
				host, _, err := net.SplitHostPort(conn.LocalAddr().String())
				return host, errors.Join(err, conn.Close())
			}
		}
		r.port.report(fmt.Sprintf("no route to a broker: %v; check --brokers", err))
		if first && ctx.Err() == nil {
			r.cfg.Log.Warn("no route to a broker: check --brokers; still trying", "error", err)
		}
		if !wake.After(ctx, time.Second) {
			return "", ctx.Err()
		}
	}
}
