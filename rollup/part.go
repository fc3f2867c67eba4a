package rollup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/value"
)

// Need is one thing that a front asks of a slice's Part.
type Need struct {
	// Side and Set say which cells. A Select has a side for each grouping set, and its tally has them all.
	Side, Set int       `json:",omitzero"`
	Piece     hashRange `json:",omitzero"`

	// Shared, if there is any, names series that other slices have too, and asks for the values in their sets.
	Shared []byte `json:",omitzero"`
	// Only the values whose hash leaves Share when divided by Shares.
	Share, Shares uint64 `json:",omitzero"`

	// Of a list: at most so many Rows, from the Cursor on, and about BatchBytes of them at a time.
	Rows       int             `json:",omitzero"`
	Cursor     *schemas.Cursor `json:",omitzero"`
	BatchBytes int64           `json:",omitzero"`

	Frame    string // the front's zone and range
	MaxBytes int64  // of the reply; zero is no limit
}

var (
	// ErrOtherFrame says that a slice takes a query for another zone or range than its front does.
	ErrOtherFrame = errors.New("its time zone or range differs")
	// ErrPartTooLarge says that a slice's reply would be past Need.MaxBytes.
	ErrPartTooLarge = errors.New("the part is too large for its front")
)

func (tl *timeline) frame() string {
	return fmt.Sprint(tl.calendar.Zone, tl.span.From, tl.span.To)
}

// Part is one slice's share of a query or a statement. All that it gives is of
// the moment of its views. It serves one goroutine at a time.
type Part struct {
	Plan   *schemas.Plan
	Select *schemas.Select // nil for a query
	Views  []*View         // by Plan.Sides
	Env    Env

	// Heading is the answer but for its table, once anything has been given.
	Heading *Answer
	// Unfinished says that what was given last may lead the front to need more: sets, or further rows.
	Unfinished bool
}

// Give computes what a front needs. It is for the front to go in pieces, if that takes more than Env.MaxBytes.
func (p *Part) Give(ctx context.Context, need Need) ([]byte, error) {
	give := p.giveOfQuery
	if p.Select != nil {
		give = p.giveOfSelect
	}
	w := &partWriter{ctx: ctx, need: need, maxBytes: p.Env.MaxBytes}
	err := give(w, p.Env)
	p.Unfinished = w.unfinished
	return w.out, err
}

var errNoSuchCells = errors.New("a front asked for cells that the plan does not have")

func (p *Part) giveOfQuery(w *partWriter, env Env) error {
	sides, err := sidesOf(w.ctx, p.Plan, p.Views, env)
	if err != nil {
		return err
	}
	side, set := w.need.Side, w.need.Set
	if side < 0 || side >= len(sides) || set < 0 || set >= len(p.Plan.Sets) {
		return errNoSuchCells
	}
	if err := w.checkFrame(sides[side]); err != nil {
		return err
	}
	if err := w.writeCells(*sides[side], set); err != nil {
		return err
	}
	if p.Heading == nil {
		p.Heading = describe(sides)
	}
	return nil
}

func (p *Part) giveOfSelect(w *partWriter, env Env) error {
	s := p.Select
	q, err := p.Views[0].querySelect(w.ctx, s, env)
	if err != nil {
		return err
	}
	if err := w.checkFrame(q); err != nil {
		return err
	}
	heading := new(Answer)
	if p.Heading == nil {
		heading = q.describeSelect(s)
		p.Heading = heading
	}
	switch {
	case s.Explain:
		return nil
	case s.Lists:
		return w.writeList(q, s, heading)
	case len(s.Reasons) > 0:
		return w.writeTally(q, s)
	case w.need.Side < 0 || w.need.Side >= len(s.Result.Sets):
		return errNoSuchCells
	}
	side, err := q.sideOfSet(s, w.need.Side)
	if err != nil {
		return err
	}
	return w.writeCells(*side, 0)
}

