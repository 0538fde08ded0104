package api

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/proxy/internal/work/worktest"
)

func TestTasksOfAWorkerThatLeftAreReleased(t *testing.T) {
	eachNetwork(t, func(t *testing.T, serve func(work.Sidecar) (*Server, net.Addr)) {
		waiting := make(chan bool)
		sidecar := &worktest.Sidecar{OnPull: func(ctx context.Context, p work.Pull) ([]work.Task, error) {
			waiting <- p.Gone()
			for !p.Gone() && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			// As if the worker had left a moment after the last look.
			return []work.Task{worktest.Task(1, nil, nil)}, nil
		}}
		calls := settles(sidecar)
		_, addr := serve(sidecar)
		c := dial(t, addr)
		c.send("POST /v1/pull", "")
		if receive(t, waiting) {
			t.Error("a waiting worker counts as gone")
		}
		check(t, c.Close())
		if got := receive(t, calls); got.Verb != work.Release || !slices.Equal(got.IDs, []work.ID{idA}) {
			t.Errorf("got %+v, want the task released", got)
		}
	})
}

func TestTasksThatArrivedAreNotReleased(t *testing.T) {
	eachNetwork(t, func(t *testing.T, serve func(work.Sidecar) (*Server, net.Addr)) {
		sidecar := serving(worktest.Task(1, nil, nil))
		calls := settles(sidecar)
		s, addr := serve(sidecar)
		c := dial(t, addr)
		if got := c.do("POST /v1/pull", ""); !strings.Contains(got.body, idA.String()) {
			t.Errorf("no task in %s", got.body)
		}
		// The reply to this cannot be written, which says nothing about the one before.
		check(t, c.Conn.(stream).CloseRead())
		c.send("GET /v1/status", "")
		check(t, c.Close())
		check(t, s.Close(t.Context()))
		if len(calls) > 0 {
			t.Errorf("got %+v", <-calls)
		}
	})
}

func TestAnyHostAndContentTypeOnTheSocket(t *testing.T) {
	sidecar := new(worktest.Sidecar)
	calls := settles(sidecar)
	addr := listen(t, Config{Socket: socketPath(t), Sidecar: sidecar}).socket.Addr()
	for head, closes := range map[string]bool{
		"Host: " + addr.String() + "\r\n":                              false,
		"host: %2Ftmp%2Fkeyfan.sock\r\n":                               false,
		"Host: unix:/my folder/k.sock:80\r\n":                          false,
		"Host: x\r\nOrigin: http://localhost\r\n":                      false,
		"Host: x\r\nContent-Type: multipart/form-data; boundary=b\r\n": false,
		"":                                     true,
		"Host: \r\nConnection: keep-alive\r\n": true,
		"Host: /run/keyfan@tasks/keyfan.sock\r\n": true,
	} {
		c := dial(t, addr)
		c.head = head
		for range 2 {
			got := c.do("POST /v1/ack", withIDs(`{"ids":[$A]}`))
			if got.status != 200 || got.closes != closes || receive(t, calls).IDs[0] != idA {
				t.Errorf("%q: got %+v", head, got)
			}
			if closes {
				break
			}
		}
	}
}

func TestWaysOfSendingABody(t *testing.T) {
	sidecar := new(worktest.Sidecar)
	calls := settles(sidecar)
	c := connect(t, sidecar)
	body := withIDs(`{"ids":[$A]}`)
	for _, b := range []byte("POST /v1/ack HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n4f\r\n" + body[1:] + "\r\n0\r\n\r\n") {
		c.write(string(b))
	}
	c.send("POST /v1/ack", body) // before the first is answered
	for range 2 {
		c.read("POST /v1/ack").is(t, 200, `{"lost":[]}`)
		if got := receive(t, calls); !slices.Equal(got.IDs, []work.ID{idA}) {
			t.Errorf("got %+v", got)
		}
	}
	c.write("POST /v1/pull HTTP/1.1\r\nHost: x\r\n\r\n") // as curl -X POST does: no length
	c.read("POST /v1/pull").is(t, 200, `{"tasks":[]}`)
}

