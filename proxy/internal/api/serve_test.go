package api

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/budget"
	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/proxy/internal/work/worktest"
)

// overPipes returns a server with no port, and a way to connect to it, for a test with its own clock.
func overPipes(t *testing.T, cfg Config) (*Server, func() *client) {
	s := newServer(cfg)
	l := s.newListener(true)
	return s, func() *client {
		near, far := net.Pipe()
		t.Cleanup(func() { _ = near.Close() })
		s.open(pipe{far}, l)
		return &client{near, t, bufio.NewReader(near), "Host: x\r\n"}
	}
}

func TestRequestsAroundAWaitingPullAreAnsweredInOrder(t *testing.T) {
	sidecar := &worktest.Sidecar{Waits: true, OnPull: func(context.Context, work.Pull) ([]work.Task, error) { return nil, nil }}
	settles(sidecar, idB)
	c := connect(t, sidecar)
	request := func(path string) string { return "POST " + path + " HTTP/1.1\r\nHost: x\r\n\r\n" }
	for range 2 {
		c.write(request("/v1/ack") + request("/v1/pull") + request("/v1/pull") + request("/v1/ack"))
		c.read("POST /v1/ack").is(t, 200, `{"lost":[]}`)
		c.read("POST /v1/pull").is(t, 200, `{"tasks":[]}`)
		c.read("POST /v1/pull").is(t, 200, `{"tasks":[]}`)
		c.read("POST /v1/ack").is(t, 200, `{"lost":[]}`)
	}
	c.do("POST /v1/pull", withIDs(`{"ack":[$A,$B]}`)).is(t, 200, withIDs(`{"tasks":[],"lost":[$B]}`))
}

func TestWaitingPullKeepsItsConnectionAsAsked(t *testing.T) {
	eachNetwork(t, func(t *testing.T, serve func(work.Sidecar) (*Server, net.Addr)) {
		_, addr := serve(serving())
		for head, closes := range map[string]bool{
			"HTTP/1.1\r\n": false, "HTTP/1.1\r\nConnection: close\r\n": true,
			"HTTP/1.0\r\n": true, "HTTP/1.0\r\nConnection: keep-alive\r\n": false,
		} {
			c := dial(t, addr)
			c.write("POST /v1/pull " + head + "Host: localhost\r\nContent-Length: 0\r\n\r\n")
			if got := c.read("POST /v1/pull"); got.status != 200 || got.closes != closes {
				t.Errorf("%q: got %+v", head, got)
			}
			if !closes {
				c.do("POST /v1/ack", "").is(t, 200, `{"lost":[]}`)
			} else if _, err := c.reader.ReadByte(); !errors.Is(err, io.EOF) {
				t.Errorf("%q: read %v after the reply", head, err)
			}
		}
	})
}

func TestConnectionsWithNothingToDoBorrowLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const buffer, connections = 64 << 20, 1000
		var forTasks atomic.Int64
		found := make(chan struct{})
		s, open := overPipes(t, Config{Budget: budget.New(buffer, forTasks.Store), Sidecar: &worktest.Sidecar{
			Waits: true, OnPull: func(context.Context, work.Pull) ([]work.Task, error) { <-found; return nil, nil },
		}})
		expect := func(state string, inside int32) {
			t.Helper()
			synctest.Wait()
			borrowed, want := buffer-forTasks.Load(), connections*openBytes+int64(inside)*insideBytes
			if got := s.entrance.inside.Load(); got > inside || borrowed < want/2 || borrowed > want*3/2 {
				t.Errorf("%s: %d connections are inside fasthttp, and %d bytes are borrowed", state, got, borrowed)
			}
		}
		var clients []*client
		for range connections {
			c := open()
			c.do("POST /v1/ack", "").is(t, 200, `{"lost":[]}`)
			synctest.Wait()
			clients = append(clients, c)
		}
		expect("idle", fewInside)
		time.Sleep(12 * time.Hour)
		for _, c := range clients[:connections-1] {
			c.send("POST /v1/pull", "")
			synctest.Wait()
		}
		expect("waiting", 0)
		for _, c := range clients[:connections-1] {
			found <- struct{}{} // to the pull that has waited longest
			c.read("POST /v1/pull").is(t, 200, `{"tasks":[]}`)
			synctest.Wait()
		}
		for _, c := range clients {
			check(t, c.Close())
		}
		if synctest.Wait(); forTasks.Load() != buffer {
			t.Errorf("with no connection, tasks have %d bytes", forTasks.Load())
		}
	})
}

func TestSlowCallsKeepNoOtherOut(t *testing.T) {
	arrived, committed := make(chan bool), make(chan bool)
	defer close(committed)
	addr := listen(t, Config{Socket: socketPath(t), Sidecar: &worktest.Sidecar{
		OnSettle: func(context.Context, work.Settle) ([]work.ID, error) {
			arrived <- true
			<-committed
			return nil, nil
		},
	}}).socket.Addr()
	for range manyInside + 10 {
		dial(t, addr).send("POST /v1/ack", withIDs(`{"ids":[$A],"sync":true}`))
		receive(t, arrived)
	}
	dial(t, addr).do("POST /v1/pull", "").is(t, 200, `{"tasks":[]}`)
}

func TestOneConnectionTooManyIsRefused(t *testing.T) {
	s := newServer(Config{Sidecar: new(worktest.Sidecar), Budget: newBudget()})
	defer s.endCalls()
	l := s.newListener(true)
	l.open.Store(maxConnections)
	near, far := net.Pipe()
	go s.open(pipe{far}, l)
	resp, err := http.ReadResponse(bufio.NewReader(near), nil)
	check(t, err)
	defer resp.Body.Close()
	if text, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusServiceUnavailable || !resp.Close || !strings.Contains(string(text), "10,000") {
		t.Errorf("got %s: %s", resp.Status, text)
	}
}

func TestReplyThatIsReadTooSlowlyGivesUpItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sidecar := serving(worktest.Task(1, nil, bytes.Repeat([]byte("x"), 3*budget.MostShare)))
		calls := settles(sidecar)
		memory := newBudget()
		_, open := overPipes(t, Config{Sidecar: sidecar, Budget: memory})
		c := open()
		c.send("POST /v1/pull", "")
		var reader sync.WaitGroup
		defer reader.Wait()
		reader.Go(func() {
			for err := error(nil); err == nil; time.Sleep(time.Second) {
				_, err = c.Read(make([]byte, pageSize))
			}
		})
		synctest.Wait()
		began := time.Now()
		room, turn := memory.NewShare().Reserve()
		if room != 0 {
			t.Fatalf("%d bytes are free beside the reply", room)
		}
		receive(t, turn)
		if waited, got := time.Since(began), receive(t, calls); waited != transferTime || got.Verb != work.Release {
			t.Errorf("the memory came after %s, with %+v", waited, got)
		}
	})
}
