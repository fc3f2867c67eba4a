package aggregate

import (
	"math/rand/v2"
	"slices"
	"testing"

	"livecube/rollup/column"
)

func TestMillionsOfIDsAreCountedInLittleMemory(t *testing.T) {
	// Each group draws from a range: dense, sparse, much repeated, and only null.
	ranges := []int64{3_000_000, 100_000_000, 50, 1}
	shares := []int32{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3}
	random := rand.New(rand.NewPCG(3, 4))
	counted, asSets := Distinct().New(Once), Distinct().New(Once)
	drawn := make([][]int64, len(ranges))
	for range 3300 {
		g, in := Groups{Len: 1000}, column.Vector{}
		for range g.Len {
			group := shares[random.IntN(len(shares))]
			id := random.Int64N(ranges[group])
			g.Of, in.Values, drawn[group] = append(g.Of, group), append(in.Values, id), append(drawn[group], id)
		}
		for _, a := range []Accumulator{counted, asSets} {
			a.Grow(len(ranges))
			a.Add(g, &in)
		}
	}
	if bytes := counted.Bytes(); bytes > 5<<20 { // as a list, the dense group alone takes 7 MB
		t.Errorf("it holds %d bytes", bytes)
	}
	for group, ids := range drawn {
		ids = append(ids, 0)
		slices.Sort(ids)
		want := int64(len(slices.Compact(ids)) - 1)
		if got, err := counted.Finish(int32(group)); err != nil || got.Word() != want {
			t.Errorf("group %d counts %d, %v; want %d", group, got.Word(), err, want)
		}
		if got := new(Algebra).Common(SetOf(asSets, int32(group))); got != want {
			t.Errorf("the set of group %d has %d, want %d", group, got, want)
		}
	}
}

// Bits up to a late, great id would take megabytes for each of many small groups, all before the query's limit is checked.
func TestASmallPileOfBitsDoesNotGrowToAGreatID(t *testing.T) {
	var p pile
	scratch := newBacklog()
	defer scratch.release()
	p.add([]uint32{2, 3, 40, 41}, scratch)
	if p.dense == nil {
		t.Fatal("the pile is not dense to begin with")
	}
	p.add([]uint32{3, 0, 20_000_000}, scratch)
	if n := p.count(scratch); n != 5 || p.bytes() > 1024 {
		t.Errorf("the pile counts %d ids of 5, in %d bytes", n, p.bytes())
	}
}
