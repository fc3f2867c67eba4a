package aggregate

import (
	"math/rand/v2"
	"testing"
)

func TestFewIDsAndManyAreCountedAsByAMap(t *testing.T) {
	random, b := rand.New(rand.NewPCG(1, 1)), new(backlog)
	for _, n := range []int{0, 1, 2, 3, 100, maxHashedIDs - 1, maxHashedIDs, maxHashedIDs + 1, 5, 5000} {
		for _, below := range []uint32{1, 2, 500, 1 << 24} {
			ids, want := make([]uint32, n), map[uint32]bool{}
			for i := range ids {
				ids[i] = random.Uint32N(below)
				want[ids[i]] = true
			}
			delete(want, 0)
			if got := b.countDistinct(ids); got != int64(len(want)) {
				t.Errorf("%d ids below %d were counted as %d, want %d", n, below, got, len(want))
			}
		}
	}
}
