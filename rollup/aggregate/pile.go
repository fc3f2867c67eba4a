package aggregate

import (
	"math/bits"
	"slices"
)

// piles hold the ids of a query that is too large for one backlog. It only has
// to count them, so they are not put into sets, which takes several times as long.
type piles struct {
	groups []pile
	bytes  int64
}

// pile is one group's ids: a list that may have repeats or, once that would be larger, a bit for each.
type pile struct {
	ids    []uint32
	unique int // the length of ids when it last had no repeats
	dense  []uint64
}

const pileBytes = 56

func (p *pile) bytes() int64 { return 4*int64(cap(p.ids)) + 8*int64(cap(p.dense)) }

func (p *pile) add(ids []uint32, scratch *backlog) {
	if p.dense != nil {
		if words := int64(slices.Max(ids) / 64); words < int64(len(p.dense)) || words < p.count(scratch)+int64(len(ids)) {
			p.dense = withBits(p.dense, ids)
			return
		}
		*p = pile{ids: p.list()} // the ids have become sparse
	}
	if p.ids = append(p.ids, scratch.withoutRepeats(ids)...); len(p.ids) <= p.unique+p.unique/2 {
		return
	}
	p.ids = scratch.withoutRepeats(p.ids)
	if p.unique = len(p.ids); p.unique > 0 && int(slices.Max(p.ids)/32) < p.unique {
		*p = pile{dense: withBits(nil, p.ids)}
	}
}

// withBits sets the bit of each id other than zero.
func withBits(words []uint64, ids []uint32) []uint64 {
	words = grown(words, int(slices.Max(ids)/64)+1)
	for _, id := range ids {
		words[id/64] |= 1 << (id % 64)
	}
	words[0] &^= 1
	return words
}

func (p *pile) count(scratch *backlog) (n int64) {
	for _, word := range p.dense {
		n += int64(bits.OnesCount64(word))
	}
	return n + scratch.countDistinct(p.ids)
}

// list returns the ids, perhaps with repeats.
func (p *pile) list() []uint32 {
	ids := p.ids
	for i, word := range p.dense {
		for ; word != 0; word &= word - 1 {
			ids = append(ids, uint32(64*i+bits.TrailingZeros64(word)))
		}
	}
	return ids
}

// pileUp empties the backlog onto the piles.
func (d *distinct) pileUp() {
	b := d.waiting
	if b == nil {
		return
	}
	d.waiting = nil
	defer b.release()
	d.piles.bytes += pileBytes * int64(d.groups-len(d.piles.groups))
	d.piles.groups = grown(d.piles.groups, d.groups)
	for group, ids := range b.byGroup(d.groups) {
		if p := &d.piles.groups[group]; len(ids) > 0 {
			d.piles.bytes -= p.bytes()
			p.add(ids, b)
			d.piles.bytes += p.bytes()
		}
	}
}

// settlePiles is settle for a distinct count that has piles.
func (d *distinct) settlePiles(last bool) {
	d.pileUp()
	scratch := newBacklog()
	defer scratch.release()
	if last {
		d.counts = make([]int64, d.groups)
	}
	for i := range d.piles.groups {
		if p := &d.piles.groups[i]; last && (i >= len(d.sets) || d.sets[i].isEmpty()) {
			d.counts[i] = p.count(scratch)
		} else if ids := p.list(); len(ids) > 0 {
			d.insertGroup(int32(i), ids, scratch)
		}
		d.piles.groups[i] = pile{}
	}
	d.piles = piles{}
}
