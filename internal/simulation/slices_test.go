package simulation

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/internal/engine"
	"livecube/internal/oracle"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// TestSlices asks the front of a few slices. Records go to any partition, or by
// shop, or by key; and where the partitions are fewer than the slices, some have none.
func TestSlices(t *testing.T) {
	forSeeds(t, 40, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		w.Share(pick(random, 1, 2, 3, 4, 7), random.IntN(3) == 0)
		if !w.Keyed() && random.IntN(4) == 0 {
			w.Retain()
		}
		s := startSlices(t, w, random, pick[int64](random, 128<<10, 512<<10))
		for range 4 {
			s.advance(pick(random, 3, 30, 100))
			for range 4 {
				s.query()
				s.selectSome()
			}
			w.MoveClock()
		}
	})
}

// TestCrowdedSlices has sets that are bitmaps, and parts of many chunks.
func TestCrowdedSlices(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		w.People = 20000
		w.Share(4, false)
		s := startSlices(t, w, random, 4<<20)
		s.advance(8000)
		for range 3 {
			s.query()
			s.selectSome()
		}
	})
}

type slicesRun struct {
	t      *testing.T
	world  *oracle.World
	random *rand.Rand
	broker *broker
	clock  atomic.Int64
	keep   retention
	state  *oracle.State

	slices []*engine.Engine
	// A cramped front has so little memory that it works in pieces, and may refuse.
	roomy, cramped *engine.Engine
	favourite      *oracle.Query
}

func (s *slicesRun) Count() int { return len(s.slices) }

func (s *slicesRun) Ask(ctx context.Context, slice int, request []byte) ([]byte, error) {
	return s.slices[slice].AnswerPart(ctx, request)
}

func startSlices(t *testing.T, w *oracle.World, random *rand.Rand, crampedBytes int64) *slicesRun {
	s := &slicesRun{t: t, world: w, random: random, broker: newBroker(t, w), slices: make([]*engine.Engine, 2+random.IntN(3))}
	s.clock.Store(w.Now.UnixMicro())
	s.keep.advance(w)
	s.broker.produce(10, w.ChangeLookup)
	for i := range s.slices {
		s.slices[i] = s.open(engine.Config{Share: engine.Share{Index: i, Count: len(s.slices)}})
	}
	front := engine.Config{Share: engine.Share{Index: -1, Count: len(s.slices)}, Slices: s}
	s.roomy = s.open(front)
	front.Memory = crampedBytes
	s.cramped = s.open(front)
	return s
}

func (s *slicesRun) open(config engine.Config) *engine.Engine {
	file, err := schemas.Parse("cubes.yaml", []byte(s.world.File.Text), ".", schemas.DefaultLimits())
	succeed(s.t, err)
	cacheBytes, options := someOptions(s.random)
	options.Cache = rollup.NewCache(cacheBytes)
	config.File, config.Limits, config.Dir, config.Kafka = file, schemas.DefaultLimits(), "/data", s.broker.config
	config.Now = func() time.Time { return time.UnixMicro(s.clock.Load()) }
	config.Tuning = engine.Tuning{FS: vfs.NewMem(), Rollup: options, Coalesce: time.Microsecond, Tick: 10 * time.Millisecond, Retry: 5 * time.Millisecond}
	e, err := engine.Open(s.t.Context(), config)
	succeed(s.t, err)
	s.t.Cleanup(func() { succeed(s.t, e.Close()) })
	return e
}

// advance produces records, and waits until every engine has read its share.
func (s *slicesRun) advance(records int) {
	s.keep.advance(s.world)
	s.clock.Store(s.world.Now.UnixMicro())
	s.broker.produce(s.random.IntN(3), s.world.ChangeLookup)
	s.broker.produce(records, s.world.Produce)
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	for _, e := range append([]*engine.Engine{s.roomy, s.cramped}, s.slices...) {
		succeed(s.t, e.AwaitEnds(ctx))
	}
	s.state = s.world.At(s.world.End())
}

func (s *slicesRun) mayRefuse(front *engine.Engine, err error) bool {
	return front == s.cramped && isRefusal(err) && strings.Contains(err.Error(), "memory")
}

func (s *slicesRun) query() {
	q := s.state.Query()
	if !q.Fill { // asked again and again, so that the slices keep its cells
		s.favourite = cmp.Or(s.favourite, q)
	}
	for _, q := range []*oracle.Query{q, cmp.Or(s.favourite, q)} {
		want := s.state.Answer(q)
		for _, front := range []*engine.Engine{s.roomy, s.cramped} {
			got, err := s.queryOrExport(front, q.Query)
			if s.mayRefuse(front, err) || s.keep.excuses(want, got, err) {
				continue
			}
			succeed(s.t, compareAnswer(q, want, got, err))
			if at := got.Position[oracle.Stream]; distance(at, s.world.End()) != 0 {
				s.t.Fatalf("the position is %v, want %v", at, s.world.End())
			}
		}
	}
}

func (s *slicesRun) queryOrExport(front *engine.Engine, q api.Query) (*rollup.Answer, error) {
	if s.random.IntN(3) > 0 {
		return front.Query(s.t.Context(), q, api.Everything())
	}
	export, err := front.Export(s.t.Context(), q, api.Everything())
	if err != nil {
		return nil, err
	}
	return collect(export)
}

func (s *slicesRun) selectSome() {
	want := s.state.Select(false)
	for _, front := range []*engine.Engine{s.roomy, s.cramped} {
		ask := func(statement schemas.Statement) (*rollup.Answer, error) {
			return front.Select(s.t.Context(), statement, api.Everything())
		}
		download := func(statement schemas.Statement) (answer *rollup.Answer, err error) {
			err = front.ExportSelect(s.t.Context(), statement, api.Everything(), func(export *rollup.Export) error {
				answer, err = collect(export)
				return err
			})
			return answer, err
		}
		got, err := pick(s.random, ask, ask, download)(schemas.SQLStatement(want.SQL))
		if !s.mayRefuse(front, err) && !s.keep.excuses(want.Answer, got, err) {
			if err == nil {
				err = want.Check(plainRows(got))
			}
			if err != nil {
				s.t.Fatalf("%+v: %v", want.SQL, err)
			}
		}
		if front == s.cramped {
			err = checkRows(download, want, nil, s.keep)
		} else {
			err = checkRows(ask, want, new(1+s.random.IntN(len(want.Events)+1)), s.keep)
		}
		if err != nil {
			s.t.Fatalf("%+v: %v", want.Rows, err)
		}
	}
}
