package memory

import "testing"

func TestHeadroomFollowsAllocationWithinBounds(t *testing.T) {
	for _, c := range []struct {
		liveMiB, perSecondMiB uint64
		percent               int
	}{
		{0, 0, 150}, {100, 1, 24}, {100, 40, 40}, {100, 500, 52},
		{1000, 1, 7}, {1000, 100, 10}, {1000, 500, 18},
	} {
		if got := headroomPercent(c.liveMiB<<20, c.perSecondMiB<<20); got != c.percent {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
