package rollup_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"

	"livecube/rollup"
	"livecube/schemas/api"
)

// The amounts are few, so that many goods tie at the limit and the next term decides.
func TestATopNIsThatOfAllTheRows(t *testing.T) {
	s := newShop(t, "", "", rollup.Options{KeepFromBytes: 1})
	s.sendDay(0, 900, func(o *order) { o.goods, o.amount = int(o.offset*7%300), o.amount%3 })
	revenue, buyers := map[string]int64{}, map[string]map[string]bool{}
	for _, o := range s.sent {
		goods := fmt.Sprint(o.goods)
		if revenue[goods] += o.amount; buyers[goods] == nil {
			buyers[goods] = map[string]bool{}
		}
		buyers[goods][o.buyer] = true
	}
	view := s.Table.View()
	defer view.Release()
	for _, c := range []struct {
		order   []string
		compare func(a, b string) int
	}{
		{[]string{"-revenue", "-goods"}, func(a, b string) int { return cmp.Or(cmp.Compare(revenue[b], revenue[a]), cmp.Compare(b, a)) }},
		{[]string{"revenue"}, func(a, b string) int { return cmp.Or(cmp.Compare(revenue[a], revenue[b]), cmp.Compare(a, b)) }},
		{[]string{"buyers", "-revenue"}, func(a, b string) int {
			return cmp.Or(cmp.Compare(len(buyers[a]), len(buyers[b])), cmp.Compare(revenue[b], revenue[a]), cmp.Compare(a, b))
		}},
	} {
		all := slices.SortedFunc(maps.Keys(revenue), c.compare)
		for _, page := range [][2]int{{0, 0}, {0, 1}, {0, 20}, {35, 10}, {250, 6}, {250, 7}, {295, 20}} {
			offset, limit := page[0], page[1]
			q := api.Query{By: []string{"goods"}, Measures: []string{"revenue", "buyers"}, Order: c.order, Offset: offset, Limit: &limit}
			answer, err := view.Query(t.Context(), s.plan(q), rollup.Env{})
			s.must(err)
			var got, want []string
			for _, row := range answer.Rows {
				got = append(got, fmt.Sprint(row.Values[0].S, " ", row.Values[1].Word(), row.Values[2].Word()))
			}
			for _, goods := range all[offset:min(offset+limit, len(all))] {
				want = append(want, fmt.Sprint(goods, " ", revenue[goods], len(buyers[goods])))
			}
			if !slices.Equal(got, want) {
				t.Errorf("order %v, offset %d, limit %d gave %q, want %q", c.order, offset, limit, got, want)
			}
		}
	}
}
