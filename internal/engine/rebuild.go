package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"livecube/ingest/kafka"
	"livecube/schemas"
	"livecube/schemas/api"
)

var errCancelled = errors.New("cancelled")

// The refusals of a change, and of a cancellation, that comes at the wrong time.
var (
	ErrRebuilding = api.Errorf(api.Conflict, "a replay or an apply is under way; wait for it or cancel it")
	ErrNoRebuild  = api.Errorf(api.Conflict, "no replay or apply is under way")
)

// rebuild is a replay or an apply: it builds the next generation beside the live one, then swaps.
type rebuild struct {
	id      int64
	kind    string
	atStart bool   // it applies the file that the engine was opened with
	reloads string // a lookup to read afresh
	held    bool   // it is a cluster's order, and swaps only after Commit

	engine    *Engine
	old, next *generation
	builds    []*build
	opened    []*follower // those of next that have a new space

	cancel  context.CancelCauseFunc
	built   atomic.Bool
	ended   chan struct{}
	failure error // to be read once it has ended
	outcome atomic.Pointer[api.Rebuild]
}

// build is one stream being built.
type build struct {
	*stream
	recipe
	replaces *stream // may be nil

	done, total atomic.Int64                 // of the work before following
	from        atomic.Pointer[api.Position] // where following began
	surveyor    atomic.Pointer[kafka.Consumer]
}

// newRebuild never gives an id twice, since spaces are named by it. The caller holds admin.
func (e *Engine) newRebuild() *rebuild {
	if last := e.root.get().Rebuild; last != nil {
		e.rebuilds = max(e.rebuilds, last.ID)
	}
	e.rebuilds++
	return &rebuild{id: e.rebuilds}
}

// startRebuild opens what is new, notes the order durably, and leaves the rest to a goroutine.
func (e *Engine) startRebuild(ctx context.Context, r *rebuild, file *schemas.File, recipes map[string]recipe, o *order) error {
	r.engine, r.old, r.next, r.ended = e, e.live.Load(), newGeneration(file, r.id), make(chan struct{})
	err := r.open(ctx, recipes)
	if err == nil {
		err = e.root.update(func(stored *root) { stored.Rebuild, stored.Order = new(r.status()), o })
	}
	if err != nil {
		r.discard()
		return unavailable(err)
	}
	ctx, r.cancel = context.WithCancelCause(e.ctx)
	e.rebuild.Store(r)
	e.config.Log.Info(r.kind+" has started", "streams", r.status().Streams)
	e.workers.Go(func() {
		defer close(r.ended)
		defer r.cancel(nil)
		r.failure = r.run(ctx)
		r.finish(ctx, r.failure)
		summary := &rebuild{atStart: r.atStart} // which holds on to no table
		summary.outcome.Store(new(r.status()))
		e.rebuild.CompareAndSwap(r, summary)
	})
	return nil
}

func (r *rebuild) open(ctx context.Context, recipes map[string]recipe) error {
	e, file := r.engine, r.next.file
	for _, def := range file.Lookups {
		l := r.old.lookups[def.Name]
		if l == nil || !sameLookup(l.def, def) || def.Name == r.reloads || l.rows.Load() == nil {
			var err error
			if l, err = e.openLookup(ctx, def, spaceName(lookupTitle(def.Name), r.id)); err != nil {
				return err
			}
			if l.follower != nil {
				r.opened = append(r.opened, l.follower)
			}
		}
		r.next.lookups[def.Name] = l
	}
	for _, def := range file.Streams {
		how, built := recipes[def.Name]
		if !built {
			continue
		}
		s, err := e.openStream(def, spaceName(streamTitle(def.Name), r.id))
		if err != nil {
			return err
		}
		r.next.streams[def.Name], r.opened = s, append(r.opened, s.follower)
		r.builds = append(r.builds, &build{stream: s, recipe: how, replaces: r.old.streams[def.Name]})
	}
	return r.next.missingLookupFile()
}

// takesTime reports whether the rebuild has anything to read.
func (r *rebuild) takesTime() bool { return len(r.opened) > 0 }

