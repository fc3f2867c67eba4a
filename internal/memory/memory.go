// Package memory fits the Go runtime to livecube's memory budget.
package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// fallbackBudget serves where neither a cgroup nor the system tells its memory.
const fallbackBudget = 1 << 30

// DefaultBudget is most of the cgroup's limit, or half of the machine, whichever is less.
func DefaultBudget() int64 {
	budget := int64(fallbackBudget)
	if machine, err := memlimit.FromSystem(); err == nil {
		budget = int64(machine / 2)
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		budget = int64(min(uint64(budget), limit/5*4))
	}
	return budget
}

// The heap is mostly pages with no pointers, which cost the collector next to
// nothing. So it runs after a little growth rather than a doubling, but not
// after less than minHeadroom.
const (
	headroomPercent = 15
	minHeadroom     = 52 << 20
)

// Fit makes the budget the runtime's soft limit, and keeps the heap close to
// what is in use. GOMEMLIMIT and GOGC, if set, take precedence.
func Fit(budget int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(budget)
	}
	if os.Getenv("GOGC") == "" {
		pace()
	}
}

// pace sets the next collection's headroom, and arranges to run again after it.
func pace() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const smallestHeap = 4 << 20 // the runtime scales this floor by the percentage too
	debug.SetGCPercent(int(max(headroomPercent, 100*minHeadroom/max(live[0].Value.Uint64(), smallestHeap*4))))
	runtime.AddCleanup(new(*int), func(struct{}) { pace() }, struct{}{})
}
