package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"livecube/ingest/format"
	"livecube/ingest/kafka"
	"livecube/rollup"
	"livecube/rollup/batch"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/state"
)

// behindAfter is how long a follower may take to reach an end that it has seen, and still count as caught up.
const behindAfter = 2 * time.Second

// foldFunc makes a prepared batch visible, and returns all its rejects.
type foldFunc func() ([]batch.Reject, error)

// sink is what a follower fills: a stream's table or a lookup.
type sink interface {
	// prepare may run on any goroutine. Its results are called in the batches' order.
	prepare(b *batch.Batch) foldFunc
	// checkpoint returns what changed, and a function to call once that is committed.
	checkpoint() (writes []rollup.Write, committed func(), err error)
	unsaved() int64
	// maintain does background work until ctx ends.
	maintain(ctx context.Context)
	// readers counts those that may still read the sink's space.
	readers() int
	release()
}

// follower reads one topic into a sink.
type follower struct {
	engine *Engine
	title  string // such as "stream orders"
	source *schemas.Source
	share  Share         // the partitions that it reads
	kafka  *kafka.Client // which sees only those
	space  string
	sink   sink

	// These are set before start.
	needs     []*follower // lookups to be loaded before anything is folded
	rereading *rereading  // on a replay; otherwise nil

	cancel  context.CancelFunc
	running sync.WaitGroup

	folding sync.Mutex // keeps folds and checkpoints apart
	letters []deadLetter
	backlog atomic.Int64 // bytes in letters

	mu       sync.Mutex // to read what follows; changing the ledger or rejects also takes folding
	ledger   ledger
	rejects  rejectLog
	dirty    bool
	saved    snapshot // as of the last commit
	failure  error    // ends folding and checkpoints until the sink is opened again
	consumer *kafka.Consumer
	pace     pace

	waiting trouble // for a schema registry
}

// snapshot is a ledger and the rejects that go with it.
type snapshot struct {
	ledger
	recent []api.Reject
}

// pace tells a follower that keeps up from one that is behind: under live load, neither has a lag of 0.
type pace struct {
	target  api.Position // an end of the topic
	seenAt  time.Time
	keeping bool // the last target was reached in time
}

func (e *Engine) openFollower(title string, source *schemas.Source, space string, sink sink) (*follower, error) {
	f := &follower{engine: e, title: title, source: source, space: space, sink: sink, cancel: func() {}}
	if s, isStream := sink.(*stream); isStream {
		f.share = e.shareOf(s.def)
	}
	f.kafka = e.kafka.Reading(f.share)
	if _, err := getJSON(f.ledgerSpace(), ledgerKey, &f.ledger); err != nil {
		return nil, err
	}
	if _, err := getJSON(f.ledgerSpace(), recentKey, &f.rejects.recent); err != nil {
		return nil, err
	}
	f.saved = snapshot{f.ledger, f.rejects.recent}
	return f, nil
}

func (f *follower) ledgerSpace() *state.Space { return f.engine.db.Space(f.space + ledgerSuffix) }

// start follows the topic, unless there is a gap, and maintains the sink.
func (f *follower) start() {
	ctx, cancel := context.WithCancel(f.engine.ctx)
	f.cancel = cancel
	f.running.Go(func() { f.sink.maintain(ctx) })
	if f.report().stopped != nil {
		return
	}
	f.running.Go(func() {
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if gap, ok := errors.AsType[*kafka.Gap](err); ok {
			f.amend(func(l *ledger) { l.Gap = gap })
			f.engine.saver.hurry()
		} else {
			f.fail(err)
		}
		f.engine.config.Log.Error(f.title+" has stopped", "cause", f.report().stopped)
	})
}

// halt returns once the follower has stopped all its work. It can be started again.
func (f *follower) halt() {
	f.cancel()
	f.running.Wait()
}

func (f *follower) fail(err error) {
	f.mu.Lock()
	f.failure = cmp.Or(f.failure, err)
	f.mu.Unlock()
	f.engine.progress.raise()
}

// amend changes the ledger between two folds.
func (f *follower) amend(change func(*ledger)) {
	f.folding.Lock()
	defer f.folding.Unlock()
	f.enter(change)
}

// enter changes the ledger. The caller holds folding.
func (f *follower) enter(change func(*ledger)) {
	f.mu.Lock()
	change(&f.ledger)
	f.dirty = true
	f.mu.Unlock()
	f.engine.progress.raise()
}

// fold waits until there is room, then folds a batch and enters it in the ledger as one step.
func (f *follower) fold(ctx context.Context, fold foldFunc, records []format.Record, account func(*ledger)) error {
	if err := f.awaitRoom(ctx); err != nil {
		return err
	}
	f.folding.Lock()
	defer f.folding.Unlock()
	rejects, err := fold()
	if err != nil {
		f.fail(err) // before a checkpoint can see the sink
		return err
	}
	described := f.describeRejects(rejects, records, f.addDeadLetter)
	f.enter(func(l *ledger) {
		account(l)
		l.Rejected += int64(len(described))
		f.rejects.add(described)
	})
	f.hasRoom() // for the early checkpoint
	return nil
}