func (r *rebuild) run(ctx context.Context) error {
	// The stored rows are read as of a checkpoint.
	if err := r.engine.saver.saveAll(ctx); err != nil {
		return err
	}
	for _, b := range r.builds {
		var upkeep sync.WaitGroup
		filling, filled := context.WithCancel(ctx)
		upkeep.Go(func() { b.maintain(filling) })
		err := b.fill(ctx)
		filled()
		upkeep.Wait()
		if err != nil {
			return err
		}
		b.from.Store(new(b.report().Cursor.Next))
	}
	for _, f := range r.opened {
		f.start()
	}
	if err := r.engine.await(ctx, r.level); err != nil {
		return err
	}
	if r.held {
		if err := r.awaitCommit(ctx); err != nil {
			return err
		}
	}
	return r.swap(ctx)
}

// finish records how the rebuild ended, unless it is the engine that is ending.
func (r *rebuild) finish(ctx context.Context, err error) {
	e := r.engine
	defer e.progress.raise()
	if err == nil {
		e.config.Log.Info(r.kind + " is done")
		return
	}
	r.discard()
	if e.ctx.Err() != nil {
		return
	}
	outcome := r.status()
	outcome.State, outcome.Error = api.Failed, err.Error()
	if errors.Is(context.Cause(ctx), errCancelled) {
		outcome.State, outcome.Error = api.Cancelled, ""
	}
	if err := e.root.update(func(stored *root) { stored.Rebuild, stored.Order = &outcome, nil }); err != nil {
		outcome.Error = err.Error() + "; the " + r.kind + " starts over at the next start"
	}
	e.config.Log.Warn(r.kind+" has ended with no change", "state", outcome.State, "cause", outcome.Error)
	r.outcome.Store(&outcome)
}

// discard is safe after a write of the root that failed, and yet may be there: nothing more is written then.
func (r *rebuild) discard() {
	for _, f := range r.opened {
		r.engine.saver.retire(f, true)
	}
}

// wait returns once the rebuild has ended, with an error unless it is done.
func (r *rebuild) wait(ctx context.Context) error {
	select {
	case <-r.ended:
	case <-ctx.Done():
		return ctx.Err()
	}
	if status := r.status(); status.State != api.Done {
		return fmt.Errorf("applying the changed cube file: %s", status.Error)
	}
	return nil
}

func (r *rebuild) status() api.Rebuild {
	if outcome := r.outcome.Load(); outcome != nil {
		return *outcome
	}
	status := api.Rebuild{ID: r.id, Kind: r.kind, State: api.Building, Streams: []string{}}
	for _, b := range r.builds {
		status.Streams = append(status.Streams, b.def.Name)
		now, done, total := b.report(), b.done.Load(), b.total.Load()
		if from := b.from.Load(); from != nil {
			start := *from
			if len(start) == 0 {
				start = now.Start
			}
			read := distance(start, now.Cursor.Next)
			done, total = done+read, total+read+now.lag
		} else if b.replay != nil && b.replaces != nil {
			total += distance(b.replay.From, b.replaces.report().Cursor.Next)
		}
		if surveyor := b.surveyor.Load(); surveyor != nil {
			now.waiting = surveyor.Status().Problem
		}
		status.Done, status.Total = status.Done+done, status.Total+max(done, total)
		status.Error = cmp.Or(status.Error, message(now.waiting))
	}
	return status
}

// Version returns the id of the last replay or apply that went live, or 0.
func (e *Engine) Version() int64 { return e.live.Load().version }

// rebuildStatus returns the rebuild under way, or else the last one, or nil.
func (e *Engine) rebuildStatus() (status *api.Rebuild, atStart bool) {
	if r := e.rebuild.Load(); r != nil {
		return new(r.status()), r.atStart
	}
	return e.root.get().Rebuild, false
}

func (e *Engine) rebuilding() bool {
	r := e.rebuild.Load()
	return r != nil && r.outcome.Load() == nil
}

// CancelRebuild gives up the replay or apply under way, which must be building
// the stream if one is named. It returns once the rebuild has ended.
func (e *Engine) CancelRebuild(name string) error {
	r := e.rebuild.Load()
	if r == nil || r.outcome.Load() != nil {
		return ErrNoRebuild
	}
	if name != "" && r.kind == "replay" && name != r.reloads && !slices.Contains(r.status().Streams, name) {
		return api.Errorf(api.Conflict, "stream %s is not being replayed", name)
	}
	r.cancel(errCancelled)
	<-r.ended
	if r.status().State == api.Done {
		return api.Errorf(api.Conflict, "the %s was done before it could be cancelled", r.kind)
	}
	return nil
}
