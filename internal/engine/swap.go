package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"livecube/schemas"
	"livecube/schemas/api"
)

// level returns nil once the next generation shows no less than the live one.
func (r *rebuild) level() error {
	if fault := r.engine.db.Fault(); fault != nil {
		return fault
	}
	var verdict error
	for _, b := range r.builds {
		if err := b.level(); errors.Is(err, errNotYet) {
			verdict = err
		} else if err != nil {
			return err
		}
	}
	for _, l := range r.next.lookups {
		if l.follower == nil {
			continue
		}
		if now := l.follower.report(); !now.Loaded {
			if now.stopped != nil {
				return fmt.Errorf("%s: %w", l.follower.title, now.stopped)
			}
			verdict = errNotYet
		}
	}
	return verdict
}

func (b *build) level() error {
	now := b.report()
	var live report
	if b.replaces != nil {
		live = b.replaces.report()
	}
	switch {
	case now.Gap != nil && now.Gap == live.Gap:
		return nil // built from the rows of a stream that is stopped, and stopped like it
	case now.Gap != nil:
		return now.Gap
	case now.stopped != nil:
		return fmt.Errorf("%s: %w", b.title, now.stopped)
	}
	level := now.caughtUp
	if live.started() && live.Gap == nil && live.Cursor.TopicID == now.Cursor.TopicID && b.share == b.replaces.share {
		level = covers(now.Cursor.Next, live.Cursor.Next)
	}
	if !level || b.rereading != nil && !covers(now.Cursor.Next, b.rereading.until) {
		return errNotYet
	}
	if b.rereading != nil && b.rereading.owed.Load() != 0 {
		return fmt.Errorf("compaction took records from topic %s during the replay; start it again", b.source.Topic)
	}
	return nil
}

// swap halts what is replaced, lets the builds pass it, and makes the next generation the live one.
func (r *rebuild) swap(ctx context.Context) (err error) {
	e := r.engine
	var leaving, reopened []*follower
	var kept []*schemas.Stream
	for _, def := range r.next.file.Streams {
		if old := r.old.streams[def.Name]; r.next.streams[def.Name] == nil && old.def == def {
			r.next.streams[def.Name] = old
		} else if r.next.streams[def.Name] == nil {
			kept = append(kept, def)
		}
	}
	for _, f := range r.old.followers() {
		if !r.next.has(f) {
			f.halt()
			leaving = append(leaving, f)
		}
	}
	defer func() {
		if err == nil {
			return
		}
		for _, f := range reopened {
			e.saver.retire(f, false)
		}
		for _, f := range leaving {
			f.start()
		}
	}()
	if err := e.await(ctx, r.level); err != nil {
		return err
	}
	if err := e.saver.saveAll(ctx); err != nil {
		return err
	}
	// A stream with an equal layout keeps its space, under a table that knows the new definitions.
	for _, def := range kept {
		s, err := e.openStream(def, r.old.streams[def.Name].space)
		if err != nil {
			return err
		}
		r.next.streams[def.Name], reopened = s, append(reopened, s.follower)
	}
	if err := cmp.Or(r.level(), context.Cause(ctx)); err != nil && !errors.Is(err, errNotYet) {
		return err
	}
	spaces := map[string]string{}
	for _, f := range r.next.followers() {
		spaces[f.title] = f.space
	}
	outcome := r.status()
	outcome.State, outcome.Done = api.Done, outcome.Total
	err = e.saver.whenRoom(ctx, func() error {
		return e.root.update(func(stored *root) {
			stored.Text, stored.Dir, stored.Spaces = r.next.file.Text, r.next.file.Dir, spaces
			stored.Version, stored.Rebuild, stored.Order = r.id, &outcome, nil
		})
	})
	if err != nil {
		return err
	}

	e.swapping.Lock()
	close(r.old.stale)
	e.live.Store(r.next)
	e.swapping.Unlock()
	for _, f := range leaving {
		e.saver.retire(f, spaces[f.title] != f.space)
	}
	for _, f := range reopened {
		f.start()
	}
	r.outcome.Store(&outcome)
	return nil
}

// has reports whether a follower is among those that the generation has so far.
func (g *generation) has(f *follower) bool {
	s, l := g.streams[f.source.Name], g.lookups[f.source.Name]
	return s != nil && s.follower == f || l != nil && l.follower == f
}
