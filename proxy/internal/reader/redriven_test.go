package reader

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
)

// redrive writes a redriven copy for a group. A pointer to the value has it as its source topic's name.
func (p *partition) redrive(group, value string, pointer bool) *partition {
	r := batch.Record{Key: []byte(mine), Value: []byte(value)}
	headers := [][2]string{
		{"version", "1"}, {"group", group}, {"topic", value}, {"partition", "0"}, {"offset", "0"}, {"timestamp", "0"}, {"redrive", "0"},
	}
	if pointer {
		r.Value, headers = nil, append(headers, [2]string{"pointer", "value"})
	}
	var keys, values [][]byte
	for _, h := range headers {
		keys, values = append(keys, []byte("keyfan-"+h[0])), append(values, []byte(h[1]))
	}
	r.Headers = batch.AppendHeaders(nil, keys, values)
	p.write(r)
	return p
}

// resolving has pointers resolved, unless check fails for their value.
func resolving(check func(ctx context.Context, value string) error) func(*Config) {
	return func(cfg *Config) {
		cfg.Resolve = func(ctx context.Context, l deadletter.Letter) (deadletter.Letter, error) {
			l.Value = []byte(l.Topic)
			return l, check(ctx, l.Topic)
		}
	}
}

func TestOnlyTheGroupsRedrivenCopiesAreTasks(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.partition(deadLetters).send(mine, "no copy").redrive("another", "theirs", false).redrive("g", "whole", false)
		p.redrive("g", "large", true).redrive("g", "gone", true).redrive("g", "last", false).route()
		p.expect(atOnce, "whole", "large", "lost", "last")
		p.expectNothing(time.Minute)
		p.tasks.park(0)
		p.expect(atOnce, "whole again for 0", "large again for 0", "lost", "last again for 0")
	}, resolving(func(_ context.Context, value string) error {
		if value == "gone" {
			return deadletter.ErrGone
		}
		return nil
	}))
}

func TestAPointerThatCannotBeReadIsTriedAgain(t *testing.T) {
	var mended time.Time
	inWorld(t, func(w *world) {
		mended = time.Now().Add(time.Minute)
		p := w.partition(deadLetters).redrive("g", "large", true).redrive("g", "next", false).route()
		p.expectNothing(time.Minute - time.Second)
		w.expectProblem("no broker answers")
		p.expect(2*time.Second, "large", "next")
		w.expectProblem("")
	}, resolving(func(context.Context, string) error {
		if time.Now().Before(mended) {
			return errors.New("no broker answers")
		}
		return nil
	}))
}
