package rollup_test

import (
	"fmt"
	"slices"
	"testing"

	"livecube/rollup"
	"livecube/rollup/pages"
	"livecube/schemas/api"
)

// expectRuns lets upkeep finish, and checks how many runs are then stored, and the totals.
func (s *shop) expectRuns(when string, want int) {
	s.t.Helper()
	s.must(s.Settle(s.t.Context()))
	s.must(s.Checkpoint())
	runs := 0
	s.must(s.Store.Scan(pages.RunRecord.Key(), pages.RunRecord.End(), func(_, _ []byte) error {
		runs++
		return nil
	}))
	if runs != want {
		s.t.Errorf("%s there are %d runs, want %d", when, runs, want)
	}
	view := s.Table.View()
	defer view.Release()
	s.checkTotals(view, api.Query{}, s.sent)
}

func TestARestedDayBecomesOneRun(t *testing.T) {
	s := newShop(t, "", "", rollup.Options{})
	s.sendDay(0, 8000, nil)
	s.sendDay(0, 1000, nil)
	s.expectRuns("before any summary", 1)

	s.sendDay(0, 300, nil)
	s.expectRuns("after late events", 2)
	anHour := func() {
		for range 3600 {
			s.Table.Tick()
		}
	}
	anHour()
	s.expectRuns("with one late run", 2)
	s.sendDay(0, 1, nil)
	s.expectRuns("after another", 3)
	anHour()
	s.expectRuns("after a long quiet", 1)
}

func TestARestedDayKeepsToTheLargestRun(t *testing.T) {
	s := newShop(t, "", "", rollup.Options{RunRows: 8500})
	for _, rows := range []int{8000, 2000, 300} {
		s.sendDay(0, rows, nil)
	}
	s.expectRuns("at rest", 2)
}

func TestASummaryBuiltInRangesHasEveryTenant(t *testing.T) {
	const shops = 50
	s := newShop(t, "", "", rollup.Options{BlockRows: 16})
	s.sendDay(0, 8000, func(o *order) { o.shop, o.buyer = int(o.offset%shops), o.buyer[:2] })
	s.expectRuns("at rest", 1)
	view := s.Table.View()
	defer view.Release()
	pairs := map[[2]int]bool{}
	for _, o := range s.sent {
		pairs[[2]int{o.shop, o.goods}] = true
	}
	if cuboids := view.Cuboids(s.File.Cubes[0]); !slices.ContainsFunc(cuboids, func(c rollup.CuboidStats) bool { return c.Cells == int64(len(pairs)) }) {
		t.Errorf("no summary has %d cells: %v", len(pairs), cuboids)
	}
	for shop := range shops {
		own := slices.DeleteFunc(slices.Clone(s.sent), func(o order) bool { return o.shop != shop })
		s.checkTotals(view, api.Query{Filter: map[string][]any{"shop": {fmt.Sprint(shop)}}}, own)
	}
}

func TestSettledDaysLoseTheirSummariesOneAtATime(t *testing.T) {
	const days = 4
	s := newShop(t, "", "", rollup.Options{})
	for _, rows := range []int{8000, 300, 1} {
		for day := range days {
			s.sendDay(day, rows, nil)
		}
		s.must(s.Settle(t.Context()))
	}
	cells := func() (all int64) {
		view := s.Table.View()
		defer view.Release()
		for _, c := range view.Cuboids(s.File.Cubes[0]) {
			all += c.Cells
		}
		return all
	}
	before := cells()
	for range 3600 {
		s.Table.Tick()
	}
	for range days {
		_, err := s.Table.Maintain(t.Context(), 2)
		if s.must(err); cells() <= before/2 {
			t.Fatalf("%d cells of %d are left", cells(), before)
		}
	}
	s.expectRuns("at last", days)
}
