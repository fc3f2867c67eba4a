package rollup

import (
	"maps"
	"math"
	"slices"
	"sort"

	"golang.org/x/sync/errgroup"

	"livecube/rollup/batch"
	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/calendar"
)

// foldScratch is memory that one fold leaves for the next.
type foldScratch struct {
	cubes   []cubeChanges
	numbers column.Vector
	keyed   keyedScratch
}

// cubeChanges is what the batch at hand does to one cube.
type cubeChanges struct {
	ids     [][]int64       // for each input that has a dictionary
	inputs  []column.Vector // a value at every row of the batch
	rows    []int32         // those to add
	days    []*dayChanges   // in order of time
	spare   []*dayChanges
	current *dayChanges
}

type dayChanges struct {
	calendar.Range
	rows        []int32
	retractions []retraction
}

// Fold adds a prepared batch, which views show as soon as it returns. Batches
// must come in the order of their offsets. It returns all the batch's rejects.
// After an error the table can still be read, but not changed or saved.
func (t *Table) Fold(p *Prepared) ([]batch.Reject, error) {
	t.folding.Lock()
	defer t.folding.Unlock()
	if t.failure == nil {
		t.failure = t.fold(p)
	}
	return p.rejects, t.failure
}

func (t *Table) fold(p *Prepared) error {
	before, b := t.current(), p.accepted
	t.scratch.cubes = column.Sized(t.scratch.cubes, len(t.cubes))
	if err := t.numberInputs(p, before); err != nil {
		return err
	}
	numbers := &t.scratch.numbers
	if t.isKeyed() {
		if err := t.replaceKeys(p, before); err != nil {
			return err
		}
		numbers.Values = column.Sized(numbers.Values, b.Rows())
		for row := range numbers.Values {
			numbers.Values[row] = before.NextRow + int64(row)
		}
	}

	var runs []*run
	times := column.Vector{Values: b.Columns[t.stream.Time].Words}
	for i, c := range t.cubes {
		changes := &t.scratch.cubes[i]
		for _, row := range changes.rows {
			d := t.dayOf(c, before, times.Values[row])
			d.rows = append(d.rows, row)
		}
		for _, d := range changes.days {
			r := t.newRun(c, d, &times)
			r.FirstRow, r.EndRow = before.NextRow, before.NextRow+int64(b.Rows())
			runs = append(runs, r)
		}
	}
	if t.options.Journal {
		t.journal.Append(before.NextRow, b, p.page)
	}
	t.noteBuffered()
	t.publishFold(p, runs)
	return nil
}

func (t *Table) noteBuffered() {
	bytes := t.journal.Unsaved()
	if t.keys != nil {
		bytes += t.keys.Unsaved()
	}
	t.buffered.Store(bytes)
}

// minSharedRows is the size from which a batch is worth several cores.
const minSharedRows = 4096

// numberInputs starts each cube's changes, and turns its dictionary keys into ids.
func (t *Table) numberInputs(p *Prepared, before *state) error {
	for i, c := range t.cubes {
		t.scratch.cubes[i].start(c, &p.cubes[i], p.accepted.Rows())
	}
	// The first rows after a restart make each dictionary read its recent values.
	shared := p.accepted.Rows() >= minSharedRows || before.NextRow == t.openedRow
	var work errgroup.Group
	for number := range t.dictionaries {
		if shared {
			work.Go(func() error { return t.intern(p, number) })
		} else if err := t.intern(p, number); err != nil {
			return err
		}
	}
	return work.Wait()
}

func (changes *cubeChanges) start(c *cubeLayout, p *preparedCube, batchRows int) {
	changes.rows, changes.current = p.rows, nil
	changes.spare, changes.days = append(changes.spare, changes.days...), changes.days[:0]
	changes.ids, changes.inputs = column.Sized(changes.ids, len(c.inputs)), column.Sized(changes.inputs, len(c.inputs))
	for i, in := range c.inputs {
		if changes.inputs[i] = p.inputs[i].numbers; in.dictionary != schemas.None {
			changes.ids[i] = column.Sized(changes.ids[i], batchRows)
			changes.inputs[i] = column.Vector{Values: changes.ids[i]}
		}
	}
}

