package rollup

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"livecube/rollup/column"
	"livecube/rollup/pages"
)

// runOverheadRows is what a run takes in memory beside its rows, counted in rows.
const runOverheadRows = 32

// recent is a cube's latest runs as they were folded, whatever has been merged
// since. It lets cells that were computed earlier catch up at the cost of the new rows.
type recent struct {
	runs   []*run
	weight int
	from   int64 // it has every change from this row number on
}

func weightOf(r *run) int { return r.size() + runOverheadRows }

// with returns the log with one more run. Only the latest state may call it, as they all share memory.
func (log recent) with(r *run, maxRows int) recent {
	log.runs, log.weight = append(log.runs, r.pinned()), log.weight+weightOf(r)
	for log.weight > maxRows {
		log.from, log.weight = log.runs[0].EndRow, log.weight-weightOf(log.runs[0])
		log.runs = log.runs[1:]
	}
	return log
}

// pinned copies a new run, with pages that the cache will never drop.
func (r *run) pinned() *run {
	copied := *r
	for _, g := range []*grid{&copied.Rows, &copied.Retractions} {
		g.Blocks = slices.Clone(g.Blocks)
		for i, b := range g.Blocks {
			g.Blocks[i].page = pages.New(pages.Block, b.ID, b.page.Resident())
		}
	}
	return &copied
}

// since returns the runs of the batches from a row number on, unless some are gone.
func (log recent) since(row int64) (runs []*run, complete bool) {
	if row < log.from {
		return nil, false
	}
	return log.runs[sort.Search(len(log.runs), func(i int) bool { return log.runs[i].FirstRow >= row }):], true
}

// recentHolderOf finds the recent run, of the same day as another, that has a row. It may be nil.
func (s *state) recentHolderOf(r *run, number int64) *run {
	log := s.recent[r.Cube]
	if number < log.from {
		return nil
	}
	return holderAmong(log.runs[sort.Search(len(log.runs), func(i int) bool { return log.runs[i].EndRow > number }):], r, number)
}

// holderOf is recentHolderOf for the runs as they stand, from which a merge may have dropped the row.
func (s *state) holderOf(r *run, number int64) *run {
	if d := s.dayAt(r.Cube, r.DayFrom); d != nil {
		return holderAmong(d.runs, r, number)
	}
	return nil
}

func holderAmong(runs []*run, sameDay *run, number int64) *run {
	for _, r := range runs {
		if r.DayFrom == sameDay.DayFrom && r.holds(number) {
			return r
		}
	}
	return nil
}

// errRowGone says that cells cannot catch up, and must be read afresh.
var errRowGone = errors.New("a retracted row is no longer stored")

// takeChanges adds a tenant's rows of some recent runs, and takes out the rows that they retract.
// now is the latest state and before, which may be the same, any earlier one that is still held.
func (s *scan) takeChanges(runs []*run, tenant int64, now, before *state) (err error) {
	c, span := s.chunk, s.timeline.span
	for part := range slices.Chunk(runs, warmedRuns) {
		s.warm(part, tenant)
		for _, r := range part {
			if r.DayTo <= span.From || r.DayFrom >= span.To {
				continue
			}
			if err := s.addRun(r, tenant, nil); err != nil {
				return err
			}
			if c.ofDay, err = s.table.readRetractions([]*run{r}, tenant, c.ofDay); err != nil {
				return err
			}
			for rest := c.ofDay; len(rest) > 0; {
				holder := now.recentHolderOf(r, rest[0].number)
				if holder == nil {
					holder = before.holderOf(r, rest[0].number)
				}
				if holder == nil {
					return errRowGone
				}
				// Each undo goes through all of a tenant's blocks, so it takes as many rows as it can.
				n := gallop(0, len(rest), 1, func(i int) bool { return rest[i].tenant != rest[0].tenant || !holder.holds(rest[i].number) })
				if err := s.undo(holder, rest[:n]); err != nil {
					return err
				}
				rest = rest[n:]
			}
		}
	}
	return nil
}

// undo takes some of one tenant's rows of a run back out of the cells.
func (s *scan) undo(holder *run, retracted []retraction) error {
	c, tenant, stored := s.chunk, retracted[0].tenant, 0
	err := s.table.eachStretch(&holder.Rows, tenant, func(b column.Block, rows column.Rows) error {
		c.retracted = s.cells.cube.retractedRows(b, rows, retracted, c.retracted[:0])
		stored += len(c.retracted)
		return nil
	})
	if stored < len(retracted) || err != nil {
		return cmp.Or(err, errRowGone)
	}
	return s.retract(holder, tenant, retracted)
}
