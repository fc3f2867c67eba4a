package rollup

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/calendar"
)

const (
	// A summary is kept if it is this many times smaller than what would be read in its place.
	summaryGain = 4
	// Reading this few rows or cells costs no more than finding them.
	minSummarised = 256
)

// summaryPlan is a summary to build, with estimates of its size.
type summaryPlan struct {
	summary
	cells   int
	members int // of its largest distinct count, over all cells
}

func (s *summary) canGive(other *summary) bool {
	return s.Columns.covers(other.Columns) && (s.Hourly || !other.Hourly)
}

// declaredColumns lists the stored columns of each declared or pushed cuboid, once.
func (c *cubeLayout) declaredColumns() (sets []columnSet, fingerprint uint32) {
	for _, cuboid := range slices.Concat(c.Cuboids, c.Push.Cuboids) {
		sets = append(sets, c.columnsOf(cuboid.Dimensions))
	}
	slices.Sort(sets)
	sets = slices.Compact(sets)
	var hash uint64
	for _, set := range sets {
		hash = mix(hash + uint64(set) + 1)
	}
	return sets, uint32(hash) | 1
}

func (t *Table) wantsSummaries(c *cubeLayout, r *run, rested bool) bool {
	if r.Cuboids == c.fingerprint || r.Rows.Len == 0 {
		return false
	}
	policy := t.options.Summaries
	return policy == SummariesAlways || policy == SummariesAuto && rested && r.Rows.Len >= summaryGain*minSummarised
}

// summarise returns a run with the summaries that pay for themselves.
func (t *Table) summarise(ctx context.Context, c *cubeLayout, r *run) (*run, error) {
	plans, err := t.planSummaries(ctx, c, r)
	if err != nil {
		return nil, err
	}
	if t.options.Summaries != SummariesAlways {
		if plans, err = t.chooseSummaries(ctx, c, r, plans); err != nil {
			return nil, err
		}
	}
	return t.withSummaries(ctx, c, r, plans)
}

// planSummaries lists every cuboid by hour and by day, each after those that can give it.
func (t *Table) planSummaries(ctx context.Context, c *cubeLayout, r *run) ([]summaryPlan, error) {
	var plans []summaryPlan
	for _, hourly := range []bool{true, false} {
		for _, columns := range c.declared {
			plans = append(plans, summaryPlan{summary: summary{Columns: columns, Hourly: hourly, Sets: true}})
		}
	}
	slices.SortStableFunc(plans, func(a, b summaryPlan) int {
		return cmp.Compare(bits.OnesCount64(uint64(b.Columns)), bits.OnesCount64(uint64(a.Columns)))
	})
	counts, err := t.estimate(ctx, c, r, plans, schemas.None)
	for i, n := range counts {
		plans[i].cells = n
	}
	return plans, err
}

// paying keeps the plans that are much smaller than their smallest kept parent, or than the rows.
func paying(plans []summaryPlan, rows int, isParent func(parent, child *summary) bool) []summaryPlan {
	var kept []summaryPlan
	for _, p := range plans {
		source := rows
		for _, parent := range kept {
			if isParent(&parent.summary, &p.summary) {
				source = min(source, parent.cells)
			}
		}
		if source >= minSummarised && p.cells*summaryGain <= source {
			kept = append(kept, p)
		}
	}
	return kept
}

func (t *Table) chooseSummaries(ctx context.Context, c *cubeLayout, r *run, plans []summaryPlan) ([]summaryPlan, error) {
	// However many cuboids are declared, their cells together stay under the number of rows.
	var chosen []summaryPlan
	for largest := r.Rows.Len; ; largest /= 2 {
		plans = slices.DeleteFunc(plans, func(p summaryPlan) bool { return p.cells > largest })
		chosen = paying(plans, r.Rows.Len, (*summary).canGive)
		total := 0
		for _, p := range chosen {
			total += p.cells
		}
		if total <= r.Rows.Len {
			break
		}
	}

	// Where most values occur once a cell, the sets would only copy the rows.
	for _, f := range c.folds {
		if f.Func != schemas.CountDistinct || len(chosen) == 0 {
			continue
		}
		counts, err := t.estimate(ctx, c, r, chosen, f.input)
		if err != nil {
			return nil, err
		}
		for i, n := range counts {
			chosen[i].members = max(chosen[i].members, n)
		}
	}
	budget := r.Rows.Len
	for i := range slices.Backward(chosen) {
		p := &chosen[i]
		if p.Sets = p.members*summaryGain <= r.Rows.Len && p.members <= budget; p.Sets {
			budget -= p.members
		}
	}
	return chosen, nil
}

