package engine

import "time"

// While queries come, upkeep takes about a third of a core. Yielding is not enough where cores
// are few: it helps goroutines that are ready, but not requests still to be read, nor other processes.
const (
	workSpell  = 500 * time.Microsecond
	restSpells = 2
	// maxRest bounds a rest after a spell that was drawn out by waiting for a core.
	maxRest = 4 * time.Millisecond
	// askedFor is how long after a query more are expected.
	askedFor = 100 * time.Millisecond
)

// pacer returns a function for upkeep to call often. It rests when that is due, and reports whether it did.
func (e *Engine) pacer() func() bool {
	since := time.Now()
	return func() bool {
		worked := time.Since(since)
		if worked < workSpell {
			return false
		}
		asked := time.Since(time.Unix(0, e.lastAsked.Load())).Abs() < askedFor
		if asked {
			time.Sleep(min(restSpells*worked, maxRest))
		}
		since = time.Now()
		return asked
	}
}
