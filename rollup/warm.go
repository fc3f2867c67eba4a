package rollup

import (
	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/calendar"
)

// A small tenant has a few rows in each of many runs. Finding them is a chain of some twenty
// cache misses a run, and reading them next to nothing. A warmer goes down the chains of many
// runs abreast, so that the processor waits for their misses together. It changes only speed.
type warmer struct {
	grids  []*grid
	blocks []*block
	leads  []lead
	loaded int64 // keeps the loads from being compiled away
}

// lead is a search for a tenant's first row in a block.
type lead struct {
	block       column.Block
	tenants     column.Packed
	from, count int
}

// warmedRuns is how many runs are warmed at a time: what they touch must stay in cache until they are read.
const warmedRuns = 128

// warm has the processor fetch where a tenant's part of some runs begins.
func (s *scan) warm(runs []*run, tenant int64) {
	// Neighbouring tenants warm the cache for each other.
	const manyTenants = 16
	if tenant == everyTenant || len(s.tenants) >= manyTenants {
		return
	}
	w := &s.chunk.warmer
	for _, r := range runs {
		w.loaded += r.Latest + int64(r.Rows.Len+len(r.Summaries))
	}
	for _, r := range runs {
		g := &r.Rows
		if best := s.smallestSummary(r, s.timeline.grain == calendar.Hour); best != nil {
			g = &best.Cells
		}
		if len(g.Blocks) > 0 {
			w.grids = append(w.grids, g)
		}
	}
	w.findBlocks(tenant)
	w.findRows(tenant)
	w.touchColumns(s)
	clear(w.grids)
	clear(w.blocks)
	clear(w.leads)
	w.grids, w.blocks, w.leads = w.grids[:0], w.blocks[:0], w.leads[:0]
}

// findBlocks starts a lead in each grid whose block for the tenant is in memory.
func (w *warmer) findBlocks(tenant int64) {
	for _, g := range w.grids {
		w.loaded += g.Blocks[0].LastTenant + g.Blocks[len(g.Blocks)/2].LastTenant + g.Blocks[len(g.Blocks)-1].LastTenant
	}
	for _, g := range w.grids {
		if blocks := g.blocksFrom(tenant); len(blocks) > 0 && blocks[0].FirstTenant <= tenant {
			w.blocks = append(w.blocks, &blocks[0])
		}
	}
	for _, b := range w.blocks {
		w.loaded += int64(b.page.ID)
	}
	for _, b := range w.blocks {
		if data := b.page.Resident(); data != nil {
			w.leads = append(w.leads, lead{block: data})
		}
	}
	for i := range w.leads {
		w.leads[i].count = w.leads[i].block.Rows()
	}
	for i := range w.leads {
		w.leads[i].tenants = w.leads[i].block.Column(firstDimension)
	}
}

// findRows takes one step of every binary search in turn, with no branch on what it loads.
func (w *warmer) findRows(tenant int64) {
	for more := true; more; {
		more = false
		for i := range w.leads {
			if l := &w.leads[i]; l.count > 1 {
				half := l.count / 2
				l.from += half & int((l.tenants.At(l.from+half-1)-tenant)>>63)
				l.count, more = l.count-half, true
			}
		}
	}
}

func (w *warmer) touchColumns(s *scan) {
	touch := func(col int) {
		for i := range w.leads {
			if l := &w.leads[i]; col < l.block.Columns() {
				values := l.block.Column(col)
				w.loaded += values.At(l.from)
			}
		}
	}
	for col := firstDimension + 1; col < s.cells.cube.dimensionEnd; col++ {
		if s.needs.covers(columnBit(col)) {
			touch(col)
		}
	}
	for i, a := range s.cells.accumulators {
		if input := s.cells.cube.folds[i].input; a != nil && input != schemas.None {
			touch(input)
		}
	}
}
