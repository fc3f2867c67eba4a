package cadence

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestLoopsThatBeganApartMeetAtTheNextBeat(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ began, took, offset, rest time.Duration }{
		{0, 0, 0, 100 * ms},
		{3 * ms, 20 * ms, 0, 77 * ms},
		{99 * ms, 0, 0, 1 * ms},
		{3 * ms, 0, 25 * ms, 22 * ms},
		{25 * ms, 10 * ms, 25 * ms, 90 * ms},
		{40 * ms, 200 * ms, 0, -140 * ms},
	} {
		synctest.Test(t, func(t *testing.T) { // whose clock starts on a whole second
			time.Sleep(c.began)
			began := time.Now()
			time.Sleep(c.took)
			if got := Rest(began, 100*ms, c.offset); got != c.rest {
				t.Errorf("%+v: got %v", c, got)
			}
		})
	}
}
