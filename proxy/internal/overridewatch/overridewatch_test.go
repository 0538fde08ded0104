package overridewatch

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyfan/keyfan/internal/override"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
)

func TestALoadThatHangsChangesNothingAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, loads, applied := time.Now(), 0, make(chan int)
		board := trouble.NewBoard(slog.New(slog.DiscardHandler))
		go New(Config{
			Load: func(ctx context.Context) ([]override.Override, error) {
				switch loads++; loads {
				case 2:
					<-ctx.Done()
					return nil, ctx.Err()
				case 3:
					if len(board.List()) != 1 {
						t.Errorf("after a failure the problems are %q", board.List())
					}
				}
				return make([]override.Override, loads), nil
			},
			Apply: func(overrides []override.Override) { applied <- len(overrides) }, Trouble: board,
		}).Run(t.Context())

		if load := <-applied; load != 1 || time.Since(began) != interval {
			t.Errorf("load %d was applied after %s", load, time.Since(began))
		}
		if load := <-applied; load != 3 || time.Since(began) != 3*interval+loadTimeout || len(board.List()) > 0 {
			t.Errorf("load %d was applied after %s, with the problems %q", load, time.Since(began), board.List())
		}
	})
}
