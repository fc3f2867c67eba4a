package rollup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// PlanSelect checks and confines a statement. That shows its tenant, and if the
// tenant has a zone of its own the statement is read again in that.
func PlanSelect(f *schemas.File, statement schemas.Statement, l schemas.Limits, env Env, confine func(*schemas.Select) error) (*schemas.Select, error) {
	plan := func(zone *time.Location) (*schemas.Select, error) {
		s, err := statement.Plan(f, schemas.Asking{Limits: l, Now: env.Now, Zone: zone})
		if err != nil {
			return nil, err
		}
		return s, confine(s)
	}
	s, err := plan(nil)
	if err != nil {
		return nil, err
	}
	if zone := zoneOf(s.Plan, env.Lookups); s.Plan.Zone == nil && zone != f.Calendar.Zone {
		return plan(zone)
	}
	return s, nil
}

// Select answers a statement, from cuboids if they serve and otherwise from stored rows.
func (v *View) Select(ctx context.Context, s *schemas.Select, env Env) (*Answer, error) {
	if s.Streams() {
		return v.collect(ctx, s, env)
	}
	q, err := v.querySelect(ctx, s, env)
	if err != nil {
		return nil, err
	}
	answer := q.describeSelect(s)
	if s.Explain {
		if env.Slices != nil { // for their positions
			_, err = q.askAll(Need{}, nil)
		}
		return answer, err
	}
	out := newResult(ctx, s.Result, env)
	if len(s.Reasons) == 0 {
		err = q.selectFromCuboids(s, out)
	} else {
		err = q.selectFromRows(s, answer, out)
	}
	if err != nil {
		return nil, err
	}
	answer.Rows = out.finish()
	for i, row := range answer.Rows {
		answer.Rows[i] = Row{Values: row.Values[out.keyColumns:][:len(answer.Columns)]}
	}
	return answer, nil
}

// querySelect returns the query of a statement's events.
func (v *View) querySelect(ctx context.Context, s *schemas.Select, env Env) (*query, error) {
	env.Now = s.Now
	tl, err := timelineOf(s.Plan, env)
	if err != nil {
		return nil, err
	}
	tl.span = calendar.Range{From: max(tl.span.From, s.Span.From), To: min(tl.span.To, s.Span.To)}
	tl.span.To = max(tl.span.From, tl.span.To)
	wanted := s.Result.Reads()
	if s.Lists {
		wanted = make([]bool, len(s.Plan.Cube.Aggregates))
	}
	return v.newQuery(ctx, s.Plan, env, tl, wanted)
}

// describeSelect returns the answer but for its rows.
func (q *query) describeSelect(s *schemas.Select) *Answer {
	q.uncounted = s.Explain || len(s.Reasons) > 0
	answer := describe([]*query{q})
	if len(s.Reasons) > 0 {
		answer.Cuboid = "rows"
	}
	for _, m := range s.Result.Selected {
		answer.Columns = append(answer.Columns, Column{m.Name, m.Expr.Type})
	}
	if s.Explain {
		explain(s, answer)
	}
	return answer
}

// sideOfSet is one of a statement's grouping sets as a query, with its finest bucket for the grain.
func (q *query) sideOfSet(s *schemas.Select, set int) (*query, error) {
	plan := *s.Plan
	plan.Sets = []schemas.GroupingSet{{}}
	for _, k := range s.Result.Sets[set].Slots {
		if key := s.Keys[k]; key.Slot != schemas.None {
			plan.Sets[0].Slots = append(plan.Sets[0].Slots, key.Slot)
		} else if plan.Grain == calendar.NoGrain || key.Grain < plan.Grain {
			plan.Grain = key.Grain
		}
	}
	tl := &timeline{calendar: q.timeline.calendar, span: q.timeline.span, flags: q.timeline.flags, grain: plan.Grain}
	side, err := q.view.newQuery(q.ctx, &plan, q.env, tl, q.wanted)
	if err == nil {
		side.side = set
	}
	return side, err
}

func (q *query) selectFromCuboids(s *schemas.Select, out *result) error {
	for i := range s.Result.Sets {
		side, err := q.sideOfSet(s, i)
		if err != nil {
			return err
		}
		if err = side.tryKept(); err == nil {
			err = withinMemory([]*query{side}, 0, out, func(sides []*query) error { return sides[0].selectSet(s, i, out) })
		}
		if side.returnKept(err == nil); err != nil {
			return err
		}
	}
	return nil
}

