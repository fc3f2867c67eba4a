package simulation

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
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

// patience is far more than any step needs, however busy the machine.
const patience = time.Minute

// TestEngine runs the whole engine between Kafka and Pebble. A seed fixes the
// world and the steps, but not how the engine's goroutines interleave with them.
func TestEngine(t *testing.T) {
	forSeeds(t, 300, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		if !w.Keyed() && random.IntN(3) == 0 {
			w.Retain() // with keys, what expiry rejects would depend on timing
		}
		s := &engineRun{
			t: t, world: w, random: random, broker: newBroker(t, w), dir: "/data",
			disk: newDisk(vfs.NewCrashableMem(), random), trims: w.KeepRows == 0 && random.IntN(2) == 0,
		}
		s.setClock()
		s.broker.produce(10, w.ChangeLookup)
		s.produce()
		s.restart()
		defer s.stop()
		steps := []func(){
			s.produce, s.produce, s.produce, s.query, s.query, s.query, s.push, s.catchUp, s.changeLookups, s.moveClock,
			s.armFault, s.armFault, s.crash, s.restart, s.trim, s.backUp, s.replay, s.replay, s.apply, s.apply, s.cancel,
		}
		for range 25 {
			pick(random, steps...)()
		}
		s.catchUp()
		s.query()
		s.push()
	})
}

type engineRun struct {
	t      *testing.T
	world  *oracle.World // has the file and start that are known to be live
	random *rand.Rand
	broker *broker
	trims  bool // Kafka loses what has been checkpointed
	clock  atomic.Int64
	keep   retention

	disk    *disk
	dir     string
	backups int
	engine  *engine.Engine
	pending *change // may be nil

	feeds       rollup.FeedSet
	subscribers []*subscriber
}

func (s *engineRun) setClock() {
	s.keep.advance(s.world)
	s.clock.Store(s.world.Now.UnixMicro())
}

func (s *engineRun) moveClock() {
	s.world.MoveClock()
	s.setClock()
}

func (s *engineRun) produce() { s.broker.produce(pick(s.random, 1, 10, 50), s.world.Produce) }

func (s *engineRun) changeLookups() { s.broker.produce(3, s.world.ChangeLookup) }

func (s *engineRun) armFault() { s.disk.failAfter(s.random.IntN(pick(s.random, 15, 100))) }

func (s *engineRun) crash() {
	s.t.Log("crash")
	s.disk.fail()
	s.restart()
}

func (s *engineRun) stop() {
	s.unsubscribe()
	if s.engine != nil {
		s.allowFault(s.engine.Close())
		s.engine = nil
	}
}

// allowFault fails the test on an error that the disk does not explain, and reports whether there was none.
func (s *engineRun) allowFault(err error) bool {
	s.t.Helper()
	if !s.disk.failed() {
		succeed(s.t, err)
	}
	return err == nil
}

// restart opens the engine again under other settings, as often as it takes.
func (s *engineRun) restart() {
	file := s.world.File
	if s.pending != nil {
		file = s.pending.file
	}
	parsed, err := schemas.Parse("cubes.yaml", []byte(file.Text), ".", schemas.DefaultLimits())
	succeed(s.t, err)
	for s.stop(); s.engine == nil; {
		files, failed := s.disk.survivor()
		s.disk = newDisk(files, s.random)
		if s.random.IntN(5) == 0 {
			s.armFault()
		}
		cacheBytes, options := someOptions(s.random)
		s.t.Logf("open; after a fault: %t; cache %d, options %+v", failed, cacheBytes, options)
		options.Cache = rollup.NewCache(cacheBytes)
		s.engine, err = engine.Open(s.t.Context(), engine.Config{
			File: parsed, Limits: schemas.DefaultLimits(), Dir: s.dir, Force: s.world.KeepRows > 0, Kafka: s.broker.config,
			Now:                func() time.Time { return time.UnixMicro(s.clock.Load()) },
			CheckpointInterval: pick(s.random, 3*time.Millisecond, 20*time.Millisecond, time.Hour),
			Tuning: engine.Tuning{
				FS: s.disk, Rollup: options, Coalesce: time.Microsecond, Tick: 3 * time.Millisecond, Retry: 5 * time.Millisecond,
				UnsavedBytes: pick[int64](s.random, 0, 4<<10),
			},
		})
		s.allowFault(err)
	}
}

