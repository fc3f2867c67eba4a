package rollup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"livecube/rollup/aggregate"
	"livecube/rollup/lookup"
	"livecube/rollup/turn"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
)

type boardID struct {
	cuboid, window int
	zone           *time.Location
}

// board is the running cells of one pushed cuboid and window, for all the
// tenants in one zone. New events go through it in one scan, whoever they belong to.
type board struct {
	boardID
	feeds     *Feeds
	perTenant bool // the tenant is then the first key; otherwise its one feed is everyTenant's
	slots     []int

	// What the cells were computed under.
	timeline    *timeline
	lookups     lookup.Set
	droppedDays int64
	failure     error

	cells      *cells
	members    map[int64]*member
	owners     []*member // by group
	touched    []bool    // by group
	changed    []*member
	unfinished map[int64]error // by tenant: why its last Update could not be made

	// Where feeds that are not members may have gained rows: in rows from a number on, or past an instant.
	unseenRow  int64
	unseenFrom int64
}

// member is one feed of a board.
type member struct {
	tenant    int64
	groups    []int32
	touched   []int32
	loaded    bool // its cells hold all its events, not only the latest
	announced bool // an Update was emitted for it
	queued    bool // it is in changed
}

func newBoard(f *Feeds, id boardID) *board {
	b := &board{boardID: id, feeds: f, perTenant: f.isPerTenant(id.cuboid), members: map[int64]*member{}, unfinished: map[int64]error{}}
	cuboid := f.cube.Push.Cuboids[id.cuboid]
	b.slots = slices.Clone(cuboid.Dimensions)
	for i := range cuboid.Flags {
		b.slots = append(b.slots, len(f.cube.Dimensions)+i)
	}
	if b.perTenant {
		b.slots = slices.Insert(slices.DeleteFunc(b.slots, func(slot int) bool { return slot == f.cube.Tenant }), 0, f.cube.Tenant)
	}
	b.unseenRow, b.unseenFrom = f.seenRows, allTime.To
	return b
}

// queue returns a tenant's feed, and puts it among those to emit.
func (b *board) queue(tenant int64) *member {
	m := b.members[tenant]
	if m == nil {
		m = &member{tenant: tenant}
		b.members[tenant] = m
	}
	b.queueMember(m)
	return m
}

func (b *board) queueMember(m *member) {
	if !m.queued {
		m.queued, b.changed = true, append(b.changed, m)
	}
}

// handOver moves the feeds of tenants whose zone changed to the board of their new one.
func (b *board) handOver(rezoned []int64) {
	if !b.perTenant {
		return
	}
	for _, tenant := range rezoned {
		zone := b.feeds.zoneOf(tenant)
		if zone == b.zone {
			b.queue(tenant).loaded = false
		} else if m := b.members[tenant]; m != nil {
			heir := b.feeds.boardOf[boardID{b.cuboid, b.window, zone}].queue(tenant)
			heir.announced = heir.announced || m.announced
			m.announced = false
			delete(b.unfinished, tenant)
			b.unload(m)
		}
	}
}

func (b *board) unload(m *member) {
	for _, group := range m.groups {
		b.cells.clear(group)
	}
	m.loaded = false
}

func (b *board) isHere(tenant int64) bool { return b.feeds.zoneOf(tenant) == b.zone }

// advance brings the board up to date. It returns an error for as long as any of its feeds is not.
func (b *board) advance(r *round) error {
	b.catchUp(r)
	err := b.failure
	for _, failure := range b.unfinished {
		err = failure
	}
	if f := b.feeds; err != nil {
		return fmt.Errorf("the %s feeds of cube %s: %w", f.cube.Push.Windows[b.window].Name, f.cube.Name, err)
	}
	return nil
}

