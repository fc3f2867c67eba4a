package engine

import (
	"context"

	"livecube/schemas/api"
)

// Resume accepts the gap that has stopped a stream or a lookup. What was
// counted stays counted, and reading goes on from what Kafka has.
func (e *Engine) Resume(ctx context.Context, name string) error {
	e.admin.Lock()
	defer e.admin.Unlock()
	if err := e.mayChange(); err != nil {
		return err
	}
	f, err := e.live.Load().follower(name)
	if err != nil {
		return err
	}
	if f.report().Gap == nil {
		return api.Errorf(api.Conflict, "%s has no gap to accept", f.title)
	}
	f.halt()
	defer f.start()
	if err := f.jump(ctx, func(l *ledger) { l.acceptGap(true) }); err != nil {
		return unavailable(err)
	}
	return unavailable(e.saver.checkpoint())
}

// HasGap reports whether a stream or a lookup is stopped by a gap.
func (e *Engine) HasGap(name string) bool {
	f, err := e.live.Load().follower(name)
	return err == nil && f.report().Gap != nil
}

// mayChange reports why a replay, an apply or a resume cannot start. The caller holds admin.
func (e *Engine) mayChange() error {
	if e.ctx.Err() != nil {
		return errClosed
	}
	if e.rebuilding() {
		return ErrRebuilding
	}
	return unavailable(e.saver.fault())
}
