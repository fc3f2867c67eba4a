// Package cadence paces loops.
package cadence

import (
	"context"
	"time"
)

// Pause reports whether ctx is still alive after d.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Rest is the time left until the first beat after began, which may have passed.
// Beats are the clock's multiples of period, plus offset, so that loops of one
// period wake together: a process that wakes once for all of its slices spends far
// less on the scheduler and on system calls.
func Rest(began time.Time, period, offset time.Duration) time.Duration {
	return period - time.Duration(began.Add(-offset).UnixNano())%period - time.Since(began)
}
