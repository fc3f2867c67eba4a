package rollup

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

const valueBytes = 40

// result turns result rows into an answer's: measures, having, order and limit.
type result struct {
	ctx        context.Context
	plan       *schemas.Plan
	env        Env
	outputs    []schemas.Measure
	columns    []Column
	keyColumns int           // the time and the grouped ones
	row        []value.Value // a result row, as schemas.Plan describes it
	keySlots   []int         // where it has the keys of the set being added
	rows       []candidate
	offered    int   // rows so far, kept or not
	textBytes  int64 // of the rows
	arena      []value.Value
	bar        *candidate // the worst row that a limit may still take
}

// candidate is a row of the answer, followed in its values by the terms of the order.
type candidate struct {
	Row
	set int
}

func newResult(ctx context.Context, p *schemas.Plan, env Env) *result {
	r := &result{ctx: ctx, plan: p, env: env, outputs: p.Outputs()}
	switch p.Grain {
	case calendar.NoGrain:
	case calendar.Hour:
		r.columns = append(r.columns, Column{"time", value.Type{Kind: value.Timestamp}})
	default:
		r.columns = append(r.columns, Column{"time", value.Type{Kind: value.Date}})
	}
	for _, slot := range p.Grouped {
		r.columns = append(r.columns, Column{p.KeyName(slot), p.KeyType(slot)})
	}
	r.keyColumns = len(r.columns)
	for _, m := range r.outputs {
		r.columns = append(r.columns, Column{m.Name, m.Expr.Type})
	}
	if len(p.Sets) > 1 {
		r.columns = append(r.columns, Column{"group_id", value.Type{Kind: value.String}}, Column{"grouping_id", value.Type{Kind: value.Int}})
	}
	width := p.Width()
	if p.Compare != calendar.NoShift {
		width *= 2
	}
	r.row = make([]value.Value, width)
	return r
}

func (r *result) width() int { return len(r.columns) + len(r.plan.Order) }

func (r *result) bytes() int64 { return int64(len(r.rows)*r.width())*valueBytes + r.textBytes }

func textBytesOf(values []value.Value) (bytes int64) {
	for i := range values {
		bytes += int64(len(values[i].S))
	}
	return bytes
}

// textRoom is the memory left for the text of a row. One expression can make megabytes of it.
type textRoom struct{ limit, used int64 }

// take copies a computed text, which may be a small part of a large one.
func (room *textRoom) take(v value.Value) (value.Value, error) {
	if v.S == "" {
		return v, nil
	}
	if room.used += int64(len(v.S)); room.limit > 0 && room.used > room.limit {
		return v, errTooMuchMemory(room.limit)
	}
	v.S = strings.Clone(v.S)
	return v, nil
}

