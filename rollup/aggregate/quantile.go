package aggregate

import (
	"cmp"
	"math/big"
	"slices"

	"livecube/rollup/column"
	"livecube/schemas/value"
)

// Quantile keeps all of each group's values, and so is never stored in cells.
type Quantile struct {
	of          value.Type
	fraction    *big.Rat
	interpolate bool
	values      [][]value.Int128
	held        int64
}

// NewQuantile gives the first value with at least a fraction of the values at or
// below it, or else interpolates a float. The type must not be text.
func NewQuantile(of value.Type, fraction value.Value, interpolate bool) *Quantile {
	exact, _ := new(big.Rat).SetString(fraction.Text(nil))
	return &Quantile{of: of, fraction: exact, interpolate: interpolate}
}

// Grow is as in Accumulator.
func (q *Quantile) Grow(groups int) { q.values = grown(q.values, groups) }

// Add is as in Accumulator.
func (q *Quantile) Add(g Groups, in *column.Vector) {
	for i := range in.Values {
		if !in.IsNull(i) {
			values := &q.values[g.At(i)]
			q.held -= int64(cap(*values))
			*values = append(*values, in.Wide(i))
			q.held += int64(cap(*values))
		}
	}
}

// Values sets a vector to what was added to a group.
func (q *Quantile) Values(group int32, dst *column.Vector) {
	dst.Reset()
	for _, n := range q.values[group] {
		dst.Append(n, false)
	}
}

// Finish is as in Accumulator.
func (q *Quantile) Finish(group int32) (value.Value, error) {
	values := q.values[group]
	if len(values) == 0 {
		return value.Value{}, nil
	}
	order := value.Int128.Cmp
	if q.of.Kind == value.Float {
		order = func(a, b value.Int128) int { return cmp.Compare(floatOf(int64(a.Lo)), floatOf(int64(b.Lo))) }
	}
	slices.SortFunc(values, order)
	at := func(i int) value.Value {
		if q.of.Kind == value.Float {
			return value.OfWord(q.of, int64(values[i].Lo))
		}
		return value.Value{Kind: q.of.Kind, Scale: q.of.Scale, N: values[i]}
	}
	if !q.interpolate {
		whole, part := q.share(len(values))
		if part == 0 {
			whole = max(whole-1, 0)
		}
		return at(whole), nil
	}
	whole, part := q.share(len(values) - 1)
	low, high := at(whole).Float64(), at(min(whole+1, len(values)-1)).Float64()
	if low == high {
		return value.OfFloat(low), nil
	}
	return value.OfFloat(low*(1-part) + high*part), nil
}

// share multiplies n by the fraction exactly, since 0.07 of 100 is not 7 in floats.
func (q *Quantile) share(n int) (whole int, part float64) {
	product, rest := new(big.Int).Mul(big.NewInt(int64(n)), q.fraction.Num()), new(big.Int)
	product.QuoRem(product, q.fraction.Denom(), rest)
	return int(product.Int64()), float64(rest.Int64()) / float64(q.fraction.Denom().Int64())
}

// Bytes is as in Accumulator.
func (q *Quantile) Bytes() int64 { return 16*q.held + 24*int64(len(q.values)) }
