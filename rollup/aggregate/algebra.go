package aggregate

import (
	"cmp"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"livecube/rollup/column"
)

// Set is the ids that a distinct count has for one group. It is only to be
// read, and is valid until more goes into its accumulator.
type Set struct{ ids *idSet }

// SetOf returns a group's set from an accumulator of Distinct. One that is used
// Once forgets its sets at its first Finish, unless SetOf came before.
func SetOf(a Accumulator, group int32) Set {
	d := a.(*distinct)
	d.settle(false)
	return Set{d.set(group)}
}

// IDs lists the set's ids, in dst's memory if they fit.
func (s Set) IDs(dst []uint32) []uint32 {
	if s.ids.bitmap == nil {
		return append(dst[:0], s.ids.inline...)
	}
	dst = column.Sized(dst, int(s.ids.len()))
	s.ids.bitmap.ManyIterator().NextMany(dst)
	return dst
}

// Algebra counts intersections and differences of sets, and keeps its scratch memory between calls.
type Algebra struct{ ids []uint32 }

// Common counts the ids that are in all the sets, which it reorders.
func (a *Algebra) Common(sets ...Set) int64 {
	if len(sets) == 1 {
		return sets[0].ids.len()
	}
	// A list is smaller than a bitmap, so the first bounds the work.
	slices.SortFunc(sets, func(x, y Set) int { return cmp.Compare(x.ids.rank(), y.ids.rank()) })
	if common := sets[0].ids.bitmap; common != nil {
		last := len(sets) - 1
		for _, s := range sets[1:last] {
			common = roaring.And(common, s.ids.bitmap)
		}
		return int64(common.AndCardinality(sets[last].ids.bitmap))
	}
	a.ids = append(a.ids[:0], sets[0].ids.inline...)
	for _, s := range sets[1:] {
		a.ids = s.ids.among(a.ids)
	}
	return int64(len(a.ids))
}

// Fresh counts the ids of a set that another lacks.
func (a *Algebra) Fresh(s, before Set) int64 { return s.ids.len() - a.Common(s, before) }

// FreshInTurn counts, for each set of a series, the ids that neither before nor an earlier one has.
func (a *Algebra) FreshInTurn(series []Set, before Set, count func(i int, fresh int64)) {
	if len(series) == 1 {
		count(0, a.Fresh(series[0], before))
		return
	}
	seen := idSet{inline: slices.Clone(before.ids.inline)}
	if before.ids.bitmap != nil {
		seen.bitmap = before.ids.bitmap.Clone()
	}
	for i, s := range series {
		had := seen.len()
		if s.ids.bitmap != nil {
			seen.asBitmap().Or(s.ids.bitmap)
		} else {
			seen.addSorted(s.ids.inline)
		}
		count(i, seen.len()-had)
	}
}

func (s *idSet) rank() int {
	if s.bitmap != nil {
		return maxInlineIDs + 1
	}
	return len(s.inline)
}

// among keeps, in place, those of some ascending ids that the set has.
func (s *idSet) among(ids []uint32) []uint32 {
	kept := 0
	if s.bitmap != nil {
		for _, id := range ids {
			if s.bitmap.Contains(id) {
				ids[kept] = id
				kept++
			}
		}
		return ids[:kept]
	}
	own := s.inline
	for _, id := range ids {
		for len(own) > 0 && own[0] < id {
			own = own[1:]
		}
		if len(own) > 0 && own[0] == id {
			ids[kept] = id
			kept++
		}
	}
	return ids[:kept]
}