// intern numbers every input that uses one dictionary.
func (t *Table) intern(p *Prepared, dictionary int) error {
	for i, c := range t.cubes {
		for j, in := range c.inputs {
			if in.dictionary != dictionary {
				continue
			}
			if err := t.dictionaries[dictionary].Intern(p.cubes[i].inputs[j].keys, p.cubes[i].rows, t.scratch.cubes[i].ids[j]); err != nil {
				return err
			}
		}
	}
	return nil
}

// dayOf returns the changes to the day that holds an instant.
func (t *Table) dayOf(c *cubeLayout, s *state, instant int64) *dayChanges {
	changes := &t.scratch.cubes[c.index]
	if d := changes.current; d != nil && d.From <= instant && instant < d.To {
		return d
	}
	at := sort.Search(len(changes.days), func(i int) bool { return changes.days[i].To > instant })
	if at == len(changes.days) || changes.days[at].From > instant {
		d := new(dayChanges)
		if last := len(changes.spare) - 1; last >= 0 {
			d, changes.spare = changes.spare[last], changes.spare[:last]
		}
		*d = dayChanges{Range: t.daySpan(c, s, instant), rows: d.rows[:0], retractions: d.retractions[:0]}
		changes.days = slices.Insert(changes.days, at, d)
	}
	changes.current = changes.days[at]
	return changes.current
}

// daySpan is the calendar's day, except that it gives way to stored days,
// which older time zone rules may have cut elsewhere.
func (t *Table) daySpan(c *cubeLayout, s *state, instant int64) calendar.Range {
	if d := s.dayAt(c.index, instant); d != nil {
		return d.Range
	}
	span := t.stream.Calendar.Bucket(calendar.Day, instant)
	for _, d := range s.overlapping(c.index, span) {
		if d.To <= instant {
			span.From = d.To
		} else {
			span.To = min(span.To, d.From)
		}
	}
	return span
}

func (t *Table) newRun(c *cubeLayout, d *dayChanges, times *column.Vector) *run {
	r := &run{
		ID: t.lastID.Add(1), Cube: c.index, DayFrom: d.From, DayTo: d.To, born: t.ticks.Load(),
		Retractions: t.packRetractions(d.retractions),
	}
	if len(d.rows) == 0 {
		return r
	}
	r.setTimes(times.Values, d.rows)
	inputs := t.scratch.cubes[c.index].inputs
	var tenants []int64
	if c.hasTenant() {
		tenants = inputs[0].Values
	}
	w := t.newGrid(d.rows, tenants, c.rowColumns())
	w.add(times)
	w.add(&t.scratch.numbers)
	for i := range inputs {
		w.add(&inputs[i])
	}
	r.Rows = t.finishGrid(w, c.hasTenant())
	return r
}

func (r *run) setTimes(times []int64, rows []int32) {
	r.Earliest, r.Latest = math.MaxInt64, math.MinInt64
	for _, row := range rows {
		r.Earliest, r.Latest = min(r.Earliest, times[row]), max(r.Latest, times[row])
	}
}

func (t *Table) publishFold(p *Prepared, runs []*run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := t.state.draft()
	next.NextRow += int64(p.accepted.Rows())
	next.Changes += int64(len(p.accepted.Changes))
	next.Position = maps.Clone(next.Position)
	maps.Copy(next.Position, p.next)
	for _, r := range runs {
		next.add(r)
		next.recent[r.Cube] = next.recent[r.Cube].with(r, t.options.RecentRows)
	}
	t.ledger.record(replacement{new: runs}, next.version)
	t.state = next
}
