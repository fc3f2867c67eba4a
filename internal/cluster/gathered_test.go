package cluster

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
	"livecube/serve/push"
)

const feedsFile = `
tenant: shop
streams: {orders: {time: at, fields: {at: timestamp, shop: string, channel: string}}}
cubes:
  sales:
    stream: orders
    dimensions: {shop: shop, channel: channel}
    measures: {lines: count(*)}
    push: {cuboids: ["shop, channel", "()"], windows: [today]}
`

type modelEvent struct {
	shop, channel string
	day           int64
}

// modelSlice keeps the promises of a source, and no more.
type modelSlice struct {
	events    []modelEvent // folded
	seen      []modelEvent // as of its last round
	clock     int64
	day       int64                              // of its last round
	announced map[rollup.FeedID]map[string]int64 // what it last said
	connected bool
	outbox    []byte
}

// feedWorld is a publisher among model slices, with every delay chosen by a seed.
type feedWorld struct {
	*gathered
	t         *testing.T
	random    *rand.Rand
	perShop   int // the cuboid
	slices    []*modelSlice
	inFlight  []func()
	published map[rollup.FeedID]map[string]int64
	days      map[rollup.FeedID]int64
}

func newFeedWorld(t *testing.T, seed uint64) *feedWorld {
	file, err := schemas.Parse("test", []byte(feedsFile), "", schemas.DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	table, err := rollup.Open(file.Streams[0], nil, rollup.Options{})
	if err != nil {
		t.Fatal(err)
	}
	w := &feedWorld{t: t, random: rand.New(rand.NewPCG(seed, 0)), published: map[rollup.FeedID]map[string]int64{}, days: map[rollup.FeedID]int64{}}
	w.gathered = newGathered(&slice{node: &Node{config: Config{Slices: 1 + w.random.IntN(3)}}}, cubeRef{}, file.Cubes[0], table.Feeds(file.Cubes[0]))
	w.perShop = slices.IndexFunc(w.reader.shapes, func(s shape) bool { return len(s.keys) > 0 })
	for range w.links {
		w.slices = append(w.slices, &modelSlice{announced: map[rollup.FeedID]map[string]int64{}})
	}
	return w
}

func (w *feedWorld) ids() []rollup.FeedID {
	ids := []rollup.FeedID{{Cuboid: 1 - w.perShop}}
	for _, shop := range []string{"a", "b", "c", "d"} {
		ids = append(ids, rollup.FeedID{Cuboid: w.perShop, Tenant: value.OfString(shop)})
	}
	return ids
}

// cells counts a feed's events, by channel; the total's one cell is "".
func (w *feedWorld) cells(id rollup.FeedID, day int64, events []modelEvent) map[string]int64 {
	cells := map[string]int64{}
	for _, e := range events {
		if e.day == day && id.Cuboid != w.perShop {
			cells[""]++
		} else if e.day == day && e.shop == id.Tenant.S {
			cells[e.channel]++
		}
	}
	return cells
}

func (w *feedWorld) keys(id rollup.FeedID, cell string) []value.Value {
	if id.Cuboid != w.perShop {
		return nil
	}
	return []value.Value{id.Tenant, value.OfString(cell)}
}

// report sends a feed whole, or what differs from before.
func (w *feedWorld) report(s *modelSlice, id rollup.FeedID, before map[string]int64) {
	now := w.cells(id, s.day, s.seen)
	u := &rollup.Update{FeedID: id, Zone: time.UTC, Range: calendar.Range{From: s.day, To: s.day + 1}, Whole: before == nil}
	for _, cell := range []string{"", "app", "web"} {
		if now[cell] > 0 && now[cell] != before[cell] {
			u.Rows = append(u.Rows, append(w.keys(id, cell), value.OfInt(now[cell])))
		} else if now[cell] == 0 && before[cell] > 0 {
			u.Removed = append(u.Removed, w.keys(id, cell))
		}
	}
	if len(now) > 0 || s.announced[id] != nil {
		s.announced[id] = now
	}
	if s.connected {
		s.outbox = appendUpdate(s.outbox, u)
	}
}

func (w *feedWorld) sourceRound(s *modelSlice) {
	seen, day := s.seen, s.day
	s.seen, s.day = slices.Clone(s.events), s.clock
	for _, id := range w.ids() {
		now, said := w.cells(id, s.day, s.seen), s.announced[id]
		switch changed := !maps.Equal(now, w.cells(id, day, seen)); {
		case said != nil && day != s.day, said == nil && len(now) > 0 && (changed || day != s.day):
			w.report(s, id, nil)
		case said != nil && changed:
			w.report(s, id, said)
		}
	}
}

func (w *feedWorld) exchange(index int) {
	s, l := w.slices[index], w.links[index]
	if !s.connected {
		s.connected, s.outbox, l.toOpen = true, nil, nil
		for _, id := range w.ids() {
			if s.announced[id] != nil {
				w.report(s, id, nil)
			}
		}
		w.deliver(func() { w.regain(index) })
	}
	for ; len(l.toOpen) > 0 && w.random.IntN(4) > 0; l.toOpen = l.toOpen[1:] {
		w.report(s, l.toOpen[0], nil)
	}
	news := pulled{Updates: s.outbox, Position: api.Position{int32(index): int64(len(s.seen))}}
	s.outbox = nil
	w.deliver(func() {
		if err := w.take(index, news); err != nil {
			w.t.Fatal(err)
		}
	})
}

func (w *feedWorld) apply(u *rollup.Update) {
	if u.Whole || w.published[u.FeedID] == nil {
		w.published[u.FeedID], w.days[u.FeedID] = map[string]int64{}, u.Range.From
	} else if w.days[u.FeedID] != u.Range.From {
		w.t.Fatalf("%v moved its window with no whole update", u.FeedID)
	}
	cellOf := func(row []value.Value) string {
		if u.Cuboid != w.perShop {
			return ""
		}
		return row[1].S
	}
	for _, row := range u.Removed {
		delete(w.published[u.FeedID], cellOf(row))
	}
	for _, row := range u.Rows {
		w.published[u.FeedID][cellOf(row)] = row[len(row)-1].Word()
	}
}

func (w *feedWorld) allEvents() (all []modelEvent) {
	for _, s := range w.slices {
		all = append(all, s.events...)
	}
	return all
}

func (w *feedWorld) publisherRound() {
	if w.random.IntN(8) == 0 {
		for i := range w.resting {
			w.resting[i].at = time.Time{}
		}
	}
	w.takeInbox(w.apply)
	for i := range w.series {
		if s := &w.series[i]; !s.busy && w.absent == 0 {
			if b := w.nextBatch(s); b != nil {
				s.busy, w.inFlight = true, append(w.inFlight, w.answerLater(s, b))
			}
		}
	}
}

func (w *feedWorld) answerLater(s *series, b *batch) func() {
	day := w.slices[w.random.IntN(len(w.slices))].clock
	answer := &rollup.Answer{From: &day, To: new(day + 1)}
	for _, f := range b.feeds {
		cells := w.cells(f.id, day, w.allEvents())
		if f.id.Cuboid != w.perShop {
			cells[""] += 0 // a total always has a row
		}
		for cell, n := range cells {
			answer.Rows = append(answer.Rows, rollup.Row{Values: append(w.keys(f.id, cell), value.OfInt(n))})
		}
	}
	var err error
	if w.random.IntN(6) == 0 {
		err = api.Errorf(api.Unavailable, "a slice is away")
	}
	return func() {
		w.takeBatch(s, b, answer, err, 0)
		s.busy = false
	}
}

func (w *feedWorld) step(upsets, deletes bool) {
	index := w.random.IntN(len(w.slices))
	switch s, pick := w.slices[index], w.random.IntN(100); {
	case pick < 20:
		w.sourceRound(s)
	case pick < 45:
		w.exchange(index)
	case pick < 65:
		w.publisherRound()
	case pick < 73 && len(w.inFlight) > 0:
		w.deliver(w.inFlight[0])
		w.inFlight = w.inFlight[1:]
	case !upsets:
	case pick < 85:
		shop := "abcd"[(index+w.random.IntN(5)/4)%4:][:1] // mostly, a shop keeps to one slice
		s.events = append(s.events, modelEvent{shop, []string{"app", "web"}[w.random.IntN(2)], s.clock + int64(w.random.IntN(6)/5)})
	case pick < 93 && deletes && len(s.events) > 0:
		at := len(s.events) - 1 - w.random.IntN(min(3, len(s.events)))
		s.events = slices.Delete(s.events, at, at+1)
	case pick == 93 && deletes:
		s.clock = min(s.clock+1, w.slices[0].clock+1)
	case pick == 94 || pick == 95:
		s.connected = false
		w.deliver(func() { w.lose(index, errors.New("gone")) })
		if pick == 95 { // to a new owner
			s.seen, s.announced = nil, map[rollup.FeedID]map[string]int64{}
			w.sourceRound(s)
		}
	case pick > 95:
		_ = w.Open(w.t.Context(), w.ids()[w.random.IntN(5)], func(*rollup.Update) {})
	}
}

// checkPromise holds what is published to the heartbeat's position. Without deletes, counts only grow.
func (w *feedWorld) checkPromise() {
	var covered []modelEvent
	for index, offset := range w.coverage.published() {
		covered = append(covered, w.slices[index].events[:offset]...)
	}
	for _, id := range w.ids() {
		for cell, least := range w.cells(id, 0, covered) {
			if got := w.published[id][cell]; got < least {
				w.t.Fatalf("%v has %d for %q, and the position promises %d", id, got, cell, least)
			}
		}
	}
}

func TestGatheredFeedsConverge(t *testing.T) {
	for seed := range uint64(700) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, deletes := newFeedWorld(t, seed), seed%2 == 0
			for range 50 + w.random.IntN(400) {
				if w.step(true, deletes); !deletes {
					w.checkPromise()
				}
			}
			day := slices.MaxFunc(w.slices, func(a, b *modelSlice) int { return int(a.clock - b.clock) }).clock
			for _, s := range w.slices {
				s.clock = day
			}
			for range 600 {
				w.step(false, false)
			}
			check := func(id rollup.FeedID) {
				if want := w.cells(id, day, w.allEvents()); !maps.Equal(w.published[id], want) || len(want) > 0 && w.days[id] != day {
					t.Fatalf("%v has %v of day %d, and should have %v of day %d", id, w.published[id], w.days[id], want, day)
				}
			}
			for _, id := range w.ids() {
				check(id)
			}
			for index, s := range w.slices {
				if got := w.coverage.published()[int32(index)]; got != int64(len(s.events)) {
					t.Fatalf("the position of slice %d rests at %d of %d", index, got, len(s.events))
				}
			}
			for _, id := range w.ids() { // as a snapshot does
				for tries := 0; errors.Is(w.Open(t.Context(), id, func(*rollup.Update) {}), push.ErrNotYet); tries++ {
					if w.step(false, false); tries > 5000 {
						t.Fatalf("%v never opens", id)
					}
				}
				check(id)
			}
		})
	}
}

