// Package engine runs one slice: it follows Kafka into rollup tables, checkpoints
// them, answers queries, and rebuilds streams beside the live ones.
//
// A follower reads one topic into a stream's table or a lookup, and keeps a
// ledger of how far it has got. A generation is a cube file with its streams
// and lookups. Replay and apply each build the next generation and swap it in,
// by one write of the root record, which names the key space of each follower.
//
// An Engine is safe for concurrent use, and shares nothing with another.
package engine

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"livecube/ingest/kafka"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/state"
)

var errClosed = api.Errorf(api.Unavailable, "livecube is shutting down")

// Engine is a running slice.
type Engine struct {
	config Config
	db     *state.DB
	kafka  *kafka.Client

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error

	live     atomic.Pointer[generation]
	swapping sync.RWMutex // read-held from loading live until a view of its table is taken
	admin    sync.RWMutex // lets one replay, apply or resume start at a time; read-held by each step of expiry
	rebuilds int64        // the last id given
	rebuild  atomic.Pointer[rebuild]

	committed atomic.Int64 // the id of the order that may be swapped in

	root    *rootRecord
	saver   *saver
	letters *outbox

	progress    signal // something that await may be waiting for has happened
	demand      demand
	querySlots  chan struct{} // bounds the memory of queries, and leaves cores for ingestion
	sendSlots   chan struct{}
	largeSlot   chan struct{} // for the one query that needs more memory than its slot has
	exportSlots chan struct{}
	readings    heldReadings // a slice's, for fronts
}

// Open opens the last checkpoint, if there is one, and starts to follow Kafka
// from it. If the file is not the one that was running, it is applied as by
// Apply, and the old definitions answer until the new ones are built.
func Open(ctx context.Context, config Config) (*Engine, error) {
	e := &Engine{
		config:      config.withDefaults(),
		querySlots:  make(chan struct{}, max(8, 4*runtime.GOMAXPROCS(0))),
		sendSlots:   make(chan struct{}, 2),
		largeSlot:   make(chan struct{}, 1),
		exportSlots: make(chan struct{}, exportsAtOnce),
	}
	if err := e.checkFile(config.File); err != nil {
		return nil, err
	}
	var err error
	if e.kafka, err = kafka.Connect(config.Kafka); err != nil {
		return nil, err
	}
	options := state.Options{FS: e.config.Tuning.FS, CacheBytes: min(e.config.Memory/storeCacheShare, maxStoreCache), Ship: e.config.Ship, Pacer: e.demand.storePacer}
	if e.db, err = state.Open(config.Dir, options); err != nil {
		e.kafka.Close()
		return nil, err
	}
	if e.config.Views == nil {
		e.config.Views = &storedViews{db: e.db}
	}
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.saver = newSaver(e)
	e.close = sync.OnceValue(e.shutDown)
	if err := e.recover(ctx); err != nil {
		_ = e.Close() // the first error is the cause
		return nil, err
	}
	return e, nil
}

func (e *Engine) recover(ctx context.Context) (err error) {
	e.admin.Lock() // nothing expires before a changed file, or an unfinished replay, has its turn
	defer e.admin.Unlock()
	if err := e.checkShare(); err != nil {
		return err
	}
	file := e.config.File
	if e.root, err = openRoot(e.db, &e.config); err != nil {
		return err
	}
	if e.letters, err = openOutbox(e); err != nil {
		return err
	}
	stored := e.root.get()
	running, err := stored.definition(file, e.config.Limits)
	if err != nil {
		return err
	}
	g, err := e.openGeneration(ctx, running, stored.Spaces)
	if err != nil {
		return err
	}
	unusable := g.missingLookupFile()
	if unusable != nil && (running == file || e.config.inCluster()) {
		return unusable
	}
	if err := e.createTopics(ctx, running); err != nil {
		return err
	}
	e.live.Store(g)
	for _, f := range g.followers() {
		f.start()
	}
	for _, work := range []func(){e.saver.run, e.watchLookupFiles, e.mirrorOffsets, e.letters.run} {
		e.workers.Go(work)
	}
	if e.config.inCluster() {
		return nil // the cluster knows what was under way
	}
	if running == file {
		return e.resumeReplay(stored)
	}
	r, err := e.applyChangedFile(ctx, stored)
	if err != nil {
		return err
	}
	if unusable == nil && r.takesTime() {
		return nil
	}
	return r.wait(ctx)
}

