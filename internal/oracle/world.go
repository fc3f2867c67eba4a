// Package oracle is test support: it invents cube files, records and queries
// from a seed, and works out the right answers in the plainest way.
//
// It shares no code with the product but the shape of a query. Each piece of
// SQL is paired with a Go function that means the same, numbers are math/big's,
// and the calendar is found by watching package time's clocks. Keep it naive:
// it is only worth having while it is obviously right.
package oracle

import (
	"math/rand/v2"
	"time"

	"livecube/schemas/api"
)

// Stream names the one stream of every world, and its topic.
const Stream = "orders"

// World is one invented business. It serves one goroutine.
type World struct {
	// Now is the clock. Records and queries cluster around it.
	Now time.Time
	// File is the current definitions. A test may put an earlier one back.
	File *File
	// Partitions is how many the stream's topic has.
	Partitions int
	// Start is where counting starts in each partition.
	Start api.Position
	// People is roughly how many orders, buyers and visitors there are. A test may change it.
	People int
	// KeepRows and KeepDays are how many days the file keeps rows and daily
	// cells; 0 is for ever. The oracle itself forgets nothing.
	KeepRows, KeepDays int

	random  *rand.Rand
	shape   shape
	edge    edge
	log     [][]*event // by partition
	stamp   int64      // the latest Kafka timestamp
	lookups map[string]map[string]Row
}

// shape is what a world keeps for life, since its records depend on it.
type shape struct {
	key           []string // empty on an append-only stream
	versioned     bool
	ignoreRepeats bool
	unnest        bool
	debezium      bool
	roamingKeys   bool // one key's records go to any partition
	shared        bool // among the slices of a cluster
	byShop        bool // each shop's records keep to one partition
	numberedShops bool // shop_id is an int
	outliers      bool // some events are decades away
	variety       int  // roughly how many values a field takes
}

// edge is a moment at which a zone's calendar is awkward.
type edge struct{ zone, at string }

var edges = []edge{
	{"UTC", "2026-01-01T00:00:00Z"},
	{"Asia/Shanghai", "2024-02-29T16:00:00Z"},
	{"Asia/Kolkata", "2026-03-31T18:30:00Z"},
	{"Asia/Kathmandu", "2026-03-01T18:15:00Z"},
	{"America/New_York", "2025-11-02T06:00:00Z"},    // an hour repeats
	{"America/St_Johns", "2026-03-08T05:30:00Z"},    // an hour is skipped
	{"America/Sao_Paulo", "2017-10-15T03:00:00Z"},   // midnight is skipped
	{"America/Sao_Paulo", "2018-02-18T02:00:00Z"},   // the day's last hour repeats
	{"America/Havana", "2025-11-02T05:00:00Z"},      // midnight repeats
	{"Australia/Lord_Howe", "2025-10-04T15:30:00Z"}, // half an hour is skipped
	{"Australia/Lord_Howe", "2025-04-05T15:00:00Z"}, // half an hour repeats
	{"Pacific/Apia", "2011-12-30T10:00:00Z"},        // a day is skipped
	{"Pacific/Chatham", "2025-04-05T14:00:00Z"},     // the clocks move at 03:45
}

// New invents a world with no records yet.
func New(seed uint64) *World {
	w := &World{random: rand.New(rand.NewPCG(seed, 0)), Start: api.Position{}, lookups: map[string]map[string]Row{}}
	w.Partitions = 1 + w.random.IntN(4)
	w.log = make([][]*event, w.Partitions)
	w.edge = pick(w, edges...)
	w.Now = w.edgeTime().Add(-w.within(pick(w, time.Hour, 3*day)))
	w.stamp = w.Now.UnixMilli()
	w.shape = shape{unnest: w.oneIn(4), numberedShops: w.oneIn(4), outliers: w.oneIn(3), variety: pick(w, 2, 4, 12, 300)}
	w.People = pick(w, 15, 50, 300)
	if !w.oneIn(3) {
		w.shape.key = pick(w, []string{"order_id"}, []string{"order_id", "till"})
		w.shape.versioned = w.oneIn(2)
		w.shape.ignoreRepeats = !w.shape.versioned && w.oneIn(3)
		w.shape.debezium = !w.shape.unnest && w.oneIn(2)
		w.shape.roamingKeys = w.oneIn(2)
	}
	w.Redefine()
	return w
}

// Retain redefines the world with a keep.
func (w *World) Retain() {
	w.KeepRows = pick(w, 1, 3, 10)
	// Once a key is forgotten any record of it wins, which is only right where the latest always does.
	if s := w.shape; !s.versioned && !s.ignoreRepeats && !s.roamingKeys {
		w.KeepDays = w.KeepRows + pick(w, 0, 5, 20)
	}
	w.Redefine()
}

// Share redefines a world that has no records yet for a cluster. Unless they
// have keys, its records go to a partition by their shop, or else to any.
func (w *World) Share(partitions int, byShop bool) {
	w.Partitions, w.log = partitions, make([][]*event, partitions)
	w.shape.shared, w.shape.byShop = true, byShop && !w.Keyed()
	w.shape.roamingKeys = w.shape.roamingKeys && w.oneIn(3) // they leave all to one slice
	w.Redefine()
}

// Disregard says whether a record is left out for changing rows that had
// expired, which depends on when it was read.
func (w *World) Disregard(partition int32, offset int64, tooLate bool) {
	w.log[partition][offset].tooLate = tooLate
}

// MoveClock moves Now: a little or a lot, onto an edge, and sometimes back.
func (w *World) MoveClock() {
	switch w.random.IntN(8) {
	case 0:
		w.Now = w.Now.Add(-w.within(2 * day))
	case 1:
		w.Now = w.edgeTime().Add(-pick(w, 0, time.Microsecond))
	case 2:
		w.Now = startOfDay(dateOf(w.Now, w.File.zone).AddDate(0, 0, 1), w.File.zone)
	default:
		w.Now = w.Now.Add(w.within(pick(w, time.Minute, 2*time.Hour, day, 3*day, 40*day)))
	}
}

// Keyed reports whether the stream has a key.
func (w *World) Keyed() bool { return w.shape.key != nil }

// SomeTimestamp is a Kafka timestamp near those of the latest records.
func (w *World) SomeTimestamp() int64 { return w.stamp - w.random.Int64N(80) }

// End is the position after every record so far.
func (w *World) End() api.Position {
	end := api.Position{}
	for partition, events := range w.log {
		end[int32(partition)] = int64(len(events))
	}
	return end
}

func (w *World) edgeTime() time.Time { return must(time.Parse(time.RFC3339, w.edge.at)) }

func (w *World) someZone() string { return pick(w, w.edge, pick(w, edges...)).zone }

func (w *World) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *World) within(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d))).Truncate(time.Microsecond)
}

func pick[T any](w *World, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// some draws from fewest to most of the choices, each once, in any order.
func some[T any](w *World, choices []T, fewest, most int) []T {
	var drawn []T
	for _, i := range w.random.Perm(len(choices))[:min(fewest+w.random.IntN(most-fewest+1), len(choices))] {
		drawn = append(drawn, choices[i])
	}
	return drawn
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
