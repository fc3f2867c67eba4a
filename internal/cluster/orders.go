package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/internal/cadence"
	"livecube/internal/engine"
	"livecube/schemas"
	"livecube/schemas/api"
)

// longestRebuildRest is between attempts at a committed order that keeps failing.
const longestRebuildRest = 10 * time.Second

// errStale refuses a change to a docket that has moved on.
var errStale = errors.New("the order has moved on")

// operating is what a Node keeps in order to operate the cluster.
type operating struct {
	book     orderBook
	carrier  carrier     // the front's
	started  atomic.Bool // the slices that it was first given have all answered
	failures sync.Map    // by index, why it could not hold a slice when it last tried
}

func (n *Node) openFront(ctx context.Context) (err error) {
	config, shared := n.config.Engine, records{n.vault.Records()}
	if err := n.book.open(ctx, shared, config.File.Text); err != nil {
		return err
	}
	config.Dir, config.Tuning.FS, config.Views = "front", vfs.NewMem(), sharedViews{shared}
	config.Share, config.Slices = engine.Share{Index: -1, Count: n.config.Slices}, allSlices{n}
	resumes := n.book.known().Resumes
	if n.Engine, err = n.openEngine(ctx, config); err != nil {
		return err
	}
	if !bytes.Equal(n.File().Text, config.File.Text) {
		n.log.Warn("this node's cube file differs from the cluster's, which is the one that runs; livecube apply changes that")
	}
	n.carrier = carrier{book: &n.book, engine: n.Engine}
	n.workers.Go(func() { n.book.watch(n.ctx) })
	n.workers.Go(func() { n.carrier.run(n.ctx) })
	n.workers.Go(func() { n.followResumes(resumes) })
	return nil
}

// openEngine gives an engine the cluster's definitions. One that has stored its own keeps those.
func (n *Node) openEngine(ctx context.Context, config engine.Config) (*engine.Engine, error) {
	o, err := n.book.committed(ctx)
	if err != nil {
		return nil, err
	}
	if config.File, err = n.parse(o.Text); err != nil {
		return nil, err
	}
	config.Version = o.ID
	return engine.Open(ctx, config)
}

func (n *Node) parse(text []byte) (*schemas.File, error) {
	return schemas.Parse("the cluster's cube file", text, n.config.Engine.File.Dir, n.config.Engine.Limits)
}

// followOrders carries out the cluster's replays and applies, until the slice is given up.
func (s *slice) followOrders() {
	if s.index == 0 { // no order can be committed without it anyway
		s.workers.Go(s.preside)
	}
	s.carrier.run(s.ctx)
}

// carrier makes one engine carry out what the docket says.
type carrier struct {
	book   *orderBook
	engine *engine.Engine
	slice  *slice // nil for a front

	setback atomic.Pointer[setback]
}

// setback says that an engine had no build of an order when it was committed.
type setback struct {
	id    int64
	cause error // of its last failure to make one; may be nil
}

// goal returns the order that the engine should be building, or nil.
func (c *carrier) goal(d *docket) *orderRef {
	behind := c.engine.Version() < d.Committed.ID
	// A slice that is behind while another order is pending is being forced past one that it cannot build.
	if behind && (c.slice == nil || d.Pending == nil) {
		return &d.Committed
	}
	return d.Pending
}

func (c *carrier) run(ctx context.Context) {
	for rest := retryInterval; ctx.Err() == nil; {
		d := c.book.known()
		var again <-chan time.Time
		if goal := c.goal(d); goal != nil {
			if d.Committed == *goal && c.trouble() == "" {
				c.setback.Store(&setback{id: goal.ID})
			}
			err := c.attempt(ctx, *goal)
			if err == nil {
				continue
			}
			c.setback.Store(&setback{goal.ID, err})
			again, rest = time.After(rest), min(2*rest, longestRebuildRest)
		}
		select {
		case <-d.replaced:
			rest = retryInterval
		case <-again:
		case <-ctx.Done():
		}
	}
}

// attempt returns nil once an order is live, or is no longer the goal.
func (c *carrier) attempt(ctx context.Context, ref orderRef) error {
	o, err := c.book.load(ctx, ref)
	if err != nil {
		return err
	}
	building, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() {
		defer stop()
		for building.Err() == nil {
			d := c.book.known()
			if goal := c.goal(d); goal == nil || *goal != ref {
				return
			}
			c.engine.Commit(d.Committed.ID)
			select {
			case <-d.replaced:
			case <-building.Done():
			}
		}
	})
	if err = c.engine.CarryOut(building, o); err == nil || building.Err() != nil {
		return nil
	}
	// An owner that has lost its lease fails for that reason alone, and its successor may do better.
	if s := c.slice; s != nil && s.lease.Valid() {
		_ = c.book.amend(ctx, func(d *docket) error { // if this fails, so does the next attempt
			if !d.isPending(ref.ID) {
				return errStale
			}
			d.giveUp(api.Failed, fmt.Sprintf("slice %d: %v", s.index, err))
			return nil
		})
	}
	return err
}

// trouble says why the engine is late with the committed order, or is empty.
func (c *carrier) trouble() string {
	s, committed := c.setback.Load(), c.book.known().Committed.ID
	if s == nil || s.id != committed || c.engine.Version() >= committed {
		return ""
	}
	text := fmt.Sprintf("is building version %d again, which the cluster has committed to", s.id)
	if s.cause != nil {
		text += "; its last attempt failed: " + s.cause.Error()
	}
	return text
}

// progress is how far a slice has got with orders.
type progress struct {
	Version int64
	Built   int64 // the order that it is ready to swap in
	Rebuild *api.Rebuild
}

var progressMethod = newMethod("progress", func(s *slice, _ context.Context, _ nothing) (progress, error) {
	return progress{s.engine.Version(), s.engine.Built(), s.engine.Status().Rebuild}, nil
})

// preside commits an order once every slice has built it, and settles it once every slice runs it.
func (s *slice) preside() {
	for book := &s.node.book; cadence.Pause(s.ctx, orderInterval); {
		switch d := book.known(); {
		case !d.underWay():
			select {
			case <-d.replaced:
			case <-s.ctx.Done():
			}
		case d.Pending == nil || s.engine.Built() == d.Pending.ID:
			all, errs := progressMethod.askAll(s.ctx, s.node, false)
			if errors.Join(errs...) == nil {
				_ = book.amend(s.ctx, func(d *docket) error { return d.advance(all) }) // the next round tries again
			}
		}
	}
}

// advance takes the docket to its next step, if all the slices are ready for it.
func (d *docket) advance(all []progress) error {
	every := func(holds func(progress) bool) bool {
		return !slices.ContainsFunc(all, func(p progress) bool { return !holds(p) })
	}
	switch {
	case d.Pending != nil && every(func(p progress) bool { return p.Built == d.Pending.ID }):
		d.Committed, d.Pending, d.Settled = *d.Pending, nil, false
	case !d.Settled && every(func(p progress) bool { return p.Version == d.Committed.ID }):
		if d.Settled = true; d.Latest.ID == d.Committed.ID {
			for _, p := range all {
				addProgress(d.Latest, p.Rebuild)
			}
			d.Latest.State = api.Done
		}
	default:
		return errStale
	}
	return nil
}

// addProgress counts a slice's rebuild in the cluster's, and reports whether it is the same one.
func addProgress(whole, part *api.Rebuild) bool {
	if part == nil || part.ID != whole.ID {
		return false
	}
	whole.Done, whole.Total = whole.Done+part.Done, whole.Total+part.Total
	return true
}