func (b *board) catchUp(r *round) {
	f := b.feeds
	cal := calendar.Calendar{Zone: b.zone, WeekStart: f.table.stream.Calendar.WeekStart}
	tl := &timeline{
		calendar: cal, span: cal.Range(f.cube.Push.Windows[b.window], f.env.Now),
		flags: rangesOf(cal, f.cube.Push.Cuboids[b.cuboid].Flags, f.env.Now),
	}
	outdated := b.cells == nil || b.isOutdated(tl)
	// What cannot be answered stays so until something other than events changes.
	var refusal *api.Error
	if errors.As(b.failure, &refusal) && !outdated {
		return
	}

	var err error
	afresh := outdated || b.failure != nil || !r.complete
	if !afresh {
		err = b.scan(r.ctx, allTenants, r.takeNew)
	}
	if afresh || errors.Is(err, errRowGone) {
		err = b.restart(r, tl)
	}
	if err == nil {
		err = b.load(r.ctx, b.changed)
	}
	if b.failure = err; err == nil {
		b.unseenRow, b.unseenFrom = f.view.state.NextRow, allTime.To
		b.flush(r.emit)
	}
}

func (b *board) isOutdated(tl *timeline) bool {
	f := b.feeds
	if tl.span != b.timeline.span || !slices.Equal(tl.flags, b.timeline.flags) {
		return true
	}
	if s := f.view.state; s.DroppedDays != b.droppedDays && (s.DroppedBefore[f.cube.index] > tl.span.From || b.cells.past != nil) {
		return true
	}
	for _, d := range f.cube.Push.Cuboids[b.cuboid].Dimensions {
		for _, j := range f.cube.Dimensions[d].Joins {
			if name := f.cube.Joins[j].Lookup.Name; f.env.Lookups[name] != b.lookups[name] {
				return true
			}
		}
	}
	return false
}

// drop lets go of the cells.
func (b *board) drop() {
	b.cells, b.owners, b.touched = nil, nil, nil
	for _, m := range b.members {
		m.groups, m.touched, m.loaded = nil, nil, false
	}
}

// restart throws the cells away, and queues every feed that may have changed to be read afresh.
func (b *board) restart(r *round, tl *timeline) error {
	f := b.feeds
	if old := b.timeline; old != nil && tl.span.From < old.span.From {
		b.unseenFrom = allTime.From
	} else if old != nil && tl.span.To > old.span.To {
		b.unseenFrom = min(b.unseenFrom, old.span.To)
	}
	b.timeline, b.lookups, b.droppedDays = tl, f.env.Lookups, f.view.state.DroppedDays

	b.drop()
	keys := make([]key, len(b.slots))
	for i, slot := range b.slots {
		keys[i] = f.table.keyOf(f.cube, slot, tl, b.lookups)
	}
	use := f.table.runningUse()
	b.cells = f.table.newAggregates(f.cube, keys, use, func(int) bool { return true })
	b.cells.touched = b.touch
	b.cells.lost = func(group int32) { b.owners[group].loaded = false }
	if past := b.cells.past; past != nil {
		past.lost, past.touched = b.cells.lost, func(groups aggregate.Groups) {
			b.cells.grow()
			b.touch(groups)
		}
	}
	maps.DeleteFunc(b.members, func(_ int64, m *member) bool { return !m.announced && !m.queued && b.unfinished[m.tenant] == nil })
	for _, m := range b.members {
		b.queueMember(m)
	}
	return b.queueUnseen(r.ctx)
}

// queueUnseen queues the feeds that have rows which the board has not been through.
func (b *board) queueUnseen(ctx context.Context) error {
	f := b.feeds
	var keys []key
	if b.perTenant {
		keys = append(keys, f.tenantKey())
	}
	found := f.table.newCells(f.cube, keys, aggregate.Once, func(int) bool { return false })
	s := f.table.newScan(ctx, b.selection(allTenants), found, 0)
	defer s.close()
	for _, d := range f.view.state.overlapping(f.cube.index, b.timeline.span) {
		for _, r := range d.runs {
			if r.EndRow > b.unseenRow || r.Latest >= b.unseenFrom {
				if err := s.addRun(r, everyTenant, nil); err != nil {
					return err
				}
			}
		}
	}
	for _, group := range found.withEvents() {
		b.queue(b.tenantOf(found, group))
	}
	return nil
}