// Close stops following, writes a last checkpoint and releases the directory.
// A rebuild under way starts over at the next Open.
func (e *Engine) Close() error { return e.close() }

func (e *Engine) shutDown() error {
	e.stop()
	e.admin.Lock() // whatever was being started has now joined the workers
	defer e.admin.Unlock()
	e.workers.Wait()
	err := e.saver.close()
	e.kafka.Close()
	return cmp.Or(err, e.db.Close())
}

// File returns the running definitions.
func (e *Engine) File() *schemas.File { return e.live.Load().file }

// Feeds returns new feeds of every cube. The caller must close them once they
// are stale: until then, the tables that they read are kept.
func (e *Engine) Feeds() rollup.FeedSet {
	e.swapping.RLock()
	defer e.swapping.RUnlock()
	g := e.live.Load()
	feeds := each(g.file.Cubes, func(cube *schemas.Cube) *rollup.Feeds { return g.streams[cube.Stream.Name].table.Feeds(cube) })
	return rollup.FeedSet{File: g.file, Version: g.version, Cubes: feeds, Stale: g.stale}
}

// Env returns the clock and the current lookups. They suit a FeedSet that is
// not yet stale when Env returns.
func (e *Engine) Env() rollup.Env {
	return rollup.Env{Now: e.config.Now().UnixMicro(), Lookups: e.live.Load().lookupSet()}
}

// Behind reports whether a stream is working through a backlog.
func (e *Engine) Behind() bool {
	return slices.ContainsFunc(e.live.Load().followers(), func(f *follower) bool { return f.report().behind() })
}

// NextEpoch returns a number greater than any that it has returned for this
// directory. It follows the real time, so that it also outgrows the epochs of
// a directory that was lost or restored.
func (e *Engine) NextEpoch() (epoch int64, err error) {
	err = e.root.update(func(r *root) {
		r.Epoch = max(r.Epoch+1, time.Now().UnixMilli())
		epoch = r.Epoch
	})
	return epoch, err
}

// errNotYet makes await go on.
var errNotYet = errors.New("not yet")

// await calls check whenever there is progress, until it returns something other than errNotYet.
func (e *Engine) await(ctx context.Context, check func() error) error {
	for {
		progress := e.progress.next()
		if err := check(); !errors.Is(err, errNotYet) {
			return err
		}
		select {
		case <-progress:
		case <-time.After(e.config.Tuning.Retry): // consumers and views give no signal
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-e.ctx.Done():
			return errClosed
		}
	}
}

// pause reports whether ctx is still alive when it is time to try again.
func (e *Engine) pause(ctx context.Context) bool {
	select {
	case <-time.After(e.config.Tuning.Retry):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal wakes any number of waiters.
type signal struct {
	mu     sync.Mutex
	raised chan struct{}
}

// next returns a channel that the next raise closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	return s.raised
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}

// trouble holds the last error of something that keeps trying.
type trouble struct{ last atomic.Pointer[error] }

// set reports whether err, which may be nil, starts or ends a spell of trouble.
func (t *trouble) set(err error) (changed bool) {
	before := t.last.Swap(&err)
	return (before == nil || *before == nil) != (err == nil)
}

func (t *trouble) get() error {
	if last := t.last.Load(); last != nil {
		return *last
	}
	return nil
}

// note sets a trouble, and logs its start and its end.
func (e *Engine) note(t *trouble, doing string, err error) {
	switch changed := t.set(err); {
	case changed && err != nil:
		e.config.Log.Error(doing+" is held up", "cause", err)
	case changed:
		e.config.Log.Info(doing + " goes on")
	}
}
