// Package rollup keeps the cubes of one stream exact, and answers from them.
//
// A Table takes batches of changes. For each cube, a batch becomes one small
// immutable run for each day it touches. Runs merge in the background, and get
// summaries of the declared cuboids where those are much smaller than the rows.
// A changed key retracts its old rows by number. Readers hold a View, which
// never changes, so queries take no lock that folding waits on for long.
//
// The package has no clock, and no I/O but through Store.
package rollup

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"livecube/rollup/dictionary"
	"livecube/rollup/journal"
	"livecube/rollup/keyindex"
	"livecube/rollup/pages"
	"livecube/schemas"
	"livecube/schemas/api"
)

type (
	// Store is one table's key space in durable storage.
	Store = pages.Store
	// Write sets a key of a Store, or deletes it when Value is nil.
	Write = pages.Write
	// Cache bounds the memory of what tables have saved. They may share one.
	Cache = pages.Cache
)

// NewCache returns a cache that holds up to that many bytes.
func NewCache(bytes int64) *Cache { return pages.NewCache(bytes) }

// SummaryPolicy says when a run gets a summary of a declared cuboid. It changes only speed.
type SummaryPolicy uint8

// The policies. Rows that expire are summarised under all of them.
const (
	SummariesAuto SummaryPolicy = iota
	SummariesAlways
	SummariesNever
)

// Options change a table's speed and size, never its answers. Zero means the default.
type Options struct {
	Cache     *Cache
	Summaries SummaryPolicy
	// BlockRows is the rows in a page: the least that a cold query reads of a run.
	BlockRows int
	// RunRows is the size past which runs do not merge.
	RunRows int
	// HotEntries is how many values of a dictionary are indexed in memory, at about 11 bytes each.
	HotEntries int
	// KeyCacheBytes bounds the saved entries of the key index that stay in memory. Its default is none.
	KeyCacheBytes int64
	// RecentRows is how far feeds and kept queries may fall behind before they are read afresh.
	RecentRows int
	// KeptBytes bounds the cells that repeated queries keep, and KeepFromBytes is
	// how much a query must read to be worth that.
	KeptBytes, KeepFromBytes int64
	// Journal keeps every field of the rows even with no store, for Select to read.
	Journal bool
}

const (
	defaultCacheBytes    = 256 << 20
	defaultBlockRows     = 8192
	defaultRunRows       = 2 << 20
	defaultHotEntries    = 3_000_000
	defaultRecentRows    = 1 << 19 // ten seconds of heavy traffic, in some 8 MiB
	defaultKeptBytes     = 48 << 20
	defaultKeepFromBytes = 128 << 10
)

// Table is the state of one stream: its journal, dictionaries, key index and cubes.
type Table struct {
	*layout
	options      Options
	pager        *pages.Pager
	dictionaries []*dictionary.Dictionary
	lastID       atomic.Uint64 // of runs and blocks
	ticks        atomic.Int64
	openedRow    int64 // the number of the first row folded since Open
	keeper       keeper
	expiry       expiry   // belongs to the goroutine that maintains
	branches     sync.Map // *branches, by *schemas.Dimension

	// folding is held to change what follows it, and is taken before mu.
	folding  sync.Mutex
	journal  *journal.Journal
	keys     *keyindex.Index // nil on an append-only stream
	scratch  foldScratch
	failure  error
	buffered atomic.Int64 // the unsaved bytes of journal and keys

	mu      sync.Mutex
	state   *state
	readers map[int64]int // views held, by version
	ledger  ledger
}

// Open reads a table's manifest. With a nil store the table lives in memory
// and must not be checkpointed.
func Open(stream *schemas.Stream, store Store, options Options) (*Table, error) {
	options.Cache = cmp.Or(options.Cache, NewCache(defaultCacheBytes))
	options.BlockRows = cmp.Or(options.BlockRows, defaultBlockRows)
	options.RunRows = cmp.Or(options.RunRows, defaultRunRows)
	options.HotEntries = cmp.Or(options.HotEntries, defaultHotEntries)
	options.RecentRows = cmp.Or(options.RecentRows, defaultRecentRows)
	options.KeptBytes = cmp.Or(options.KeptBytes, defaultKeptBytes)
	options.KeepFromBytes = cmp.Or(options.KeepFromBytes, defaultKeepFromBytes)
	options.Journal = options.Journal || store != nil
	t := &Table{
		layout: newLayout(stream), options: options, pager: &pages.Pager{Store: store, Cache: options.Cache},
		journal: journal.New(stream), readers: map[int64]int{},
	}
	if err := t.load(); err != nil {
		return nil, err
	}
	t.openedRow = t.state.NextRow
	return t, nil
}

// Close frees the table's share of the cache. Call it once maintenance has stopped.
func (t *Table) Close() { t.pager.Close() }

// Readers counts the views that are not released, those of open Feeds included.
func (t *Table) Readers() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := 0
	for _, views := range t.readers {
		n += views
	}
	return n
}

// cubeOf finds a cube of the file that the table was opened with.
func (t *Table) cubeOf(cube *schemas.Cube) (*cubeLayout, error) {
	i := slices.IndexFunc(t.cubes, func(c *cubeLayout) bool { return c.Cube == cube })
	if i < 0 {
		return nil, api.Errorf(api.Unavailable, "cube %s was redefined just now; ask again", cube.Name)
	}
	return t.cubes[i], nil
}
