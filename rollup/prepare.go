package rollup

import (
	"cmp"
	"fmt"
	"slices"

	"livecube/rollup/batch"
	"livecube/rollup/column"
	"livecube/rollup/journal"
	"livecube/schemas"
	"livecube/schemas/expr"
	"livecube/schemas/value"
)

// Prepared is a batch with all the work done that needs nothing of the table's state.
type Prepared struct {
	next     map[int32]int64
	accepted *batch.Batch
	rejects  []batch.Reject
	keys     computed
	cubes    []preparedCube
	page     *journal.Page
}

type preparedCube struct {
	rows   []int32 // those inside the cube's where
	inputs []computed
}

// computed is an input's value at every row of a batch: dictionary keys, or else numbers.
type computed struct {
	keys    *batch.Column
	numbers column.Vector
}

// Rejects lists the records that the batch alone shows cannot be counted.
func (p *Prepared) Rejects() []batch.Reject { return p.rejects }

// Prepare checks a batch and evaluates the cubes' expressions over it. Any
// number of goroutines may prepare at once. The batch must stay as it is until folded.
func (t *Table) Prepare(b *batch.Batch) *Prepared {
	p := &Prepared{next: b.Next, rejects: slices.Clone(b.Rejects)}
	p.accepted = t.admit(b, p)

	e := t.evaluate(p)
	if len(e.failures) > 0 {
		passed := batch.New(b.Source)
		for i, change := range p.accepted.Changes {
			if failure := e.failureIn(p.accepted.RowsOf(i)); failure != nil {
				p.reject(change, "", failure.Error())
			} else {
				passed.CopyChange(p.accepted, i)
			}
		}
		p.accepted = passed
		t.evaluate(p)
	}
	if len(p.accepted.Changes) >= journal.MinPageChanges && t.options.Journal {
		p.page = t.journal.Encode(p.accepted)
	}
	slices.SortStableFunc(p.rejects, func(a, b batch.Reject) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	return p
}

func (p *Prepared) reject(change batch.Change, field, reason string) {
	p.rejects = append(p.rejects, batch.Reject{Origin: change.Origin, Field: field, Reason: reason})
}

func (t *Table) evaluate(p *Prepared) *evaluator {
	b := p.accepted
	e := newEvaluator(b)
	all := positions(b.Rows())
	puts := all
	if t.isKeyed() {
		p.keys = e.compute(t.key, all)
		puts = make([]int32, 0, len(all))
		for i, change := range b.Changes {
			if first, end := b.RowsOf(i); change.Op == batch.Put {
				puts = append(puts, all[first:end]...)
			}
		}
	}
	p.cubes = make([]preparedCube, len(t.cubes))
	for i, c := range t.cubes {
		p.cubes[i].rows = e.filter(c.Where, puts)
		for _, in := range c.inputs {
			p.cubes[i].inputs = append(p.cubes[i].inputs, e.compute(in, p.cubes[i].rows))
		}
	}
	return e
}

// evaluator computes expressions over the rows of a batch. As in SQL, it
// evaluates nothing for a row that a filter has left out.
type evaluator struct {
	batch    *batch.Batch
	row      []value.Value
	failures map[int]error // by row
}

func newEvaluator(b *batch.Batch) *evaluator {
	return &evaluator{batch: b, row: make([]value.Value, len(b.Columns)), failures: map[int]error{}}
}

// eval gives null for a row that fails, and notes why.
func (e *evaluator) eval(x *expr.Expr, row int) value.Value {
	for _, field := range x.Slots {
		e.row[field] = e.batch.Columns[field].Value(row)
	}
	v, err := x.Eval(e.row)
	if err != nil {
		e.failures[row] = fmt.Errorf("%s: %w", x.SQL, err)
		return value.Value{}
	}
	return v
}

func (e *evaluator) failureIn(first, end int) error {
	for row := first; row < end && len(e.failures) > 0; row++ {
		if err := e.failures[row]; err != nil {
			return err
		}
	}
	return nil
}

func (e *evaluator) filter(condition *expr.Expr, rows []int32) []int32 {
	if condition == nil {
		return rows
	}
	passed := make([]int32, 0, len(rows))
	for _, row := range rows {
		if e.eval(condition, int(row)).IsTrue() {
			passed = append(passed, row)
		}
	}
	return passed
}

// compute gives an input's values at the rows. What it gives at other rows is of no account.
func (e *evaluator) compute(in input, rows []int32) computed {
	numbered := in.dictionary != schemas.None
	if in.filter == nil && in.expr != nil && in.expr.IsSlot {
		field := &e.batch.Columns[in.expr.Slots[0]]
		switch {
		case numbered && field.Type.IsText():
			return computed{keys: field}
		case !numbered && !field.Type.IsText():
			return computed{numbers: column.Vector{Values: field.Words, Nulls: field.Nulls}}
		}
	}

	rows = e.filter(in.filter, rows)
	var out computed
	if numbered {
		out.keys = &batch.Column{Type: value.Type{Kind: value.String}}
	}
	var key []byte
	for row := range e.batch.Rows() {
		var v value.Value
		if len(rows) > 0 && int(rows[0]) == row {
			v, rows = value.OfBool(true), rows[1:]
			if in.expr != nil {
				v = e.eval(in.expr, row)
			}
		}
		switch {
		case !numbered && v.Kind == value.Float:
			out.numbers.Append(value.Widen(v.Word()), false)
		case !numbered:
			out.numbers.Append(v.N, v.IsNull())
		case v.IsNull():
			out.keys.AppendNull()
		case in.expr != nil:
			key = value.AppendKey(key[:0], v)
			out.keys.AppendText(key)
		default:
			key = key[:0]
			for _, field := range in.fields {
				key = value.AppendTuple(key, e.batch.Columns[field].Value(row))
			}
			out.keys.AppendText(key)
		}
	}
	return out
}
