// Package cadence has loops of one period wake together. A process that wakes
// once for all of its slices spends far less on the scheduler and on system calls.
package cadence

import "time"

// Rest is the time left until the first beat after began, which may have passed.
// Beats are the clock's multiples of period, plus offset.
func Rest(began time.Time, period, offset time.Duration) time.Duration {
	return period - time.Duration(began.Add(-offset).UnixNano())%period - time.Since(began)
}
