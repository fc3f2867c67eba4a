package rollup

import (
	"context"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
	"livecube/schemas/value"
)

// Slices gives a front the events that its own tables lack: all of them. One serves one answer.
type Slices interface {
	Count() int
	// Ask puts a need to each slice that has one, all at once, and returns what their Parts gave.
	// It fails with TooMuchMemory if a slice has too little, or if together the parts are past a Need's MaxBytes.
	Ask(ctx context.Context, needs []*Need) ([][]byte, error)
}

// TooMuchMemory is the refusal of an answer that needs more than a limit.
func TooMuchMemory(limit int64) error { return errTooMuchMemory(limit) }

// askAll puts a need to every slice, after adjust, if that is not nil, has fitted it.
func (q *query) askAll(need Need, adjust func(slice int, need *Need)) ([][]byte, error) {
	needs := make([]*Need, q.env.Slices.Count())
	need = q.complete(need)
	for slice := range needs {
		if needs[slice] = new(need); adjust != nil {
			adjust(slice, needs[slice])
		}
	}
	return q.env.Slices.Ask(q.ctx, needs)
}

func (q *query) complete(need Need) Need {
	need.Side, need.Piece, need.Frame, need.MaxBytes = q.side, q.piece, q.timeline.frame(), q.env.MaxBytes
	return need
}

// gathering merges the slices' sheets. First come the states, with what each
// slice's sets give on their own. Only for the series that turn out to be in
// several slices does it then ask for the values in those sets.
type gathering struct {
	*query
	need   Need
	values *numbering // of keys and text
	// newSheets returns empty sheets, whose keys and text are in the numbering.
	newSheets func() []*sheet

	merged     []*mergedSheet
	valueBytes int64 // of the numbering
	replyBytes int64
	peakBytes  int64

	chunk   []int32
	tuple   []int64
	vectors [3]column.Vector
}

// mergedSheet is a sheet whose sets stay empty, as it has their results instead.
type mergedSheet struct {
	*sheet
	results
	series   grouper
	slicesOf []uint64 // by series: a bit for each slice that has it
}

// results holds the aggregates that a front does not finish from sets of its own.
type results struct {
	slots     []int
	ofNothing []value.Value // by slots
	values    []value.Value // by group and slots
}

func (r *results) of(group int32) []value.Value {
	for len(r.values) < int(group+1)*len(r.slots) {
		r.values = append(r.values, r.ofNothing...)
	}
	return r.values[int(group)*len(r.slots):][:len(r.slots)]
}

func (r *results) load(group int32, row []value.Value) {
	for i, v := range r.of(group) {
		row[r.slots[i]] = v
	}
}

func (q *query) newGathering(set int) *gathering {
	g := &gathering{query: q, need: Need{Set: set}}
	g.values = newNumbering(&g.valueBytes)
	return g
}

// numberedKey is a key of gathered cells.
type numberedKey struct {
	key
	numbers *numbering
}

func (k numberedKey) value(id int64) (value.Value, error) { return k.numbers.value(id) }

// gather returns the cells of one grouping set, as a scan of every slice's events would leave them.
func (q *query) gather(set int) (*cells, error) {
	g := q.newGathering(set)
	keys := q.keysOf(q.plan.Sets[set])
	for i, k := range keys {
		if _, isBucket := k.(bucketKey); !isBucket {
			keys[i] = numberedKey{k, g.values}
		}
	}
	newCells := func() *cells {
		return q.view.table.newAggregates(q.cube, keys, aggregate.Once, func(slot int) bool { return q.wanted[slot] })
	}
	g.newSheets = func() []*sheet { return []*sheet{q.sheet(newCells())} }

	grouped := newCells()
	for i, f := range q.cube.folds {
		if grouped.accumulators[i] != nil && f.Type.IsText() {
			grouped.accumulators[i] = functionOf(f.Aggregate, g.values.value).New(aggregate.Once)
		}
	}
	if err := g.merge(q.sheet(grouped)); err != nil {
		return nil, err
	}
	for i, f := range q.cube.folds {
		if needsSets(f.Aggregate) {
			grouped.accumulators[i] = nil
		}
	}
	grouped.algebra = algebra{gathered: &g.merged[0].results, gatheredBytes: g.bytesBesideSheets()}
	q.cellBytes = g.peakBytes
	return grouped, nil
}

// gather is read for a front.
func (t *tally) gather() error {
	g := t.newGathering(0)
	for i := range t.keys {
		t.keys[i].numbering = g.values
	}
	for _, in := range t.inputs {
		if in != nil && in.numbering != nil {
			in.numbering = g.values
		}
	}
	newSets := func() (sets []tallySet) {
		for _, planned := range t.statement.Result.Sets {
			sets = append(sets, t.newSet(len(planned.Slots)))
		}
		return sets
	}
	g.newSheets = func() []*sheet { return t.sheets(newSets()) }
	if limit := t.env.MaxBytes; limit > 0 && int64(len(t.statement.Result.Sets)*len(t.inputs))*accumulatorBytes > limit {
		return errTooMuchMemory(limit)
	}
	t.sets = newSets()
	if err := g.merge(t.sheets(t.sets)...); err != nil {
		return err
	}
	for i := range t.sets {
		t.sets[i].gathered = &g.merged[i].results
	}
	return nil
}

