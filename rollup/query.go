package rollup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"livecube/rollup/aggregate"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// query is one side of a plan being answered: one cube, over one range.
type query struct {
	ctx       context.Context
	view      *View
	cube      *cubeLayout
	plan      *schemas.Plan
	env       Env
	wanted    []bool // by Cube.Aggregates
	firstSlot int    // of its aggregates in the result row
	uncounted bool   // as a hit of its cuboid
	selection
	alignment

	// These tell a slice which cells its front means.
	side  int
	piece hashRange

	bytesRead int64
	cellBytes int64      // of its latest scan
	keptAs    string     // its signature, if it may be kept
	mayWait   bool       // for kept cells; it holds no others, so no two queries can wait for each other
	borrowed  *keptQuery // may be nil
	kept      []*cells   // by grouping set, if it has them already
}

// Query answers a plan whose cubes are all the table's.
func (v *View) Query(ctx context.Context, p *schemas.Plan, env Env) (*Answer, error) {
	return Query(ctx, p, slices.Repeat([]*View{v}, len(p.Sides())), env)
}

// Query answers a plan, given a view for each of its Sides.
func Query(ctx context.Context, p *schemas.Plan, views []*View, env Env) (answer *Answer, err error) {
	sides, err := sidesOf(ctx, p, views, env)
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, q := range sides {
			q.returnKept(answer != nil)
		}
	}()
	sides[0].mayWait = true
	for _, q := range sides {
		if err := q.tryKept(); err != nil {
			return nil, err
		}
	}
	out := newResult(ctx, p, env)
	for set := range p.Sets {
		if err := withinMemory(sides, set, out, func(sides []*query) error { return answerSet(sides, set, out) }); err != nil {
			return nil, err
		}
	}
	answer = describe(sides)
	answer.Columns, answer.Rows = out.columns, out.finish()
	return answer, nil
}

// tryKept is borrowKept, except that a query which may go in pieces does without cells that are too large.
func (q *query) tryKept() error {
	if q.env.Slices != nil { // they keep their own
		return nil
	}
	if !q.env.InPieces {
		return q.borrowKept()
	}
	all := q.env.MaxBytes
	q.env.MaxBytes = min(all, q.view.table.options.KeptBytes) // so that it gives up early
	err := q.borrowKept()
	if q.env.MaxBytes = all; NeedsMoreMemory(err) {
		q.kept, q.borrowed.tooLarge = nil, true
		return nil
	}
	return err
}

// answerSet gives the result the rows of one grouping set.
func answerSet(sides []*query, set int, out *result) error {
	if len(sides) == 1 {
		return sides[0].answer(set, out)
	}
	return joinSides(sides, set, out)
}

// sidesOf prepares a query of each cube over the range and then, for a comparison, over the previous one.
func sidesOf(ctx context.Context, p *schemas.Plan, views []*View, env Env) (sides []*query, err error) {
	current, err := timelineOf(p, env)
	if err != nil {
		return nil, err
	}
	reads := p.Reads()
	add := func(span calendar.Range, offset int, aligned alignment) error {
		for i, side := range p.Sides() {
			tl := &timeline{calendar: current.calendar, span: span, grain: current.grain, flags: current.flags}
			q, err := views[i].newQuery(ctx, side, env, tl, reads[offset+side.FirstSlot:])
			if err != nil {
				return err
			}
			q.side, q.firstSlot, q.alignment, sides = len(sides), offset+side.FirstSlot, aligned, append(sides, q)
		}
		return nil
	}
	if err := add(current.span, 0, unshifted); err != nil || p.Compare == calendar.NoShift {
		return sides, err
	}
	previous := current.calendar.Earlier(p.Compare, current.span, p.Window, env.Now)
	if time.UnixMicro(previous.From).In(current.calendar.Zone).Year() < 0 {
		return nil, api.Errorf(api.Invalid, "compare: the previous range would start before the year 0")
	}
	aligned, err := alignBuckets(current, previous)
	if err == nil {
		err = add(previous, p.Width(), aligned)
	}
	return sides, err
}

