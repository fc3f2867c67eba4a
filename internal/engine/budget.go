package engine

import (
	"context"

	"livecube/rollup"
)

// allowance is the memory of one attempt at a query.
type allowance struct {
	bytes int64
	last  bool // no attempt will have more
}

type attempt func(ctx context.Context, room allowance) (*rollup.Answer, error)

// withinBudget runs a query in its time and its memory. The queries that run
// side by side split one share of the budget. One that needs more starts again
// with a whole share, which only one query has at a time, and goes in pieces if that is too little.
func (e *Engine) withinBudget(ctx context.Context, try attempt) (*rollup.Answer, error) {
	ctx, cancel := withQueryTime(ctx, e.config.Limits)
	defer cancel()
	e.demand.noteQuery()
	share := e.config.Memory / queryShare
	answer, err := inSlot(ctx, e.querySlots, allowance{bytes: share / int64(cap(e.querySlots))}, try)
	if rollup.NeedsMoreMemory(err) {
		return inSlot(ctx, e.largeSlot, allowance{bytes: share, last: true}, try)
	}
	return answer, err
}

func inSlot(ctx context.Context, slots chan struct{}, room allowance, try attempt) (*rollup.Answer, error) {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		return try(ctx, room)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// exportRoom is the memory of one download. Together they have another share.
func (e *Engine) exportRoom() allowance {
	return allowance{bytes: e.config.Memory / queryShare / int64(cap(e.exportSlots)), last: true}
}
