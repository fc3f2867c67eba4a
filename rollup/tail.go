package rollup

import (
	"slices"

	"livecube/schemas"
)

// tail follows what is folded into one cube. It belongs to one goroutine.
type tail struct {
	table *Table
	cube  *cubeLayout
	view  *View // as of the last advance
}

func (t *Table) newTail(cube *schemas.Cube) *tail {
	c := t.cubes[slices.IndexFunc(t.cubes, func(c *cubeLayout) bool { return c.Cube == cube })]
	return &tail{table: t, cube: c, view: t.View()}
}

// Close stops following.
func (f *tail) Close() { f.view.Release() }

// news is what was folded between two views.
type news struct {
	runs        []*run
	complete    bool // or else too much was folded, and anything may have changed
	before, now *state
}

// advance moves to the table's latest state. The caller releases the view
// that it replaces, once it has read the news.
func (f *tail) advance() news {
	n := news{before: f.view.state}
	f.view = f.table.View()
	n.now = f.view.state
	n.runs, n.complete = n.now.recent[f.cube.index].since(n.before.NextRow)
	return n
}

// takeNew adds the new rows, and takes out the retracted ones.
func (n *news) takeNew(s *scan) error {
	// A merge may have dropped retracted rows from the latest state, so look in the one before.
	return s.takeChanges(n.runs, everyTenant, n.now, n.before)
}
