package dictionary

import (
	"slices"
	"sort"

	"livecube/rollup/pages"
)

const (
	leafEntries = 512
	// Each entry sets eight bits in one block of the filter, two in each of its
	// words. About one absent value in 1,000 then reads a leaf in vain.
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

func filterBitsOf(g digest) (bits filterBits) {
	mixed := uint64(g) * 0x9e3779b97f4a7c15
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

// newSegment takes entries that are in order of hash. It reads their values for the rest of their digests.
func (d *Dictionary) newSegment(entries []entry) (*segment, error) {
	s := &segment{SavedSegment: SavedSegment{Page: d.indexPage, Entries: len(entries)}}
	first, last := uint32(entries[0]), uint32(entries[0])
	for _, e := range entries {
		first, last = min(first, uint32(e)), max(last, uint32(e))
	}
	root := make([]byte, s.filterBytes(), s.filterBytes()+4*s.leafCount())
	err := d.eachDigest(first, last+1, false, func(digests []digest, _ []uint32) {
		for _, g := range digests {
			bits := filterBitsOf(g)
			bits.setIn(s.blockOf(root, g.hash()))
		}
	})
	if err != nil {
		return nil, err
	}

	d.indexPage += uint32(1 + s.leafCount())
	for part := range slices.Chunk(entries, leafEntries) {
		leaf := make([]byte, 0, 8*len(part))
		for _, e := range part {
			leaf = le.AppendUint64(leaf, e)
		}
		root = le.AppendUint32(root, uint32(part[len(part)-1]>>32))
		s.leaves = append(s.leaves, d.newPage(pages.ValueIndex, s.Page+1+uint32(len(s.leaves)), leaf))
	}
	s.root = d.newPage(pages.ValueIndex, s.Page, root)
	return s, nil
}

func (d *Dictionary) openSegment(saved SavedSegment) *segment {
	s := &segment{SavedSegment: saved, root: pages.Stored(pages.ValueIndex, d.pageID(saved.Page))}
	for i := range uint32(saved.leafCount()) {
		s.leaves = append(s.leaves, pages.Stored(pages.ValueIndex, d.pageID(saved.Page+1+i)))
	}
	return s
}

func (d *Dictionary) findCold(segments []*segment, g digest, key []byte) (uint32, error) {
	for _, s := range slices.Backward(segments) {
		if id, err := d.findIn(s, g, key); id != Null || err != nil {
			return id, err
		}
	}
	return Null, nil
}

func (d *Dictionary) findIn(s *segment, g digest, key []byte) (uint32, error) {
	root, err := d.pager.Load(s.root)
	if err != nil {
		return Null, err
	}
	h := g.hash()
	if bits := filterBitsOf(g); !bits.areIn(s.blockOf(root, h)) {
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
