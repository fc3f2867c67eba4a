package aggregate

import (
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"livecube/rollup/column"
	"livecube/schemas/value"
)

const (
	// maxBacklog bounds the ids that wait to go into sets.
	maxBacklog = 1 << 20
	// Under this many, ids go into their sets one by one instead of being sorted first.
	minSortedBacklog = 1 << 14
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
// Most queries never build a set: they count the backlog on a scratch bitset.
type distinct struct {
	use     Use
	groups  int
	waiting *backlog
	piles   piles // under Once, what has overflowed the backlog
	sets    []idSet
	counts  []int64          // of the groups that were counted without a set
	repeats map[member]int32 // how often beyond once a member was added
	held    int64            // ids that went into sets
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

	if !last && len(b.ids) < minSortedBacklog {
		for group, id := range b.all() {
			d.insert(member{group, id})
		}
		return
	}
	if last {
		d.counts = make([]int64, d.groups)
	}
	sinceYield := 0
	for group, ids := range b.byGroup(d.groups) {
		if !last {
			// Building sets is slow, and small queries should not wait for it.
			if sinceYield += len(ids); sinceYield > 2048 {
				sinceYield = 0
				runtime.Gosched()
			}
		}
		switch {
		case last && (int(group) >= len(d.sets) || d.sets[group].isEmpty()):
			d.counts[group] = b.countDistinct(ids)
		case len(ids) >= minUnitedIDs && d.repeats == nil:
			d.unite(group, b.bitmapOf(ids))
		default:
			d.insertSorted(group, b.sorted(ids))
		}
	}
}

func (d *distinct) insert(m member) {
	switch {
	case m.id == 0:
	case d.set(m.group).add(m.id):
		d.held++
	case d.repeats != nil:
		d.repeats[m]++
	}
}

func (d *distinct) insertSorted(group int32, ids []uint32) {
	set := d.set(group)
	if d.repeats != nil {
		if !set.isEmpty() {
			for _, id := range ids {
				d.insert(member{group, id})
			}
			return
		}
		for i := 1; i < len(ids); i++ {
			if ids[i] == ids[i-1] {
				d.repeats[member{group, ids[i]}]++
			}
		}
	}
	d.held -= set.len()
	set.addSorted(slices.Compact(ids))
	d.held += set.len()
}

func (d *distinct) unite(group int32, ids *roaring.Bitmap) {
	set := d.set(group)
	d.held -= set.len()
	set.asBitmap().Or(ids)
	d.held += set.len()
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

// A bitmap with fewer ids than this is likely sparse, and cheaper to list than to unite.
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
			if n := int(bitmap.GetCardinality()); n < minUnitedIDs || d.repeats != nil {
				ids = slices.Grow(ids, n)[:len(ids)+n]
				bitmap.ManyIterator().NextMany(ids[len(ids)-n:])
			} else {
				d.unite(g.At(i), bitmap)
			}
		}
		b.ids = ids
		b.endSpan(g.At(i))
	}
	return nil
}

func (d *distinct) Encode(groups []int32, cells []column.Vector) (err error) {
	d.settle(false)
	out := &cells[0]
	for _, group := range groups {
		out.Values = append(out.Values, int64(len(out.Bytes)))
		if out.Bytes, err = d.set(group).appendTo(out.Bytes); err != nil {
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
		for id := range set.asBitmap().Iterate {
			delete(d.repeats, member{group, id})
		}
	}
	d.held -= set.len()
	*set = idSet{}
}

func (d *distinct) Bytes() int64 {
	bytes := 40*int64(d.groups) + 4*d.held + d.piles.bytes + 24*int64(len(d.repeats))
	if d.waiting != nil {
		bytes += 8*int64(len(d.waiting.ids)) + 8*int64(len(d.waiting.spans))
	}
	return bytes
}
