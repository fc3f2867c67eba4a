package standing

import (
	"context"
	"encoding/json"
	"math"
	"runtime"
	"sync"
	"time"

	"livecube/internal/cadence"
	"livecube/rollup"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/serve/feed"
)

// quickTime divides the queries that wait in the quick lane from those in the slow one.
const quickTime = 50 * time.Millisecond

// maxQueryBytes bounds a watched query, which stays in memory.
const maxQueryBytes = 1 << 20

// Watches keeps every watched query current. Each has a goroutine that asks it,
// and one more wakes those that a change concerns. It is safe for concurrent use.
type Watches struct {
	backend Backend
	// The lanes bound the cores that watches take, and keep quick ones from waiting behind slow ones.
	quick, slow chan struct{}
	workers     sync.WaitGroup
	ctx         context.Context
	stop        context.CancelCauseFunc

	mu       sync.Mutex
	queries  map[string]*watched // by grant and query
	tracking bool
}

// watched is a query and all its watchers.
type watched struct {
	key   string
	query api.Query
	grant api.Grant
	due   chan struct{}
	stop  context.CancelFunc

	// Watches.mu guards these.
	basis rollup.Basis // no plans while it is to be worked out
	life  calendar.Range

	mu       sync.Mutex
	watchers map[*Watcher]bool // changed under both locks
	sheet    feed.Sheet
	members  []byte
	version  uint64 // counts the changes
	change   []byte // the last one
	whole    []byte // made when first needed
	err      error  // that ended it
}

// NewWatches returns an empty set, which costs nothing until something is watched.
func NewWatches(backend Backend) *Watches {
	cores := runtime.GOMAXPROCS(0)
	h := &Watches{backend: backend, queries: map[string]*watched{}, quick: make(chan struct{}, cores), slow: make(chan struct{}, (cores+3)/4)}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	return h
}

// Close ends every watch with an error. Once it returns, the Backend gets no more calls.
func (h *Watches) Close() {
	h.mu.Lock()
	h.stop(api.Errorf(api.Unavailable, "livecube is shutting down"))
	h.mu.Unlock()
	h.workers.Wait()
}

// Watcher is one client of a watched query. It belongs to one goroutine.
type Watcher struct {
	// Ready says that Take may have something.
	Ready   chan struct{}
	watches *Watches
	watched *watched
	version uint64
}

// Watch joins those who watch the same query under an equal grant. Close the Watcher when done.
func (h *Watches) Watch(q api.Query, grant api.Grant) (*Watcher, error) {
	text, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	if len(text) > maxQueryBytes {
		return nil, api.Errorf(api.TooLarge, "a watched query is limited to %d bytes", maxQueryBytes)
	}
	key := grant.Scope() + string(text)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return nil, context.Cause(h.ctx)
	}
	if !h.tracking {
		h.tracking = true
		t := newTracker(h.backend) // before any query, so that no change falls between
		h.workers.Go(func() { h.track(t) })
	}
	w := h.queries[key]
	if w == nil {
		ctx, stop := context.WithCancel(h.ctx)
		w = &watched{key: key, query: q, grant: grant, due: make(chan struct{}, 1), stop: stop, life: always, watchers: map[*Watcher]bool{}}
		h.queries[key] = w
		h.workers.Go(func() { h.end(w, h.keep(ctx, w)) })
	}
	watcher := &Watcher{Ready: make(chan struct{}, 1), watches: h, watched: w}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watchers[watcher] = true
	signal(watcher.Ready)
	return watcher, nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Take returns the members of the next message and its closing brace, or nil if
// there is none yet. A watcher that has missed a change gets all the rows
// instead, so nothing queues up for a slow one. An error ends the watch.
func (c *Watcher) Take() ([]byte, error) {
	w := c.watched
	w.mu.Lock()
	defer w.mu.Unlock()
	behind := w.version - c.version
	c.version = w.version
	switch {
	case w.err != nil:
		return nil, w.err
	case behind == 0:
		return nil, nil
	case behind == 1:
		return w.change, nil
	case w.whole == nil:
		w.whole = w.render(w.sheet.Whole())
	}
	return w.whole, nil
}

func (w *watched) render(change *feed.Change) []byte {
	message, _ := change.AppendPart(append(make([]byte, 0, 512), w.members...), math.MaxInt)
	return message
}

// Close leaves the watch, which stops with its last watcher.
func (c *Watcher) Close() {
	h, w := c.watches, c.watched
	h.mu.Lock()
	defer h.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(w.watchers, c); len(w.watchers) == 0 {
		h.drop(w)
	}
}

func (h *Watches) drop(w *watched) {
	if w.stop(); h.queries[w.key] == w {
		delete(h.queries, w.key)
	}
}

func (h *Watches) end(w *watched, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(w)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
	w.wakeWatchers()
}

func (w *watched) wakeWatchers() {
	for watcher := range w.watchers {
		signal(watcher.Ready)
	}
}

// keep asks a query whenever it is due and has rested, until it fails or ctx ends.
func (h *Watches) keep(ctx context.Context, w *watched) error {
	took, err := h.refresh(ctx, w)
	for err == nil && cadence.Pause(ctx, restAfter(took)) {
		select {
		case <-w.due:
		case <-ctx.Done():
			continue
		}
		lane := h.quick
		if took > quickTime {
			lane = h.slow
		}
		select {
		case lane <- struct{}{}:
			took, err = h.refresh(ctx, w)
			<-lane
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (h *Watches) refresh(ctx context.Context, w *watched) (took time.Duration, err error) {
	basis, err := h.basisOf(w)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	answer, err := ask(ctx, h.backend, w.query, w.grant)
	if err != nil {
		return 0, err
	}
	w.publish(basis, answer)
	took = time.Since(start)
	h.mu.Lock()
	defer h.mu.Unlock()
	w.life = lifeOf(basis, answer)
	return took, nil
}

// basisOf readies a query to be asked. Whatever changes from here on makes it due again.
func (h *Watches) basisOf(w *watched) (basis rollup.Basis, err error) {
	h.mu.Lock()
	select {
	case <-w.due:
	default:
	}
	basis, w.life = w.basis, always
	h.mu.Unlock()
	if basis.Plans != nil {
		return basis, nil
	}
	basis, err = h.backend.Basis(w.query, w.grant)
	h.mu.Lock()
	defer h.mu.Unlock()
	w.basis = basis
	return basis, err
}

func (w *watched) publish(basis rollup.Basis, answer *rollup.Answer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change := w.sheet.Apply(answer, keysOf(basis)); change != nil {
		w.members = membersOf(basis)
		w.change, w.whole = w.render(change), nil
		w.version++
		w.wakeWatchers()
	}
}

// track wakes the queries that changes concern, for as long as there are any.
func (h *Watches) track(t *tracker) {
	defer func() { t.close() }()
	for cadence.Pause(h.ctx, lookInterval) {
		rebuilt := false
		for ; !t.look(); rebuilt = true {
			t.close()
			t = newTracker(h.backend)
		}
		if !h.wake(t, rebuilt) {
			return
		}
	}
}

func (h *Watches) wake(t *tracker, rebuilt bool) (goOn bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.queries {
		if rebuilt || !t.follows(w.basis) {
			w.basis = rollup.Basis{}
			signal(w.due)
		} else if len(w.due) == 0 && (!within(w.life, t.env.Now) || t.affects(h.ctx, w.basis)) {
			signal(w.due)
		}
	}
	h.tracking = len(h.queries) > 0
	return h.tracking
}
