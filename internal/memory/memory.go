// Package memory fits the Go runtime to livecube's memory budget.
package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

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
// nothing. So it runs after a little growth rather than a doubling: what is
// allocated in about a second, within bounds that are in bytes for a small heap and in percent for a large one.
const (
	minHeadroom, maxHeadroom = 24 << 20, 52 << 20
	minPercent, maxPercent   = 7, 18
)

// Fit makes the budget the runtime's soft limit, and keeps the heap close to
// what is in use. GOMEMLIMIT and GOGC, if set, take precedence.
func Fit(budget int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(budget)
	}
	if os.Getenv("GOGC") == "" {
		pace(allocated{at: time.Now()})
	}
}

// allocated is the bytes that the process had allocated in all, at some time.
type allocated struct {
	bytes uint64
	at    time.Time
}

// pace sets the next collection's headroom, and arranges to run again after it.
func pace(before allocated) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(heap)
	now := allocated{heap[1].Value.Uint64(), time.Now()}
	perSecond := float64(now.bytes-before.bytes) / max(now.at.Sub(before.at), time.Millisecond).Seconds()
	debug.SetGCPercent(headroomPercent(heap[0].Value.Uint64(), uint64(perSecond)))
	runtime.AddCleanup(new(*int), pace, now)
}

func headroomPercent(live, perSecond uint64) int {
	const smallestHeap = 4 << 20 // the runtime scales this floor by the percentage too
	percentOf := func(bytes uint64) int { return int(100 * bytes / max(live, smallestHeap*4)) }
	return min(max(percentOf(perSecond), percentOf(minHeadroom), minPercent), max(percentOf(maxHeadroom), maxPercent))
}
