package state

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"livecube/rollup/pages"
)

const (
	// reserveBytes is left free for compactions, without which deletes free nothing.
	reserveBytes = 128 << 20
	// maxCommitBytes is well short of the 4 GiB at which Pebble panics.
	maxCommitBytes = 2 << 30
)

// Change is writes to one space, applied in order.
type Change struct {
	Space  *Space
	Writes []pages.Write
}

// Commit applies all the changes or none, and returns nil once they are on disk, and shipped.
// An ErrFull that leaves Fault nil is a refusal: nothing changed, and the call may be repeated.
// After any other error, reopening shows either all of the changes or none.
func (db *DB) Commit(changes ...Change) error {
	const perWrite = 16 // Pebble's kind and two lengths
	size := 0
	for _, change := range changes {
		for _, w := range change.Writes {
			size += perWrite + len(change.Space.prefix) + len(w.Key) + len(w.Value)
		}
	}
	if size == 0 {
		return db.Fault()
	}
	if size > maxCommitBytes {
		return fmt.Errorf("a checkpoint of %s is past the limit of %s", humanize.IBytes(uint64(size)), humanize.IBytes(maxCommitBytes))
	}
	if err := db.checkRoom(uint64(size)); err != nil {
		return err
	}
	return db.write(size, func(batch *pebble.Batch) (err error) {
		db.edges.Store(new(bulkEdges(changes)))
		var key []byte
		pace := db.pacing.start()
		for _, change := range changes {
			for _, w := range change.Writes {
				key = append(append(key[:0], change.Space.prefix...), w.Key...)
				if w.Value == nil {
					err = batch.Delete(key, nil)
				} else {
					err = batch.Set(key, w.Value, nil)
				}
				if err != nil {
					return err
				}
				if pace(); w.Frees > 0 {
					db.noteDeleted(change.Space, key, w.Frees)
				}
			}
		}
		return nil
	})
}

// Drop deletes a space durably. Its disk comes back in the background.
// It may use the room that Commit leaves free.
func (db *DB) Drop(s *Space) error {
	if err := db.write(0, func(batch *pebble.Batch) error { return batch.DeleteRange(s.prefix, s.end(), nil) }); err != nil {
		return err
	}
	db.compactLater(s.prefix, s.end())
	return nil
}

func (db *DB) checkRoom(size uint64) error {
	usage, err := db.fs.GetDiskUsage(db.dir)
	if errors.Is(err, vfs.ErrUnsupported) {
		return nil
	}
	if err != nil {
		return db.fail(db.explain(err))
	}
	if need := size + reserveBytes; usage.AvailBytes < need {
		return fmt.Errorf("%w: %s has %s free and a checkpoint needs %s; free some space or grow the volume",
			ErrFull, db.dir, humanize.IBytes(usage.AvailBytes), humanize.IBytes(need))
	}
	return nil
}

func (db *DB) write(size int, fill func(*pebble.Batch) error) error {
	locked := db.Hurry() // the commit before this one
	db.writing.Lock()
	locked()
	defer db.writing.Unlock()
	defer db.reclaimInLull()
	if err := db.flush(size, fill); err != nil || db.ship == nil {
		return err
	}
	if err := db.ship(db); err != nil {
		return db.fail(err)
	}
	return nil
}

func (db *DB) flush(size int, fill func(*pebble.Batch) error) error {
	return db.use(func() error {
		if err := db.Fault(); err != nil {
			return err
		}
		const ownBytes = 64 // the batch's header, and the count of commits
		batch := db.pebble.NewBatchWithSize(ownBytes + size)
		defer batch.Close()
		db.commits++
		count := strconv.FormatUint(db.commits, 10)
		if err := errors.Join(batch.Set(db.Space("").key(commitsKey), []byte(count), nil), fill(batch)); err != nil {
			return err
		}
		if err := batch.Commit(pebble.NoSync); err != nil {
			return db.fail(db.explain(err))
		}
		flushed, err := db.pebble.AsyncFlush()
		if err != nil {
			return db.fail(db.explain(err))
		}
		select {
		case <-flushed:
			db.pacing.depth.Store(db.pebble.Metrics().Levels[0].Sublevels)
			if err := db.witness.Move(count); err != nil {
				return db.fail(db.explain(err))
			}
		case <-db.failed:
		}
		return db.Fault()
	})
}

// Backup copies the last commit to dir, which must not exist. Commits go on
// meanwhile. On the same file system the copy is made of hard links.
func (db *DB) Backup(dir string) error {
	defer db.Hurry()()
	return db.use(func() error {
		if err := db.Fault(); err != nil {
			return err
		}
		if err := db.copyTo(dir); err != nil {
			return fmt.Errorf("backing up to %s: %w", dir, err)
		}
		return nil
	})
}

func (db *DB) copyTo(dir string) (err error) {
	defer func() {
		// Pebble panics, holding no lock, when it can't sync the new directory.
		if failure := recover(); failure != nil {
			err = errors.Join(fmt.Errorf("%v", failure), db.fs.RemoveAll(dir))
		}
	}()
	if err := db.pebble.Checkpoint(dir); err != nil {
		return err
	}
	// After a fault, Pebble's idea of its manifest is not what the disk has.
	if err := db.Fault(); err != nil {
		return errors.Join(err, db.fs.RemoveAll(dir))
	}
	return syncParents(db.fs, dir)
}