// withSummaries builds each summary from the smallest one before it that can give it.
func (t *Table) withSummaries(ctx context.Context, c *cubeLayout, r *run, plans []summaryPlan) (*run, error) {
	r = t.revised(r)
	r.Summaries, r.Cuboids = nil, c.fingerprint
	for _, p := range plans {
		built, err := t.buildSummary(ctx, c, r, p)
		if err != nil {
			return nil, err
		}
		r.Summaries = append(r.Summaries, built)
	}
	return r, nil
}

// buildSummary makes a large one a range of tenants at a time, which keeps its memory small and in cache.
func (t *Table) buildSummary(ctx context.Context, c *cubeLayout, r *run, p summaryPlan) (summary, error) {
	ranges := []tenantRange{everyRange}
	if c.hasTenant() && p.Columns.covers(columnBit(firstDimension)) && p.cells > 2*t.options.BlockRows {
		ranges = t.tenantRanges([]*run{r})
	}
	s := p.summary
	s.Cells = grid{}
	for _, tenants := range ranges {
		cells, err := t.cellsOf(ctx, c, r, s, tenants)
		if err != nil {
			return s, err
		}
		s.Cells.extend(cells)
	}
	return s, nil
}

// cellsOf computes the cells that a summary has for some tenants.
func (t *Table) cellsOf(ctx context.Context, c *cubeLayout, r *run, s summary, among tenantRange) (grid, error) {
	tl := &timeline{calendar: t.stream.Calendar, span: allTime}
	var keys []key
	var columns []int // of the keys
	for col := firstDimension; col < c.dimensionEnd; col++ {
		if s.Columns.covers(columnBit(col)) {
			keys, columns = append(keys, t.storedKey(c, col)), append(columns, col)
		}
	}
	if s.Hourly {
		tl.grain = calendar.Hour
		keys, columns = append(keys, bucketKey{tl}), append(columns, timeColumn)
	}
	grouped := t.newCells(c, keys, aggregate.Running, func(i int) bool { return s.Sets || c.folds[i].Func != schemas.CountDistinct })
	scan := t.newScan(ctx, selection{timeline: tl, tenants: allTenants}, grouped, 0)
	defer scan.close()
	scan.among = among
	if err := scan.addRun(r, everyTenant, nil); err != nil {
		return grid{}, err
	}

	n := grouped.groups.len()
	vectors := make([]column.Vector, c.dimensionEnd)
	for _, col := range columns {
		vectors[col].Values = make([]int64, n)
	}
	for group := range n {
		grouped.groups.tuple(int32(group), grouped.tuple)
		for i, id := range grouped.tuple {
			if columns[i] == timeColumn {
				id = tl.starts[id]
			}
			vectors[columns[i]].Values[group] = id
		}
	}
	var tenants []int64
	if c.hasTenant() {
		tenants = vectors[firstDimension].Values
	}
	w := t.newGrid(positions(n), tenants, c.cellColumns)
	for i := range vectors {
		w.add(&vectors[i])
	}
	err := w.addStates(grouped)
	return t.finishGrid(w, c.hasTenant()), err
}

func (w *gridWriter) addStates(grouped *cells) error {
	var states []column.Vector
	for part, groups := range w.parts {
		for i, f := range grouped.cube.folds {
			states = column.Sized(states, f.Vectors)
			for j := range states {
				states[j].Reset()
			}
			if a := grouped.accumulators[i]; a != nil {
				if err := a.Encode(groups, states); err != nil {
					return err
				}
			}
			for j := range states {
				w.builders[part].Add(&states[j])
			}
		}
	}
	return nil
}
