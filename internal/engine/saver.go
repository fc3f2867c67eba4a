package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"livecube/state"
)

// saver checkpoints every open follower in one commit, and disposes of those that have been replaced.
type saver struct {
	engine  *Engine
	hurried chan struct{}
	saved   signal
	busy    atomic.Bool
	count   atomic.Int64
	trouble trouble

	mu      sync.Mutex
	open    []*follower
	retired []retiree

	committing sync.Mutex
	changes    []state.Change // a commit that a full disk refused stays here
	committed  []func()
}

// retiree is a halted follower whose table may still be read.
type retiree struct {
	*follower
	drop bool // its space is not passed on
}

func newSaver(e *Engine) *saver { return &saver{engine: e, hurried: make(chan struct{}, 1)} }

func (s *saver) add(f *follower) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(s.open, f)
}

// retire stops saving a follower. Once nothing reads it, it is released, and its space is dropped if asked.
func (s *saver) retire(f *follower, drop bool) {
	f.halt()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = slices.DeleteFunc(s.open, func(other *follower) bool { return other == f })
	s.retired = append(s.retired, retiree{f, drop})
	s.hurry()
}

// hurry brings the next checkpoint forward.
func (s *saver) hurry() {
	select {
	case s.hurried <- struct{}{}:
	default:
	}
}

// fault is why nothing can be saved, or nil.
func (s *saver) fault() error { return cmp.Or(s.engine.db.Fault(), s.trouble.get()) }

func (s *saver) run() {
	e := s.engine
	ticks := time.NewTicker(e.config.CheckpointInterval)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
		case <-s.hurried:
		case <-e.ctx.Done():
			return
		}
		// This checkpoint serves all who have asked so far. Another right after it would hold next to nothing.
		s.busy.Store(true)
		ticks.Reset(e.config.CheckpointInterval)
		select {
		case <-s.hurried:
		default:
		}
		if s.pacedCheckpoint() != nil && e.pause(e.ctx) && e.db.Fault() == nil {
			s.hurry()
		}
	}
}

// checkpoint commits what every follower has folded so far, while they go on folding.
func (s *saver) checkpoint() error {
	defer s.engine.db.Hurry()()
	return s.pacedCheckpoint()
}

// pacedCheckpoint is a checkpoint that nobody waits for, and so gives way to queries.
func (s *saver) pacedCheckpoint() error {
	s.committing.Lock()
	defer s.committing.Unlock()
	s.busy.Store(true)
	commits := s.count.Load()
	err := s.commit()
	if err == nil {
		err = s.dispose()
	}
	if err == nil {
		for _, f := range s.saveable() {
			if changes, committed := f.checkpoint(); changes != nil {
				s.changes, s.committed = append(s.changes, changes...), append(s.committed, committed)
			}
		}
		err = s.commit()
	}
	s.busy.Store(false)
	s.engine.note(&s.trouble, "ingestion", err)
	if s.count.Load() > commits { // raising it for nothing would have a waiter and the saver wake each other for ever
		s.engine.progress.raise()
	}
	s.saved.raise()
	return err
}

func (s *saver) commit() error {
	if err := s.engine.db.Commit(s.changes...); err != nil || s.changes == nil {
		return err
	}
	for _, committed := range s.committed {
		committed()
	}
	s.changes, s.committed = nil, nil
	s.count.Add(1)
	return nil
}

// saveable leaves out a follower whose space is still read through the table that had it before,
// since a checkpoint may delete what that table needs. Lookups come last, so that no stream is
// saved without the lookups that it waited for.
func (s *saver) saveable() (followers []*follower) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lookups []*follower
	for _, f := range s.open {
		switch _, isLookup := f.sink.(*lookupTable); {
		case isLookup:
			lookups = append(lookups, f)
		case slices.ContainsFunc(followers, func(earlier *follower) bool { return earlier.space == f.space }): // in the middle of a swap
		case !slices.ContainsFunc(s.retired, func(r retiree) bool { return r.space == f.space && r.sink.readers() > 0 }):
			followers = append(followers, f)
		}
	}
	return append(followers, lookups...)
}

func (s *saver) dispose() (err error) {
	var unread []retiree
	s.mu.Lock()
	s.retired = slices.DeleteFunc(s.retired, func(r retiree) bool {
		done := r.sink.readers() == 0
		if done {
			unread = append(unread, r)
		}
		return done
	})
	s.mu.Unlock()
	db := s.engine.db
	for _, r := range unread {
		r.sink.release()
		if r.drop {
			err = cmp.Or(err, db.Drop(db.Space(r.space)), db.Drop(r.ledgerSpace()))
		}
	}
	return err
}

// saveAll checkpoints every open follower, and waits for the disk or for readers if it must.
func (s *saver) saveAll(ctx context.Context) error {
	err := s.engine.await(ctx, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if slices.ContainsFunc(s.retired, func(r retiree) bool { return !r.drop && r.sink.readers() > 0 }) {
			return errNotYet
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.whenRoom(ctx, s.checkpoint)
}

// whenRoom repeats a commit for as long as a full disk refuses it.
func (s *saver) whenRoom(ctx context.Context, commit func() error) error {
	for {
		err := commit()
		if !errors.Is(err, state.ErrFull) || s.engine.db.Fault() != nil || !s.engine.pause(ctx) {
			return err
		}
	}
}

// unsaved counts the bytes that wait for a checkpoint.
func (s *saver) unsaved() (bytes int64) {
	for _, f := range s.saveable() {
		bytes += f.sink.unsaved()
	}
	return bytes
}

// close halts every follower, and writes the last checkpoint. Nothing else may be using the saver.
func (s *saver) close() error {
	for _, f := range s.open {
		f.halt()
	}
	err := s.checkpoint()
	for _, f := range s.open {
		f.sink.release()
	}
	for _, r := range s.retired {
		r.sink.release()
	}
	return err
}