func (g *gathering) merge(sheets ...*sheet) error {
	for _, s := range sheets {
		m := &mergedSheet{sheet: s, results: results{slots: s.fromSets}, series: s.groups}
		if s.past != nil {
			m.series = make(grouper, s.seriesKeys())
		}
		nothing := make([]value.Value, len(s.of))
		ofNothing(s.of, nothing)
		for _, slot := range s.fromSets {
			m.ofNothing = append(m.ofNothing, nothing[slot])
		}
		s.grow()
		g.merged = append(g.merged, m)
	}
	parts, err := g.askAll(g.need, nil)
	if err != nil {
		return err
	}
	for _, part := range parts {
		g.replyBytes += int64(len(part))
	}
	for slice, part := range parts {
		r := &partReader{rest: part}
		for _, m := range g.merged {
			if err := g.readStates(r, slice, m); err != nil {
				return err
			}
		}
		if err := r.end(); err != nil {
			return err
		}
		parts[slice], g.replyBytes = nil, g.replyBytes-int64(len(part))
	}
	return g.mergeShared()
}

// readKeys reads the keys of the next chunk, and returns its tuples one after another. The last chunk is empty.
func (g *gathering) readKeys(r *partReader, s *sheet) (n int, tuples []int64) {
	n, g.tuple = r.count(chunkRows), g.tuple[:0]
	for range n {
		for at := range s.keys {
			if v := r.value(); at == 0 && s.buckets != nil {
				g.tuple = append(g.tuple, s.buckets.bucketID(v.Word()))
			} else {
				g.tuple = append(g.tuple, g.values.id(v))
			}
		}
	}
	return n, g.tuple
}

// place returns the groups of a chunk's tuples, adding those that are new.
func (g *gathering) place(s *sheet, n int, tuples []int64) []int32 {
	g.chunk = g.chunk[:0]
	for i := range n {
		g.chunk = append(g.chunk, s.groups.add(tuples[i*len(s.keys):][:len(s.keys)]))
	}
	s.grow()
	return g.chunk
}

func (g *gathering) readStates(r *partReader, slice int, m *mergedSheet) error {
	for _, s := range m.withPast() {
		for n, tuples := g.readKeys(r, s); n > 0; n, tuples = g.readKeys(r, s) {
			for i := 1; i <= n && len(m.slots) > 0; i++ {
				*m.slicesWith(tuples[:i*len(s.keys)]) |= 1 << slice
			}
			if s == m.sheet {
				if err := g.readChunk(r, m, g.place(s, n, tuples)); err != nil {
					return err
				}
			}
			if err := g.checkLimits(0); err != nil {
				return err
			}
		}
	}
	return nil
}

// slicesWith finds the slices that have the series whose keys some ids end with.
func (m *mergedSheet) slicesWith(ids []int64) *uint64 {
	series := m.series.add(ids[len(ids)-len(m.series):])
	if int(series) == len(m.slicesOf) {
		m.slicesOf = append(m.slicesOf, 0)
	}
	return &m.slicesOf[series]
}

func (g *gathering) readChunk(r *partReader, m *mergedSheet, groups []int32) error {
	for _, group := range groups {
		r.values(m.results.of(group))
	}
	for _, c := range m.states {
		vectors := g.vectors[:c.vectors]
		if c.identify != nil {
			vectors[0].Reset()
			for range groups {
				vectors[0].Values = append(vectors[0].Values, g.values.id(r.value()))
			}
		} else {
			for i := range vectors {
				r.vector(len(groups), &vectors[i])
			}
		}
		if err := c.accumulator.(aggregate.Accumulator).Merge(aggregate.Groups{Of: groups, Len: len(groups)}, vectors); err != nil {
			return err
		}
	}
	return nil
}

func (g *gathering) bytesBesideSheets() int64 {
	bytes := g.valueBytes + g.replyBytes
	for _, m := range g.merged {
		if bytes += int64(len(m.values))*valueBytes + 8*int64(len(m.slicesOf)); m.past != nil {
			bytes += m.series.bytes()
		}
	}
	return bytes
}

func (g *gathering) checkLimits(more int64) error {
	bytes := g.bytesBesideSheets() + more
	for _, m := range g.merged {
		bytes += m.bytes()
	}
	g.peakBytes = max(g.peakBytes, bytes)
	if limit := g.env.MaxBytes; limit > 0 && bytes > limit {
		return errTooMuchMemory(limit)
	}
	return g.ctx.Err()
}
