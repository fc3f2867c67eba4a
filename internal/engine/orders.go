package engine

import (
	"bytes"
	"context"
	"errors"
	"maps"

	"livecube/ingest/kafka"
	"livecube/schemas"
	"livecube/schemas/api"
)

// Order is a replay or an apply that every engine of a cluster carries out.
type Order struct {
	ID     int64  `json:"-"`    // of the rebuild, and the version that it leads to
	Text   []byte `json:"text"` // the definitions of that version
	Force  bool   `json:"force,omitempty"`
	Replay string `json:"replay,omitempty"` // the stream or lookup; empty for an apply

	Parts []OrderPart `json:"parts,omitempty"` // by slice
}

// OrderPart is what a slice found in planning an order, and whoever carries it out needs.
type OrderPart struct {
	Replay *replayOrder `json:"replay,omitempty"` // nil if the slice has nothing to read again
	// Starts says where the slice began to count each stream whose partitions change slices.
	Starts map[string]kafka.Cursor `json:"starts,omitempty"`
}

// PlanApply says what new definitions would do to this slice.
func (e *Engine) PlanApply(ctx context.Context, text []byte) (api.ApplyPlan, OrderPart, error) {
	file, err := e.Check(api.ApplyRequest{File: string(text)})
	if err != nil {
		return api.ApplyPlan{}, OrderPart{}, err
	}
	p, err := e.planChange(ctx, file, nil)
	if err != nil {
		return api.ApplyPlan{}, OrderPart{}, err
	}
	return p.plan, OrderPart{Starts: p.starts}, unavailable(e.saver.fault())
}

// PlanReplay works out where this slice would start, and refuses what Replay would.
func (e *Engine) PlanReplay(ctx context.Context, name string, request api.ReplayRequest) (OrderPart, error) {
	g := e.live.Load()
	o, err := e.planReplay(ctx, g, name, request)
	if err != nil {
		return OrderPart{}, err
	}
	s := g.streams[name]
	if s == nil {
		return OrderPart{}, nil
	}
	// Even with no partition to read again, a replay takes a stream past a gap, and a fresh one forgets.
	if now := s.report(); len(o.From) == 0 && now.Gap == nil && (!o.Fresh || now.Read == 0) {
		o = nil
	}
	return OrderPart{Replay: o}, unavailable(e.saver.fault())
}

// CarryOut builds an order's generation beside the live one, keeps it level until Commit, and
// swaps it in. If it fails, or ctx ends first, nothing has changed, and it can be called again.
func (e *Engine) CarryOut(ctx context.Context, o Order) error {
	r := &rebuild{id: o.ID, held: true}
	if err := e.startOrder(ctx, r, o); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { r.cancel(errCancelled) })()
	<-r.ended
	return r.failure
}

func (e *Engine) startOrder(ctx context.Context, r *rebuild, o Order) (err error) {
	e.admin.Lock()
	defer e.admin.Unlock()
	if err := e.mayChange(); err != nil {
		return err
	}
	// This drops the spaces of an earlier attempt, whose names are used again.
	if err := e.saver.checkpoint(); err != nil {
		return err
	}
	slice, file := e.config.Share.Index, e.File()
	if slice >= 0 && o.Parts[slice].Replay != nil {
		return e.startReplay(ctx, r, o.Parts[slice].Replay)
	}
	if o.Replay == "" || !bytes.Equal(o.Text, file.Text) { // a front may have missed an apply
		if file, err = e.Check(api.ApplyRequest{File: string(o.Text)}); err != nil {
			return err
		}
	}
	p, err := e.planChange(ctx, file, o.Parts)
	if err != nil {
		return err
	}
	r.reloads = o.Replay
	return e.startApply(ctx, r, p, o.Force)
}

// Built returns the id of the order that is ready to be swapped in, or 0.
func (e *Engine) Built() int64 {
	if r := e.rebuild.Load(); r != nil && r.built.Load() && r.outcome.Load() == nil {
		return r.id
	}
	return 0
}

// Commit lets the order with that id be swapped in as soon as it is built.
func (e *Engine) Commit(id int64) {
	if e.committed.Swap(id) != id {
		e.progress.raise()
	}
}

// awaitCommit saves what was built, so that the swap has little left to write.
func (r *rebuild) awaitCommit(ctx context.Context) error {
	e := r.engine
	if err := e.saver.saveAll(ctx); err != nil {
		return err
	}
	r.built.Store(true)
	return e.await(ctx, func() error {
		if err := r.level(); err != nil || e.committed.Load() == r.id {
			return err
		}
		return errNotYet
	})
}

// changesSlices reports whether a change of definitions gives a stream's partitions to other slices.
func (e *Engine) changesSlices(old, next *schemas.Stream) bool {
	oldHome, wasAlone := HomeSlice(old, e.config.Share.Count)
	home, alone := HomeSlice(next, e.config.Share.Count)
	return home != oldHome || alone != wasAlone
}

// startOfNewShare finds where the slices that had a stream's partitions began to
// count them, so that what a fresh replay has forgotten stays forgotten. lacks says
// what Kafka has deleted since: those slices may have looked before it did.
func (e *Engine) startOfNewShare(ctx context.Context, def *schemas.Stream, parts []OrderPart) (start kafka.Cursor, lacks string, err error) {
	bounds, err := e.kafka.Reading(e.shareOf(def)).Bounds(ctx, def.Topic)
	if errors.Is(err, kafka.ErrNoTopic) {
		return start, "", nil
	}
	counted := api.Position{}
	for _, part := range parts {
		if began := part.Starts[def.Name]; began.TopicID == bounds.TopicID {
			maps.Copy(counted, began.Next)
		}
	}
	known := maps.Clone(bounds.Start)
	maps.DeleteFunc(known, func(partition int32, _ int64) bool { _, was := counted[partition]; return !was })
	return startWithin(bounds, counted), deletedOffsets(counted, known), err
}
