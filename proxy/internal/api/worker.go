package api

import (
	"context"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

func (s *Server) pull(c *conn, body []byte) (int, error) {
	r, err := parsePull(body)
	if err != nil {
		return 0, err
	}
	lost, err := s.apply(work.Settle{Verb: work.Ack, IDs: r.ack})
	if err != nil {
		return 0, err
	}
	r.MaxBytes, r.Gone = recordBudget(r.Max), c.gone
	tasks, draining, err := s.sidecar.Pull(s.pulls, r.Pull)
	if len(tasks) == 0 && s.pulls.Err() != nil {
		draining, err = true, nil
	}
	if err != nil {
		return 0, err
	}

	w := c.body()
	w.RawStr(`{"tasks":`)
	sent := 0
	// On the socket a reply to a worker that has left fails, and is released
	// then. On TCP it would seem to succeed.
	if len(tasks) > 0 && !c.unix && c.gone() {
		w.RawStr(`[]`)
	} else {
		sent = writeTasks(w, tasks, r.base64)
	}
	s.release(ids(tasks[sent:]))
	c.granted = slices.Delete(tasks, sent, len(tasks))
	if draining {
		w.RawStr(`,"draining":true`)
	}
	if r.ack != nil {
		w.Comma()
		writeLost(w, lost)
	}
	w.ObjEnd()
	return fasthttp.StatusOK, nil
}

func ids(tasks []work.Task) []work.ID {
	out := make([]work.ID, len(tasks))
	for i := range tasks {
		out[i] = tasks[i].ID
	}
	return out
}

// release gives back leases that never reached a worker, so they spend no attempt.
func (s *Server) release(leases []work.ID) {
	if len(leases) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(s.calls, 5*time.Second)
	defer cancel()
	if _, err := s.sidecar.Settle(ctx, work.Settle{Verb: work.Release, IDs: leases}); err != nil {
		s.log.Warn("tasks that reached no worker come again only when their leases end", "tasks", len(leases), "error", err)
	}
}

func (s *Server) apply(r work.Settle) (lost []work.ID, err error) {
	if len(r.IDs) == 0 {
		return nil, nil
	}
	return s.sidecar.Settle(s.calls, r)
}

func settle(verb work.Verb) handler {
	return func(s *Server, c *conn, body []byte) (int, error) {
		r, err := parseSettle(verb, body)
		if err != nil {
			return 0, err
		}
		lost, err := s.apply(r)
		if err != nil {
			return 0, err
		}
		status, w := fasthttp.StatusOK, c.body()
		w.ObjStart()
		if len(lost) > 0 {
			status = errLeaseLost.status
			errLeaseLost.write(w)
			w.Comma()
		}
		writeLost(w, lost)
		w.ObjEnd()
		return status, nil
	}
}
