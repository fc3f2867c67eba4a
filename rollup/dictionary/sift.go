package dictionary

import "livecube/rollup/column"

// lookups is the working memory of one call of Intern.
type lookups struct {
	digests []digest
	missed  [chunkRows]int32

	sifted int     // segments; any later ones were made during the call
	spans  []span  // by hash: those of the sifted segments that can have it
	order  []entry // the top of each hash, over its place
	probes []probe
	sorter column.Sorter
}

type span struct{ from, to int32 }

type probe struct {
	bits        filterBits
	hash, place uint32
}

// orderBits of a hash tell which few kilobytes of a filter it falls in.
const orderBits = 11

// sift asks each segment's filter about all the hashes. It goes in their order,
// which is the filter's: at random, nearly every probe would miss the TLB.
// It needs no lock, since only its caller changes the segments.
func (d *Dictionary) sift(l *lookups) error {
	if l.sifted = len(d.segments); l.sifted == 0 {
		return nil
	}
	n := len(l.digests)
	l.order, l.probes, l.spans = column.Sized(l.order, n), column.Sized(l.probes, n), column.Sized(l.spans, n)
	clear(l.spans)
	for place, g := range l.digests {
		l.order[place] = entryOf(g.hash()>>(32-orderBits), uint32(place))
	}
	l.sorter.Sort(l.order)
	for i, e := range l.order {
		g := l.digests[uint32(e)]
		l.probes[i] = probe{filterBitsOf(g), g.hash(), uint32(e)}
	}
	for number, s := range d.segments {
		root, err := d.pager.Load(s.root)
		if err != nil {
			return err
		}
		saved := s.SavedSegment
		for i := range l.probes {
			if p := &l.probes[i]; p.bits.areIn(saved.blockOf(root, p.hash)) {
				found := &l.spans[p.place]
				if found.to == 0 {
					found.from = int32(number)
				}
				found.to = int32(number + 1)
			}
		}
	}
	return nil
}

// suspects returns those of the segments that can have the hash at a place.
func (l *lookups) suspects(segments []*segment, place int) []*segment {
	if l.sifted == 0 || len(segments) > l.sifted {
		return segments
	}
	return segments[l.spans[place].from:l.spans[place].to]
}
