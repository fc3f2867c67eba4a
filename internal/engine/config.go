package engine

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/ingest/format"
	"livecube/ingest/kafka"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/state"
)

const defaultMemory = 1 << 30

// bytesPerHotEntry is a slot of 8 bytes in a table that is three quarters full.
const bytesPerHotEntry = 11

// maxStoreCache is plenty for indexes and key entries. Pages have a cache of their own.
const maxStoreCache = 16 << 20

// Each of these uses is given one part in so many of Config.Memory. The rest
// is for batches in flight, merges, lookups and the garbage collector.
const (
	cacheShare      = 4
	queryShare      = 8 // three times: for small queries, for one large query, and for downloads
	storeCacheShare = 32
	unsavedShare    = 32
	keyCacheShare   = 16 // for each keyed stream
	keptShare       = 32 // for each stream's repeated queries
	hotShare        = 16 // for each dictionary's hash table
)

// Config configures an Engine. File, Limits, Dir and Kafka are required.
type Config struct {
	File   *schemas.File
	Limits schemas.Limits
	Dir    string // where checkpoints are kept
	Force  bool   // accept a changed File that loses history

	Kafka           kafka.Config
	Registry        *format.Registry // may be nil
	CreateTopics    bool             // create the file's topics, rather than wait for them
	Group           string           // the consumer group that mirrors the checkpoints; empty for none
	DeadLetterTopic string           // gets the rejected records; empty for none

	CheckpointInterval time.Duration    // the longest between checkpoints; default 5 s
	Memory             int64            // bytes to aim for; default 1 GiB
	Now                func() time.Time // moves windows and expiry; default time.Now
	Log                *slog.Logger     // default none

	// BackupAlso adds to a backup's directory, after the checkpoint is copied
	// there. A built-in broker's log that is copied then cannot be behind it.
	BackupAlso func(dir string) error

	// These make the engine a part of a cluster.
	Share  Share
	Ship   func(*state.DB) error // a slice's: see state.Options
	Slices Slices                // a front's: where its answers come from
	Views  ViewStore             // a front's; by default they are kept in Dir
	// Version is that of File. An engine of a cluster takes both only for a new Dir, and then changes only by CarryOut.
	Version int64

	Tuning Tuning
}

// Tuning is what tests and simulations change. A zero field takes its default.
type Tuning struct {
	FS     vfs.FS         // holds Dir and backups; default the operating system's
	Rollup rollup.Options // its Cache defaults to a share of Memory

	Coalesce time.Duration // between batches under live load; default 20 ms
	Tick     time.Duration // between rounds of merging and expiry; default 1 s
	Retry    time.Duration // between attempts, and between looks at lookup files; default 200 ms

	UnsavedBytes int64 // a stream with this much to save is checkpointed early; default a share of Memory
}

func (c Config) withDefaults() Config {
	c.Memory = cmp.Or(c.Memory, defaultMemory)
	c.CheckpointInterval = cmp.Or(c.CheckpointInterval, 5*time.Second)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	if c.Now == nil {
		c.Now = time.Now
	}
	t := &c.Tuning
	if t.FS == nil {
		t.FS = vfs.Default
	}
	c = c.WithCache()
	t.Rollup.KeyCacheBytes = cmp.Or(t.Rollup.KeyCacheBytes, min(256<<20, c.Memory/keyCacheShare))
	t.Rollup.KeptBytes = cmp.Or(t.Rollup.KeptBytes, min(48<<20, c.Memory/keptShare))
	t.Rollup.HotEntries = cmp.Or(t.Rollup.HotEntries, int(min(6_000_000, c.Memory/hotShare/bytesPerHotEntry)))
	t.Coalesce = cmp.Or(t.Coalesce, 20*time.Millisecond)
	t.Tick = cmp.Or(t.Tick, time.Second)
	t.Retry = cmp.Or(t.Retry, 200*time.Millisecond)
	t.UnsavedBytes = cmp.Or(t.UnsavedBytes, min(16<<20, c.Memory/unsavedShare))
	return c
}

func (c *Config) inCluster() bool { return c.Share.Count > 0 }

// WithCache makes the cache of pages now, so that all the engines opened with the result share it.
func (c Config) WithCache() Config {
	if c.Tuning.Rollup.Cache == nil {
		c.Tuning.Rollup.Cache = rollup.NewCache(cmp.Or(c.Memory, defaultMemory) / cacheShare)
	}
	return c
}

func (c *Config) formatOptions() format.Options {
	return format.Options{Limits: c.Limits, Registry: c.Registry}
}
