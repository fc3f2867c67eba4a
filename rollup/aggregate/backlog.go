package aggregate

import (
	"iter"
	"math/bits"
	"slices"
	"sync"

	"livecube/rollup/column"
)

// span says that the ids up to end, from the end of the span before, belong to a group.
type span struct{ group, end int32 }

// backlog is ids in the order they came, with the scratch memory to sort and count them.
type backlog struct {
	ids   []uint32
	spans []span

	starts  []int32
	grouped []uint32
	seen    []uint64 // all zero between uses
	table   []uint32
	words   []uint64
	sorter  column.Sorter
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

func newBacklog() *backlog { return backlogs.Get().(*backlog) }

func (b *backlog) release() {
	b.ids, b.spans = b.ids[:0], b.spans[:0]
	backlogs.Put(b)
}

func (b *backlog) add(g Groups, ids []int64) {
	at := len(b.ids)
	b.ids = slices.Grow(b.ids, len(ids))[:at+len(ids)]
	added := b.ids[at:][:len(ids)]
	for i, id := range ids {
		added[i] = uint32(id)
	}
	if g.Of == nil {
		b.endSpan(g.All)
		return
	}
	first := len(b.spans)
	b.spans = slices.Grow(b.spans, len(g.Of))[:first+len(g.Of)]
	for i, group := range g.Of {
		b.spans[first+i] = span{group, int32(at + i + 1)}
	}
}

// endSpan gives a group the ids appended since the last span.
func (b *backlog) endSpan(group int32) {
	if last := len(b.spans) - 1; last >= 0 && b.spans[last].group == group {
		b.spans[last].end = int32(len(b.ids))
	} else {
		b.spans = append(b.spans, span{group, int32(len(b.ids))})
	}
}

func (b *backlog) all() iter.Seq2[int32, uint32] {
	return func(yield func(int32, uint32) bool) {
		var at int32
		for _, s := range b.spans {
			for ; at < s.end; at++ {
				if !yield(s.group, b.ids[at]) {
					return
				}
			}
		}
	}
}

// byGroup yields each group that has ids, with all of them.
func (b *backlog) byGroup(groups int) iter.Seq2[int32, []uint32] {
	return func(yield func(int32, []uint32) bool) {
		if len(b.spans) == 1 {
			yield(b.spans[0].group, b.ids)
			return
		}
		b.regroup(groups)
		var start int32
		for group, end := range b.starts {
			if end > start && !yield(int32(group), b.grouped[start:end]) {
				return
			}
			start = end
		}
	}
}

// regroup is a counting sort of ids into grouped. It leaves each group's end in starts.
func (b *backlog) regroup(groups int) {
	b.starts, b.grouped = column.Sized(b.starts, groups), column.Sized(b.grouped, len(b.ids))
	starts, grouped := b.starts, b.grouped
	clear(starts)
	var at int32
	for _, s := range b.spans {
		starts[s.group], at = starts[s.group]+s.end-at, s.end
	}
	at = 0
	for group, count := range starts {
		starts[group], at = at, at+count
	}
	at = 0
	for _, s := range b.spans {
		if s.end-at == 1 {
			grouped[starts[s.group]] = b.ids[at]
		} else {
			copy(grouped[starts[s.group]:], b.ids[at:s.end])
		}
		starts[s.group], at = starts[s.group]+s.end-at, s.end
	}
}

// bitsFor returns a cleared bitset with room for the ids. The caller clears it again.
func (b *backlog) bitsFor(ids []uint32) []uint64 {
	var top uint32
	for _, id := range ids {
		top |= id
	}
	b.seen = grown(b.seen, int(top/64)+1)
	return b.seen[:top/64+1]
}

// countDistinct counts the different ids other than zero.
func (b *backlog) countDistinct(ids []uint32) int64 {
	if len(ids) <= maxHashedIDs {
		return b.countFew(ids)
	}
	seen := b.bitsFor(ids)
	seen[0] = 1
	var repeats uint64
	for _, id := range ids {
		word := seen[id/64]
		repeats += word >> (id % 64) & 1
		seen[id/64] = word | 1<<(id%64)
	}
	if len(ids) > len(seen)/4 {
		clear(seen)
	} else {
		seen[0] = 0
		for _, id := range ids {
			seen[id/64] = 0
		}
	}
	return int64(len(ids)) - int64(repeats)
}

// maxHashedIDs is the most that countFew takes. Among millions of ids, each of a few is a cache miss in the bitset.
const maxHashedIDs = 1 << 10

// countFew is countDistinct on a hash table that stays in the processor's first cache.
func (b *backlog) countFew(ids []uint32) (count int64) {
	width := bits.Len(uint(len(ids))) + 2
	b.table = column.Sized(b.table, 1<<width)
	table := b.table
	clear(table)
	for _, id := range ids {
		at := int(id * 0x9e3779b1 >> (32 - width))
		for table[at] != 0 && table[at] != id {
			at = (at + 1) & (len(table) - 1)
		}
		if table[at] != id {
			table[at] = id
			count++
		}
	}
	return count
}

// withoutRepeats keeps, in place, the first of each id other than zero.
func (b *backlog) withoutRepeats(ids []uint32) []uint32 {
	seen, kept := b.bitsFor(ids), 0
	seen[0] = 1
	for _, id := range ids {
		word := seen[id/64]
		ids[kept], seen[id/64] = id, word|1<<(id%64)
		kept += int(^word >> (id % 64) & 1)
	}
	seen[0] = 0
	for _, id := range ids[:kept] {
		seen[id/64] = 0
	}
	return ids[:kept]
}

// ascending lists a set's ids, in dst's memory if they fit.
func (b *backlog) ascending(s *idSet, dst []uint32) []uint32 {
	dst = slices.AppendSeq(slices.Grow(dst[:0], int(s.count)), s.all)
	if s.dense {
		return dst
	}
	b.words = column.Sized(b.words, len(dst))
	for i, id := range dst {
		b.words[i] = uint64(id) << 32
	}
	b.sorter.Sort(b.words)
	for i, word := range b.words {
		dst[i] = uint32(word >> 32)
	}
	return dst
}
