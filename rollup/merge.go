package rollup

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"livecube/rollup/column"
	"livecube/rollup/turn"
)

// merge makes one run of the first n of runs, which go on to the end of their
// day. It drops the rows that any of them retracts, and those retractions.
func (t *Table) merge(ctx context.Context, c *cubeLayout, runs []*run, n int) (replacement, error) {
	merging, first := runs[:n], runs[0]
	merged := &run{
		ID: t.lastID.Add(1), Cube: c.index, DayFrom: first.DayFrom, DayTo: first.DayTo,
		FirstRow: first.FirstRow, EndRow: merging[n-1].EndRow, born: merging[n-1].born,
	}
	swap := replacement{old: slices.Clone(merging)}
	isDropped := func(x retraction) bool { return merged.holds(x.number) }

	held, err := t.readRetractions(merging, everyTenant, nil)
	if err != nil {
		return swap, err
	}
	dropped := aimedAt(merged, held, nil)
	merged.Retractions = t.packRetractions(slices.DeleteFunc(held, isDropped))
	for i := n; i < len(runs); i++ {
		if held, err = t.readRetractions(runs[i:i+1], everyTenant, held); err != nil {
			return swap, err
		}
		if !slices.ContainsFunc(held, isDropped) {
			continue
		}
		dropped = aimedAt(merged, held, dropped)
		later := t.revised(runs[i])
		later.Retractions = t.packRetractions(slices.DeleteFunc(held, isDropped))
		swap.old, swap.new = append(swap.old, runs[i]), append(swap.new, later)
	}
	slices.SortFunc(dropped, compareRetractions)

	err = t.mergeRows(ctx, c, merging, dropped, merged)
	swap.new = slices.DeleteFunc(append(swap.new, merged), func(r *run) bool { return r.size() == 0 })
	return swap, err
}

// mergeBlocks is about how many blocks a merge makes at a time, which keeps its memory small and in cache.
const mergeBlocks = 8

// merger is the memory for merging a range of tenants.
type merger struct {
	blocks        []column.Block
	stretches     []column.Rows // of blocks
	kept, skipped []int32
	whole, part   column.Vector
}

var mergers = sync.Pool{New: func() any { return new(merger) }}

func (t *Table) mergeRows(ctx context.Context, c *cubeLayout, runs []*run, dropped []retraction, merged *run) error {
	m := mergers.Get().(*merger)
	defer mergers.Put(m)
	droppedOf := make([][]retraction, len(runs))
	for i, r := range runs {
		droppedOf[i] = aimedAt(r, dropped, nil)
	}
	for _, tenants := range t.tenantRanges(runs) {
		m.blocks, m.stretches, m.kept = m.blocks[:0], m.stretches[:0], m.kept[:0]
		total := 0
		for i, r := range runs {
			err := t.eachStretchAmong(&r.Rows, tenants, func(b column.Block, rows column.Rows) error {
				m.skipped = c.retractedRows(b, rows, droppedOf[i], m.skipped[:0])
				m.kept = allBut(rows, m.skipped, total-rows.From, m.kept)
				m.blocks, m.stretches, total = append(m.blocks, b), append(m.stretches, rows), total+rows.Len()
				return turn.Check(ctx)
			})
			if err != nil {
				return err
			}
		}
		if len(m.kept) > 0 {
			if err := t.appendMerged(ctx, c, m, merged); err != nil {
				return err
			}
		}
		clear(m.blocks)
	}
	return nil
}

// tenantRanges divides all tenants into ranges of about mergeBlocks of rows.
func (t *Table) tenantRanges(runs []*run) (ranges []tenantRange) {
	type end struct {
		tenant int64
		rows   int
	}
	var ends []end
	for _, r := range runs {
		for _, b := range r.Rows.Blocks {
			ends = append(ends, end{b.LastTenant, r.Rows.Len / len(r.Rows.Blocks)})
		}
	}
	slices.SortFunc(ends, func(a, b end) int { return cmp.Compare(a.tenant, b.tenant) })
	rest, rows := everyRange, 0
	for i, e := range ends {
		if rows += e.rows; i < len(ends)-1 && rows >= mergeBlocks*t.options.BlockRows && ends[i+1].tenant > e.tenant {
			ranges = append(ranges, tenantRange{rest.first, e.tenant})
			rest.first, rows = e.tenant+1, 0
		}
	}
	return append(ranges, rest)
}

func (m *merger) read(col int) *column.Vector {
	m.whole.Reset()
	for i, b := range m.blocks {
		b.Read(col, m.stretches[i], &m.part)
		m.whole.Extend(&m.part)
	}
	return &m.whole
}

// appendMerged adds the rows that a merger keeps to a run, whose tenants so far all come before theirs.
func (t *Table) appendMerged(ctx context.Context, c *cubeLayout, m *merger, merged *run) error {
	var tenants []int64
	if c.hasTenant() {
		tenants = m.read(firstDimension).Values
	}
	w, before := t.newGrid(m.kept, tenants, c.rowColumns()), *merged
	for col := range c.rowColumns() {
		if err := turn.Check(ctx); err != nil {
			return err
		}
		if col == numberColumn && !t.isKeyed() {
			w.add(&column.Vector{})
			continue
		}
		w.add(m.read(col))
		if col == timeColumn {
			merged.setTimes(m.whole.Values, m.kept)
		}
	}
	if before.Rows.Len > 0 {
		merged.Earliest, merged.Latest = min(merged.Earliest, before.Earliest), max(merged.Latest, before.Latest)
	}
	merged.Rows.extend(t.finishGrid(w, c.hasTenant()))
	return nil
}

// purge rewrites whichever of a day's runs has the most retracted rows.
func (t *Table) purge(ctx context.Context, c *cubeLayout, runs []*run) (replacement, error) {
	all, err := t.readRetractions(runs, everyTenant, nil)
	if err != nil {
		return replacement{}, err
	}
	var aimed []retraction
	worst, most := 0, 0
	for i, r := range runs {
		if aimed = aimedAt(r, all, aimed[:0]); len(aimed) > most {
			worst, most = i, len(aimed)
		}
	}
	return t.merge(ctx, c, runs[worst:], 1)
}
