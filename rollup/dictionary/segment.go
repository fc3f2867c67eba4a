package dictionary

import (
	"slices"
	"sort"

	"livecube/rollup/pages"
)

const (
	leafEntries = 512
	// Each entry sets eight bits in one block of the filter, two in each of its
	// words. About one absent value in 700 then reads a leaf in vain.
	filterBlockBytes      = 32
	entriesPerFilterBlock = 16
)

// segment is entries that left the hot table, sorted by hash. Its root page
// holds a Bloom filter and then the last hash of each leaf.
type segment struct {
	SavedSegment
	root   *pages.Page
	leaves []*pages.Page
}

// SavedSegment locates a segment: its root page, which its leaves follow.
type SavedSegment struct {
	Page    uint32 `json:"page"`
	Entries int    `json:"entries"`
}

func (s SavedSegment) leafCount() int    { return (s.Entries + leafEntries - 1) / leafEntries }
func (s SavedSegment) filterBlocks() int { return s.Entries/entriesPerFilterBlock + 1 }
func (s SavedSegment) filterBytes() int  { return filterBlockBytes * s.filterBlocks() }

// blockOf returns the block of the filter that a hash belongs to.
func (s SavedSegment) blockOf(root []byte, h uint32) *[filterBlockBytes]byte {
	return (*[filterBlockBytes]byte)(root[filterBlockBytes*(uint64(h)*uint64(s.filterBlocks())>>32):])
}

// filterBits is a hash's bits in each word of its block.
type filterBits [filterBlockBytes / 8]uint64

func filterBitsOf(h uint32) (bits filterBits) {
	mixed := uint64(h) * 0x9e3779b97f4a7c15
	for i := range bits {
		bits[i] = 1<<(mixed>>59) | 1<<(32+mixed>>54&31)
		mixed <<= 10
	}
	return bits
}

func (bits *filterBits) setIn(block *[filterBlockBytes]byte) {
	for i, word := range bits {
		le.PutUint64(block[8*i:], le.Uint64(block[8*i:])|word)
	}
}

func (bits *filterBits) areIn(block *[filterBlockBytes]byte) bool {
	return bits[0]&^le.Uint64(block[:])|bits[1]&^le.Uint64(block[8:])|bits[2]&^le.Uint64(block[16:])|bits[3]&^le.Uint64(block[24:]) == 0
}

// newSegment takes entries that are in order of hash.
func (d *Dictionary) newSegment(entries []entry) *segment {
	s := &segment{SavedSegment: SavedSegment{Page: d.indexPage, Entries: len(entries)}}
	d.indexPage += uint32(1 + s.leafCount())

	root := make([]byte, s.filterBytes(), s.filterBytes()+4*s.leafCount())
	for part := range slices.Chunk(entries, leafEntries) {
		leaf := make([]byte, 0, 8*len(part))
		for _, e := range part {
			leaf = le.AppendUint64(leaf, e)
			bits := filterBitsOf(uint32(e >> 32))
			bits.setIn(s.blockOf(root, uint32(e>>32)))
		}
		root = le.AppendUint32(root, uint32(part[len(part)-1]>>32))
		s.leaves = append(s.leaves, d.newPage(pages.ValueIndex, s.Page+1+uint32(len(s.leaves)), leaf))
	}
	s.root = d.newPage(pages.ValueIndex, s.Page, root)
	return s
}

func (d *Dictionary) openSegment(saved SavedSegment) *segment {
	s := &segment{SavedSegment: saved, root: pages.Stored(pages.ValueIndex, d.pageID(saved.Page))}
	for i := range uint32(saved.leafCount()) {
		s.leaves = append(s.leaves, pages.Stored(pages.ValueIndex, d.pageID(saved.Page+1+i)))
	}
	return s
}

// siftCold narrows the segments that may have each miss. It asks one filter
// about all of them at a time, so that their cache misses overlap.
func (d *Dictionary) siftCold(missed []miss) error {
	if len(missed) == 0 || len(d.segments) == 0 {
		return nil
	}
	var bits [chunkRows]filterBits
	for i, m := range missed {
		bits[i] = filterBitsOf(m.hash)
	}
	for n, s := range d.segments {
		root, err := d.pager.Load(s.root)
		if err != nil {
			return err
		}
		saved := s.SavedSegment
		for i := range missed {
			if m := &missed[i]; bits[i].areIn(saved.blockOf(root, m.hash)) {
				if m.newest == 0 {
					m.oldest = int32(n)
				}
				m.newest = int32(n + 1)
			}
		}
	}
	return nil
}

func (d *Dictionary) findCold(segments []*segment, h uint32, key []byte) (uint32, error) {
	for _, s := range slices.Backward(segments) {
		if id, err := d.findIn(s, h, key); id != Null || err != nil {
			return id, err
		}
	}
	return Null, nil
}

func (d *Dictionary) findIn(s *segment, h uint32, key []byte) (uint32, error) {
	root, err := d.pager.Load(s.root)
	if err != nil {
		return Null, err
	}
	if bits := filterBitsOf(h); !bits.areIn(s.blockOf(root, h)) {
		return Null, nil
	}
	lasts := root[s.filterBytes():]
	first := sort.Search(len(s.leaves), func(i int) bool { return le.Uint32(lasts[4*i:]) >= h })
	for _, page := range s.leaves[first:] {
		leaf, err := d.pager.Load(page)
		if err != nil {
			return Null, err
		}
		at := 8 * sort.Search(len(leaf)/8, func(i int) bool { return le.Uint64(leaf[8*i:]) >= entryOf(h, 0) })
		for ; at < len(leaf); at += 8 {
			e := le.Uint64(leaf[at:])
			if uint32(e>>32) != h {
				return Null, nil
			}
			if same, err := d.holds(uint32(e), key); same || err != nil {
				return uint32(e), err
			}
		}
	}
	return Null, nil
}