// add takes the n rows of one grouping set. load sets the keys and the aggregates of the result row to the i-th.
func (r *result) add(set, n int, load func(i int, row []value.Value) error) error {
	rolledUp := r.begin(r.plan.Sets[set])
	r.rows = slices.Grow(r.rows, min(n, 64))
	for i := range n {
		if err := load(i, r.row); err != nil {
			return err
		}
		if len(r.arena) < r.width() {
			r.arena = make([]value.Value, r.width()*min(n-i, 64))
		}
		if err := r.offer(candidate{Row{r.arena[:r.width():r.width()], rolledUp}, set}); err != nil {
			return err
		}
		if err := r.ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// begin readies the result row for a grouping set, and returns the RolledUp of its rows.
func (r *result) begin(set schemas.GroupingSet) (rolledUp []bool) {
	p, time := r.plan, r.plan.TimeSlot()
	clear(r.row)
	r.row[time+1], r.row[time+2] = value.OfString(set.GroupID), value.Value{Kind: value.Int, N: value.Int128{Lo: set.GroupingID}}
	r.keySlots = r.keySlots[:0]
	if p.Grain != calendar.NoGrain {
		r.keySlots = append(r.keySlots, time)
	}
	for _, slot := range set.Slots {
		r.keySlots = append(r.keySlots, len(p.Cube.Aggregates)+slot)
	}
	if len(set.Slots) < len(p.Grouped) {
		rolledUp = make([]bool, len(r.columns))
		for i, slot := range p.Grouped {
			rolledUp[r.keyColumns-len(p.Grouped)+i] = !slices.Contains(set.Slots, slot)
		}
	}
	return rolledUp
}

// offer fills a candidate from the result row, and keeps it if the answer may need it.
func (r *result) offer(c candidate) error {
	if r.offered++; r.plan.Having != nil {
		verdict, err := r.plan.Having.Eval(r.row)
		if err != nil {
			return api.Errorf(api.Invalid, "having: %v", err)
		}
		if !verdict.IsTrue() {
			return nil
		}
	}
	if err := r.project(c); err != nil {
		return err
	}
	if r.bar != nil && r.compare(c, *r.bar) > 0 {
		return nil
	}
	r.arena = r.arena[r.width():]
	return r.keep(c)
}

func (r *result) keep(c candidate) error {
	r.rows, r.textBytes = append(r.rows, c), r.textBytes+textBytesOf(c.Values)
	return r.trim()
}

func (r *result) project(c candidate) error {
	p, time, values := r.plan, r.plan.TimeSlot(), c.Values[:0]
	if p.Grain != calendar.NoGrain {
		values = append(values, r.row[time])
	}
	for _, slot := range p.Grouped {
		values = append(values, r.row[len(p.Cube.Aggregates)+slot])
	}
	room := textRoom{limit: r.env.MaxBytes}
	for i := range r.outputs {
		v, err := evalMeasure(&r.outputs[i], r.row)
		if err == nil {
			v, err = room.take(v)
		}
		if err != nil {
			return err
		}
		values = append(values, v)
	}
	if len(p.Sets) > 1 {
		values = append(values, r.row[time+1], r.row[time+2])
	}
	for _, term := range p.Order {
		v, err := term.Expr.Eval(r.row)
		if err != nil {
			return api.Errorf(api.Invalid, "order: %v", err)
		}
		if v, err = room.take(v); err != nil {
			return err
		}
		values = append(values, v)
	}
	return nil
}

// trim holds the rows to what the limit can use, and enforces the limits of the answer.
func (r *result) trim() error {
	p, env := r.plan, r.env
	past := len(r.rows) - p.Offset
	if p.Limit != schemas.None && past > p.Limit && past-p.Limit > len(r.rows)/2 {
		slices.SortFunc(r.rows, r.compare)
		bar := r.rows[p.Offset+p.Limit]
		for _, dropped := range r.rows[p.Offset+p.Limit:] {
			r.textBytes -= textBytesOf(dropped.Values)
		}
		r.rows, r.bar = r.rows[:p.Offset+p.Limit], &bar
	}
	if env.MaxRows > 0 && past > env.MaxRows && (p.Limit == schemas.None || p.Limit > env.MaxRows) {
		return api.Errorf(api.Unanswerable, "the answer has more than the limit of %d rows: add a limit, or narrow the query", env.MaxRows)
	}
	if env.MaxBytes > 0 && r.bytes() > env.MaxBytes {
		return errTooMuchMemory(env.MaxBytes)
	}
	return nil
}

// compare goes by the query's order, and then by grouping set and keys, so that pages never overlap.
func (r *result) compare(a, b candidate) int {
	for i, term := range r.plan.Order {
		if order := compareNullsLast(a.Values[len(r.columns)+i], b.Values[len(r.columns)+i], term.Descending); order != 0 {
			return order
		}
	}
	order := cmp.Compare(a.set, b.set)
	for i := 0; order == 0 && i < r.keyColumns; i++ {
		order = compareNullsLast(a.Values[i], b.Values[i], false)
	}
	return order
}

func compareNullsLast(a, b value.Value, descending bool) int {
	switch {
	case a.IsNull() && b.IsNull():
		return 0
	case a.IsNull():
		return 1
	case b.IsNull():
		return -1
	case descending:
		return value.Compare(b, a)
	default:
		return value.Compare(a, b)
	}
}

func (r *result) finish() []Row {
	slices.SortFunc(r.rows, r.compare)
	page := r.rows[min(r.plan.Offset, len(r.rows)):]
	if r.plan.Limit != schemas.None {
		page = page[:min(r.plan.Limit, len(page))]
	}
	rows := make([]Row, len(page))
	for i, c := range page {
		rows[i] = Row{c.Values[:len(r.columns)], c.RolledUp}
	}
	return rows
}
