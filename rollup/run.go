package rollup

import (
	"math"
	"slices"
	"sort"
	"sync"

	"livecube/rollup/column"
	"livecube/rollup/pages"
	"livecube/rollup/turn"
)

// run is some consecutive changes to one day of one cube. It is immutable; the
// exported fields are its stored record.
type run struct {
	ID   uint64 `json:"-"`
	Cube int    `json:"cube"`
	// The day is stored, so that new time zone rules cannot move a run.
	DayFrom int64 `json:"day_from"`
	DayTo   int64 `json:"day_to"`
	// Its rows are numbered within [FirstRow, EndRow) and dated within [Earliest, Latest].
	FirstRow int64 `json:"first_row"`
	EndRow   int64 `json:"end_row"`
	Earliest int64 `json:"earliest"`
	Latest   int64 `json:"latest"`

	Rows grid `json:"rows,omitzero"`
	// Retractions names rows of this or an earlier run of the day that no longer count.
	Retractions grid `json:"retractions,omitzero"`
	// Summaries cover all of Rows, retracted or not.
	Summaries []summary `json:"summaries,omitempty"`
	// Cuboids identifies the list of cuboids that Summaries was chosen from.
	Cuboids uint32 `json:"cuboids,omitempty"`
	// Sealed says that the rows have expired, and only Summaries is left.
	Sealed bool `json:"sealed,omitempty"`

	born int64 // the tick of its newest change
}

// summary is one cuboid of a run.
type summary struct {
	Columns columnSet `json:"columns"`
	Hourly  bool      `json:"hourly,omitempty"`
	Sets    bool      `json:"sets,omitempty"` // it has the distinct counts too
	Cells   grid      `json:"cells"`
}

// grid is rows or cells in order of tenant. Rows of a tenant are in order of number.
type grid struct {
	Len    int     `json:"len"`
	Bytes  int64   `json:"bytes"`
	Blocks []block `json:"blocks"`
}

type block struct {
	ID          uint64 `json:"id"`
	FirstTenant int64  `json:"first"`
	LastTenant  int64  `json:"last"`
	page        *pages.Page
}

func (r *run) size() int { return r.Rows.Len + r.Retractions.Len }

func (r *run) grids() []*grid {
	grids := []*grid{&r.Rows, &r.Retractions}
	for i := range r.Summaries {
		grids = append(grids, &r.Summaries[i].Cells)
	}
	return grids
}

// revised returns a copy to change, which shares the pages.
func (t *Table) revised(r *run) *run {
	revision := *r
	revision.ID, revision.Summaries = t.lastID.Add(1), slices.Clone(r.Summaries)
	return &revision
}

// everyTenant stands in for a tenant's id.
const everyTenant = -1

// tenantRange is the tenants' ids from first to last.
type tenantRange struct{ first, last int64 }

var everyRange = tenantRange{math.MinInt64, math.MaxInt64}

// only narrows a range to one tenant, unless that is everyTenant.
func (r tenantRange) only(tenant int64) tenantRange {
	if tenant == everyTenant {
		return r
	}
	return tenantRange{tenant, tenant}
}

// extend adds a grid whose tenants all come later.
func (g *grid) extend(later grid) {
	*g = grid{g.Len + later.Len, g.Bytes + later.Bytes, append(g.Blocks, later.Blocks...)}
}

// blocksFrom leaves out the blocks that have only earlier tenants.
func (g *grid) blocksFrom(tenant int64) []block {
	return g.Blocks[sort.Search(len(g.Blocks), func(i int) bool { return g.Blocks[i].LastTenant >= tenant }):]
}

// eachStretch visits the rows of a grid that belong to a tenant, a block at a time.
func (t *Table) eachStretch(g *grid, tenant int64, visit func(column.Block, column.Rows) error) error {
	return t.eachStretchAmong(g, everyRange.only(tenant), visit)
}

// eachStretchAmong is eachStretch for a range of tenants.
func (t *Table) eachStretchAmong(g *grid, tenants tenantRange, visit func(column.Block, column.Rows) error) error {
	first, last := tenants.first, tenants.last
	var work turn.Turn
	for _, b := range g.blocksFrom(first) {
		if b.FirstTenant > last {
			break
		}
		data, err := t.pager.Load(b.page)
		if err != nil {
			return err
		}
		rows := column.Rows{To: column.Block(data).Rows()}
		if b.FirstTenant < first || b.LastTenant > last {
			ids := column.Block(data).Column(firstDimension)
			rows.From = gallop(0, rows.To, rows.To, func(i int) bool { return ids.At(i) >= first })
			rows.To = gallop(rows.From, rows.To, 1, func(i int) bool { return ids.At(i) > last })
		}
		if rows.Len() > 0 {
			if err := visit(data, rows); err != nil {
				return err
			}
		}
		work.Did(rows.Len())
	}
	return nil
}

// gallop finds the first of [from, to) that is reached, looking stride ahead and then ever farther.
func gallop(from, to, stride int, reached func(int) bool) int {
	for ; from+stride < to && !reached(from+stride-1); stride *= 2 {
		from += stride
	}
	return from + sort.Search(min(stride, to-from), func(i int) bool { return reached(from + i) })
}

// gridWriter packs a grid a column at a time, taking values in a given order.
type gridWriter struct {
	order    []int32
	parts    [][]int32 // of order, one a block
	builders []column.Builder
	picked   column.Vector
	words    []uint64
	sorter   column.Sorter
	work     turn.Turn
}

var gridWriters = sync.Pool{New: func() any { return new(gridWriter) }}

// newGrid starts a grid of the given positions, which ascend. tenants has the
// tenant at each position, or is empty.
func (t *Table) newGrid(positions []int32, tenants []int64, columns int) *gridWriter {
	w := gridWriters.Get().(*gridWriter)
	w.order = append(w.order[:0], positions...)
	if len(tenants) > 0 {
		w.words = column.Sized(w.words, len(positions))
		for i, at := range positions {
			w.words[i] = uint64(tenants[at])<<32 | uint64(at)
		}
		w.sorter.Sort(w.words)
		for i, word := range w.words {
			w.order[i] = int32(word)
		}
	}
	w.parts = slices.AppendSeq(w.parts[:0], slices.Chunk(w.order, t.options.BlockRows))
	w.builders = column.Sized(w.builders, len(w.parts))
	for i, part := range w.parts {
		w.builders[i].Start(len(part), columns)
	}
	return w
}

// add writes the next column from a vector with a value at each position. An empty one is all zeros.
func (w *gridWriter) add(v *column.Vector) {
	for i, part := range w.parts {
		w.picked.Pick(v, part)
		w.builders[i].Add(&w.picked)
		w.work.Did(len(part))
	}
}

func (t *Table) finishGrid(w *gridWriter, hasTenant bool) grid {
	g := grid{Len: len(w.order)}
	for i := range w.parts {
		data := w.builders[i].Finish()
		b := block{ID: t.lastID.Add(1)}
		b.page = pages.New(pages.Block, b.ID, data)
		if hasTenant {
			tenants := data.Column(firstDimension)
			b.FirstTenant, b.LastTenant = tenants.At(0), tenants.At(data.Rows()-1)
		}
		g.Blocks, g.Bytes = append(g.Blocks, b), g.Bytes+int64(len(data))
	}
	gridWriters.Put(w)
	return g
}

// positions lists 0 to n-1.
func positions(n int) []int32 {
	dst := make([]int32, n)
	for i := range dst {
		dst[i] = int32(i)
	}
	return dst
}
