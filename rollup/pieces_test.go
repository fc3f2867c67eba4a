package rollup_test

import (
	"fmt"
	"testing"

	"livecube/rollup"
	"livecube/schemas/api"
)

func TestDistinctCountsPastMemoryAreAnsweredInPieces(t *testing.T) {
	s := newShop(t, "", "", rollup.Options{BlockRows: 256, KeepFromBytes: 1})
	for day := range 4 {
		s.sendDay(day, 5000, func(o *order) { o.goods, o.buyer = int(o.offset%97), fmt.Sprint("u", o.offset%(97*150+1)) })
	}
	want := map[string]map[string]bool{}
	for _, o := range s.sent {
		goods := fmt.Sprint(o.goods)
		if want[goods] == nil {
			want[goods] = map[string]bool{}
		}
		want[goods][o.buyer] = true
	}
	view := s.Table.View()
	defer view.Release()
	plan, env := s.plan(api.Query{By: []string{"goods"}, Measures: []string{"buyers"}}), rollup.Env{MaxBytes: 24 << 10}
	if _, err := view.Query(t.Context(), plan, env); !rollup.NeedsMoreMemory(err) {
		t.Fatalf("the whole gave %v", err)
	}

	env.InPieces = true
	for range 3 { // a repeated query first tries to keep its cells
		answer, err := view.Query(t.Context(), plan, env)
		if s.must(err); len(answer.Rows) != len(want) {
			t.Fatalf("got %d rows, want %d", len(answer.Rows), len(want))
		}
		for _, row := range answer.Rows {
			if goods, buyers := row.Values[0].S, row.Values[1].Word(); int(buyers) != len(want[goods]) {
				t.Fatalf("goods %s has %d buyers, want %d", goods, buyers, len(want[goods]))
			}
		}
	}
	if _, err := view.Query(t.Context(), s.plan(api.Query{Grain: "hour"}), env); !rollup.NeedsMoreMemory(err) {
		t.Errorf("a query with no dimension to divide gave %v", err)
	}
}