// newQuery prepares to compute the wanted ones of Cube.Aggregates.
func (v *View) newQuery(ctx context.Context, p *schemas.Plan, env Env, tl *timeline, wanted []bool) (*query, error) {
	cube, err := v.table.cubeOf(p.Cube)
	if err != nil {
		return nil, err
	}
	q := &query{ctx: ctx, view: v, cube: cube, plan: p, env: env, wanted: wanted}
	q.selection, err = v.table.selectionOf(ctx, cube, p, tl, env.Lookups)
	return q, err
}

// keysOf is the bucket, if there is a grain, and then a grouping set's keys.
func (q *query) keysOf(set schemas.GroupingSet) (keys []key) {
	if q.plan.Grain != calendar.NoGrain {
		keys = append(keys, bucketKey{q.timeline})
	}
	for _, slot := range set.Slots {
		keys = append(keys, q.view.table.keyOf(q.cube, slot, q.timeline, q.env.Lookups))
	}
	return keys
}

// group returns the cells of one grouping set.
func (q *query) group(set int) (*cells, error) {
	if q.kept != nil {
		return q.kept[set], nil
	}
	if q.env.Slices != nil {
		return q.gather(set)
	}
	return q.scan(set, aggregate.Once)
}

func (q *query) scan(set int, use aggregate.Use) (*cells, error) {
	grouped := q.view.table.newAggregates(q.cube, q.keysOf(q.plan.Sets[set]), use, func(slot int) bool { return q.wanted[slot] })
	err := q.view.table.scanWithPast(q.ctx, q.selection, grouped, q.env.MaxBytes, func(s *scan) error { return s.addState(q.view.state) })
	if err == nil && grouped.past != nil && grouped.hasBucket() {
		grouped.countFreshByBucket(q.timeline, grouped.withEvents())
	}
	q.bytesRead, q.cellBytes = q.bytesRead+grouped.bytesRead, grouped.bytes()
	return grouped, err
}

// answer gives the result one grouping set's cells as they are: a lone side has nothing to join.
func (q *query) answer(set int, out *result) error {
	grouped, err := q.group(set)
	if err != nil {
		return err
	}
	groups := []int32{0} // a total is there even when it is of nothing
	if len(grouped.keys) > 0 {
		groups = grouped.withEvents()
	}
	if q.plan.Fill {
		if groups, err = fill(q.timeline, q.timeline.span, grouped.groups, groups); err != nil {
			return err
		}
		grouped.grow()
	}
	if groups, err = out.shortlist(groups, grouped); err != nil {
		return err
	}
	keys := make([]value.Value, len(grouped.keys))
	return out.add(set, len(groups), func(i int, row []value.Value) error {
		if err := grouped.keyValues(groups[i], keys); err != nil {
			return err
		}
		for k, v := range keys {
			row[out.keySlots[k]] = v
		}
		return grouped.aggregates(groups[i], row)
	})
}

func timelineOf(p *schemas.Plan, env Env) (*timeline, error) {
	tl := &timeline{calendar: p.Cube.Stream.Calendar, span: allTime, grain: p.Grain}
	tl.calendar.Zone = zoneOf(p, env.Lookups)
	tl.flags = rangesOf(tl.calendar, p.Flags, env.Now)
	if p.Window != nil {
		tl.span = tl.calendar.Range(*p.Window, env.Now)
	}
	var err error
	if p.From != "" {
		if tl.span.From, err = tl.calendar.ParseInstant(p.From); err != nil {
			return nil, api.Errorf(api.Invalid, "from: %v", err)
		}
	}
	if p.To != "" {
		if tl.span.To, err = tl.calendar.ParseInstant(p.To); err != nil {
			return nil, api.Errorf(api.Invalid, "to: %v", err)
		}
	}
	return tl, nil
}

func zoneOf(p *schemas.Plan, lookups lookup.Set) *time.Location {
	if p.Zone != nil {
		return p.Zone
	}
	if tenant, ok := ZoneTenant(p, lookups); ok {
		return tenantZone(p.Cube, lookups[p.Cube.TenantZone.Lookup.Name], tenant)
	}
	return p.Cube.Stream.Calendar.Zone
}

