package rollup

import (
	"cmp"
	"context"
	"slices"

	"livecube/rollup/aggregate"
	"livecube/schemas"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// algebra finishes count_all and count_new. They store nothing of their own:
// they intersect and subtract the sets of distinct counts.
type algebra struct {
	wanted []int // into Cube.Aggregates
	// past is the events before the range, for count_new. With no bucket among
	// the keys it shares its owner's groups; with one, fresh has the results.
	past  *cells
	fresh map[int][]int64 // by aggregate and group

	// A front has no sets, but what they gave: for its distinct counts too.
	gathered      *results
	gatheredBytes int64

	aggregate.Algebra
	sets []aggregate.Set
}

// foldsOf says which folds some aggregates need, and which of them history must give.
func (c *cubeLayout) foldsOf(wanted func(aggregate int) bool) (folds, past []bool) {
	folds = make([]bool, len(c.folds))
	for i, a := range c.Aggregates {
		if !wanted(i) {
			continue
		}
		folds[c.foldOf[i]] = true
		for _, part := range a.Parts {
			folds[c.foldOf[part]] = true
		}
		if a.Func == schemas.CountNew {
			if past == nil {
				past = make([]bool, len(c.folds))
			}
			past[c.foldOf[a.Parts[0]]] = true
		}
	}
	return folds, past
}

// newAggregates returns cells for some of a cube's aggregates, to fill with scanWithPast.
func (t *Table) newAggregates(c *cubeLayout, keys []key, use aggregate.Use, wanted func(aggregate int) bool) *cells {
	folds, pastFolds := c.foldsOf(wanted)
	s := t.newCells(c, keys, use, func(fold int) bool { return folds[fold] })
	for i, a := range c.Aggregates {
		if a.Parts != nil && wanted(i) {
			s.wanted = append(s.wanted, i)
		}
	}
	if pastFolds == nil {
		return s
	}
	if s.hasBucket() {
		keys = keys[1:]
	}
	s.past = t.newCells(c, keys, use, func(fold int) bool { return pastFolds[fold] })
	if !s.hasBucket() {
		s.past.groups = s.groups
	}
	return s
}

func (s *cells) hasBucket() bool {
	if len(s.keys) == 0 {
		return false
	}
	_, isBucket := s.keys[0].(bucketKey)
	return isBucket
}

// scanWithPast reads the selected events into cells and, if those have a past, the same events from before the range into that.
func (t *Table) scanWithPast(ctx context.Context, events selection, into *cells, maxBytes int64, read func(*scan) error) error {
	s := t.newScan(ctx, events, into, maxBytes)
	err := read(s)
	if s.close(); err != nil || into.past == nil {
		return err
	}
	tl := events.timeline
	events.timeline = &timeline{calendar: tl.calendar, span: calendar.Range{From: allTime.From, To: tl.span.From}, flags: tl.flags}
	defer into.grow()
	return t.scanWithPast(ctx, events, into.past, maxBytes, read)
}

func (s *cells) setOf(slot int, group int32) aggregate.Set {
	return aggregate.SetOf(s.accumulators[s.cube.foldOf[slot]], group)
}

// derive writes a group's count_all and count_new to dst, by Cube.Aggregates.
func (s *cells) derive(group int32, dst []value.Value) {
	if s.gathered != nil {
		s.gathered.load(group, dst)
	}
	for _, slot := range s.wanted {
		var count int64
		switch a := &s.cube.Aggregates[slot]; {
		case a.Func == schemas.CountAll:
			s.sets = s.sets[:0]
			for _, part := range a.Parts {
				s.sets = append(s.sets, s.setOf(part, group))
			}
			count = s.Common(s.sets...)
		case s.fresh == nil:
			count = s.Fresh(s.setOf(a.Parts[0], group), s.past.setOf(a.Parts[0], group))
		case int(group) < len(s.fresh[slot]): // the others were added by fill
			count = s.fresh[slot][group]
		}
		dst[slot] = value.OfInt(count)
	}
}

// countFreshByBucket goes through each group's buckets in order of time, since each is the past of the next.
func (s *cells) countFreshByBucket(tl *timeline, groups []int32) {
	type cell struct {
		series, group int32
		start         int64
	}
	var all []cell
	for _, group := range groups {
		s.groups.tuple(group, s.tuple)
		all = append(all, cell{s.past.groups.add(s.tuple[1:]), group, tl.starts[s.tuple[0]]})
	}
	s.past.grow()
	slices.SortFunc(all, func(a, b cell) int { return cmp.Or(cmp.Compare(a.series, b.series), cmp.Compare(a.start, b.start)) })

	s.fresh = map[int][]int64{}
	for _, slot := range s.wanted {
		a := &s.cube.Aggregates[slot]
		if a.Func != schemas.CountNew {
			continue
		}
		counts := make([]int64, s.groups.len())
		for rest := all; len(rest) > 0; rest = rest[len(s.sets):] {
			s.sets = s.sets[:0]
			for i := 0; i < len(rest) && rest[i].series == rest[0].series; i++ {
				s.sets = append(s.sets, s.setOf(a.Parts[0], rest[i].group))
			}
			s.FreshInTurn(s.sets, s.past.setOf(a.Parts[0], rest[0].series), func(i int, fresh int64) { counts[rest[i].group] = fresh })
		}
		s.fresh[slot] = counts
	}
}
