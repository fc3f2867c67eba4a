package rollup

import (
	"slices"

	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

// maxShortlist bounds the leaders that shortlist holds in order, where each new one moves the others.
const maxShortlist = 256

// shortlist drops, in place, the groups that the first term of the order alone puts past the limit.
// That spares them the lookup of their keys, which costs more than all else in a small tenant's top ten.
func (r *result) shortlist(groups []int32, grouped *cells) ([]int32, error) {
	p := r.plan
	if !r.ranksByAggregates() || p.Offset > maxShortlist || p.Limit > maxShortlist-p.Offset || len(groups) <= p.Offset+p.Limit {
		return groups, nil
	}
	term := p.Order[0]
	order := func(a, b value.Value) int { return compareNullsLast(a, b, term.Descending) }
	rank := func(group int32) (v value.Value, err error) {
		if err := grouped.aggregatesAmong(term.Expr.Slots, group, r.row); err != nil {
			return v, err
		}
		if v, err = term.Expr.Eval(r.row); err != nil {
			return v, api.Errorf(api.Invalid, "order: %v", err)
		}
		return v, r.ctx.Err()
	}

	// First those that were level with the leaders when they came, and then those that still are.
	leaders, listed := make([]value.Value, 0, p.Offset+p.Limit), groups[:0]
	for _, group := range groups {
		v, err := rank(group)
		if err != nil {
			return nil, err
		}
		if last := len(leaders) - 1; len(leaders) == cap(leaders) {
			if order(v, leaders[last]) > 0 {
				continue
			}
			leaders = leaders[:last]
		}
		at, _ := slices.BinarySearchFunc(leaders, v, order)
		leaders, listed = slices.Insert(leaders, at, v), append(listed, group)
	}
	groups, listed = listed, listed[:0]
	for _, group := range groups {
		v, err := rank(group)
		if err != nil {
			return nil, err
		}
		if order(v, leaders[len(leaders)-1]) <= 0 {
			listed = append(listed, group)
		}
	}
	return listed, nil
}

// ranksByAggregates reports whether a limit takes the first rows by a number that needs no key.
func (r *result) ranksByAggregates() bool {
	p := r.plan
	if p.Limit == schemas.None || p.Limit == 0 || p.Having != nil || len(p.Order) == 0 || p.Order[0].Expr.Type.IsText() {
		return false
	}
	return !slices.ContainsFunc(p.Order[0].Expr.Slots, func(slot int) bool { return slot >= len(p.Cube.Aggregates) })
}
