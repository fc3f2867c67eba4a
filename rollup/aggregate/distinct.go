package aggregate

import (
	"slices"

	"livecube/rollup/column"
	"livecube/rollup/turn"
	"livecube/schemas/value"
)

const (
	// maxBacklog bounds the ids that wait to go into sets.
	maxBacklog = 1 << 20
	// Under this many, ids go into their sets one by one instead of being grouped first.
	minGroupedBacklog = 1 << 14
	// peekedIDs is how many ids have their places in the sets fetched at once.
	peekedIDs = 256
)

// Distinct counts the different dictionary ids, other than zero for null.
func Distinct() Function {
	return Function{Vectors: 1, New: func(use Use) Accumulator {
		d := &distinct{use: use}
		if use == Retracting {
			d.repeats = map[member]int32{}
		}
		return d
	}}
}

type member struct {
	group int32
	id    uint32
}

// distinct puts ids off in a backlog and deals with them a group at a time.
// Most queries never build a set: they count the backlog in scratch memory.
type distinct struct {
	use     Use
	groups  int
	waiting *backlog
	piles   piles // under Once, what has overflowed the backlog
	sets    []idSet
	counts  []int64          // of the groups that were counted without a set
	repeats map[member]int32 // how often beyond once a member was added
	held    int64            // bytes of the sets
	peeked  uint32           // keeps loads that only warm the processor's cache from being compiled away
}

func (d *distinct) Grow(groups int) { d.groups = max(d.groups, groups) }

func (d *distinct) backlog() *backlog {
	if d.waiting != nil && len(d.waiting.ids) >= maxBacklog {
		if d.use == Once {
			d.pileUp()
		} else {
			d.settle(false)
		}
	}
	if d.waiting == nil {
		d.waiting = newBacklog()
	}
	return d.waiting
}

func (d *distinct) set(group int32) *idSet {
	d.sets = grown(d.sets, d.groups)
	return &d.sets[group]
}

func (d *distinct) Add(g Groups, in *column.Vector) { d.backlog().add(g, in.Values) }

// settle empties the backlog. With last set, nothing more will be added.
func (d *distinct) settle(last bool) {
	if d.piles.groups != nil {
		d.settlePiles(last)
	}
	b := d.waiting
	if b == nil {
		return
	}
	d.waiting = nil
	defer b.release()

	if !last && len(b.ids) < minGroupedBacklog {
		d.insertAsTheyCame(b)
		return
	}
	if last {
		d.counts = make([]int64, d.groups)
	}
	var work turn.Turn
	for group, ids := range b.byGroup(d.groups) {
		if last && (int(group) >= len(d.sets) || d.sets[group].isEmpty()) {
			d.counts[group] = b.countDistinct(ids)
		} else {
			d.insertGroup(group, ids, b)
		}
		work.Did(len(ids))
	}
}

// change alters a group's set, and keeps track of its size.
func (d *distinct) change(group int32, alter func(*idSet)) {
	set := d.set(group)
	d.held -= set.bytes()
	alter(set)
	d.held += set.bytes()
}

func (d *distinct) insertAsTheyCame(b *backlog) {
	d.sets = grown(d.sets, d.groups)
	var batch [peekedIDs]member
	n := 0
	for group, id := range b.all() {
		batch[n] = member{group, id}
		if n++; n == len(batch) {
			d.insert(batch[:])
			n = 0
		}
	}
	d.insert(batch[:n])
}

func (d *distinct) insert(members []member) {
	peeked := d.peeked
	for _, m := range members {
		peeked += d.sets[m.group].peek(m.id)
	}
	d.peeked = peeked
	for _, m := range members {
		if m.id == 0 {
			continue
		}
		d.change(m.group, func(set *idSet) {
			if !set.add(m.id) && d.repeats != nil {
				d.repeats[m]++
			}
		})
	}
}

// insertGroup adds many ids to one set, and may reorder them.
func (d *distinct) insertGroup(group int32, ids []uint32, scratch *backlog) {
	if d.set(group).isEmpty() && d.repeats == nil {
		d.change(group, func(set *idSet) { set.addAll(scratch.withoutRepeats(ids)) })
		return
	}
	var batch [peekedIDs]member
	for part := range slices.Chunk(ids, len(batch)) {
		for i, id := range part {
			batch[i] = member{group, id}
		}
		d.insert(batch[:len(part)])
	}
}

func (d *distinct) Retract(g Groups, in *column.Vector, lost func(int32)) {
	d.settle(false)
	for i, id := range in.Values {
		m := member{g.At(i), uint32(id)}
		switch repeats := d.repeats[m]; {
		case id == 0:
		case d.use != Retracting:
			lost(m.group)
		case repeats > 1:
			d.repeats[m]--
		case repeats == 1:
			delete(d.repeats, m)
		default:
			d.set(m.group).remove(m.id)
		}
	}
}

// A bitmap with fewer ids than this, or than words, is cheaper to list than to unite.
const minUnitedIDs = 1 << 15

func (d *distinct) Merge(g Groups, cells []column.Vector) error {
	for i, offset := range cells[0].Values {
		b := d.backlog()
		ids, bitmap, err := readSet(cells[0].Bytes[offset:], b.ids)
		if err != nil {
			return err
		}
		if bitmap != nil {
			// Uniting would not count the repeats.
			if n := int(bitmap.GetCardinality()); n < minUnitedIDs || uint64(n) < bitmap.DenseSize() || d.repeats != nil {
				ids = slices.Grow(ids, n)[:len(ids)+n]
				bitmap.ManyIterator().NextMany(ids[len(ids)-n:])
			} else {
				marks := b.bitsFor([]uint32{bitmap.Maximum()})
				bitmap.WriteDenseTo(marks)
				d.change(g.At(i), func(set *idSet) { set.addBits(marks) })
				clear(marks)
			}
		}
		b.ids = ids
		b.endSpan(g.At(i))
	}
	return nil
}

func (d *distinct) Encode(groups []int32, cells []column.Vector) (err error) {
	d.settle(false)
	out, scratch := &cells[0], newBacklog()
	defer scratch.release()
	var work turn.Turn
	for _, group := range groups {
		scratch.ids = scratch.ascending(d.set(group), scratch.ids)
		work.Did(len(scratch.ids))
		out.Values = append(out.Values, int64(len(out.Bytes)))
		if out.Bytes, err = appendSet(out.Bytes, scratch.ids); err != nil {
			return err
		}
	}
	return nil
}

func (d *distinct) Finish(group int32) (value.Value, error) {
	d.settle(d.use == Once)
	var n int64
	if int(group) < len(d.counts) {
		n = d.counts[group]
	}
	if int(group) < len(d.sets) {
		n += d.sets[group].len()
	}
	return value.OfInt(n), nil
}

func (d *distinct) Clear(group int32) {
	d.settle(false)
	set := d.set(group)
	if len(d.repeats) > 0 {
		for id := range set.all {
			delete(d.repeats, member{group, id})
		}
	}
	d.held -= set.bytes()
	*set = idSet{}
}

func (d *distinct) Bytes() int64 {
	bytes := 40*int64(d.groups) + d.held + d.piles.bytes + 24*int64(len(d.repeats))
	if d.waiting != nil {
		bytes += 8*int64(len(d.waiting.ids)) + 8*int64(len(d.waiting.spans))
	}
	return bytes
}
