package rollup

import (
	"slices"

	"livecube/rollup/aggregate"
	"livecube/schemas"
	"livecube/schemas/value"
)

// sheet is one grouping set's groups as slices and their front exchange them,
// whether they are cells or a tally. A slice writes its sheets, and the front
// reads every slice's into empty ones of the same shape.
type sheet struct {
	groups  grouper
	keys    []aggregate.Resolver
	buckets *timeline // nil unless the first key is the bucket
	present []int32   // the groups that have events

	states []sheetColumn // small, and merged as they are: counts, sums and extremes
	sets   []sheetColumn // all of each group's values: for distinct counts and quantiles

	// fromSets is the slots of the aggregates that need the sets. finish writes a group's to a row.
	fromSets []int
	of       []schemas.Aggregate
	finish   func(group int32, row []value.Value) error

	past *sheet // for count_new; its keys are the last of these
}

// sheetColumn is one accumulator of a sheet.
type sheetColumn struct {
	accumulator
	vectors int // of a state
	// identify is nil unless it holds ids. It appends bytes that are the same for an id's value on every slice.
	identify func(dst []byte, id int64) ([]byte, error)
	space    int // equal where ids mean the same
}

func needsSets(a schemas.Aggregate) bool {
	return a.Func == schemas.CountDistinct || a.Func == schemas.QuantileOf || a.Parts != nil
}

func (s *sheet) addColumn(a schemas.Aggregate, c sheetColumn) {
	if needsSets(a) {
		s.sets = append(s.sets, c)
	} else {
		c.vectors = functionOf(a, nil).Vectors
		s.states = append(s.states, c)
	}
}

func (s *sheet) want(aggregates []schemas.Aggregate, wanted []bool) {
	s.of = aggregates
	for slot, a := range aggregates {
		if wanted[slot] && needsSets(a) {
			s.fromSets = append(s.fromSets, slot)
		}
	}
}

func (s *sheet) grow() {
	for _, columns := range [][]sheetColumn{s.states, s.sets} {
		for _, c := range columns {
			c.Grow(s.groups.len())
		}
	}
}

func (s *sheet) bytes() int64 {
	bytes := s.groups.bytes()
	for _, c := range slices.Concat(s.states, s.sets) {
		bytes += c.Bytes()
	}
	return bytes
}

// withPast lists the sheet and, if it has one, its past.
func (s *sheet) withPast() []*sheet {
	if s.past == nil {
		return []*sheet{s}
	}
	return []*sheet{s, s.past}
}

// seriesKeys counts the last keys, those that name a series: the groups whose
// sets depend on each other. That is one group, but for count_new all its buckets.
func (s *sheet) seriesKeys() int {
	if s.past != nil {
		return len(s.past.groups)
	}
	return len(s.groups)
}

// appendKeys appends the values of the last keys, one for each id. A bucket's is its start.
func (s *sheet) appendKeys(dst []byte, ids []int64) ([]byte, error) {
	for i, id := range ids {
		at := len(s.keys) - len(ids) + i
		if at == 0 && s.buckets != nil {
			dst = value.AppendBinary(dst, value.OfInt(s.buckets.starts[id]))
			continue
		}
		v, err := s.keys[at](id)
		if err != nil {
			return nil, err
		}
		dst = value.AppendBinary(dst, v)
	}
	return dst, nil
}

// sheetOf presents some of a query's cells, or their past.
func (q *query) sheetOf(c *cells) *sheet {
	s := &sheet{groups: c.groups, present: c.withEvents()}
	for _, k := range c.keys {
		s.keys = append(s.keys, k.value)
	}
	if c.hasBucket() {
		s.buckets = q.timeline
	}
	for i, a := range c.accumulators {
		if a == nil {
			continue
		}
		f, column := &q.cube.folds[i], sheetColumn{accumulator: a}
		if f.Func == schemas.CountDistinct || f.Type.IsText() {
			column.space = q.cube.dictionaryOf(f.input)
			values := q.view.table.dictionaries[column.space]
			column.identify = func(dst []byte, id int64) ([]byte, error) {
				key, err := values.Key(id)
				return append(dst, key...), err
			}
		}
		s.addColumn(f.Aggregate, column)
	}
	return s
}

func (q *query) sheet(c *cells) *sheet {
	s := q.sheetOf(c)
	s.want(q.cube.Aggregates, q.wanted)
	if c.past != nil {
		s.past = q.sheetOf(c.past)
		s.past.states = nil
	}
	s.finish = func(group int32, row []value.Value) (err error) {
		if c.past != nil && c.hasBucket() && c.fresh == nil { // a front's, which no scan has filled
			c.countFreshByBucket(q.timeline, s.present)
		}
		c.derive(group, row)
		for _, slot := range s.fromSets {
			if err == nil && s.of[slot].Parts == nil {
				row[slot], err = c.accumulators[q.cube.foldOf[slot]].Finish(group)
			}
		}
		return err
	}
	return s
}

// sheets presents each of a tally's grouping sets.
func (t *tally) sheets(sets []tallySet) []*sheet {
	sheets := make([]*sheet, len(sets))
	for i, set := range sets {
		s := &sheet{groups: set.groups}
		s.want(t.statement.Result.Cube.Aggregates, t.wanted)
		if t.taken {
			s.present = positions(set.groups.len())
		}
		for _, key := range t.statement.Result.Sets[i].Slots {
			s.keys = append(s.keys, t.keys[key].value)
		}
		for slot, in := range t.inputs {
			if in == nil {
				continue
			}
			column := sheetColumn{accumulator: set.accumulators[slot]}
			if in.numbering != nil {
				sharing := func(other *tallyInput) bool { return other != nil && other.numbering == in.numbering }
				column.space = slices.IndexFunc(t.inputs, sharing)
				column.identify = func(dst []byte, id int64) ([]byte, error) { return value.AppendBinary(dst, in.values[id]), nil }
			}
			s.addColumn(s.of[slot], column)
		}
		s.finish = func(group int32, row []value.Value) error { return t.finishFromSets(set, group, row) }
		sheets[i] = s
	}
	return sheets
}
