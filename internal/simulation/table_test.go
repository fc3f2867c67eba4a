package simulation

import (
	"context"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"livecube/ingest/format"
	"livecube/internal/oracle"
	"livecube/rollup"
	"livecube/rollup/batch"
	"livecube/schemas"
	"livecube/schemas/api"
)

// TestTable takes random steps on one table. It has no goroutines, so a seed repeats its steps exactly.
func TestTable(t *testing.T) {
	forSeeds(t, 200, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		if random.IntN(3) == 0 {
			w.Retain()
		}
		cacheBytes, options := someOptions(random)
		s := startTable(t, w, random, cacheBytes, options)
		steps := []func(){
			s.fold, s.fold, s.fold, s.fold, s.fold, s.fold, s.query, s.query, s.query, s.push, s.push, s.checkpoint, s.checkpoint, s.checkpoint,
			s.maintain, s.maintain, s.expire, s.expire, s.settle, s.crash, s.holdView, w.MoveClock, func() { s.changeLookups(3) },
		}
		for range 80 {
			pick(random, steps...)()
		}
		s.releaseView()
		s.settle()
		s.query()
		s.push()
	})
}

// TestAgeingTable lets weeks pass, so that most of what it asks about has lost its rows.
func TestAgeingTable(t *testing.T) {
	forSeeds(t, 25, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		w.Retain()
		w.People = 1000 // only full pages of a dictionary are swept
		cacheBytes, options := someOptions(random)
		s := startTable(t, w, random, cacheBytes, options)
		for range 10 {
			s.foldAbout(100)
			w.Now = w.Now.Add(time.Duration(random.IntN(120)) * time.Hour)
			s.keep.advance(w)
			succeed(t, s.rig.Expire(t.Context(), s.env().Now))
			pick(random, s.checkpoint, s.checkpoint, s.checkpoint, s.crash, s.settle)()
			s.query()
			s.query()
		}
	})
}

// TestCrowdedTable has enough rows for bitmaps, full blocks and summaries that pay.
func TestCrowdedTable(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		w.People = pick(random, 3000, 50000)
		s := startTable(t, w, random, 1<<20, rollup.Options{HotEntries: pick(random, 0, 500), KeepFromBytes: 1})
		for range 2 {
			s.foldAbout(5000)
			s.settle()
			s.checkpoint()
			s.foldAbout(300)
			s.query()
			s.query()
		}
		s.push()
	})
}

func startTable(t *testing.T, w *oracle.World, random *rand.Rand, cacheBytes int64, options rollup.Options) *tableRun {
	t.Logf("cache %d, options %+v", cacheBytes, options)
	options.Cache = rollup.NewCache(cacheBytes)
	rig, err := NewRig(w.File.Text, options)
	succeed(t, err)
	s := &tableRun{t: t, world: w, random: random, rig: rig, read: api.Position{}, rejects: map[batch.Origin]bool{}}
	s.changeLookups(random.IntN(30))
	return s
}

type tableRun struct {
	t      *testing.T
	world  *oracle.World
	random *rand.Rand
	rig    *Rig
	keep   retention

	read, saved api.Position
	rejects     map[batch.Origin]bool
	open        *rollup.Checkpoint // taken, but not yet done
	committed   bool               // the store has the open checkpoint
	held        func()             // queries and releases an old view
	subscribers []*subscriber
	favourites  []*oracle.Query
	restarted   bool
}

func decodable(r oracle.Record) format.Record {
	return format.Record{Origin: batch.Origin{Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp}, Key: r.Key, Value: r.Value}
}

func (s *tableRun) env() rollup.Env {
	return rollup.Env{Now: s.world.Now.UnixMicro(), Lookups: s.rig.Lookups}
}

func (s *tableRun) changeLookups(changes int) {
	for range changes {
		record := s.world.ChangeLookup()
		rejects, err := s.rig.Send(s.t.Context(), record.Topic, []format.Record{decodable(record)})
		if err != nil || len(rejects) > 0 {
			s.t.Fatalf("lookup record %s: %v %v", record.Value, rejects, err)
		}
	}
}

func (s *tableRun) fold() { s.foldAbout(pick(s.random, 1, 3, 10, 60)) }

// foldAbout produces records and reads a batch, in which some partitions run ahead of others.
func (s *tableRun) foldAbout(size int) {
	for range size {
		s.world.Produce()
	}
	var records []format.Record
	for range 1 + s.random.IntN(2*s.world.Partitions) {
		partition := s.random.Int32N(int32(s.world.Partitions))
		waiting := s.world.Records(partition, s.read[partition])
		for _, record := range waiting[:min(len(waiting), s.random.IntN(3*size))] {
			records = append(records, decodable(record))
			s.read[partition]++
		}
	}
	rejects, err := s.rig.Send(s.t.Context(), oracle.Stream, records)
	succeed(s.t, err)
	for _, reject := range rejects {
		s.rejects[reject.Origin] = true
		s.world.Disregard(reject.Partition, reject.Offset, s.world.KeepRows > 0 && strings.Contains(reject.Reason, "keep"))
	}
}

