package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
	"livecube/serve/push"
)

// gathered is one publisher's feeds of one cube, put together from every
// slice's. Where one slice has all of a feed's events, its updates are passed
// on. A feed that spans slices is asked as a query whenever any reports a change.
//
// It is a push.Feeds, and belongs to the publisher's goroutine. Others reach it through deliver.
type gathered struct {
	slice *slice
	ref   cubeRef
	cube  *schemas.Cube

	havePast bool // see past.go

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	links   []*link

	mu    sync.Mutex
	inbox []func()

	reader   updateReader
	emit     func(*rollup.Update) // during Advance
	feeds    map[rollup.FeedID]*feed
	toAsk    []*feed  // those with slices in asking
	resting  []lapse  // in order of time
	series   []series // by cuboid and window
	trouble  []error  // by slice: why its updates are not coming, or not whole
	absent   sliceSet // those with no session
	coverage coverage
}

// lapse is when to look again at a feed that has failed or has no rows.
type lapse struct {
	feed *feed
	at   time.Time
}

const lapseTime = 2 * time.Second

func newGathered(s *slice, ref cubeRef, cube *schemas.Cube, front *rollup.Feeds) *gathered {
	defer front.Close()
	count := s.node.config.Slices
	g := &gathered{
		slice: s, ref: ref, cube: cube, havePast: front.HavePast(), feeds: map[rollup.FeedID]*feed{},
		reader: updateReader{windows: len(cube.Push.Windows), zones: map[string]*time.Location{}},
		series: make([]series, len(cube.Push.Cuboids)*len(cube.Push.Windows)), trouble: make([]error, count), absent: allOf(count),
	}
	for cuboid := range cube.Push.Cuboids {
		keys, measures := front.Columns(cuboid)
		g.reader.shapes = append(g.reader.shapes, shape{keys, measures})
	}
	for index := range count {
		g.links = append(g.links, &link{gathered: g, index: index, wanted: make(chan struct{}, 1)})
	}
	return g
}

func (g *gathered) start() *gathered {
	g.ctx, g.stop = context.WithCancel(g.slice.ctx)
	for _, l := range g.links {
		g.workers.Go(func() { l.run(g.ctx) })
	}
	return g
}

func (g *gathered) Close() {
	g.stop()
	g.workers.Wait()
}

func (g *gathered) Columns(cuboid int) (keys, measures []rollup.Column) {
	return g.reader.shapes[cuboid].keys, g.reader.shapes[cuboid].measures
}

func (g *gathered) Tenants(ctx context.Context, minBytes int) ([]value.Value, error) {
	found, errs := tenantsMethod.askAll(ctx, g.slice.node, tenantSearch{g.ref, minBytes})
	return slices.Concat(found...), cmp.Or(errs...)
}

// deliver has the next Advance do something.
func (g *gathered) deliver(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inbox = append(g.inbox, do)
}

func (g *gathered) Advance(_ context.Context, _ rollup.Env, emit func(*rollup.Update)) (api.Position, error) {
	g.takeInbox(emit)
	err := g.askSpanning()
	for index, trouble := range g.trouble {
		if !g.absent.has(index) { // the others' feeds go on, and its partitions stand still
			err = cmp.Or(err, trouble)
		}
	}
	return g.coverage.published(), err
}

func (g *gathered) takeInbox(emit func(*rollup.Update)) {
	g.mu.Lock()
	inbox := g.inbox
	g.inbox = nil
	g.mu.Unlock()
	g.emit = emit
	g.coverage.beginRound()
	for _, do := range inbox {
		do()
	}
	g.revisit()
	g.askSlices()
}

// Open emits no rows: the publisher has all that there are.
func (g *gathered) Open(_ context.Context, id rollup.FeedID, emit func(*rollup.Update)) error {
	f := g.feeds[id]
	switch {
	case f != nil && f.failure != nil:
		return f.failure
	case f != nil && f.shown.zone != nil:
		emit(&rollup.Update{FeedID: id, Zone: f.shown.zone, Range: f.shown.Range, Whole: !f.hasShownRows})
		return nil
	}
	for index := range g.absent.all {
		if g.trouble[index] != nil {
			return g.trouble[index]
		}
	}
	if f == nil {
		g.survey(g.add(id))
	}
	return push.ErrNotYet
}

