// Package turn has long work take turns with short. Left to itself, the
// scheduler lets a goroutine hold a core for 10 ms, which is fifty small queries.
package turn

import "runtime"

// length is how many rows or ids make a turn: a few tenths of a millisecond.
const length = 1 << 15

// Turn counts the work since its goroutine last gave way.
type Turn int

// Did counts work on some rows or ids, and lets waiting goroutines run once that makes a turn.
func (t *Turn) Did(rows int) {
	if *t += Turn(rows); *t >= length {
		*t = 0
		runtime.Gosched()
	}
}
