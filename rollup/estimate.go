package rollup

import (
	"context"
	"math"
	"math/bits"

	"livecube/rollup/column"
	"livecube/rollup/turn"
	"livecube/schemas"
)

const microsPerHour = 3600 * microsPerSecond

// sketchBits gives estimates within a few percent, which is plenty to choose summaries by.
const sketchBits = 1 << 13

// sketch estimates how many different hashes it was given, by linear counting over a sample of them.
type sketch [sketchBits / 64]uint64

func (s *sketch) add(hashes []uint64, below uint64) {
	for _, h := range hashes {
		if h <= below {
			s[h%sketchBits/64] |= 1 << (h % 64)
		}
	}
}

func (s *sketch) count() float64 {
	empty := sketchBits
	for _, word := range s {
		empty -= bits.OnesCount64(word)
	}
	return sketchBits * math.Log(sketchBits/float64(max(empty, 1)))
}

func mix(x uint64) uint64 {
	hi, lo := bits.Mul64(x^0x2d358dccaa6c78a5, 0x9e3779b97f4a7c15)
	hi, lo = bits.Mul64(hi^lo, 0x8bb84b93962eacc9)
	return hi ^ lo
}

// estimate guesses the cells of each plan over a run's rows; with an extra
// column, as if it were one more dimension. It costs a few nanoseconds a row
// and plan, where building one costs tens.
func (t *Table) estimate(ctx context.Context, c *cubeLayout, r *run, plans []summaryPlan, extra int) ([]int, error) {
	sampling := uint64(r.Rows.Len/(4*sketchBits) + 1)
	below := math.MaxUint64 / sampling
	sketches := make([]sketch, len(plans))

	hashes := make([][]uint64, c.dimensionEnd) // by column, with the extra one in place of the numbers
	var vector column.Vector
	var sums []uint64
	hash := func(b column.Block, rows column.Rows, col, as int) {
		b.Read(col, rows, &vector)
		hashes[as] = column.Sized(hashes[as], rows.Len())
		for i, v := range vector.Values {
			if col == timeColumn {
				v = (v - r.DayFrom) / microsPerHour
			}
			hashes[as][i] = mix(uint64(v)<<8 | uint64(as))
		}
	}
	add := func(col int) {
		for i, h := range hashes[col][:len(sums)] {
			sums[i] += h
		}
	}
	err := t.eachStretch(&r.Rows, everyTenant, func(b column.Block, rows column.Rows) error {
		hash(b, rows, timeColumn, timeColumn)
		for col := firstDimension; col < c.dimensionEnd; col++ {
			hash(b, rows, col, col)
		}
		if extra != schemas.None {
			hash(b, rows, extra, numberColumn)
		}
		sums = column.Sized(sums, rows.Len())
		for i, p := range plans {
			clear(sums)
			for rest := uint64(p.Columns); rest != 0; rest &= rest - 1 {
				add(firstDimension + bits.TrailingZeros64(rest))
			}
			if p.Hourly {
				add(timeColumn)
			}
			if extra != schemas.None {
				add(numberColumn)
			}
			sketches[i].add(sums, below)
		}
		return turn.Check(ctx)
	})

	counts := make([]int, len(plans))
	for i := range counts {
		counts[i] = max(1, int(sketches[i].count()*float64(sampling)))
	}
	return counts, err
}
