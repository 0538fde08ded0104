package custody

import (
	"context"
	"time"

	"github.com/keyfan/keyfan/internal/override"
	"github.com/keyfan/keyfan/internal/wake"
)

const (
	overridesEvery = 2 * time.Second
	// A first load is up to five requests, and request_percentage delays each by a second.
	overridesTimeout = 6 * time.Second
)

func (k *Keeper) pollOverrides(ctx context.Context) {
	for wake.After(ctx, overridesEvery) {
		k.loadOverrides(ctx)
	}
}

// loadOverrides leaves those in force as they are if it cannot read them.
func (k *Keeper) loadOverrides(ctx context.Context) {
	k.loadingOverrides.Lock()
	defer k.loadingOverrides.Unlock()
	bounded, cancel := context.WithTimeout(ctx, overridesTimeout)
	defer cancel()
	overrides, err := override.Load(bounded, k.cfg.Client, k.cfg.Group, k.cfg.Topic, time.Now())
	if k.cfg.Trouble.Note(ctx, "reading overrides", err); err == nil {
		k.cfg.Dispatcher.SetOverrides(overrides)
	}
}
