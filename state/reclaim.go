package state

import (
	"bytes"
	"slices"
	"time"
)

// Pebble compacts when files pile up, not when they hold deleted pages. After
// a catch-up or an expiry, that could leave a fifth of the directory dead for hours.
const (
	minReclaimBytes = 4 << 20
	// maxReclaimCost is how many bytes may be rewritten for each one that comes back.
	maxReclaimCost = 10
	// Commits closer together than this mean a catch-up, which has better uses for the cores.
	reclaimLull = 1500 * time.Millisecond
)

// deadSpan is the keys of a space among which pages have been deleted.
type deadSpan struct {
	first, last []byte
	bytes       int64
}

func (d *deadSpan) add(key []byte, freed int64) {
	if d.first == nil || bytes.Compare(key, d.first) < 0 {
		d.first = slices.Clone(key)
	}
	if bytes.Compare(key, d.last) > 0 {
		d.last = slices.Clone(key)
	}
	d.bytes += freed
}

// noteDeleted records what a delete frees. The caller holds writing.
func (db *DB) noteDeleted(s *Space, key []byte, freed int64) {
	span := db.dead[string(s.prefix)]
	if span == nil {
		span = new(deadSpan)
		db.dead[string(s.prefix)] = span
	}
	span.add(key, freed)
}

// reclaimInLull calls reclaim soon, unless another commit comes first. The caller holds writing.
func (db *DB) reclaimInLull() {
	for _, span := range db.dead {
		if commits := db.commits; span.bytes >= minReclaimBytes {
			time.AfterFunc(reclaimLull, func() { db.reclaim(commits) })
			return
		}
	}
}

// reclaim starts to compact the spans where that is worth its cost.
func (db *DB) reclaim(commits uint64) {
	db.writing.Lock()
	defer db.writing.Unlock()
	for space, span := range db.dead {
		if db.commits != commits || span.bytes < minReclaimBytes {
			continue
		}
		end := append(slices.Clip(span.last), 0)
		var cost uint64
		err := db.use(func() (err error) {
			cost, err = db.pebble.EstimateDiskUsage(span.first, end)
			return err
		})
		if err == nil && cost <= uint64(span.bytes*maxReclaimCost) {
			delete(db.dead, space)
			db.compactLater(span.first, end)
		}
	}
}

// compactLater compacts a range in the background. A failure becomes the DB's fault by itself.
func (db *DB) compactLater(start, end []byte) {
	go func() { _ = db.use(func() error { return db.pebble.Compact(db.life, start, end, false) }) }()
}