func (f *follower) awaitRoom(ctx context.Context) error {
	defer f.engine.db.Hurry()()
	return f.engine.await(ctx, f.mayFold)
}

func (f *follower) mayFold() error {
	if f.unloadedLookup() != nil || !f.hasRoom() {
		return errNotYet
	}
	return nil
}

// hasRoom reports whether the sink may be given more to save, and asks for a checkpoint well before it may not.
func (f *follower) hasRoom() bool {
	const checkpointsAhead = 4
	saver, enough := f.engine.saver, f.engine.config.Tuning.UnsavedBytes
	unsaved := f.sink.unsaved() + f.backlog.Load()
	if unsaved > enough && !saver.busy.Load() { // what is being committed still counts as unsaved
		saver.hurry()
	}
	return unsaved <= checkpointsAhead*enough && saver.fault() == nil
}

func (f *follower) unloadedLookup() *follower {
	for _, needed := range f.needs {
		if !needed.report().Loaded {
			return needed
		}
	}
	return nil
}

// jump changes the ledger of a halted follower, and gives its sink the position that results.
func (f *follower) jump(ctx context.Context, change func(*ledger)) error {
	b, trial := batch.New(f.source), f.report().ledger
	for partition := range trial.Cursor.Next {
		b.Next[partition] = 0 // a recreated topic may lack it
	}
	change(&trial)
	maps.Copy(b.Next, trial.Cursor.Next)
	return f.fold(ctx, f.sink.prepare(b), nil, func(l *ledger) {
		change(l)
		f.pace = pace{}
	})
}

// report is a follower's state at one moment.
type report struct {
	ledger
	checkpointed api.Position
	stopped      error // why it needs help
	waiting      error // what it is waiting out
	deleted      bool  // its topic has gone
	lag          int64
	caughtUp     bool
}

func (r report) behind() bool { return r.stopped == nil && !r.caughtUp && r.lag > fullBatch }

func (f *follower) report() report {
	f.mu.Lock()
	defer f.mu.Unlock()
	var topic kafka.Status
	if f.consumer != nil {
		topic = f.consumer.Status()
	}
	r := report{checkpointed: f.saved.Cursor.Next, stopped: f.failure, waiting: cmp.Or(f.waiting.get(), topic.Problem)}
	r.deleted = topic.Missing && f.ledger.started()
	if topic.Missing {
		r.waiting = fmt.Errorf("topic %s does not exist", f.source.Topic)
	}
	if gap := f.ledger.Gap; gap != nil {
		r.stopped = fmt.Errorf("%w; `livecube resume %s` accepts that, and so does a replay", gap, f.source.Name)
	}
	r.lag = topic.Lag(f.ledger.Cursor.Next)
	r.caughtUp = r.stopped == nil && !r.deleted && f.keepsPace(topic)
	r.ledger = f.ledger
	return r
}

// keepsPace must be called after every fold, with mu held.
func (f *follower) keepsPace(topic kafka.Status) bool {
	p, position := &f.pace, f.ledger.Cursor.Next
	if !topic.Missing && (topic.Ends == nil || len(topic.Ends) > 0 && !f.ledger.started()) {
		return false
	}
	if p.seenAt.IsZero() {
		p.target, p.seenAt = topic.Ends, time.Now()
	}
	inTime := time.Since(p.seenAt) < behindAfter
	if !covers(position, p.target) {
		p.keeping = p.keeping && inTime
		return p.keeping
	}
	atEnd := covers(position, topic.Ends)
	if !p.keeping && (atEnd || inTime) {
		p.keeping = true
		f.engine.saver.hurry() // so that a restart does not repeat the catch-up
	}
	if p.target, p.seenAt = topic.Ends, time.Now(); atEnd {
		p.seenAt = time.Time{}
	}
	if p.keeping && !f.ledger.Loaded {
		f.ledger.Loaded, f.dirty = true, true
		f.engine.progress.raise()
	}
	return p.keeping
}

// checkpoint returns what there is to commit, and a function to call after that.
func (f *follower) checkpoint() (changes []state.Change, committed func()) {
	f.folding.Lock()
	defer f.folding.Unlock()
	f.mu.Lock()
	dirty, failed := f.dirty, f.failure != nil
	f.mu.Unlock()
	if failed || !dirty && f.sink.unsaved() == 0 {
		return nil, nil
	}
	writes, sinkCommitted, err := f.sink.checkpoint()
	if err != nil {
		f.fail(err)
		return nil, nil
	}
	f.mu.Lock()
	entries := f.rejects.save(&f.ledger)
	saved := snapshot{f.ledger, f.rejects.recent}
	f.dirty = false
	f.mu.Unlock()
	posted, lettersCommitted := f.engine.letters.post(f.letters)
	f.letters = nil
	f.backlog.Store(0)
	changes = []state.Change{
		{Space: f.engine.db.Space(f.space), Writes: writes},
		{Space: f.ledgerSpace(), Writes: append(entries, putJSON(ledgerKey, saved.ledger))},
		posted,
	}
	return changes, func() {
		sinkCommitted()
		lettersCommitted()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.saved = saved
	}
}

func (f *follower) lastSaved() snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.saved
}