// checkpoint takes the next of three steps, so that anything can happen between them.
func (s *tableRun) checkpoint() {
	switch {
	case s.open == nil:
		var err error
		s.open, err = s.rig.Table.Checkpoint()
		succeed(s.t, err)
		s.expectPosition(s.open.Position)
	case !s.committed:
		s.rig.Store.Commit(s.open.Writes)
		s.saved, s.committed = maps.Clone(s.open.Position), true
	default:
		s.open.Done()
		s.open, s.committed = nil, false
		return
	}
	if s.random.IntN(3) > 0 {
		s.checkpoint()
	}
}

func (s *tableRun) crash() {
	s.releaseView()
	for _, subscriber := range s.subscribers {
		subscriber.feeds.Close()
	}
	succeed(s.t, s.rig.Crash())
	s.open, s.committed, s.subscribers, s.restarted, s.read = nil, false, nil, true, api.Position{}
	maps.Copy(s.read, s.saved)
	for at := range s.rejects {
		if at.Offset >= s.read[at.Partition] {
			delete(s.rejects, at)
			s.world.Disregard(at.Partition, at.Offset, false)
		}
	}
}

func (s *tableRun) maintain() {
	s.rig.Table.Tick()
	for range s.random.IntN(6) {
		_, err := s.rig.Table.Maintain(s.t.Context(), 1)
		succeed(s.t, err)
	}
}

func (s *tableRun) expire() {
	s.keep.advance(s.world)
	for range pick(s.random, 1, 5, 30, 500) {
		worked, err := s.rig.Table.Expire(s.t.Context(), s.env().Now)
		if succeed(s.t, err); !worked {
			return
		}
	}
}

func (s *tableRun) settle() { succeed(s.t, s.rig.Settle(s.t.Context())) }

func (s *tableRun) expectPosition(got api.Position) {
	s.t.Helper()
	if !maps.Equal(got, s.read) {
		s.t.Fatalf("the position is %v, want %v", got, s.read)
	}
}

func (s *tableRun) query() {
	state := s.world.At(s.read)
	if int64(len(s.rejects)) != state.Rejected {
		s.t.Fatalf("rejected %v, want %d records", s.rejects, state.Rejected)
	}
	// Some queries are asked again and again, so that the table keeps their cells.
	for len(s.favourites) < 2 {
		// Filling a range that is open grows without bound as events come.
		if q := state.Query(); !q.Fill || q.Window != "" {
			s.favourites = append(s.favourites, q)
		}
	}
	for _, q := range append([]*oracle.Query{state.Query(), state.Query(), state.Query()}, s.favourites...) {
		got, err := s.rig.Query(s.t.Context(), q.Query, s.env().Now)
		if want := state.Answer(q); !s.keep.excuses(want, got, err) {
			succeed(s.t, compareAnswer(q, want, got, err))
			s.expectPosition(got.Position[oracle.Stream])
		}
	}
}

// holdView keeps a view while the table moves on, as a long export does.
func (s *tableRun) holdView() {
	s.releaseView()
	state, view, env := s.world.At(s.read), s.rig.Table.View(), s.env()
	q := state.Query()
	want, keep := state.Answer(q), s.keep
	s.held = func() {
		defer view.Release()
		plan, err := s.rig.File.Plan(q.Query, schemas.DefaultLimits())
		succeed(s.t, err)
		for _, ask := range []func(context.Context, *rollup.View, *schemas.Plan, rollup.Env) (*rollup.Answer, error){queryInPieces, queryTightly} {
			got, err := ask(s.t.Context(), view, plan, env)
			if !keep.excuses(want, got, err) {
				succeed(s.t, compareAnswer(q, want, got, err))
			}
		}
	}
}

func (s *tableRun) releaseView() {
	if s.held != nil {
		s.held()
		s.held = nil
	}
}

func (s *tableRun) push() {
	state := s.world.At(s.read)
	for i, cube := range s.rig.File.Cubes {
		if i == len(s.subscribers) {
			s.subscribers = append(s.subscribers, subscribe(s.t, s.random, cube, s.rig.Table.Feeds(cube), s.restarted))
		}
		subscriber := s.subscribers[i]
		if s.random.IntN(10) == 0 {
			subscriber.feeds.Rest()
		}
		position, err := subscriber.feeds.Advance(s.t.Context(), s.env(), subscriber.apply)
		if !isRefusal(err) || s.keep.rows.IsZero() {
			succeed(s.t, err)
		}
		s.expectPosition(position)
		subscriber.check(state, s.world.File.Cubes[i], s.keep)
	}
}
