package rollup

import (
	"errors"
	"math"
	"slices"

	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

// maxBatchBytes is about the most of a list that a slice sends at a time.
const maxBatchBytes = 1 << 20

// What comes next in a slice's list.
const (
	listEnds   = iota
	listRow    // its cursor if the list is paged, and its values
	listGoesOn // at a cursor, in another batch
)

// rowsNeeded is how many of its first rows any one slice may have to give.
func rowsNeeded(s *schemas.Select, env Env) int {
	rows := s.Result.Limit
	if rows == schemas.None {
		rows = math.MaxInt
	}
	if env.MaxRows > 0 {
		rows = min(rows, env.MaxRows)
	}
	// One more shows that there is a next page, or that the rows are too many.
	return int(min(uint64(s.Result.Offset)+uint64(rows)+1, math.MaxInt))
}

func (w *partWriter) writeList(q *query, s *schemas.Select, heading *Answer) error {
	e, err := q.eventsOf(s, w.need.Cursor, heading)
	switch {
	case err != nil:
		return err
	case !s.Streams():
		return w.writeOrdered(e, s)
	case w.need.Rows == 0:
		w.out = appendCount(w.out, listEnds)
		return nil
	}
	list, row, left := storedList{e, s}, make([]value.Value, len(s.Result.Selected)), w.need.Rows
	err = list.each(func() error {
		next := listRow
		if w.unfinished = int64(len(w.out)) > w.need.BatchBytes; w.unfinished {
			next = listGoesOn
		}
		if w.out = appendCount(w.out, next); s.Paged || w.unfinished {
			at, err := list.cursor()
			if err != nil {
				return err
			}
			if w.out = appendCursor(w.out, at); w.unfinished {
				return errEnough
			}
		}
		if err := list.load(row); err != nil {
			return err
		}
		if w.out, left = appendValues(w.out, row), left-1; left == 0 {
			return errEnough
		}
		return nil
	})
	if !w.unfinished {
		w.out = appendCount(w.out, listEnds)
	}
	return err
}

// writeOrdered writes the first rows of a list that has an order, each with the terms of that.
func (w *partWriter) writeOrdered(e *events, s *schemas.Select) error {
	plan := *s.Result
	plan.Offset, plan.Limit = 0, w.need.Rows
	out := newResult(w.ctx, &plan, e.env)
	if err := e.addEach(s, out); err != nil {
		return err
	}
	slices.SortFunc(out.rows, out.compare)
	for _, c := range out.rows[:min(len(out.rows), plan.Limit)] {
		w.out = appendValues(appendCount(w.out, listRow), c.Values)
	}
	w.out = appendCount(w.out, listEnds)
	return w.checkLimits()
}

// gatherOrdered gives a result the first rows of every slice.
func (q *query) gatherOrdered(s *schemas.Select, out *result) error {
	parts, err := q.askAll(Need{Rows: rowsNeeded(s, q.env)}, nil)
	if err != nil {
		return err
	}
	for slice, part := range parts {
		r := partReader{rest: part}
		for r.count(listRow) == listRow {
			// Rows of different slices can tie in all their terms, and then go by their set.
			c := candidate{Row{Values: make([]value.Value, out.width())}, slice}
			if r.values(c.Values); r.damaged {
				break
			}
			if err := out.keep(c); err != nil {
				return err
			}
		}
		if err := r.end(); err != nil {
			return err
		}
		parts[slice] = nil
	}
	return nil
}

// gatheredList is the slices' lists, one after another.
type gatheredList struct {
	*query
	statement *schemas.Select
	need      Need
	batches   [][]byte // each slice's first

	at  schemas.Cursor
	row []value.Value
}

// gatherList asks every slice for its first rows, so that all are read as of now.
func (q *query) gatherList(s *schemas.Select) (_ listing, err error) {
	count := int64(q.env.Slices.Count())
	if s.Cursor != nil && s.Cursor.Slice >= count {
		return nil, api.Errorf(api.Invalid, "the cursor must be the next of an earlier page")
	}
	l := &gatheredList{query: q, statement: s, row: make([]value.Value, len(s.Result.Selected))}
	if l.need = (Need{Rows: rowsNeeded(s, q.env), BatchBytes: maxBatchBytes}); q.env.MaxBytes > 0 {
		l.need.BatchBytes = min(maxBatchBytes, q.env.MaxBytes/count/4)
	}
	l.batches, err = q.askAll(l.need, func(slice int, need *Need) {
		switch {
		case s.Cursor == nil:
		case int64(slice) < s.Cursor.Slice:
			need.Rows = 0
		case int64(slice) == s.Cursor.Slice:
			need.Cursor = s.Cursor
		}
	})
	return l, err
}

func (l *gatheredList) each(visit func() error) error {
	for slice := range l.batches {
		if err := l.eachOf(slice, visit); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (l *gatheredList) eachOf(slice int, visit func() error) error {
	r := partReader{rest: l.batches[slice]}
	l.batches[slice] = nil
	for {
		switch r.count(listGoesOn) {
		case listEnds:
			return r.end()
		case listRow:
			if l.statement.Paged {
				l.at = r.cursor()
				l.at.Slice, l.at.Now = int64(slice), l.statement.Now
			}
			if r.values(l.row); r.damaged {
				return r.end()
			}
			if err := visit(); err != nil {
				return err
			}
		case listGoesOn:
			needs := make([]*Need, len(l.batches))
			needs[slice] = new(l.complete(l.need))
			if needs[slice].Cursor = new(r.cursor()); r.end() != nil {
				return r.end()
			}
			parts, err := l.env.Slices.Ask(l.ctx, needs)
			if err != nil {
				return err
			}
			r.rest = parts[slice]
		}
	}
}

func (l *gatheredList) cursor() (schemas.Cursor, error) { return l.at, nil }

func (l *gatheredList) load(row []value.Value) error {
	copy(row, l.row)
	return nil
}