// selectSet gives the query's only cells to the result, as one of a statement's grouping sets.
func (q *query) selectSet(s *schemas.Select, set int, out *result) error {
	grouped, err := q.group(0)
	if err != nil {
		return err
	}
	groups, keys := []int32{0}, make([]value.Value, len(grouped.keys))
	if len(keys) > 0 {
		groups = grouped.withEvents()
	}
	event := make([]value.Value, q.cube.Stream.Time+1) // one at the start of the bucket
	return out.add(set, len(groups), func(i int, row []value.Value) error {
		if err := grouped.keyValues(groups[i], keys); err != nil {
			return err
		}
		dimensions := keys[len(keys)-len(q.plan.Sets[0].Slots):]
		for at, k := range s.Result.Sets[set].Slots {
			if s.Keys[k].Slot != schemas.None {
				row[out.keySlots[at]], dimensions = dimensions[0], dimensions[1:]
				continue
			}
			event[len(event)-1] = value.OfWord(value.Type{Kind: value.Timestamp}, q.timeline.starts[grouped.tuple[0]])
			if row[out.keySlots[at]], err = s.Keys[k].Expr.Eval(event); err != nil {
				return err
			}
		}
		// The one aggregate that cells have without its being declared is count(*).
		for slot := len(q.cube.Aggregates); slot < len(s.Result.Cube.Aggregates); slot++ {
			row[slot] = value.OfInt(grouped.events.Of(groups[i]))
		}
		return grouped.aggregates(groups[i], row)
	})
}

// eventsOf refuses to aggregate a range whose rows have expired, and warns of it in a list.
func (q *query) eventsOf(s *schemas.Select, from *schemas.Cursor, answer *Answer) (*events, error) {
	var first int64
	if from != nil {
		first = from.Row
	}
	c, expiredBefore := q.newCandidates(first)
	if expiredBefore != 0 {
		date := q.view.table.dateOf(expiredBefore)
		expired := fmt.Sprintf("the rows before %s are past the keep of stream %s", date, q.cube.Stream.Name)
		if !s.Lists {
			return nil, api.Errorf(api.Unanswerable, "%s, and this needs rows because %s: ask for a later range", expired, s.Reasons[0])
		}
		answer.Warnings = append(answer.Warnings, expired+", so this list leaves them out")
	}
	e := newEvents(c, s)
	return e, e.checkCursor(from)
}

func (e *events) checkCursor(cursor *schemas.Cursor) error {
	if cursor == nil {
		return nil
	}
	found, err := e.reader.TurnTo(cursor.Row)
	if err != nil {
		return err
	}
	if found && e.reader.First <= cursor.Row {
		origin, err := e.reader.Origin(cursor.Row)
		if err != nil || int64(origin.Partition) == cursor.Partition && origin.Offset == cursor.Offset {
			return err
		}
	} else if e.view.RowsExpired() {
		return nil
	}
	return api.Errorf(api.Conflict, "the cursor no longer holds, as stream %s was rebuilt: start again from the first page", e.cube.Stream.Name)
}

func (q *query) selectFromRows(s *schemas.Select, answer *Answer, out *result) error {
	if s.Lists && q.env.Slices != nil {
		return q.gatherOrdered(s, out)
	}
	e, err := q.eventsOf(s, nil, answer)
	if err != nil {
		return err
	}
	if s.Lists {
		return e.addEach(s, out)
	}
	return newTally(e, s).answer(out)
}

// ExportSelect is Select without the limit on rows. A list in no particular
// order is read as it is taken, so the view must be held until then.
func (v *View) ExportSelect(ctx context.Context, s *schemas.Select, env Env) (*Export, error) {
	if env.MaxRows = 0; !s.Streams() {
		answer, err := v.Select(ctx, s, env)
		if err != nil {
			return nil, err
		}
		return answer.Export(), nil
	}
	return v.list(ctx, s, env)
}

// explain replaces an answer's table with how it would be computed.
func explain(s *schemas.Select, a *Answer) {
	text := value.Type{Kind: value.String}
	a.Columns = []Column{{"step", text}, {"detail", text}}
	add := func(step string, details ...string) {
		for _, detail := range details {
			a.Rows = append(a.Rows, Row{Values: []value.Value{value.OfString(step), value.OfString(detail)}})
		}
	}
	switch {
	case len(s.Reasons) > 0:
		add("source", "stored rows")
		add("because", slices.Compact(s.Reasons)...)
	case a.Cuboid == "rows":
		add("source", "the cube's own rows, as no declared cuboid has all its dimensions")
	default:
		add("source", "cuboid "+a.Cuboid)
	}
	add("pushed down", s.Pushed...)
	for _, condition := range s.Residual {
		add("checked on each row", condition.SQL)
	}
	if s.Lists {
		return
	}
	for _, set := range s.Result.Sets {
		var keys []string
		for _, k := range set.Slots {
			keys = append(keys, s.Keys[k].Expr.SQL)
		}
		add("grouping set", "("+strings.Join(keys, ", ")+")")
	}
}
