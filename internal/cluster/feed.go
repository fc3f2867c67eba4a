package cluster

import (
	"math/bits"
	"slices"
	"time"

	"livecube/rollup"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// sliceSet has a bit for each slice.
type sliceSet uint64

func allOf(count int) sliceSet                { return 1<<count - 1 }
func (s sliceSet) has(index int) bool         { return s>>index&1 != 0 }
func (s sliceSet) with(index int) sliceSet    { return s | 1<<index }
func (s sliceSet) without(index int) sliceSet { return s &^ (1 << index) }
func (s sliceSet) len() int                   { return bits.OnesCount64(uint64(s)) }

func (s sliceSet) all(yield func(int) bool) {
	for s != 0 && yield(bits.TrailingZeros64(uint64(s))) {
		s &= s - 1
	}
}

// feedState says where a feed's rows come from.
type feedState uint8

const (
	surveying feedState = iota // unknown, until every slice has sent what it has, for one span
	empty
	single   // one slice
	spanning // a query
	failed
)

// span is a window at one time, in one zone.
type span struct {
	zone *time.Location
	calendar.Range
}

// feed is what a publisher knows of one. A slice that has reported no rows
// reports any that it gains, so the holders stay known after one survey.
type feed struct {
	id      rollup.FeedID
	state   feedState
	span    span
	holders sliceSet // those that may have rows
	pasts   sliceSet // those that may have events from before the window, if they matter
	failure error
	owed    *mark // set while a change waits to be published

	awaited, asking sliceSet       // in a survey
	whole           *rollup.Update // in a survey: all of the only holder's rows, if they are current

	due  bool   // it is in its series' queue
	turn uint32 // grows when it stops spanning, which outdates the query under way

	shown        span
	hasShownRows bool
}

// spans reports whether no one slice can give the feed's rows.
func (f *feed) spans() bool { return f.holders != 0 && (f.holders|f.pasts).len() > 1 }

func (g *gathered) survey(f *feed) {
	f.state, f.span, f.holders, f.whole = surveying, span{}, 0, nil
	g.await(f, allOf(len(g.links)))
}

func (g *gathered) await(f *feed, from sliceSet) {
	if f.asking == 0 {
		g.toAsk = append(g.toAsk, f)
	}
	f.awaited, f.asking = from, f.asking|from
}

// hear takes one slice's update of a feed.
func (g *gathered) hear(from int, u *rollup.Update, failure error) {
	f := g.feeds[u.FeedID]
	if failure != nil {
		if f != nil && f.state != failed {
			f.state, f.failure = failed, failure
			g.rest(f)
		}
		return
	}
	hasRows, at := len(u.Rows) > 0, span{u.Zone, u.Range}
	if f == nil && !hasRows {
		return
	} else if f == nil {
		f = g.add(u.FeedID)
	}
	if hasRows || f.hasShownRows {
		g.coverage.hold(&f.owed)
	}
	if hasRows && g.havePast {
		f.pasts = f.pasts.with(from)
	}
	switch {
	case f.state == failed: // until it is revisited
	case f.span == span{} && f.awaited != 0:
		f.span = at
		g.count(f, from, u)
	case f.span != at:
		g.survey(f)
		f.span = at
		g.count(f, from, u)
	case f.state == surveying:
		g.count(f, from, u)
	case f.state == spanning:
		if f.note(from, u, g.isTotal(f)); f.spans() {
			g.makeDue(f)
		} else {
			g.survey(f)
		}
	case f.holders.has(from):
		g.show(f, u)
	case f.holders == 0 && hasRows && f.pasts.without(from) == 0:
		f.state, f.holders, u.Whole = single, f.holders.with(from), true
		g.show(f, u)
	case hasRows:
		f.state, f.holders = spanning, f.holders.with(from)
		g.makeDue(f)
	default: // a late answer to a survey
		g.coverage.release(&f.owed)
	}
}

// isTotal reports whether a feed has no keys. A query gives it a row even if no slice has one.
func (g *gathered) isTotal(f *feed) bool { return len(g.reader.shapes[f.id.Cuboid].keys) == 0 }

func (f *feed) note(from int, u *rollup.Update, isTotal bool) {
	if len(u.Rows) > 0 {
		f.holders = f.holders.with(from)
	} else if u.Whole || isTotal && len(u.Removed) > 0 {
		f.holders = f.holders.without(from)
	}
}

// count enters an update in a survey, and ends that if it can.
func (g *gathered) count(f *feed, from int, u *rollup.Update) {
	before := f.holders
	f.note(from, u, g.isTotal(f))
	if u.Whole {
		f.awaited, f.asking = f.awaited.without(from), f.asking.without(from)
	}
	if before.has(from) || f.holders.has(from) {
		if f.whole = nil; u.Whole && f.holders == sliceSet(0).with(from) {
			f.whole = cloneUpdate(u)
		}
	}
	switch holders := f.holders.len(); {
	case f.awaited != 0:
	case f.spans():
		f.state = spanning
		g.makeDue(f)
	case holders == 1 && f.whole == nil:
		g.await(f, f.holders)
	case holders == 1:
		f.state, f.turn = single, f.turn+1
		g.show(f, f.whole)
		f.whole = nil
	default:
		f.state, f.turn = empty, f.turn+1
		g.show(f, &rollup.Update{FeedID: f.id, Zone: f.span.zone, Range: f.span.Range, Whole: true})
		g.rest(f)
	}
}

// show publishes an update that leaves nothing owed.
func (g *gathered) show(f *feed, u *rollup.Update) {
	g.coverage.release(&f.owed)
	g.pass(f, u)
}

func (g *gathered) pass(f *feed, u *rollup.Update) {
	f.shown, f.failure, f.hasShownRows = span{u.Zone, u.Range}, nil, f.hasShownRows || len(u.Rows) > 0
	if f.hasShownRows {
		g.emit(u)
	}
}

func cloneUpdate(u *rollup.Update) *rollup.Update {
	clone := &rollup.Update{FeedID: u.FeedID, Zone: u.Zone, Range: u.Range, Whole: true, Rows: make([][]value.Value, len(u.Rows))}
	for i, row := range u.Rows {
		clone.Rows[i] = slices.Clone(row)
	}
	return clone
}
