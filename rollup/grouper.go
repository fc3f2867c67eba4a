package rollup

import (
	"math/bits"
	"slices"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
)

// ids is a key's id at each selected row: each[i], or all when each is nil.
type ids struct {
	each []int64
	all  int64
}

// grouper numbers tuples of ids densely. Each level numbers the pairs of a
// group of the level before and one more id, so any tuple costs only 64-bit probes.
type grouper []level

type level struct {
	pairs []uint64 // by group
	slots []int32  // a hash table of one more than the group; zero is an empty slot
	shift uint
}

// len counts the groups. With no levels there is always one.
func (g grouper) len() int {
	if len(g) == 0 {
		return 1
	}
	return len(g[len(g)-1].pairs)
}

func (g grouper) bytes() int64 {
	var n int
	for i := range g {
		n += 8*cap(g[i].pairs) + 4*len(g[i].slots)
	}
	return int64(n)
}

// tuple writes a group's ids to dst, which has room for them.
func (g grouper) tuple(group int32, dst []int64) {
	for i := len(g) - 1; i >= 0; i-- {
		pair := g[i].pairs[group]
		dst[i], group = int64(uint32(pair)), int32(pair>>32)
	}
}

// add returns the group of one tuple.
func (g grouper) add(tuple []int64) int32 {
	var group int32
	for i, id := range tuple {
		group = g[i].number(pairOf(group, id))
	}
	return group
}

func pairOf(group int32, id int64) uint64 { return uint64(group)<<32 | uint64(id) }

// split divides groups further by a key. The result may use buffer's memory, as may its input.
func (l *level) split(groups aggregate.Groups, key ids, buffer *[]int32) aggregate.Groups {
	if groups.Of == nil && key.each == nil {
		groups.All = l.number(pairOf(groups.All, key.all))
		return groups
	}
	*buffer = column.Sized(*buffer, groups.Len)
	out, id := *buffer, key.all
	for i := range out {
		if key.each != nil {
			id = key.each[i]
		}
		pair := pairOf(groups.At(i), id)
		if len(l.slots) > 0 {
			if s := l.slots[l.home(pair)]; s != 0 && l.pairs[s-1] == pair {
				out[i] = s - 1
				continue
			}
		}
		out[i] = l.number(pair)
	}
	return aggregate.Groups{Of: out, Len: groups.Len}
}

func (l *level) home(pair uint64) int { return int(pair * 0x9e3779b97f4a7c15 >> (l.shift & 63)) }

func (l *level) number(pair uint64) int32 {
	if len(l.pairs) >= l.capacity() {
		l.grow()
	}
	s := l.find(pair)
	if *s == 0 {
		l.pairs = append(l.pairs, pair)
		*s = int32(len(l.pairs))
	}
	return *s - 1
}

// capacity keeps small tables sparse, since each collision is a mispredicted branch.
func (l *level) capacity() int {
	if len(l.slots) <= 8192 {
		return len(l.slots) / 4
	}
	return len(l.slots) / 2
}

func (l *level) find(pair uint64) *int32 {
	for at := l.home(pair); ; at = (at + 1) & (len(l.slots) - 1) {
		if s := &l.slots[at]; *s == 0 || l.pairs[*s-1] == pair {
			return s
		}
	}
}

func (l *level) grow() {
	l.slots = make([]int32, max(32, 2*len(l.slots)))
	l.pairs = slices.Grow(l.pairs, l.capacity()-len(l.pairs))
	l.shift = uint(bits.LeadingZeros64(uint64(len(l.slots) - 1)))
	for group, pair := range l.pairs {
		*l.find(pair) = int32(group + 1)
	}
}
