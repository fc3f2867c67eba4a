package value_test

import (
	"math"
	"testing"

	"livecube/schemas/value"
)

func TestBinaryFormComesBackWholeAndIsRefusedCutShort(t *testing.T) {
	for _, v := range []value.Value{
		{}, value.OfString(""), value.OfString("店\x00"), value.OfInt(-1), value.OfInt(math.MaxInt64), value.OfFloat(-2.5), value.OfBool(false),
		{Kind: value.Decimal, Scale: 18, N: value.Int128{Hi: math.MinInt64}}, {Kind: value.Date, N: value.Widen(20000)}, {Kind: value.Strings, S: `["a"]`},
	} {
		data := value.AppendBinary(nil, v)
		if got, rest, ok := value.ReadBinary(append(data, 7)); !ok || got != v || len(rest) != 1 {
			t.Errorf("%v came back as %v, with %v left, ok %t", v, got, rest, ok)
		}
		for n := range data {
			if got, _, ok := value.ReadBinary(data[:n]); ok {
				t.Errorf("the first %d bytes of %v were read as %v", n, v, got)
			}
		}
	}
}