// describe returns the answer but for its table.
func describe(sides []*query) *Answer {
	first := sides[0]
	span := first.timeline.span
	a := &Answer{Now: first.env.Now, Zone: first.timeline.calendar.Zone, Position: map[string]api.Position{}}
	if span.From != allTime.From {
		a.From = &span.From
	}
	if span.To != allTime.To {
		a.To = &span.To
	}
	var cuboids []string
	for _, q := range sides {
		if warning := q.warning(); warning != "" && !slices.Contains(a.Warnings, warning) {
			a.Warnings = append(a.Warnings, warning)
		}
		if q.starts != nil {
			a.Previous = &q.timeline.span
			continue
		}
		a.Position[q.view.table.stream.Name] = q.view.Position()
		if cuboid := q.countHit(); !slices.Contains(cuboids, cuboid) {
			cuboids = append(cuboids, cuboid)
		}
	}
	a.Cuboid = strings.Join(cuboids, ", ")
	return a
}

// warning says what expired days are missing from a side, if any.
func (q *query) warning() string {
	dropped := q.view.state.DroppedBefore[q.cube.index]
	if dropped == 0 {
		return ""
	}
	var effects []string
	if q.timeline.span.From < dropped {
		effects = append(effects, "this answer leaves them out")
	}
	if _, past := q.cube.foldsOf(func(slot int) bool { return q.wanted[slot] }); past != nil {
		effects = append(effects, "count_new takes what was seen only then for new")
	}
	if len(effects) == 0 {
		return ""
	}
	return fmt.Sprintf("cube %s no longer keeps the days before %s, so %s", q.cube.Name, q.view.table.dateOf(dropped), strings.Join(effects, ", and "))
}

// countHit credits the smallest declared cuboid that has all the query's dimensions, and returns its name.
func (q *query) countHit() string {
	slots := slices.Clone(q.plan.Grouped)
	for _, f := range q.plan.Filters {
		slots = append(slots, f.Slot)
	}
	for _, c := range q.plan.Conditions {
		slots = append(slots, c.Slots...)
	}
	width := func(c schemas.Cuboid) int { return len(c.Dimensions) + len(c.Flags) }
	cuboids, best := q.cube.Cuboids, schemas.None
	for i, c := range cuboids {
		lacks := func(slot int) bool { return slot < len(q.cube.Dimensions) && !slices.Contains(c.Dimensions, slot) }
		if (best == schemas.None || width(c) < width(cuboids[best])) && !slices.ContainsFunc(slots, lacks) {
			best = i
		}
	}
	if best == schemas.None {
		return "rows"
	}
	if !q.uncounted {
		q.cube.hits[best].Add(1)
	}
	return cuboids[best].ID
}

// CuboidStats describes a declared cuboid. Cells and Bytes count what is
// stored for it alone: nothing where it is read from a parent or from rows.
type CuboidStats struct {
	ID                 string
	Cells, Bytes, Hits int64
}

// Cuboids describes each declared cuboid of a cube.
func (v *View) Cuboids(cube *schemas.Cube) []CuboidStats {
	c, err := v.table.cubeOf(cube)
	if err != nil {
		return nil
	}
	stored := map[columnSet]CuboidStats{}
	for _, d := range v.state.days[c.index] {
		for _, r := range d.runs {
			for _, s := range r.Summaries {
				sum := stored[s.Columns]
				stored[s.Columns] = CuboidStats{Cells: sum.Cells + int64(s.Cells.Len), Bytes: sum.Bytes + s.Cells.Bytes}
			}
		}
	}
	stats := make([]CuboidStats, len(c.Cuboids))
	for i, cuboid := range c.Cuboids {
		stats[i] = stored[c.columnsOf(cuboid.Dimensions)]
		stats[i].ID, stats[i].Hits = cuboid.ID, c.hits[i].Load()
	}
	return stats
}