func (b *board) tenantOf(s *cells, group int32) int64 {
	if !b.perTenant {
		return everyTenant
	}
	s.groups.tuple(group, s.tuple)
	return s.tuple[0]
}

func (b *board) selection(tenants []int64) selection {
	s := selection{timeline: b.timeline, tenants: tenants}
	if b.perTenant && b.feeds.cube.TenantZone != nil {
		s.filters = []filter{idFilter{b.feeds.tenantKey(), b.isHere}}
	}
	return s
}

// touch notes the groups that a scan is about to change.
func (b *board) touch(groups aggregate.Groups) {
	for group := len(b.owners); group < b.cells.groups.len(); group++ {
		m := b.queue(b.tenantOf(b.cells, int32(group)))
		m.groups = append(m.groups, int32(group))
		b.owners, b.touched = append(b.owners, m), append(b.touched, false)
	}
	each := groups.Of
	if each == nil {
		each = []int32{groups.All}
	}
	for _, group := range each {
		if !b.touched[group] {
			m := b.owners[group]
			b.touched[group], m.touched = true, append(m.touched, group)
			b.queueMember(m)
		}
	}
}

// scan reads some tenants' events in the window and, if count_new needs them, those before it.
func (b *board) scan(ctx context.Context, tenants []int64, read func(*scan) error) error {
	return b.feeds.table.scanWithPast(ctx, b.selection(tenants), b.cells, 0, read)
}

// load reads afresh those of the feeds that are not loaded.
func (b *board) load(ctx context.Context, members []*member) error {
	var tenants []int64
	for _, m := range members {
		if !m.loaded {
			b.unload(m)
			tenants = append(tenants, m.tenant)
		}
	}
	if len(tenants) == 0 {
		return nil
	}
	slices.Sort(tenants)
	return b.scan(ctx, tenants, func(s *scan) error { return s.addState(b.feeds.view.state) })
}

// flush emits the queued feeds. One whose measures cannot be computed holds up no other.
func (b *board) flush(emit func(*Update)) {
	const rowsPerUpdate = 128 // about what one costs
	var work turn.Turn
	for _, m := range b.changed {
		work.Did(rowsPerUpdate)
		u, err := b.update(m, !m.loaded || !m.announced)
		if m.loaded = err == nil && b.isHere(m.tenant); err != nil {
			b.unfinished[m.tenant] = err
			continue
		}
		delete(b.unfinished, m.tenant)
		if m.announced || len(u.Rows) > 0 {
			m.announced = true
			emit(u)
		}
	}
	b.settle()
}

// settle empties the queue.
func (b *board) settle() {
	for _, m := range b.changed {
		for _, group := range m.touched {
			b.touched[group] = false
		}
		m.touched, m.queued = m.touched[:0], false
		if !m.announced && len(m.groups) == 0 {
			delete(b.members, m.tenant)
		}
	}
	b.changed = b.changed[:0]
}

// open emits a whole feed between rounds. tenants is empty if no event ever had its tenant.
func (b *board) open(ctx context.Context, id FeedID, tenants []int64, emit func(*Update)) error {
	if b.failure != nil {
		return b.failure
	}
	if len(tenants) == 0 || b.feeds.isNewTenant(tenants[0]) {
		emit(&Update{FeedID: id, Zone: b.zone, Range: b.timeline.span, Whole: true})
		return nil
	}
	m := b.queue(tenants[0])
	defer b.settle()
	if err := b.load(ctx, []*member{m}); err != nil {
		return err
	}
	u, err := b.update(m, true)
	if m.loaded = err == nil; m.loaded {
		m.announced = m.announced || len(u.Rows) > 0
		emit(u)
	}
	return err
}
