package aggregate

import (
	"cmp"
	"math/bits"
	"slices"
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

// IDs lists the set's ids in ascending order, in dst's memory if they fit.
func (s Set) IDs(dst []uint32) []uint32 {
	scratch := newBacklog()
	defer scratch.release()
	return scratch.ascending(s.ids, dst)
}

// Algebra counts intersections and differences of sets, and keeps its scratch memory between calls.
type Algebra struct{ ids []uint32 }

// Common counts the ids that are in all the sets, which it reorders.
func (a *Algebra) Common(sets ...Set) int64 {
	if len(sets) == 1 {
		return sets[0].ids.len()
	}
	// The smallest bounds the work.
	slices.SortFunc(sets, func(x, y Set) int { return cmp.Compare(x.ids.count, y.ids.count) })
	if !slices.ContainsFunc(sets, func(s Set) bool { return !s.ids.dense }) {
		return commonBits(sets)
	}
	a.ids = slices.AppendSeq(a.ids[:0], sets[0].ids.all)
	for _, s := range sets[1:] {
		a.ids = slices.DeleteFunc(a.ids, func(id uint32) bool { return !s.ids.has(id) })
	}
	return int64(len(a.ids))
}

func commonBits(dense []Set) (count int64) {
	for at, word := range dense[0].ids.words {
		for _, s := range dense[1:] {
			word &= s.ids.peek(uint32(32 * at))
		}
		count += int64(bits.OnesCount32(word))
	}
	return count
}

// Fresh counts the ids of a set that another lacks.
func (a *Algebra) Fresh(s, before Set) int64 { return s.ids.len() - a.Common(s, before) }

// FreshInTurn counts, for each set of a series, the ids that neither before nor an earlier one has.
func (a *Algebra) FreshInTurn(series []Set, before Set, count func(i int, fresh int64)) {
	if len(series) == 1 {
		count(0, a.Fresh(series[0], before))
		return
	}
	seen := *before.ids
	seen.words = slices.Clone(seen.words)
	for i, s := range series {
		had := seen.len()
		a.ids = slices.AppendSeq(a.ids[:0], s.ids.all)
		seen.addAll(a.ids)
		count(i, seen.len()-had)
	}
}
