package relay

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/unfinished"
)

func TestOneMemberSpeaksForTheGroup(t *testing.T) {
	t.Parallel()
	a, b, c := newPod(t, "a"), newPod(t, "b"), newPod(t, "c", peersOff)
	a.local.age, b.local.age = time.Minute, time.Hour
	join(b, a, c)
	a.local.add(1, 2)
	b.local.add(0, 3)
	a.Drain(true)

	all := b.Status(t.Context())
	if m := all.Members; len(m) != 3 || m[0].Name != "b" || m[1].Name != "a" || !m[1].Draining || m[2].Unreachable == "" {
		t.Errorf("members = %+v", m)
	}
	if s := all.Streams; len(s) != 1 || s[0].Backlog != 5 || s[0].OldestAge != 3600 {
		t.Errorf("streams = %+v", s)
	}
	keys, missing, err := a.Keys(t.Context(), unfinished.KeyQuery{Limit: 3})
	got := fmt.Sprint(missing, err)
	for _, key := range keys {
		got += fmt.Sprintf(", %s %v", key.Owner, key.Age)
	}
	if want := "[c] <nil>, b 1h0m0s, b 6m0s, a 1m0s"; got != want {
		t.Errorf("Keys = %s, want %s", got, want)
	}
	if done, missing, err := a.Retry(t.Context(), unfinished.Selection{}); done.Tasks != 2 || len(missing) != 1 || err != nil {
		t.Errorf("Retry = %v, %v, %v", done, missing, err)
	}
	if done, missing, err := a.Skip(t.Context(), unfinished.Selection{}); done.Tasks != 5 || len(missing) != 1 || err != nil {
		t.Errorf("Skip = %v, %v, %v", done, missing, err)
	}
}

func TestPublishedAddress(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ listen, advertise, want string }{
		{"off", "", `^$`},
		{"auto", "", `^127\.0\.0\.1:[1-9]\d+$`},
		{"127.0.0.1:0", "pod.example", `^pod\.example:[1-9]\d+$`},
		{"127.0.0.1:0", "[::1]", `^\[::1\]:[1-9]\d+$`},
		{"127.0.0.1:0", ":7000", `^127\.0\.0\.1:7000$`},
		{"auto", "pod.example:7000", `^pod\.example:7000$`},
	} {
		p := newPod(t, "a", func(cfg *Config) {
			// Nothing is sent to a broker: its address only selects a route.
			cfg.PeerListen, cfg.PeerAdvertise, cfg.Brokers = c.listen, c.advertise, []string{"127.0.0.1:99999", standIn(t)}
		})
		if !regexp.MustCompile(c.want).MatchString(p.self.Address) {
			t.Errorf("%v: published %q", c, p.self.Address)
		}
	}
}

func standIn(t *testing.T) string { return newPod(t, "broker").link.Address }

func TestPortProblemsNameTheFix(t *testing.T) {
	t.Parallel()
	a := newPod(t, "a")
	cfg := a.cfg
	cfg.PeerListen = a.link.Address
	if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), "--peer-listen") {
		t.Errorf("New on a port in use = %v", err)
	}

	cfg.PeerListen, cfg.Brokers = "auto", []string{"127.0.0.1:99999"}
	r, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := r.Peer(ctx)
		failed <- err
	}()
	eventually(t, "a problem", func() bool { return strings.Contains(fmt.Sprint(r.Self().Problems), "--brokers") })
	if cancel(); <-failed == nil {
		t.Error("Peer found an address without a route")
	}
}
