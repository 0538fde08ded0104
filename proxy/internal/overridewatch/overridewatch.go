// Package overridewatch keeps the operators' overrides current.
package overridewatch

import (
	"context"
	"sync"
	"time"

	"github.com/keyfan/keyfan/internal/override"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
)

const (
	interval = 2 * time.Second
	// A first load is up to five requests, and request_percentage delays each by a second.
	loadTimeout = 6 * time.Second
)

// Config sets up a Watcher.
type Config struct {
	// Load reads the overrides from Kafka, and Apply puts them in force.
	Load    func(context.Context) ([]override.Override, error)
	Apply   func([]override.Override)
	Trouble *trouble.Board
}

// Watcher is safe for concurrent use.
type Watcher struct {
	cfg     Config
	loading sync.Mutex // keeps an older reading from replacing a newer
}

// New returns a watcher. Only Run reads unasked.
func New(cfg Config) *Watcher { return &Watcher{cfg: cfg} }

// Run refreshes the overrides every two seconds, until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for wake.After(ctx, interval) {
		w.Refresh(ctx)
	}
}

// Refresh reads the overrides now. If it cannot, those in force stay as they are.
func (w *Watcher) Refresh(ctx context.Context) {
	w.loading.Lock()
	defer w.loading.Unlock()
	bounded, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	overrides, err := w.cfg.Load(bounded)
	w.cfg.Trouble.Note(ctx, "reading overrides", err)
	if err == nil {
		w.cfg.Apply(overrides)
	}
}
