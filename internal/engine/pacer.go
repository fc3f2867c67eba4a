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

	// How long after it was last seen each state is taken to go on.
	askedFor  = 100 * time.Millisecond
	queuedFor = 10 * time.Millisecond
	behindFor = 2 * time.Second

	// queuePerCore is the goroutines waiting to run that make a queue.
	queuePerCore = 3
)

// demand is what has lately wanted the cores. It is safe for concurrent use.
type demand struct{ asked, queued, behind moment }

// moment is when something last happened.
type moment struct{ unixNanos atomic.Int64 }

func (m *moment) mark() { m.unixNanos.Store(time.Now().UnixNano()) }

func (m *moment) within(d time.Duration) bool {
	return time.Since(time.Unix(0, m.unixNanos.Load())).Abs() < d
}

// noteQuery is called as each query begins.
func (d *demand) noteQuery() {
	if d.asked.within(workSpell) { // looking takes the scheduler's lock
		return
	}
	d.asked.mark()
	waiting := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(waiting)
	if waiting[0].Value.Uint64() >= uint64(queuePerCore*runtime.GOMAXPROCS(0)) {
		d.queued.mark()
	}
}

// pacer returns a function for upkeep to call often. It rests when that is due, and reports whether it did.
func (d *demand) pacer() func() bool {
	since := time.Now()
	return func() bool {
		worked := time.Since(since)
		if worked < workSpell {
			return false
		}
		asked := d.asked.within(askedFor)
		if asked {
			deadline := time.Now().Add(maxRest)
			time.Sleep(min(restSpell*(worked/workSpell), maxRest/2)) // a spell may have been drawn out by waiting for a core
			for d.queued.within(queuedFor) && time.Now().Before(deadline) {
				time.Sleep(restSpell)
			}
		}
		since = time.Now()
		return asked
	}
}

// storePacer is the pacer of checkpoints and compactions, which a catch-up cannot wait for.
func (d *demand) storePacer() func() {
	rest := d.pacer()
	return func() {
		if !d.behind.within(behindFor) {
			rest()
		}
	}
}
