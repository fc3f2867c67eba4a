package aggregate

import (
	"math/bits"
	"slices"
)

// idSet is a set of dictionary ids other than zero. Feeds hold millions of ids
// in these and add to them at random, so it is one piece of memory with no
// pointers, and an id costs one cache miss: a hash table of about five bytes an
// id or, where that is smaller, a bit for every id up to the greatest.
type idSet struct {
	words []uint32
	count uint32
	dense bool // words are bits; or else slots, probed in order, and zero if empty
}

func (s *idSet) isEmpty() bool { return s.count == 0 }

func (s *idSet) len() int64 { return int64(s.count) }

func (s *idSet) bytes() int64 { return 4 * int64(len(s.words)) }

// home is the word that has an id, or at which the search for it starts.
func (s *idSet) home(id uint32) int {
	if s.dense {
		return int(id / 32)
	}
	h := id * 0x9e3779b1
	return int(uint64((h^h>>15)*0x85ebca6b) * uint64(len(s.words)) >> 32)
}

func (s *idSet) next(slot int) int {
	if slot++; slot == len(s.words) {
		return 0
	}
	return slot
}

// find returns an id's slot, or else the empty one where it belongs.
func (s *idSet) find(id uint32) int {
	slot := s.home(id)
	for s.words[slot] != id && s.words[slot] != 0 {
		slot = s.next(slot)
	}
	return slot
}

func (s *idSet) has(id uint32) bool {
	if s.dense {
		return s.peek(id)>>(id%32)&1 != 0
	}
	return s.count > 0 && s.words[s.find(id)] == id
}

// peek reads an id's home. Peeking at many ids before adding them overlaps their cache misses.
func (s *idSet) peek(id uint32) uint32 {
	if at := s.home(id); at < len(s.words) {
		return s.words[at]
	}
	return 0
}

// fits reports whether there is room for so many more ids, up to a greatest.
func (s *idSet) fits(more int, top uint32) bool {
	if s.dense {
		return int(top/32) < len(s.words)
	}
	return (int(s.count)+more)*6 <= len(s.words)*5
}

// add reports whether the id is new.
func (s *idSet) add(id uint32) bool {
	if !s.fits(1, id) {
		s.reserve(1, id)
	}
	return s.put(id)
}

// put is add where there is room.
func (s *idSet) put(id uint32) bool {
	var isNew uint32
	if s.dense {
		word := &s.words[id/32]
		isNew, *word = ^*word>>(id%32)&1, *word|1<<(id%32)
	} else if slot := s.find(id); s.words[slot] == 0 {
		isNew, s.words[slot] = 1, id
	}
	s.count += isNew
	return isNew != 0
}

// reserve makes room for so many more ids, up to a greatest, and a fair share beyond.
func (s *idSet) reserve(more int, top uint32) {
	if s.fits(more, top) {
		return
	}
	old := *s
	if !old.dense && old.count > 0 {
		top = max(top, slices.Max(old.words))
	}
	// Bits come with an eighth to spare, since a dictionary keeps giving out greater ids.
	slots, bitWords := (int(old.count)+more)*3/2+2, int(top/32+top/256)+1
	words := slices.Grow([]uint32(nil), min(slots, bitWords))
	*s = idSet{words: words[:cap(words)], dense: bitWords <= slots}
	if old.dense && s.dense {
		copy(s.words, old.words)
		s.count = old.count
		return
	}
	for id := range old.all {
		s.put(id)
	}
}

// all yields the ids, in ascending order only if the set is dense.
func (s *idSet) all(yield func(uint32) bool) {
	for at, word := range s.words {
		if !s.dense {
			if word != 0 && !yield(word) {
				return
			}
			continue
		}
		for ; word != 0; word &= word - 1 {
			if !yield(uint32(32*at + bits.TrailingZeros32(word))) {
				return
			}
		}
	}
}

// addAll adds ids, and passes over zeros. It makes room as if all were new.
func (s *idSet) addAll(ids []uint32) {
	if len(ids) == 0 {
		return
	}
	s.reserve(len(ids), slices.Max(ids))
	for _, id := range ids {
		if id != 0 {
			s.put(id)
		}
	}
}

// addBits adds the ids that have a bit, of which zero must not be one.
func (s *idSet) addBits(marks []uint64) {
	more := 0
	for _, word := range marks {
		more += bits.OnesCount64(word)
	}
	if more == 0 {
		return
	}
	s.reserve(more, uint32(64*len(marks)-1))
	for at, word := range marks {
		if s.dense {
			low, high := &s.words[2*at], &s.words[2*at+1]
			s.count += uint32(bits.OnesCount64(word &^ (uint64(*high)<<32 | uint64(*low))))
			*low, *high = *low|uint32(word), *high|uint32(word>>32)
			continue
		}
		for ; word != 0; word &= word - 1 {
			s.put(uint32(64*at + bits.TrailingZeros64(word)))
		}
	}
}

func (s *idSet) remove(id uint32) {
	if !s.has(id) {
		return
	}
	if s.count--; s.dense {
		s.words[id/32] &^= 1 << (id % 32)
		return
	}
	// The ids after it may have passed over its slot, so they look for theirs again.
	slot := s.find(id)
	s.words[slot] = 0
	for slot = s.next(slot); s.words[slot] != 0; slot = s.next(slot) {
		moved := s.words[slot]
		s.words[slot] = 0
		s.words[s.find(moved)] = moved
	}
}
