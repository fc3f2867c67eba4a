package rollup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
	"livecube/rollup/turn"
	"livecube/schemas/api"
)

// scan feeds the selected events of runs into cells. It is the one evaluator:
// queries, feeds and summaries all read through it, from rows or from cells.
type scan struct {
	ctx   context.Context
	table *Table
	selection
	cells    *cells
	needs    columnSet
	maxBytes int64 // of cells; zero is no limit
	chunk    *chunk
	among    tenantRange // what everyTenant stands for
}

// newScan returns a scan to close when done.
func (t *Table) newScan(ctx context.Context, sel selection, into *cells, maxBytes int64) *scan {
	s := &scan{ctx: ctx, table: t, selection: sel, cells: into, maxBytes: maxBytes, chunk: chunks.Get().(*chunk), among: everyRange}
	s.needs = columnsOfKeys(into.keys)
	for _, f := range sel.filters {
		s.needs |= f.columns()
	}
	if !slices.Equal(sel.tenants, allTenants) {
		s.needs |= columnBit(firstDimension)
	}
	return s
}

func (s *scan) close() { s.chunk.release() }

// addState adds the selected events of a whole state, a tenant at a time.
func (s *scan) addState(st *state) error {
	c, all := s.chunk, st.overlapping(s.cells.cube.index, s.timeline.span)
	for _, tenant := range s.tenants {
		for days := all; len(days) > 0; {
			n := 0
			for c.runs = c.runs[:0]; n < len(days) && len(c.runs) < warmedRuns; n++ {
				c.runs = append(c.runs, days[n].runs...)
			}
			s.warm(c.runs, tenant)
			for _, d := range days[:n] {
				if err := s.addDay(d, tenant); err != nil {
					return err
				}
			}
			days = days[n:]
		}
	}
	return nil
}

func (s *scan) addDay(d *day, tenant int64) (err error) {
	c := s.chunk
	c.ofDay, err = s.table.readRetractions(d.runs, tenant, c.ofDay)
	for i := 0; i < len(d.runs) && err == nil; i++ {
		c.ofRun = aimedAt(d.runs[i], c.ofDay, c.ofRun[:0])
		err = s.addRun(d.runs[i], tenant, c.ofRun)
	}
	return err
}

// addRun adds a tenant's events in a run, but for the retracted ones, from the smallest grid that can give them.
func (s *scan) addRun(r *run, tenant int64, retracted []retraction) error {
	if !s.enter(r) {
		return nil
	}
	best := s.bestSummary(r, len(retracted) > 0)
	switch {
	case best != nil:
		if err := s.read(&best.Cells, tenant, mergeCells, nil); err != nil {
			return err
		}
		return s.retract(r, tenant, retracted)
	case r.Sealed:
		return api.Errorf(api.Unanswerable,
			"the rows of %s are past the keep of stream %s, and what is left cannot answer this exactly: "+
				"it has the declared cuboids only, on whole days of %s, and on whole hours for as long as those are kept",
			s.table.dateOf(r.DayFrom), s.table.stream.Name, s.table.stream.Calendar.Zone)
	default:
		return s.read(&r.Rows, tenant, addRows, retracted)
	}
}

func (l *layout) dateOf(instant int64) string {
	return time.UnixMicro(instant).In(l.stream.Calendar.Zone).Format(time.DateOnly)
}

// retract takes some of a run's rows back out of the cells.
func (s *scan) retract(r *run, tenant int64, retracted []retraction) error {
	if len(retracted) == 0 || !s.enter(r) {
		return nil
	}
	return s.read(&r.Rows, tenant, retractRows, retracted)
}

// enter finds the periods of a run, and reports whether any is wanted.
func (s *scan) enter(r *run) bool {
	span := s.timeline.span
	if r.Rows.Len == 0 && !r.Sealed || r.Latest < span.From || r.Earliest >= span.To || span.From >= span.To {
		return false
	}
	s.chunk.periods = s.timeline.periods(r.Earliest, r.Latest, s.chunk.periods[:0])
	return true
}

func (s *scan) bestSummary(r *run, hasRetracted bool) *summary {
	// A summary has lost how often each distinct value occurred, and which rows gave its extremes.
	mustRetract := hasRetracted && !s.cells.linear
	mayRetract := s.cells.use == aggregate.Retracting && s.cells.needsSets
	if !r.Sealed && (mustRetract || mayRetract) {
		return nil
	}
	split := len(s.chunk.periods) > 1
	best := s.smallestSummary(r, split)
	if best != nil && split && !meetOnHours(s.chunk.periods, s.table.stream.Calendar) {
		return nil
	}
	return best
}

// smallestSummary finds the smallest that has all that the scan reads, and hours if the run's time is split.
func (s *scan) smallestSummary(r *run, split bool) (best *summary) {
	for i := range r.Summaries {
		candidate := &r.Summaries[i]
		serves := candidate.Columns.covers(s.needs) && (candidate.Sets || !s.cells.needsSets) && (candidate.Hourly || !split)
		if serves && (best == nil || candidate.Cells.Len < best.Cells.Len) {
			best = candidate
		}
	}
	return best
}

// read takes a tenant's part of a grid. The retracted rows are left out when
// adding, and are the only ones taken when retracting.
func (s *scan) read(g *grid, tenant int64, what action, retracted []retraction) error {
	c := s.chunk
	return s.table.eachStretchAmong(g, s.among.only(tenant), func(b column.Block, stretch column.Rows) error {
		c.block, c.tenant = b, tenant
		s.cells.bytesRead += g.Bytes * int64(stretch.Len()) / int64(g.Len)
		c.retracted = s.cells.cube.retractedRows(b, stretch, retracted, c.retracted[:0])
		rest := c.retracted
		for from := stretch.From; from < stretch.To; from += chunkRows {
			c.rows = column.Rows{From: from, To: min(from+chunkRows, stretch.To)}
			n, _ := slices.BinarySearch(rest, int32(c.rows.To))
			if what == retractRows {
				c.rows.Only = rest[:n]
			} else if n > 0 {
				c.rows.Only = allBut(c.rows, rest[:n], 0, c.selection[:0])
			}
			rest = rest[n:]
			if err := s.takeChunk(what); err != nil {
				return err
			}
		}
		return s.checkLimits()
	})
}

func (s *scan) takeChunk(what action) error {
	c := s.chunk
	if c.rows.Len() == 0 {
		return nil
	}
	c.keepWanted()
	for _, f := range s.filters {
		if c.rows.Len() == 0 {
			break
		}
		if err := f.apply(c); err != nil {
			return err
		}
	}
	if c.rows.Len() == 0 {
		return nil
	}
	return s.cells.take(c, what)
}

func (s *scan) checkLimits() error {
	if s.maxBytes > 0 && s.cells.bytes() > s.maxBytes {
		return errTooMuchMemory(s.maxBytes)
	}
	return turn.Check(s.ctx)
}

type memoryError struct{ error }

func (e memoryError) Unwrap() error { return e.error }

// NeedsMoreMemory reports whether a query failed only for its Env.MaxBytes.
func NeedsMoreMemory(err error) bool { return errors.As(err, new(memoryError)) }

func errTooMuchMemory(limit int64) error {
	return memoryError{api.Errorf(api.Unanswerable,
		"the query needs more than the %s of memory that one may take: narrow it, or raise --memory", humanize.IBytes(uint64(limit)))}
}
