package standing

import (
	"context"
	"slices"
	"time"

	"livecube/rollup"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

// warningInterval is how often warnings are looked at. Some count rejects, and so may never stand still.
const warningInterval = 2 * time.Second

// tracker finds what has changed from one look to the next. It belongs to one goroutine.
type tracker struct {
	backend Backend
	set     rollup.ChangeSet
	cubes   map[*schemas.Cube]*trackedCube
	warned  time.Time

	env       rollup.Env
	before    lookup.Set
	positions map[string]api.Position // by stream: all before them has been seen
}

type trackedCube struct {
	rollup.CubeChanges
	warnings []string
	rewarned bool
	touched  map[int]touched // by dimension, of those asked about since the last look
}

// touched is the values of a dimension whose events have changed.
type touched struct {
	values map[value.Value]bool
	all    bool
}

func newTracker(backend Backend) *tracker {
	t := &tracker{backend: backend, set: backend.Changes(), cubes: map[*schemas.Cube]*trackedCube{}, env: backend.Env(), warned: time.Now()}
	for i, cube := range t.set.File.Cubes {
		t.cubes[cube] = &trackedCube{CubeChanges: t.set.Cubes[i], warnings: t.set.Warnings(cube), touched: map[int]touched{}}
	}
	return t
}

func (t *tracker) close() {
	for _, c := range t.cubes {
		c.Close()
	}
}

// look takes the changes since the last look. It returns false once the cubes have been rebuilt.
func (t *tracker) look() bool {
	t.before, t.env = t.env.Lookups, t.backend.Env()
	select {
	case <-t.set.Stale: // the lookups may then be the new file's
		return false
	default:
	}
	warningsDue := time.Since(t.warned) >= warningInterval
	t.positions = map[string]api.Position{}
	for _, cube := range t.set.File.Cubes {
		c := t.cubes[cube]
		clear(c.touched)
		// A stream's first cube has its lowest position.
		if position := c.Advance(); t.positions[cube.Stream.Name] == nil {
			t.positions[cube.Stream.Name] = position
		}
		if c.rewarned = false; warningsDue {
			warnings := t.set.Warnings(cube)
			c.warnings, c.rewarned, t.warned = warnings, !slices.Equal(warnings, c.warnings), time.Now()
		}
	}
	return true
}

// follows reports whether a basis is of the tracker's file.
func (t *tracker) follows(b rollup.Basis) bool {
	return b.Plans != nil && t.cubes[b.Plans[0].Cube] != nil
}

// upsets reports whether something other than events may have changed an answer.
func (t *tracker) upsets(b rollup.Basis) bool {
	return slices.ContainsFunc(b.Lookups, func(name string) bool { return t.env.Lookups[name] != t.before[name] }) ||
		slices.ContainsFunc(b.Plans, func(p *schemas.Plan) bool { return t.cubes[p.Cube].rewarned })
}

func (t *tracker) touchedOf(ctx context.Context, cube *schemas.Cube, dimension int) touched {
	c := t.cubes[cube]
	found, ok := c.touched[dimension]
	if !ok {
		values, known := c.Touched(ctx, dimension, t.env.Lookups)
		found = touched{values, !known}
		c.touched[dimension] = found
	}
	return found
}

// affects reports whether an answer may have changed, by anything but the clock.
func (t *tracker) affects(ctx context.Context, b rollup.Basis) bool {
	return t.upsets(b) || slices.ContainsFunc(b.Plans, func(p *schemas.Plan) bool {
		if !t.cubes[p.Cube].Any() {
			return false
		}
		filter := narrowest(p)
		if filter == nil {
			return true
		}
		found := t.touchedOf(ctx, p.Cube, filter.Slot)
		return found.all || slices.ContainsFunc(filter.Values, func(v value.Value) bool { return found.values[v] })
	})
}

// narrowest picks the filter that tells whether events concern a plan: the tenant's, or else any on a dimension.
func narrowest(p *schemas.Plan) (filter *schemas.Filter) {
	for i, f := range p.Filters {
		if f.Slot == p.Cube.Tenant || filter == nil && f.Slot < len(p.Cube.Dimensions) {
			filter = &p.Filters[i]
		}
	}
	return filter
}
