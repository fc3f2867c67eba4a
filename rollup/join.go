package rollup

import (
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// absent stands for the group of a side that lacks a joined row.
const absent = -1

// join is the full outer join of several sides' cells for one grouping set.
// Their ids come from different dictionaries, so it numbers the values anew.
type join struct {
	sides []*query
	cells []*cells
	// rows is keyed like the cells, its buckets being those of the first side's timeline.
	rows    grouper
	keys    []key
	groupOf [][]int32 // by side and row
	tuple   []int64
	values  []value.Value
}

// valueKey numbers the values that the sides have for one key.
type valueKey struct {
	key
	ids    map[value.Value]int64
	values []value.Value
}

func (k *valueKey) value(id int64) (value.Value, error) { return k.values[id], nil }

func (k *valueKey) id(v value.Value) int64 {
	id, known := k.ids[v]
	if !known {
		id = int64(len(k.values))
		k.ids[v], k.values = id, append(k.values, v)
	}
	return id
}

// joinSides scans every side for one grouping set, and gives the joined rows to the result.
func joinSides(sides []*query, set int, out *result) error {
	first := sides[0]
	keys := first.keysOf(first.plan.Sets[set])
	j := &join{sides: sides, rows: make(grouper, len(keys)), tuple: make([]int64, len(keys))}
	for i, k := range keys {
		if _, isBucket := k.(bucketKey); !isBucket {
			keys[i] = &valueKey{ids: map[value.Value]int64{}}
		}
	}
	j.keys, j.values = keys, make([]value.Value, len(keys))

	var bytes int64
	for _, s := range sides {
		grouped, err := s.group(set)
		if err == nil {
			err = j.add(s, grouped)
		}
		if err != nil {
			return err
		}
		bytes += grouped.bytes() + grouped.gatheredBytes
		if limit := s.env.MaxBytes; limit > 0 && bytes+j.bytes() > limit {
			return errTooMuchMemory(limit)
		}
	}

	rows := positions(j.rows.len())
	if first.plan.Fill {
		span := first.timeline.span
		span.To = max(span.To, sides[len(sides)-1].alignedTo)
		var err error
		if rows, err = fill(first.timeline, span, j.rows, rows); err != nil {
			return err
		}
	}
	return out.add(set, len(rows), func(i int, row []value.Value) error { return j.load(rows[i], out, row) })
}

func (j *join) bytes() int64 {
	bytes := j.rows.bytes() + 4*int64(j.rows.len()*len(j.sides))
	for _, k := range j.keys {
		if numbered, ok := k.(*valueKey); ok {
			bytes += 3 * valueBytes * int64(len(numbered.values))
		}
	}
	return bytes
}

func (j *join) add(s *query, grouped *cells) error {
	var groupOf []int32
	for n, group := range grouped.withEvents() {
		if err := grouped.keyValues(group, j.values); err != nil {
			return err
		}
		for i, k := range j.keys {
			if numbered, ok := k.(*valueKey); ok {
				j.tuple[i] = numbered.id(j.values[i])
			} else {
				j.tuple[i] = j.sides[0].timeline.bucketID(s.align(s.timeline.starts[grouped.tuple[i]]))
			}
		}
		row := j.rows.add(j.tuple)
		for int(row) >= len(groupOf) {
			groupOf = append(groupOf, absent)
		}
		if groupOf[row] = group; n%chunkRows == 0 && s.ctx.Err() != nil {
			return s.ctx.Err()
		}
	}
	j.cells, j.groupOf = append(j.cells, grouped), append(j.groupOf, groupOf)
	return nil
}

// load sets the result row to a joined one.
func (j *join) load(joined int32, out *result, row []value.Value) (err error) {
	j.rows.tuple(joined, j.tuple)
	for i, k := range j.keys {
		if row[out.keySlots[i]], err = k.value(j.tuple[i]); err != nil {
			return err
		}
	}
	for i, s := range j.sides {
		aggregates := row[s.firstSlot:][:len(s.cube.Aggregates)]
		if groups := j.groupOf[i]; int(joined) >= len(groups) || groups[joined] == absent {
			ofNothing(s.cube.Aggregates, aggregates)
		} else if err := j.cells[i].aggregates(groups[joined], aggregates); err != nil {
			return err
		}
	}
	return nil
}

// ofNothing writes what aggregates give over no events.
func ofNothing(aggregates []schemas.Aggregate, dst []value.Value) {
	for i, a := range aggregates {
		switch a.Func {
		case schemas.Sum, schemas.Min, schemas.Max, schemas.QuantileOf:
			dst[i] = value.Value{}
		default:
			dst[i] = value.OfInt(0)
		}
	}
}

// alignment pairs the buckets of a previous range with the current range's, by their number.
type alignment struct {
	starts    map[int64]int64 // nil for a side in the current range
	alignedTo int64           // the end of the last bucket that has a pair
}

func (a *alignment) align(start int64) int64 {
	if a.starts == nil {
		return start
	}
	return a.starts[start]
}

var unshifted = alignment{alignedTo: allTime.From}

// alignBuckets goes on past the current range if the previous one has more buckets.
func alignBuckets(current *timeline, previous calendar.Range) (alignment, error) {
	a := alignment{starts: map[int64]int64{}, alignedTo: current.span.From}
	for at := previous.From; at < previous.To && current.grain != calendar.NoGrain; {
		if len(a.starts) == maxFilledCells {
			return a, api.Errorf(api.Unanswerable, "compare is limited to %d buckets: ask for a shorter range or a coarser grain", maxFilledCells)
		}
		bucket, pair := current.calendar.Bucket(current.grain, at), current.calendar.Bucket(current.grain, a.alignedTo)
		a.starts[bucket.From], a.alignedTo, at = pair.From, pair.To, bucket.To
	}
	return a, nil
}
