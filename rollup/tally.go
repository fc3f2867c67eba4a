package rollup

import (
	"strings"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/value"
)

// tally aggregates a statement's events for all its grouping sets in one pass.
// It numbers their values as a dictionary would, and then groups and
// accumulates them a chunk at a time, as a scan does.
type tally struct {
	*events
	statement *schemas.Select
	wanted    []bool        // by the result's aggregates
	inputs    []*tallyInput // likewise; nil for one that takes no events
	keys      []tallyInput
	sets      []tallySet
	held      int  // events in the inputs
	taken     bool // any event at all
	buffer    []int32

	numberedBytes int64
	aggregate.Algebra
}

// tallyInput is one expression's values over a chunk of events.
type tallyInput struct {
	vector     column.Vector
	*numbering // nil if the vector holds the numbers themselves
}

type numbering struct {
	idOf   map[value.Value]int64
	values []value.Value // by id; the first is null
	bytes  *int64
}

type tallySet struct {
	groups       grouper
	accumulators []accumulator // by the result's aggregates
	gathered     *results      // on a front: what the slices' sets gave
}

// accumulatorBytes is about what an empty one takes.
const accumulatorBytes = 128

type accumulator interface {
	Grow(groups int)
	Add(g aggregate.Groups, in *column.Vector)
	Finish(group int32) (value.Value, error)
	Bytes() int64
}

func newNumbering(bytes *int64) *numbering {
	return &numbering{idOf: map[value.Value]int64{{}: 0}, values: []value.Value{{}}, bytes: bytes}
}

func (n *numbering) id(v value.Value) int64 {
	const entryBytes = 4 * valueBytes
	id, known := n.idOf[v]
	if !known {
		id, v.S = int64(len(n.values)), strings.Clone(v.S) // it may be a small part of a large text
		n.idOf[v], n.values, *n.bytes = id, append(n.values, v), *n.bytes+entryBytes+int64(len(v.S))
	}
	return id
}

func (n *numbering) value(id int64) (value.Value, error) { return n.values[id], nil }

func (in *tallyInput) append(v value.Value) {
	switch {
	case in.numbering != nil:
		in.vector.Values = append(in.vector.Values, in.id(v))
	case v.Kind == value.Float:
		in.vector.Append(value.Widen(v.Word()), false)
	default:
		in.vector.Append(v.N, v.IsNull())
	}
}

func newTally(e *events, s *schemas.Select) *tally {
	all := s.Result.Cube.Aggregates
	t := &tally{events: e, statement: s, wanted: s.Result.Reads(), inputs: make([]*tallyInput, len(all))}
	for range s.Keys {
		t.keys = append(t.keys, tallyInput{numbering: newNumbering(&t.numberedBytes)})
	}
	// The parts of a count_all must agree on their ids, so each argument is numbered once.
	numberings := map[string]*numbering{}
	var take func(slot int)
	take = func(slot int) {
		a := all[slot]
		for _, part := range a.Parts {
			take(part)
		}
		if a.Parts == nil {
			t.inputs[slot] = new(tallyInput)
		}
		if a.Func == schemas.CountDistinct || a.Type.IsText() {
			if numberings[a.Arg.SQL] == nil {
				numberings[a.Arg.SQL] = newNumbering(&t.numberedBytes)
			}
			t.inputs[slot].numbering = numberings[a.Arg.SQL]
		}
	}
	for slot := range all {
		if t.wanted[slot] {
			take(slot)
		}
	}
	return t
}

func (t *tally) newSet(keys int) tallySet {
	set := tallySet{groups: make(grouper, keys), accumulators: make([]accumulator, len(t.inputs))}
	for slot, in := range t.inputs {
		if in == nil {
			continue
		}
		a := t.statement.Result.Cube.Aggregates[slot]
		if q, isQuantile := t.statement.Quantiles[slot]; isQuantile {
			set.accumulators[slot] = aggregate.NewQuantile(a.Arg.Type, q.Fraction, q.Interpolate)
		} else {
			set.accumulators[slot] = functionOf(a, in.value).New(aggregate.Once)
		}
	}
	return set
}

