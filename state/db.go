// Package state keeps checkpoints in one Pebble directory, divided into named key spaces.
//
// A commit is a Pebble batch that is flushed at once, with no write-ahead log.
// Commits are few and large, so this writes their pages once instead of twice.
// Pebble's blob files stay off: they save a little CPU, but hold on to
// deleted pages for longer, and version 2.1 panics when one is cut short.
//
// After a failed write or a damaged file, the directory is left as a crash
// would leave it: reads go on, and writes return the fault until it is opened
// again. A DB is safe for concurrent use.
package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// Options configures a DB. The zero value suits a server.
type Options struct {
	FS         vfs.FS // default: the operating system's
	CacheBytes int64  // for small values and indexes; default 32 MiB

	// Ship, if set, ends every commit, and the next waits for it. It may call Backup. Its error becomes the fault.
	Ship func(*DB) error
	// Pacer, if set, gives each long write a function to call often, which may rest. See Hurry.
	Pacer func() (pace func())
}

// DB is an open directory.
type DB struct {
	dir    string
	fs     vfs.FS
	lock   *pebble.Lock
	pebble *pebble.DB
	pacing pacing

	writing sync.Mutex // one commit at a time
	ship    func(*DB) error
	commits uint64
	dead    map[string]*deadSpan // by space
	witness *atomicfs.Marker     // see checkCommits

	edges atomic.Pointer[[][]byte] // see bulkEdges

	using sync.RWMutex    // held to read by each operation, so that Close waits for them
	life  context.Context // ends when Close begins
	end   context.CancelFunc
	close sync.Once

	failOnce sync.Once
	failed   chan struct{}
	fault    error // set before failed is closed
}

// Open opens a directory, and creates it if need be.
func Open(dir string, o Options) (*DB, error) {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.CacheBytes == 0 {
		o.CacheBytes = 32 << 20
	}
	db := &DB{dir: dir, dead: map[string]*deadSpan{}, fs: o.FS, pacing: pacing{pacer: o.Pacer}, failed: make(chan struct{})}
	db.life, db.end = context.WithCancel(context.Background())
	if err := db.open(o); err != nil {
		_ = db.Close() // the first error is the cause
		return nil, err
	}
	db.ship = o.Ship // what opening writes, it would write again
	return db, nil
}

func (db *DB) open(o Options) error {
	err := db.fs.MkdirAll(db.dir, 0o750)
	if err == nil {
		err = syncParents(db.fs, db.dir)
	}
	if err != nil {
		return db.explain(err)
	}
	fenced := fence(db)
	if db.lock, err = pebble.LockDirectory(db.dir, fenced); err != nil {
		// Pebble has no error value for a lock held within this process.
		if _, isSystem := errors.AsType[syscall.Errno](err); !isSystem && !errors.Is(err, errorfs.ErrInjected) || errors.Is(err, syscall.EAGAIN) {
			return fmt.Errorf("%w: another livecube has %s open; stop it, or give this one its own --data", ErrInUse, db.dir)
		}
		return db.explain(err)
	}
	if db.pebble, err = pebble.Open(db.dir, db.pebbleOptions(fenced, o)); err != nil {
		return db.explainOpen(err)
	}
	if err := db.Fault(); err != nil {
		return err
	}
	if err := db.checkCommits(fenced); err != nil {
		return err
	}
	if err := db.checkFormat(); err != nil {
		return err
	}
	// Until it has flushed once, Pebble takes its manifest for empty and would back it up so.
	return db.write(0, func(*pebble.Batch) error { return nil })
}

// syncParents makes a new directory survive a power cut. Pebble does so only for those that it creates.
func syncParents(fs vfs.FS, dir string) error {
	for ; dir != fs.PathDir(dir); dir = fs.PathDir(dir) {
		err := syncDir(fs, fs.PathDir(dir))
		if errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) {
			return nil // not ours to write, so not new
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func syncDir(fs vfs.FS, name string) error {
	dir, err := fs.OpenDir(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (db *DB) pebbleOptions(fs vfs.FS, o Options) *pebble.Options {
	options := &pebble.Options{
		FS:                 pacedFS{fs, &db.pacing},
		Lock:               db.lock,
		FormatMajorVersion: pebble.FormatTableFormatV6,
		DisableWAL:         true,
		CacheSize:          o.CacheBytes,
		MemTableSize:       256 << 10, // a larger batch is flushed as it is, with no copy
		// Commit waits for its flush, so nothing piles up. A stall inside Pebble could not be abandoned on a fault.
		MemTableStopWritesThreshold: 1 << 20,
		L0StopWritesThreshold:       1 << 20,
		// Merges delete most pages within seconds. Roomy upper levels let those meet their tombstones before they are copied far.
		L0CompactionThreshold:     8,
		L0CompactionFileThreshold: 128,
		LBaseMaxBytes:             256 << 20,
		Logger:                    logger{db},
		EventListener: &pebble.EventListener{
			BackgroundError: db.backgroundError,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = db.fail(db.damaged(info.Path, info.Details)) },
		},
	}
	if o.Ship != nil {
		options.MaxManifestFileSize = 16 << 10 // each backup copies it whole; Pebble allows more where the tables are many
		// What a compaction writes is shipped too, so small commits should have little rewritten, and seldom.
		options.L0CompactionThreshold, options.LBaseMaxBytes = 32, 16<<20
	}
	db.pacing.maxDepth = 2 * options.L0CompactionThreshold
	options.Experimental.SpanPolicyFunc = db.spanPolicy
	options.TargetFileSizes[0] = 8 << 20
	for i := range options.Levels {
		options.Levels[i].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression } // pages come packed
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	return options
}

// use runs an operation unless the DB is closed.
func (db *DB) use(operation func() error) error {
	db.using.RLock()
	defer db.using.RUnlock()
	if db.life.Err() != nil {
		return ErrClosed
	}
	return operation()
}

// DiskUsage returns the size of the directory in bytes.
func (db *DB) DiskUsage() (bytes int64) {
	_ = db.use(func() error { // a closed DB reports 0
		bytes = int64(db.pebble.Metrics().DiskSpaceUsage())
		return nil
	})
	return bytes
}

// Close waits for the operations under way and releases the directory, also after a fault.
func (db *DB) Close() (err error) {
	db.close.Do(func() {
		db.end()
		db.using.Lock()
		defer db.using.Unlock()
		if db.pebble != nil {
			err = db.pebble.Close()
		}
		if db.witness != nil {
			err = errors.Join(err, db.witness.Close())
		}
		if db.lock != nil {
			err = errors.Join(err, db.lock.Close())
		}
		if db.Fault() != nil {
			err = nil // already reported
		}
	})
	return err
}