func (g *gathered) add(id rollup.FeedID) *feed {
	f := &feed{id: id}
	g.feeds[id] = f
	return f
}

func (g *gathered) lose(index int, cause error) {
	g.absent, g.trouble[index] = g.absent.with(index), shownError(cause)
}

// regain doubts every feed, since the slice may have changed in any way unseen.
func (g *gathered) regain(index int) {
	g.absent, g.trouble[index] = g.absent.without(index), nil
	for _, f := range g.feeds {
		g.coverage.hold(&f.owed)
		g.survey(f)
	}
}

func (g *gathered) take(index int, news pulled) error {
	hear := func(u *rollup.Update, failure error) { g.hear(index, u, failure) }
	if err := g.reader.each(news.Updates, hear, func(id rollup.FeedID) { g.hearPast(index, id) }); err != nil {
		return err
	}
	if news.Regrouped {
		g.hearRegrouped(index)
	}
	g.coverage.reach(news.Position)
	if news.Failure == "" {
		g.trouble[index] = nil
		return nil
	}
	if g.trouble[index] == nil { // so that the snapshots of the feeds that have gone quiet say why
		for _, f := range g.feeds {
			if f.holders.has(index) {
				g.survey(f)
			}
		}
	}
	g.trouble[index] = errors.New(news.Failure)
	return nil
}

func (g *gathered) askSlices() {
	wanted := make([][]rollup.FeedID, len(g.links))
	for _, f := range g.toAsk {
		for index := range (f.asking &^ g.absent).all { // an absent one is asked when it is regained
			wanted[index] = append(wanted[index], f.id)
		}
		f.asking = 0
	}
	g.toAsk = nil
	for index, feeds := range wanted {
		if len(feeds) > 0 {
			g.links[index].open(feeds)
		}
	}
}

func (g *gathered) rest(f *feed) {
	g.resting = append(g.resting, lapse{f, time.Now().Add(lapseTime)})
}

// revisit tries failed feeds again. Anyone can ask about any tenant, so those without rows are forgotten.
func (g *gathered) revisit() {
	for now := time.Now(); len(g.resting) > 0 && g.resting[0].at.Before(now); g.resting = g.resting[1:] {
		switch f := g.resting[0].feed; {
		case g.feeds[f.id] != f:
		case f.state == empty || f.state == failed && !f.hasShownRows && f.owed == nil:
			g.coverage.release(&f.owed)
			delete(g.feeds, f.id)
		case f.state == failed:
			g.survey(f)
		}
	}
}

// coverage knows the position up to which every change has been published.
type coverage struct {
	reached api.Position // by the updates that have arrived; replaced, never changed
	marks   []*mark      // oldest first; the last is this round's
}

// mark is the position before a round, held for as long as feeds owe a change that came in it.
type mark struct {
	before api.Position
	holds  int
}

func (c *coverage) beginRound() {
	c.marks = append(slices.DeleteFunc(c.marks, func(m *mark) bool { return m.holds == 0 }), &mark{before: c.reached})
}

func (c *coverage) reach(position api.Position) {
	reached := api.Position{}
	maps.Copy(reached, c.reached)
	maps.Copy(reached, position)
	c.reached = reached
}

func (c *coverage) hold(owed **mark) {
	if *owed == nil {
		*owed = c.marks[len(c.marks)-1]
		(*owed).holds++
	}
}

func (c *coverage) release(owed **mark) {
	if *owed != nil {
		(*owed).holds--
		*owed = nil
	}
}

func (c *coverage) published() api.Position {
	if at := slices.IndexFunc(c.marks, func(m *mark) bool { return m.holds > 0 }); at >= 0 {
		return c.marks[at].before
	}
	return c.reached
}