// await polls the engine until it meets a condition, and restarts it after each fault.
func (s *engineRun) await(what string, met func(api.Status) bool) api.Status {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Microsecond) {
		select {
		case <-s.feeds.Stale:
			s.unsubscribe()
		default:
		}
		status := s.engine.Status()
		switch {
		case s.disk.failed():
			s.restart()
		case status.Streams[oracle.Stream].State == api.Stopped || time.Now().After(deadline):
			text, _ := json.Marshal(status)
			s.t.Fatalf("gave up waiting for %s: %s", what, text)
		case met(status):
			return status
		}
	}
}

func (s *engineRun) hasLookups(status api.Status) bool {
	for name, lookup := range status.Lookups {
		if lookup.Position[0] != s.broker.ends[name] {
			return false
		}
	}
	return true
}

// catchUp waits for every record, and checks that each was read once.
func (s *engineRun) catchUp() {
	s.finishChange()
	end := s.world.End()
	got := s.await("every record", func(status api.Status) bool {
		return distance(status.Streams[oracle.Stream].Position, end) == 0 && status.Ready
	}).Streams[oracle.Stream]
	if read, rejected := distance(s.world.Start, end), s.world.At(end).Rejected; got.Read != read || got.Rejected != rejected {
		s.t.Fatalf("read %d and rejected %d, want %d and %d", got.Read, got.Rejected, read, rejected)
	}
}

func distance(from, to api.Position) (records int64) {
	for partition, offset := range to {
		records += offset - from[partition]
	}
	return records
}

// query asks wherever the engine has got to. During a change, an answer must be
// wholly the old state's or wholly the new one's.
func (s *engineRun) query() {
	reached := s.await("the lookups", s.hasLookups).Streams[oracle.Stream].Position
	settled := s.pending == nil && distance(reached, s.world.End()) == 0
	defer s.current().becomeLive(s.world)
	candidates, file := []*change{s.current()}, s.engine.File()
	if s.pending != nil {
		candidates = append(candidates, s.pending)
		if string(file.Text) == s.pending.file.Text {
			s.pending.becomeLive(s.world)
		}
	}
	state := s.world.At(s.world.End())
	for _, q := range []*oracle.Query{state.Query(), state.Query()} {
		if openEnded := q.Window == "" && (q.From == "" || q.To == ""); openEnded && !settled {
			q.Fill = false // it was drawn for another state, and this one's events may be too far apart to fill
		}
		got, err := s.engine.Query(s.t.Context(), q.Query, api.Everything())
		if s.engine.File() != file || err != nil && s.disk.failed() {
			return
		}
		var position api.Position
		if err == nil {
			position = got.Position[oracle.Stream]
		}
		var mismatch error
		for _, c := range candidates {
			if c.file.Text != string(file.Text) {
				continue
			}
			c.becomeLive(s.world)
			want := s.world.At(position).Answer(q)
			if mismatch = compareAnswer(q, want, got, err); mismatch == nil || s.keep.excuses(want, got, err) {
				mismatch = nil
				break
			}
		}
		if mismatch != nil {
			s.t.Fatalf("at %v: %v", position, mismatch)
		}
	}
}

func (s *engineRun) push() {
	s.finishChange()
	s.await("the lookups", s.hasLookups)
	if s.world.KeepRows > 0 {
		return // expiry may come between a round and its check
	}
	if s.subscribers == nil {
		s.feeds = s.engine.Feeds()
		for i, cube := range s.feeds.File.Cubes {
			s.subscribers = append(s.subscribers, subscribe(s.t, s.random, cube, s.feeds.Cubes[i], true))
		}
	}
	for i, subscriber := range s.subscribers {
		position, err := subscriber.feeds.Advance(s.t.Context(), s.engine.Env(), subscriber.apply)
		succeed(s.t, err)
		subscriber.check(s.world.At(position), s.world.File.Cubes[i], s.keep)
	}
}

func (s *engineRun) unsubscribe() {
	for _, feeds := range s.feeds.Cubes {
		feeds.Close()
	}
	s.feeds, s.subscribers = rollup.FeedSet{}, nil
}

// trim takes the engine at its word: what it calls checkpointed, Kafka forgets.
func (s *engineRun) trim() {
	if s.trims {
		s.finishChange()
		s.broker.trim(s.engine.Status().Streams[oracle.Stream].Checkpointed)
		s.t.Log("trim to", s.broker.start)
	}
}

// backUp goes on from a backup, in place of the directory.
func (s *engineRun) backUp() {
	s.finishChange()
	s.backups++
	dir := fmt.Sprint("/backup", s.backups)
	s.t.Log("back up to", dir)
	if s.allowFault(s.engine.Backup(s.t.Context(), dir)) {
		s.dir = dir + "/" + engine.StateDir
		s.crash()
	}
}
