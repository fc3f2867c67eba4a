package cluster

import (
	"math"
	"testing"

	"livecube/schemas/api"
)

// arrivesWhole also cuts the message short anywhere before its last bytes, which have a reader of their own.
func arrivesWhole[T any](t *testing.T, sent T, lastBytes int) {
	t.Helper()
	data, err := encode(sent)
	must(t, err)
	got, err := decode[T](data)
	must(t, err)
	equal(t, "the message", got, sent)
	for size := range len(data) - lastBytes {
		if got, err := decode[T](data[:size]); err == nil {
			t.Errorf("%d of %d bytes were read as %+v", size, len(data), got)
		}
	}
}

func TestAPullArrivesWholeOrIsRefused(t *testing.T) {
	arrivesWhole(t, line{}, 0)
	arrivesWhole(t, line{Ref: cubeRef{Version: math.MaxInt64, Cube: 2}, Publisher: 63, Session: math.MaxUint64 - 1}, 0)
	arrivesWhole(t, pulled{Updates: []byte{}, Position: api.Position{}}, 0)
	arrivesWhole(t, pulled{Updates: []byte{0, 1, 255}, Position: api.Position{0: 0, 4000: math.MaxInt64}, Failure: "no \xff room", Regrouped: true}, 3)
}
