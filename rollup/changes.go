package rollup

import (
	"context"
	"errors"

	"livecube/rollup/aggregate"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// Basis is what can change the answer to a query.
type Basis struct {
	Plans   []*schemas.Plan // one for each cube that it reads
	Lookups []string
}

// ChangeSet follows all the cubes of a file, as File.Cubes lists them.
type ChangeSet struct {
	File  *schemas.File
	Cubes []CubeChanges
	// Version tells one file and its tables from the next.
	Version int64
	// Warnings lists all that a query of a cube might be warned about.
	Warnings func(*schemas.Cube) []string
	// Stale is closed when a table or the file is replaced. The Changes must then be closed.
	Stale <-chan struct{}
}

// CubeChanges is a Changes, or those of several slices together.
type CubeChanges interface {
	Advance() api.Position
	Any() bool
	Touched(ctx context.Context, dimension int, lookups lookup.Set) (values map[value.Value]bool, known bool)
	Values(ctx context.Context, dimension int, span calendar.Range, lookups lookup.Set) (map[value.Value]bool, error)
	Close()
}

// Changes tells which tenants, or values of any other dimension, a cube's
// latest events touched, at a cost that follows those events. It belongs to one goroutine.
type Changes struct {
	*tail
	before *View // keeps the retracted rows readable
	news   news
	lost   bool // the news is not whole
}

// Changes starts following one of the table's cubes. Close it when done.
func (t *Table) Changes(cube *schemas.Cube) *Changes { return &Changes{tail: t.newTail(cube)} }

// Close stops following.
func (c *Changes) Close() {
	c.forget()
	c.tail.Close()
}

// Advance takes what was folded since the last call, and returns the position after it.
func (c *Changes) Advance() api.Position {
	c.forget()
	c.before = c.view
	c.news = c.advance()
	c.lost = !c.news.complete || c.view.state.DroppedDays != c.before.state.DroppedDays
	return c.view.Position()
}

func (c *Changes) forget() {
	if c.before != nil {
		c.before.Release()
	}
	c.before, c.news, c.lost = nil, news{}, false
}

// Any reports whether Advance found a change.
func (c *Changes) Any() bool { return c.lost || len(c.news.runs) > 0 }

// Touched returns a dimension's values in the rows that Advance found added or
// retracted. If that cannot be known, any value may have been touched.
func (c *Changes) Touched(ctx context.Context, dimension int, lookups lookup.Set) (values map[value.Value]bool, known bool) {
	if c.lost || !c.Any() {
		return nil, !c.lost
	}
	values, err := c.values(ctx, dimension, lookups, c.news.takeNew)
	return values, err == nil
}

// Values returns at least the values that a dimension has within a range, as of the last Advance.
func (c *Changes) Values(ctx context.Context, dimension int, span calendar.Range, lookups lookup.Set) (map[value.Value]bool, error) {
	return c.values(ctx, dimension, lookups, func(s *scan) error {
		for _, d := range c.view.state.overlapping(c.cube.index, span) {
			for _, r := range d.runs {
				// Where an expired day has lost the dimension, no query can ask for its values.
				err := s.addRun(r, everyTenant, nil)
				if _, refused := errors.AsType[*api.Error](err); err != nil && (!refused || !r.Sealed) {
					return err
				}
			}
		}
		return nil
	})
}

func (c *Changes) values(ctx context.Context, dimension int, lookups lookup.Set, read func(*scan) error) (map[value.Value]bool, error) {
	tl := &timeline{calendar: c.table.stream.Calendar, span: allTime}
	keys := []key{c.table.keyOf(c.cube, dimension, tl, lookups)}
	found := c.table.newCells(c.cube, keys, aggregate.Once, func(int) bool { return false })
	s := c.table.newScan(ctx, selection{timeline: tl, tenants: allTenants}, found, 0)
	defer s.close()
	if err := read(s); err != nil {
		return nil, err
	}
	values := make(map[value.Value]bool, found.groups.len())
	var v [1]value.Value
	for group := range int32(found.groups.len()) {
		if err := found.keyValues(group, v[:]); err != nil {
			return nil, err
		}
		values[v[0]] = true
	}
	return values, nil
}
