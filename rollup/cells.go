package rollup

import (
	"livecube/rollup/aggregate"
	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

// cells is a cube's events grouped by some keys: the working state of a query,
// of a summary in the making, or of a feed.
type cells struct {
	cube         *cubeLayout
	keys         []key
	groups       grouper
	accumulators []aggregate.Accumulator // by fold; nil for those not asked for
	events       *aggregate.Counter
	linear       bool // any event can be retracted from it, even after merging summaries
	needsSets    bool
	use          aggregate.Use
	tuple        []int64
	bytesRead    int64 // of the rows and cells that went into it
	algebra

	// A feed follows which groups changed, and which could not take a retraction.
	touched func(aggregate.Groups)
	lost    func(group int32)
}

func (t *Table) newCells(c *cubeLayout, keys []key, use aggregate.Use, wanted func(fold int) bool) *cells {
	s := &cells{
		cube: c, keys: keys, groups: make(grouper, len(keys)), tuple: make([]int64, len(keys)),
		accumulators: make([]aggregate.Accumulator, len(c.folds)), linear: true, use: use,
	}
	for i, f := range c.folds {
		if i > 0 && !wanted(i) {
			continue
		}
		if f.Type.IsText() {
			f.Function = functionOf(f.Aggregate, t.storedKey(c, f.input).value)
		}
		s.accumulators[i] = f.New(use)
		s.linear, s.needsSets = s.linear && f.Linear, s.needsSets || f.Func == schemas.CountDistinct
	}
	s.events = s.accumulators[0].(*aggregate.Counter)
	s.grow()
	return s
}

func (s *cells) grow() {
	for _, a := range s.accumulators {
		if a != nil {
			a.Grow(s.groups.len())
		}
	}
	if s.past != nil {
		s.past.grow()
	}
}

// action is what to do with the rows of a chunk.
type action uint8

const (
	addRows action = iota
	retractRows
	mergeCells
)

func (s *cells) take(c *chunk, what action) error {
	groups, err := c.group(s.keys, s.groups)
	if err != nil {
		return err
	}
	s.grow()
	if s.touched != nil {
		s.touched(groups)
	}
	for i, a := range s.accumulators {
		if a == nil {
			continue
		}
		f := &s.cube.folds[i]
		switch what {
		case addRows:
			a.Add(groups, c.input(f))
		case retractRows:
			a.Retract(groups, c.input(f), s.lost)
		case mergeCells:
			if err := a.Merge(groups, c.state(f)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *chunk) input(f *fold) *column.Vector {
	if f.input == schemas.None {
		c.vector.Reset()
		return &c.vector
	}
	return c.read(f.input)
}

func (c *chunk) state(f *fold) []column.Vector {
	c.states = column.Sized(c.states, max(f.Vectors, len(c.states)))
	for i := range f.Vectors {
		c.block.Read(f.state+i, c.rows, &c.states[i])
	}
	return c.states[:f.Vectors]
}

func (s *cells) clear(group int32) {
	for _, a := range s.accumulators {
		if a != nil {
			a.Clear(group)
		}
	}
	if s.past != nil {
		s.past.clear(group)
	}
}

func (s *cells) bytes() int64 {
	bytes := s.groups.bytes()
	for _, a := range s.accumulators {
		if a != nil {
			bytes += a.Bytes()
		}
	}
	if s.past != nil {
		bytes += s.past.bytes()
	}
	return bytes
}

// keyValues writes the values of a group's keys to dst.
func (s *cells) keyValues(group int32, dst []value.Value) (err error) {
	s.groups.tuple(group, s.tuple)
	for i, k := range s.keys {
		if dst[i], err = k.value(s.tuple[i]); err != nil {
			return err
		}
	}
	return nil
}

// aggregates writes a group's results to dst, by Cube.Aggregates.
func (s *cells) aggregates(group int32, dst []value.Value) error {
	s.derive(group, dst) // first, while the distinct counts have their sets
	for slot := range s.cube.foldOf {
		if err := s.finish(slot, group, dst); err != nil {
			return err
		}
	}
	return nil
}

// aggregatesAmong is aggregates where only some of them are needed.
func (s *cells) aggregatesAmong(slots []int, group int32, dst []value.Value) error {
	s.derive(group, dst)
	for _, slot := range slots {
		if err := s.finish(slot, group, dst); err != nil {
			return err
		}
	}
	return nil
}

func (s *cells) finish(slot int, group int32, dst []value.Value) (err error) {
	if a := s.accumulators[s.cube.foldOf[slot]]; a != nil && s.cube.Aggregates[slot].Parts == nil {
		dst[slot], err = a.Finish(group)
	}
	return err
}

func evalMeasure(m *schemas.Measure, aggregates []value.Value) (value.Value, error) {
	v, err := m.Expr.Eval(aggregates)
	if err != nil {
		return v, api.Errorf(api.Unanswerable, "measure %s: %v", m.Name, err)
	}
	return v, nil
}

// withEvents lists the groups that are not empty.
func (s *cells) withEvents() []int32 {
	groups := make([]int32, 0, s.groups.len())
	for group := range int32(s.groups.len()) {
		if s.events.Of(group) > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}
