package engine

import (
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// While queries come, upkeep takes about a third of a core, and less if they queue. Yielding is not enough
// where cores are few: it helps goroutines that are ready, but not requests still to be read, nor other processes.
const (
	workSpell = 500 * time.Microsecond
	restSpell = 2 * workSpell
	// maxRest leaves upkeep a twentieth of a core however long the queue is.
	maxRest = 20 * workSpell
	// askedFor is how long after a query more are expected.
	askedFor = 100 * time.Millisecond
	// behindFor is how long after a batch of a backlog the catch-up is taken to go on.
	behindFor = 2 * time.Second
)

// pacer returns a function for upkeep to call often. It rests when that is due, and reports whether it did.
func (e *Engine) pacer() func() bool {
	since := time.Now()
	return func() bool {
		worked := time.Since(since)
		if worked < workSpell {
			return false
		}
		asked := e.lastAsked.within(askedFor)
		if asked {
			began := time.Now()
			time.Sleep(min(restSpell*(worked/workSpell), maxRest/2))
			for time.Since(began) < maxRest && coresAreWanted() {
				time.Sleep(restSpell)
			}
		}
		since = time.Now()
		return asked
	}
}

// coresAreWanted reports whether a goroutine is waiting for each core.
func coresAreWanted() bool {
	waiting := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(waiting)
	return waiting[0].Value.Uint64() >= uint64(runtime.GOMAXPROCS(0))
}

// storePacer is the pacer of checkpoints and compactions, which a catch-up cannot wait for.
func (e *Engine) storePacer() func() {
	rest := e.pacer()
	return func() {
		if !e.lastBehind.within(behindFor) {
			rest()
		}
	}
}

// moment is when something last happened, or zero. It is safe for concurrent use.
type moment struct{ unixNanos atomic.Int64 }

func (m *moment) mark() { m.unixNanos.Store(time.Now().UnixNano()) }

func (m *moment) within(d time.Duration) bool {
	return time.Since(time.Unix(0, m.unixNanos.Load())).Abs() < d
}