type partWriter struct {
	ctx        context.Context
	need       Need
	maxBytes   int64 // of the slice's own memory
	out        []byte
	unfinished bool

	vectors [3]column.Vector
}

func (w *partWriter) checkFrame(q *query) error {
	if q.timeline.frame() != w.need.Frame {
		return ErrOtherFrame
	}
	return nil
}

func (w *partWriter) checkLimits() error {
	if limit := w.need.MaxBytes; limit > 0 && int64(len(w.out)) > limit {
		return ErrPartTooLarge
	}
	return w.ctx.Err()
}

// writeCells asks one grouping set as a query of its own, so that its cells can be kept.
func (w *partWriter) writeCells(q query, set int) (err error) {
	plan := *q.plan
	plan.Sets, q.plan = plan.Sets[set:set+1], &plan
	if w.need.Piece == (hashRange{}) {
		defer func() { q.returnKept(err == nil) }()
		if err := q.tryKept(); err != nil {
			return err
		}
	} else {
		q.narrowTo(w.need.Piece, 0, false)
	}
	grouped, err := q.group(0)
	if err != nil {
		return err
	}
	return w.writeSheets(q.sheet(grouped))
}

func (w *partWriter) writeTally(q *query, s *schemas.Select) error {
	e, err := q.eventsOf(s, nil, nil)
	if err != nil {
		return err
	}
	t := newTally(e, s)
	if err := t.read(); err != nil {
		return err
	}
	return w.writeSheets(t.sheets(t.sets)...)
}

func (w *partWriter) writeSheets(sheets ...*sheet) error {
	if len(w.need.Shared) > 0 {
		return (&setWriter{partWriter: w}).write(sheets)
	}
	for _, whole := range sheets {
		for _, s := range whole.withPast() {
			w.unfinished = w.unfinished || len(s.present) > 0 && len(whole.fromSets) > 0
			if err := w.writeChunks(s, s.present, w.writeStates); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeChunks writes some groups' keys, and whatever else, in chunks that end with an empty one.
func (w *partWriter) writeChunks(s *sheet, groups []int32, write func(*sheet, []int32) error) error {
	for chunk := range slices.Chunk(groups, chunkRows) {
		if err := w.writeKeys(s, chunk); err != nil {
			return err
		}
		if err := write(s, chunk); err != nil {
			return err
		}
	}
	w.out = appendCount(w.out, 0)
	return w.checkLimits()
}

func (w *partWriter) writeKeys(s *sheet, groups []int32) (err error) {
	w.out = appendCount(w.out, len(groups))
	tuple := make([]int64, len(s.groups))
	for _, group := range groups {
		s.groups.tuple(group, tuple)
		if w.out, err = s.appendKeys(w.out, tuple); err != nil {
			return err
		}
	}
	return w.checkLimits()
}

// writeStates also writes what the sets give, which is right for each group that no other slice has.
func (w *partWriter) writeStates(s *sheet, groups []int32) error {
	row := make([]value.Value, len(s.of))
	for i := 0; i < len(groups) && len(s.fromSets) > 0; i++ {
		if err := s.finish(groups[i], row); err != nil {
			return err
		}
		for _, slot := range s.fromSets {
			w.out = value.AppendBinary(w.out, row[slot])
		}
	}
	for _, c := range s.states {
		if err := w.writeState(c, groups); err != nil {
			return err
		}
	}
	return nil
}

func (w *partWriter) writeState(c sheetColumn, groups []int32) error {
	if c.identify != nil { // the least or greatest text, whose id would mean nothing elsewhere
		for _, group := range groups {
			v, err := c.Finish(group)
			if err != nil {
				return err
			}
			w.out = value.AppendBinary(w.out, v)
		}
		return nil
	}
	vectors := w.vectors[:c.vectors]
	for i := range vectors {
		vectors[i].Reset()
	}
	err := c.accumulator.(aggregate.Accumulator).Encode(groups, vectors)
	for i := range vectors {
		w.out = appendVector(w.out, &vectors[i])
	}
	return err
}
