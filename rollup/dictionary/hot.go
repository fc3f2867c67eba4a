package dictionary

import (
	"math/bits"
	"slices"
)

// entry is a value's hash over its id. Zero is an empty slot.
type entry = uint64

func entryOf(h, id uint32) entry { return uint64(h)<<32 | uint64(id) }

// hotTable is an open-addressed table with no pointers. A slot's place comes
// from its own hash bits, so growing reads no values.
type hotTable struct {
	slots []entry
	shift uint
	used  int
}

func newHotTable(entries int) hotTable {
	size := bits.Len(uint(entries + entries/3 + 15))
	slots := make([]entry, 1<<size)
	preferHugePages(slots)
	return hotTable{slots: slots, shift: uint(32 - size)}
}

func (t *hotTable) home(h uint32) int { return int(h >> (t.shift & 31)) }

func (t *hotTable) next(slot int) int { return (slot + 1) & (len(t.slots) - 1) }

func (t *hotTable) fits(more int) bool { return (t.used+more)*4 <= len(t.slots)*3 }

func (t *hotTable) insert(e entry) {
	slot := t.home(uint32(e >> 32))
	for t.slots[slot] != 0 {
		slot = t.next(slot)
	}
	t.slots[slot] = e
	t.used++
}

// touch brings the homes of digests into the processor's cache, all at once. Its result only keeps the loads from being compiled away.
func (t *hotTable) touch(digests []digest) (sum uint64) {
	for _, g := range digests {
		sum += t.slots[t.home(g.hash())]
	}
	return sum
}

// first returns the first id under a hash, or Null.
func (t *hotTable) first(h uint32) uint32 {
	for slot := t.home(h); ; slot = t.next(slot) {
		if e := t.slots[slot]; e == 0 || uint32(e>>32) == h {
			return uint32(e)
		}
	}
}

// refill moves the entries whose ids are wanted into a table of the given capacity.
func (t *hotTable) refill(entries int, wanted func(id uint32) bool) {
	old := t.slots
	*t = newHotTable(entries)
	for _, e := range old {
		if e != 0 && wanted(uint32(e)) {
			t.insert(e)
		}
	}
}

func (d *Dictionary) findHot(h uint32, key []byte) (uint32, error) {
	for slot := d.hot.home(h); d.hot.slots[slot] != 0; slot = d.hot.next(slot) {
		if e := d.hot.slots[slot]; uint32(e>>32) == h {
			if same, err := d.holds(uint32(e), key); same || err != nil {
				return uint32(e), err
			}
		}
	}
	return Null, nil
}

// warmUp fills the hot table after a restart. It waits for the first lookup,
// so that queries need not wait for dictionaries that they only count.
func (d *Dictionary) warmUp() error {
	if d.warm {
		return nil
	}
	d.hot = newHotTable(int(d.count - d.indexed))
	err := d.eachDigest(d.indexed, d.count, true, func(digests []digest, ids []uint32) {
		d.touched += d.hot.touch(digests)
		for i, g := range digests {
			d.hot.insert(entryOf(g.hash(), ids[i]))
		}
	})
	d.warm = err == nil
	return err
}

// makeRoom readies the hot table for more entries.
func (d *Dictionary) makeRoom(more int) error {
	if err := d.warmUp(); err != nil {
		return err
	}
	if d.hot.used+more > d.hotLimit {
		if err := d.cool(); err != nil {
			return err
		}
	}
	if !d.hot.fits(more) {
		d.hot.refill(d.hot.used+more, func(uint32) bool { return true })
	}
	return nil
}

// cool drops the hot entries that a segment also has. If the others are many,
// they become a segment and go too. It works within the table's own memory.
func (d *Dictionary) cool() error {
	isFresh := func(id uint32) bool { return id >= d.indexed }
	if int(d.count-d.indexed) <= d.hotLimit/2 {
		d.hot.refill(d.hot.used, isFresh)
		return nil
	}
	fresh := slices.DeleteFunc(d.hot.slots, func(e entry) bool { return !isFresh(uint32(e)) })
	d.hot.used = 0
	defer clear(d.hot.slots)
	if sortNearlySorted(fresh); len(fresh) > 0 {
		s, err := d.newSegment(fresh)
		if err != nil {
			d.warm = false // so that the table is filled again
			return err
		}
		d.segments = append(d.segments, s)
	}
	d.indexed = d.count
	return nil
}

// sortNearlySorted is an insertion sort, for entries in the order of their slots: few are far from their homes.
func sortNearlySorted(entries []entry) {
	for i, e := range entries {
		for ; i > 0 && entries[i-1] > e; i-- {
			entries[i] = entries[i-1]
		}
		entries[i] = e
	}
}
