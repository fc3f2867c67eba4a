package rollup

import (
	"context"
	"errors"
	"slices"
	"time"

	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// FeedSet is the feeds of all the cubes of a file, as File.Cubes lists them.
type FeedSet struct {
	File  *schemas.File
	Cubes []*Feeds
	// Version tells one file and its tables from the next.
	Version int64
	// Stale is closed when a table or the file is replaced. The feeds must then be closed.
	Stale <-chan struct{}
}

// FeedID names one feed of a cube.
type FeedID struct {
	Cuboid, Window int         // into the cube's Push
	Tenant         value.Value // zero if the cuboid lacks the tenant
}

// Update is what may have changed in a feed. It is valid only while it is being emitted.
type Update struct {
	FeedID
	Zone  *time.Location
	Range calendar.Range
	// Whole says that Rows is all that the feed has.
	Whole   bool
	Rows    [][]value.Value // keys, then measures
	Removed [][]value.Value // keys
}

// Feeds keeps a cube's pushed cuboids current in each pushed window, at a cost
// that follows the new events. A feed is kept from its first change or Open on.
// Feeds belongs to one goroutine.
type Feeds struct {
	*tail
	env      Env
	seenRows int64    // rows from this number on have not been announced
	boards   []*board // in a fixed order, so that each feed comes at the same point of every round
	boardOf  map[boardID]*board
	tenants  []value.Value // by id; those not looked up yet are null
	zones    tenantZones
	out      updateBuffer
}

// Feeds starts following one of the table's cubes. Close it when done.
func (t *Table) Feeds(cube *schemas.Cube) *Feeds {
	// What was folded since the table opened counts as changed.
	return &Feeds{tail: t.newTail(cube), seenRows: t.openedRow, boardOf: map[boardID]*board{}}
}

// AnnounceAll has the first Advance emit every feed that has rows, changed or not.
func (f *Feeds) AnnounceAll() { f.seenRows = 0 }

// Columns describes the rows of a pushed cuboid's feeds.
func (f *Feeds) Columns(cuboid int) (keys, measures []Column) {
	c := f.cube.Push.Cuboids[cuboid]
	for _, d := range c.Dimensions {
		keys = append(keys, Column{f.cube.Dimensions[d].Name, f.cube.Dimensions[d].Expr.Type})
	}
	for _, flag := range c.Flags {
		keys = append(keys, Column{"is_" + flag.Name, value.Type{Kind: value.Bool}})
	}
	for _, m := range f.cube.Measures {
		measures = append(measures, Column{m.Name, m.Expr.Type})
	}
	return keys, measures
}

// Tenants lists those that the cube has had whose text is at least so long.
func (f *Feeds) Tenants(ctx context.Context, minBytes int) (found []value.Value, err error) {
	if !f.cube.hasTenant() {
		return nil, nil
	}
	tenants := f.tenantKey()
	for id := range tenants.dictionary.Len() {
		v, err := tenants.value(id)
		if err != nil {
			return nil, err
		}
		if len(v.S) >= minBytes {
			found = append(found, v)
		}
	}
	return found, ctx.Err()
}

// Announced lists the feeds that an Update has been emitted for.
func (f *Feeds) Announced() (ids []FeedID, err error) {
	for _, b := range f.boards {
		for _, m := range b.members {
			id := FeedID{Cuboid: b.cuboid, Window: b.window}
			if b.perTenant {
				if id.Tenant, err = f.tenantValue(m.tenant); err != nil {
					return nil, err
				}
			}
			if m.announced {
				ids = append(ids, id)
			}
		}
	}
	return ids, nil
}

func (f *Feeds) tenantKey() *storedKey { return f.table.storedKey(f.cube, firstDimension) }

// tenantValue spares each message a look-up in the dictionary.
func (f *Feeds) tenantValue(id int64) (v value.Value, err error) {
	f.tenants = append(f.tenants, make([]value.Value, max(int(id)+1-len(f.tenants), 0))...)
	if f.tenants[id].IsNull() {
		f.tenants[id], err = f.tenantKey().value(id)
	}
	return f.tenants[id], err
}

func (f *Feeds) isPerTenant(cuboid int) bool {
	return slices.Contains(f.cube.Push.Cuboids[cuboid].Dimensions, f.cube.Tenant)
}

// round is what one Advance brings.
type round struct {
	news
	ctx  context.Context
	emit func(*Update)
}

// Advance moves the feeds to the table's latest state and to env, and emits
// each one that may have changed. Its first Update is Whole, and so is one
// whose Range moved. A feed that fails is left as it was, and tried again later.
func (f *Feeds) Advance(ctx context.Context, env Env, emit func(*Update)) (api.Position, error) {
	before := f.view
	defer before.Release()
	r := round{f.advance(), ctx, emit}
	f.env = env

	rezoned, err := f.readZones()
	if err != nil {
		for _, b := range f.boards {
			b.failure = err
		}
		return nil, err
	}
	for cuboid := range f.cube.Push.Cuboids {
		for window := range f.cube.Push.Windows {
			f.addBoards(cuboid, window)
		}
	}
	for _, b := range f.boards {
		b.handOver(rezoned)
	}
	for _, b := range f.boards {
		err = errors.Join(err, b.advance(&r))
	}
	f.seenRows = f.view.state.NextRow
	return f.view.Position(), err
}

// Rest moves past the new events without working them in, and frees the feeds' cells.
// The next Advance reads afresh all that may have changed, and must come before an Open.
func (f *Feeds) Rest() {
	f.view.Release()
	f.view = f.table.View()
	for _, b := range f.boards {
		if b.cells != nil {
			b.drop()
		}
	}
}

// addBoards makes sure that a cuboid and window have a board in every zone that a tenant may be in.
func (f *Feeds) addBoards(cuboid, window int) {
	zones := []*time.Location{f.table.stream.Calendar.Zone}
	if f.isPerTenant(cuboid) {
		zones = append(zones, f.zones.all...)
	}
	for _, zone := range zones {
		if id := (boardID{cuboid, window, zone}); f.boardOf[id] == nil {
			f.boardOf[id] = newBoard(f, id)
			f.boards = append(f.boards, f.boardOf[id])
		}
	}
}

// Open emits all of a feed as of the last Advance. If it has rows, it is kept current from then on.
func (f *Feeds) Open(ctx context.Context, id FeedID, emit func(*Update)) error {
	zone, tenants := f.table.stream.Calendar.Zone, allTenants
	if f.isPerTenant(id.Cuboid) {
		var err error
		if tenants, err = f.tenantKey().find(id.Tenant); err != nil {
			return err
		}
		zone = tenantZone(f.cube.Cube, f.zones.source, id.Tenant)
	} else {
		id.Tenant = value.Value{}
	}
	b := f.boardOf[boardID{id.Cuboid, id.Window, zone}]
	if b == nil || b.cells == nil && b.failure == nil {
		return api.Errorf(api.Unavailable, "the feeds are starting; ask again")
	}
	return b.open(ctx, id, tenants, emit)
}
