// Package dictionary numbers the distinct values of an expression densely, so
// that cubes hold small integers and distinct counts are exact.
//
// Values live in pages by id. They are found through a hash table of recent
// values and, once that has filled, through immutable segments in the store,
// so a dictionary can outgrow memory. A hash only proposes an id: the value is
// always compared.
//
// One goroutine at a time may change a dictionary, while any number read it.
package dictionary

import (
	"bytes"
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"

	"livecube/rollup/batch"
	"livecube/rollup/column"
	"livecube/rollup/pages"
)

// The ids that are never stored.
const (
	Null  = 0
	empty = 1 // so that a blank entry always means a swept one

	firstID = 2
)

// chunkRows is how many lookups share one hold of the lock, and overlap their cache misses.
const chunkRows = 512

// cachedEntries is the size up to which a dictionary stays in the processor's cache.
const cachedEntries = 1 << 14

var errFull = errors.New("a dictionary has given out all of its 4 billion ids: replay the stream to renumber it")

// Dictionary maps byte strings to ids and back.
type Dictionary struct {
	number uint32 // among its table's
	pager  *pages.Pager

	mu     sync.RWMutex
	count  uint32
	full   []*pages.Page // nil where every value was swept
	tail   valueList
	swept  *roaring.Bitmap // the nil pages of full
	marked []uint64        // a bit for each id in use, while a sweep is under way

	hotLimit  int
	hot       hotTable
	warm      bool   // hot holds every id from indexed on
	indexed   uint32 // segments hold the ids under this
	segments  []*segment
	indexPage uint32 // the next number for a segment's page

	changes
	scratch lookups
	touched uint64 // keeps loads that only warm the processor's cache from being compiled away
	unsaved atomic.Int64
}

// digest is a key's whole hash. Entries hold its upper half, and filters use the rest too.
type digest uint64

func digestOf(key []byte) digest { return digest(xxh3.Hash(key)) }

func (g digest) hash() uint32 { return uint32(g >> 32) }

// Intern sets ids[row] for each of the rows, numbering the keys that are new.
func (d *Dictionary) Intern(keys *batch.Column, rows []int32, ids []int64) error {
	s := &d.scratch
	s.digests = column.Sized(s.digests, len(rows))
	for i, row := range rows {
		s.digests[i] = digestOf(keys.Bytes(int(row)))
	}
	if err := d.sift(s); err != nil {
		return err
	}
	for from := 0; from < len(rows); from += chunkRows {
		if err := d.internChunk(keys, rows[from:min(from+chunkRows, len(rows))], from, ids); err != nil {
			return err
		}
	}
	return nil
}

// internChunk takes the rows that Intern was given from some place on.
func (d *Dictionary) internChunk(keys *batch.Column, rows []int32, from int, ids []int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.makeRoom(len(rows)); err != nil {
		return err
	}
	digests := d.scratch.digests[from:][:len(rows)]
	for _, i := range d.matchHot(keys, rows, digests, ids) {
		id, err := d.intern(digests[i], keys.Bytes(int(rows[i])), d.scratch.suspects(d.segments, from+int(i)))
		if err != nil {
			return err
		}
		ids[rows[i]] = int64(id)
	}
	if d.marked != nil {
		for _, row := range rows {
			d.mark(uint32(ids[row]))
		}
	}
	return nil
}

// matchHot gives ids to the rows whose keys are the first under their hashes
// in the hot table, and returns the places of the others. Each loop takes one step for every
// row, so that the processor waits for many cache misses at once.
func (d *Dictionary) matchHot(keys *batch.Column, rows []int32, digests []digest, ids []int64) []int32 {
	var likelyIDs [chunkRows]uint32
	likely, missed := likelyIDs[:len(rows)], d.scratch.missed[:0]
	touched, large := d.touched, d.hot.used > cachedEntries
	if large {
		touched += d.hot.touch(digests)
	}
	for i, g := range digests {
		likely[i] = d.hot.first(g.hash())
	}
	// The compiler puts no write barrier on this array as long as it is indexed directly.
	var held [chunkRows][]byte
	for i, id := range likely {
		held[i] = d.residentPage(id)
	}
	for i, id := range likely {
		if held[i] != nil {
			held[i] = valueAt(held[i], id%pageValues)
		} else if int(id/pageValues) == len(d.full) {
			held[i] = d.tail.at(id % pageValues)
		}
	}
	if large {
		for i := range rows {
			if len(held[i]) > 0 {
				touched += uint64(held[i][0])
			}
		}
	}
	d.touched = touched

	for i, row := range rows {
		switch key := keys.Bytes(int(row)); {
		case len(key) == 0 && keys.Nulls[row]:
			ids[row] = Null
		case len(key) == 0:
			ids[row] = empty
		case bytes.Equal(held[i], key):
			ids[row] = int64(likely[i])
		default:
			missed = append(missed, int32(i))
		}
	}
	return missed
}

func (d *Dictionary) intern(g digest, key []byte, suspects []*segment) (uint32, error) {
	id, err := d.findHot(g.hash(), key)
	if id != Null || err != nil {
		return id, err
	}
	if id, err = d.findCold(suspects, g, key); err != nil {
		return Null, err
	}
	if id == Null {
		if d.count == math.MaxUint32 {
			return Null, errFull
		}
		id = d.add(key)
	}
	d.hot.insert(entryOf(g.hash(), id))
	return id, nil
}

// Find returns a key's id, if it has one.
func (d *Dictionary) Find(key []byte) (id int64, found bool, err error) {
	if len(key) == 0 {
		return empty, true, nil
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	if !d.warm {
		d.mu.RUnlock()
		d.mu.Lock()
		err = d.warmUp()
		d.mu.Unlock()
		d.mu.RLock()
		if err != nil {
			return Null, false, err
		}
	}
	g := digestOf(key)
	match, err := d.findHot(g.hash(), key)
	if match == Null && err == nil {
		match, err = d.findCold(d.segments, g, key)
	}
	return int64(match), match != Null, err
}

// Key returns the key of an id other than Null. The bytes must not be changed.
func (d *Dictionary) Key(id int64) ([]byte, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.key(uint32(id))
}

// Len is one more than the greatest id.
func (d *Dictionary) Len() int64 {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return int64(d.count)
}

func (d *Dictionary) holds(id uint32, key []byte) (bool, error) {
	held, err := d.key(id)
	return bytes.Equal(held, key), err
}