// add takes the event in hand.
func (t *tally) add() error {
	for i, key := range t.statement.Keys {
		v, err := t.eval(key.Expr)
		if err != nil {
			return err
		}
		if err := t.append(&t.keys[i], v); err != nil {
			return err
		}
	}
	for slot, in := range t.inputs {
		if in != nil {
			v, err := t.argument(&t.statement.Result.Cube.Aggregates[slot])
			if err == nil {
				err = t.append(in, v)
			}
			if err != nil {
				return err
			}
		}
	}
	if t.held, t.taken = t.held+1, true; t.held < chunkRows {
		return nil
	}
	return t.flush()
}

// append does not wait for a whole chunk to check the memory, since a computed text can be megabytes long.
func (t *tally) append(in *tallyInput, v value.Value) error {
	if in.append(v); t.env.MaxBytes > 0 && t.numberedBytes > t.env.MaxBytes {
		return errTooMuchMemory(t.env.MaxBytes)
	}
	return nil
}

// argument is null for an event that the aggregate's filter leaves out.
func (t *tally) argument(a *schemas.Aggregate) (value.Value, error) {
	if a.Filter != nil {
		if verdict, err := t.eval(a.Filter); !verdict.IsTrue() {
			return value.Value{}, err
		}
	}
	if a.Arg == nil {
		return value.OfBool(true), nil
	}
	return t.eval(a.Arg)
}

func (t *tally) flush() error {
	var bytes int64
	for i, planned := range t.statement.Result.Sets {
		if i == len(t.sets) { // made one by one, as the memory limit allows
			t.sets = append(t.sets, t.newSet(len(planned.Slots)))
		}
		set := t.sets[i]
		groups := aggregate.Groups{Len: t.held}
		for level, key := range planned.Slots {
			if t.held > 0 {
				groups = set.groups[level].split(groups, ids{each: t.keys[key].vector.Values}, &t.buffer)
			}
		}
		bytes += set.groups.bytes()
		for slot, a := range set.accumulators {
			if a == nil {
				continue
			}
			if a.Grow(set.groups.len()); t.held > 0 {
				a.Add(groups, &t.inputs[slot].vector)
			}
			bytes += accumulatorBytes + a.Bytes()
		}
		if limit := t.env.MaxBytes; limit > 0 && bytes+t.numberedBytes > limit {
			return errTooMuchMemory(limit)
		}
	}
	for i := range t.keys {
		t.keys[i].vector.Reset()
	}
	for _, in := range t.inputs {
		if in != nil {
			in.vector.Reset()
		}
	}
	t.held = 0
	return t.ctx.Err()
}

func (t *tally) read() error {
	if t.env.Slices != nil {
		return t.gather()
	}
	if err := t.each(t.add); err != nil {
		return err
	}
	return t.flush()
}

// answer reads the events, and gives the result each grouping set.
func (t *tally) answer(out *result) error {
	if err := t.read(); err != nil {
		return err
	}
	for i, set := range t.sets {
		keys := t.statement.Result.Sets[i].Slots
		tuple := make([]int64, len(keys))
		err := out.add(i, set.groups.len(), func(group int, row []value.Value) error {
			set.groups.tuple(int32(group), tuple)
			for level, key := range keys {
				row[out.keySlots[level]] = t.keys[key].values[tuple[level]]
			}
			return t.finish(set, int32(group), row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) finish(set tallySet, group int32, row []value.Value) (err error) {
	if set.gathered != nil {
		set.gathered.load(group, row)
	} else if err := t.finishFromSets(set, group, row); err != nil {
		return err
	}
	return t.finishEach(set, group, row, false)
}

func (t *tally) finishFromSets(set tallySet, group int32, row []value.Value) error {
	// A count_all comes first, while its parts still have their sets.
	for slot, a := range t.statement.Result.Cube.Aggregates {
		if a.Parts != nil && t.wanted[slot] {
			var sets []aggregate.Set
			for _, part := range a.Parts {
				sets = append(sets, aggregate.SetOf(set.accumulators[part].(aggregate.Accumulator), group))
			}
			row[slot] = value.OfInt(t.Common(sets...))
		}
	}
	return t.finishEach(set, group, row, true)
}

func (t *tally) finishEach(set tallySet, group int32, row []value.Value, withSets bool) (err error) {
	for slot, a := range set.accumulators {
		if a != nil && needsSets(t.statement.Result.Cube.Aggregates[slot]) == withSets {
			if row[slot], err = a.Finish(group); err != nil {
				return err
			}
		}
	}
	return nil
}
