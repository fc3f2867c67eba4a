package rollup

import (
	"context"
	"slices"

	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

// addEach gives a result every event of a list that has an order.
func (e *events) addEach(s *schemas.Select, out *result) error {
	var slots []int
	for slot, read := range s.Result.Reads() {
		if read {
			slots = append(slots, slot)
		}
	}
	load := func(_ int, row []value.Value) error {
		for _, slot := range slots {
			if err := e.fill(slot); err != nil {
				return err
			}
			row[slot] = e.row[slot]
		}
		return nil
	}
	return e.each(func() error { return out.add(0, 1, load) })
}

// listing puts the events of a list that has no order in hand, one by one, until a visit returns errEnough.
type listing interface {
	each(visit func() error) error
	// load computes the statement's columns for the event in hand.
	load(row []value.Value) error
	// cursor is where a page that starts with the event in hand does.
	cursor() (schemas.Cursor, error)
}

// storedList is a table's own events, in the order they were folded.
type storedList struct {
	*events
	statement *schemas.Select
}

func (l storedList) load(row []value.Value) (err error) {
	room := textRoom{limit: l.env.MaxBytes}
	for i, m := range l.statement.Result.Selected {
		if row[i], err = l.eval(m.Expr); err == nil {
			row[i], err = room.take(row[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l storedList) cursor() (schemas.Cursor, error) {
	origin, err := l.reader.Origin(l.number)
	return schemas.Cursor{Row: l.number, Partition: int64(origin.Partition), Offset: origin.Offset, Now: l.statement.Now}, err
}

func (q *query) listing(s *schemas.Select, answer *Answer) (listing, error) {
	if q.env.Slices != nil {
		return q.gatherList(s)
	}
	e, err := q.eventsOf(s, s.Cursor, answer)
	return storedList{e, s}, err
}

// list streams a listing. It sets Next after its last row.
func (v *View) list(ctx context.Context, s *schemas.Select, env Env) (*Export, error) {
	q, err := v.querySelect(ctx, s, env)
	if err != nil {
		return nil, err
	}
	export := &Export{Answer: *q.describeSelect(s)}
	events, err := q.listing(s, &export.Answer)
	if err != nil {
		return nil, err
	}
	export.All = func(yield func(Row, error) bool) {
		row, taken := Row{Values: make([]value.Value, len(export.Columns))}, -s.Result.Offset
		err := events.each(func() error {
			if taken++; taken <= 0 {
				return nil
			}
			if limit := s.Result.Limit; limit != schemas.None && taken > limit {
				return endPage(events, s, &export.Answer)
			}
			if err := events.load(row.Values); err != nil {
				return err
			}
			if !yield(row, nil) || taken == s.Result.Limit && !s.Paged {
				return errEnough
			}
			return nil
		})
		if err != nil {
			yield(Row{}, err)
		}
	}
	return export, nil
}

// endPage leaves the event in hand for the next page.
func endPage(events listing, s *schemas.Select, answer *Answer) error {
	next, err := events.cursor()
	if err != nil {
		return err
	}
	if s.Paged {
		answer.Next = next.String()
	}
	return errEnough
}

func (v *View) collect(ctx context.Context, s *schemas.Select, env Env) (*Answer, error) {
	export, err := v.list(ctx, s, env)
	if err != nil {
		return nil, err
	}
	var bytes int64
	for row, err := range export.All {
		bytes += int64(len(row.Values))*valueBytes + textBytesOf(row.Values)
		switch {
		case err != nil:
			return nil, err
		case env.MaxRows > 0 && len(export.Rows) == env.MaxRows:
			return nil, api.Errorf(api.Unanswerable, "the list has more than the limit of %d rows: lower its limit, or download it", env.MaxRows)
		case env.MaxBytes > 0 && bytes > env.MaxBytes:
			return nil, errTooMuchMemory(env.MaxBytes)
		}
		export.Rows = append(export.Rows, Row{Values: slices.Clone(row.Values)})
	}
	return &export.Answer, nil
}
