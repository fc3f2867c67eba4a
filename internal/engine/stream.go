package engine

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"livecube/rollup"
	"livecube/rollup/batch"
	"livecube/schemas"
)

// stream is a rollup table and the follower that fills it.
type stream struct {
	*follower
	def    *schemas.Stream
	table  *rollup.Table
	folded chan struct{} // wakes maintain
}

// openStream opens a space, which may be empty.
func (e *Engine) openStream(def *schemas.Stream, space string) (_ *stream, err error) {
	s := &stream{def: def, folded: make(chan struct{}, 1)}
	if s.follower, err = e.openFollower(streamTitle(def.Name), &def.Source, space, s); err != nil {
		return nil, err
	}
	if s.table, err = rollup.Open(def, e.db.Space(space), e.config.Tuning.Rollup); err != nil {
		return nil, fmt.Errorf("opening %s: %w", s.title, err)
	}
	e.saver.add(s.follower)
	return s, nil
}

func (s *stream) prepare(b *batch.Batch) foldFunc {
	prepared := s.table.Prepare(b)
	unfit := fieldless(prepared.Rejects()) > fieldless(b.Rejects)
	return func() ([]batch.Reject, error) {
		if unfit {
			s.enter(func(l *ledger) { l.Unfit = true })
		}
		rejects, err := s.table.Fold(prepared)
		select {
		case s.folded <- struct{}{}:
		default:
		}
		return rejects, err
	}
}

// fieldless counts the rejects that blame no field. Once a record is decoded, only a failed expression gives one.
func fieldless(rejects []batch.Reject) (count int) {
	for _, reject := range rejects {
		if reject.Field == "" {
			count++
		}
	}
	return count
}

func (s *stream) checkpoint() ([]rollup.Write, func(), error) {
	c, err := s.table.Checkpoint()
	if err != nil {
		return nil, nil, err
	}
	return c.Writes, c.Done, nil
}

func (s *stream) unsaved() int64 { return s.table.Unsaved() }
func (s *stream) readers() int   { return s.table.Readers() }
func (s *stream) release()       { s.table.Close() }

// maintain merges, summarises and expires, for as long as there is work, and then rests until the next tick or live batch.
func (s *stream) maintain(ctx context.Context) {
	ticks := time.NewTicker(s.engine.config.Tuning.Tick)
	defer ticks.Stop()
	defer s.table.StopExpiry()
	const catchUpSlowdown = 10
	var held trouble
	elapsed := 0
	for busy := false; ; {
		var atOnce <-chan time.Time
		if busy {
			atOnce = time.After(0)
		}
		select {
		case <-ticks.C:
			// In a catch-up the cores are better spent on events, so runs take longer to count as rested.
			if elapsed++; elapsed%catchUpSlowdown == 0 || !s.report().behind() {
				s.table.Tick()
			}
		case <-s.folded:
			// A second of live batches is scores of runs, and every query would look into each.
			if !s.report().caughtUp {
				continue
			}
		case <-atOnce:
		case <-ctx.Done():
			return
		}
		var err error
		if busy, err = s.maintainOnce(ctx); ctx.Err() == nil {
			s.engine.note(&held, "the upkeep of "+s.title, err)
		}
	}
}

// memoryPerMerge is how much of the budget allows one more merge at a time.
const memoryPerMerge = 512 << 20

func (s *stream) maintainOnce(ctx context.Context) (worked bool, err error) {
	if !s.hasRoom() {
		return false, nil
	}
	merged, err := s.doChores(ctx)
	if err != nil {
		return false, err
	}
	// From its planning on, a rebuild may need the rows, and must not be refused changes to them.
	if !s.engine.admin.TryRLock() {
		return merged, nil
	}
	defer s.engine.admin.RUnlock()
	if s.engine.rebuilding() {
		return merged, nil
	}
	expired, err := s.table.Expire(ctx, s.engine.config.Now().UnixMicro())
	return err == nil && (merged || expired), err
}

// doChores uses every core in a catch-up, and otherwise leaves them to queries and feeds.
func (s *stream) doChores(ctx context.Context) (worked bool, err error) {
	if s.report().behind() {
		return s.table.Maintain(ctx, min(runtime.GOMAXPROCS(0), int(s.engine.config.Memory/memoryPerMerge)))
	}
	return s.table.MaintainGently(ctx, s.engine.demand.pacer())
}

func (s *stream) rowsExpired() bool {
	view := s.table.View()
	defer view.Release()
	return view.RowsExpired()
}