func TestUnreadableRequests(t *testing.T) {
	eachNetwork(t, func(t *testing.T, serve func(work.Sidecar) (*Server, net.Addr)) {
		_, addr := serve(new(worktest.Sidecar))
		c := dial(t, addr)
		c.do("POST /v1/pull", strings.Repeat(" ", maxBody)).is(t, 200, `{"tasks":[]}`)
		// The client reads nothing until it has sent all of this.
		c.do("POST /v1/pull", strings.Repeat(" ", maxBody+1)).refuses(t, 413, "too_large", "4 MiB")

		c = dial(t, addr)
		c.head += "Cookie: " + strings.Repeat("x", maxHead) + "\r\n"
		c.do("POST /v1/pull", "").refuses(t, 400, "bad_request", "8 KiB")

		c = dial(t, addr)
		c.write("hello\r\n\r\n")
		c.read("").refuses(t, 400, "bad_request", "not an HTTP/1.1 request")
	})
}

func TestCloseEndsPullsAndLetsAcksFinish(t *testing.T) {
	eachNetwork(t, func(t *testing.T, serve func(work.Sidecar) (*Server, net.Addr)) {
		arrived, committed := make(chan bool), make(chan bool)
		s, addr := serve(&worktest.Sidecar{
			OnPull: func(ctx context.Context, _ work.Pull) ([]work.Task, error) {
				arrived <- true
				<-ctx.Done()
				return nil, ctx.Err()
			},
			OnSettle: func(ctx context.Context, _ work.Settle) ([]work.ID, error) {
				arrived <- true
				<-committed
				return nil, ctx.Err()
			},
		})
		silent, puller, acker := dial(t, addr), dial(t, addr), dial(t, addr)
		puller.send("POST /v1/pull", `{"wait":"10m"}`)
		acker.send("POST /v1/ack", withIDs(`{"ids":[$A],"sync":true}`))
		receive(t, arrived)
		receive(t, arrived)

		closed := make(chan error)
		go func() { closed <- s.Close(t.Context()) }()
		puller.read("POST /v1/pull").is(t, 200, `{"tasks":[],"draining":true}`)
		if _, err := silent.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("an unused connection read %v, want it closed", err)
		}
		close(committed)
		acker.read("POST /v1/ack").is(t, 200, `{"lost":[]}`)
		check(t, receive(t, closed))
	})
}

func TestCloseGivesUpWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := listen(t, Config{Socket: socketPath(t), Sidecar: &worktest.Sidecar{
		OnSettle: func(ctx context.Context, _ work.Settle) ([]work.ID, error) {
			cancel()
			<-ctx.Done()
			return nil, ctx.Err()
		},
	}})
	dial(t, s.socket.Addr()).send("POST /v1/ack", withIDs(`{"ids":[$A]}`))
	receive(t, ctx.Done())
	if err := s.Close(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestSlowClientsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sidecar := serving(worktest.Task(1, nil, nil))
		calls := settles(sidecar)
		_, open := overPipes(t, Config{Sidecar: sidecar, Budget: newBudget()})

		c := open()
		c.do("POST /v1/ack", "").is(t, 200, `{"lost":[]}`)
		time.Sleep(12 * time.Hour) // a long task, with the connection idle
		c.do("POST /v1/ack", "").is(t, 200, `{"lost":[]}`)
		c.write("POST /v1/ack HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{}")
		start := time.Now()
		c.read("POST /v1/ack").refuses(t, 408, "timeout", "Content-Length")
		if waited := time.Since(start); waited != transferTime {
			t.Errorf("half a request was waited for %s", waited)
		}

		open().read("").refuses(t, 408, "timeout", "Content-Length") // after it sent nothing

		open().send("POST /v1/pull", "") // and never reads
		if got := receive(t, calls); got.Verb != work.Release {
			t.Errorf("got %+v, want the unread task released", got)
		}
	})
}

// pipe is a stream on a test's own clock. It has no descriptor.
type pipe struct{ net.Conn }

func (pipe) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }
func (pipe) CloseRead() error                      { return errors.ErrUnsupported }
func (pipe) CloseWrite() error                     { return errors.ErrUnsupported }