func TestSnapshotOfAFailedFeedSaysWhy(t *testing.T) {
	w := newFeedWorld(t, 0)
	id, refusal := w.ids()[1], api.Errorf(api.Unanswerable, "the window reaches past what is kept")
	w.slices[0].events = []modelEvent{{shop: id.Tenant.S, channel: "app"}}
	open := func() error { return w.Open(t.Context(), id, func(*rollup.Update) {}) }
	for len(w.published[id]) == 0 {
		w.step(false, false)
	}
	if err := errors.Join(open(), w.take(0, pulled{Failure: refusal.Error()})); err != nil {
		t.Fatal(err)
	}
	w.links[0].toOpen = nil
	if w.askSlices(); !slices.Contains(w.links[0].toOpen, id) {
		t.Fatal("the slice is not asked about the feed")
	}
	if err := w.take(0, pulled{Updates: appendFailure(nil, id, refusal), Failure: refusal.Error()}); err != nil {
		t.Fatal(err)
	}
	if err := open(); err == nil || err.Error() != refusal.Error() {
		t.Errorf("the snapshot gives %v", err)
	}
	for i := 0; open() != nil; i++ { // the model slice has no failure
		if w.step(false, false); i > 5000 {
			t.Fatal("the feed does not recover")
		}
	}
}

func TestDamagedUpdatesAreRefused(t *testing.T) {
	w := newFeedWorld(t, 0)
	id := w.ids()[1]
	data := appendUpdate(nil, &rollup.Update{FeedID: id, Zone: time.UTC, Rows: [][]value.Value{append(w.keys(id, "app"), value.OfInt(7))}})
	for size := 1; size < len(data); size++ {
		if err := w.reader.each(data[:size], func(*rollup.Update, error) { t.Error("visited") }, nil); err == nil {
			t.Errorf("%d of %d bytes were taken for an update", size, len(data))
		}
	}
}
