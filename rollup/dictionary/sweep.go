package dictionary

import (
	"slices"

	"livecube/rollup/pages"
)

// sweepPages is how many pages of values one step of a sweep rewrites.
const sweepPages = 256

// Sweep removes the values that nothing uses any more. Ids are not reused, so
// a value that comes back gets a new one.
type Sweep struct {
	d        *Dictionary
	page     int
	segments []*segment
}

// StartSweep begins a sweep. From now on Intern marks what it returns; the
// caller marks every other id in use and then calls Step until it is done.
func (d *Dictionary) StartSweep() *Sweep {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Values on the last page, which is still growing, wait for the next sweep.
	d.marked = make([]uint64, len(d.full)*pageValues/64)
	return &Sweep{d: d, segments: slices.Clone(d.segments)}
}

func (d *Dictionary) mark(id uint32) {
	if int(id/64) < len(d.marked) {
		d.marked[id/64] |= 1 << (id % 64)
	}
}

func (d *Dictionary) inUse(id uint32) bool {
	return int(id/64) >= len(d.marked) || d.marked[id/64]>>(id%64)&1 != 0
}

// Mark keeps the values of ids.
func (s *Sweep) Mark(ids []int64) {
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	for _, id := range ids {
		s.d.mark(uint32(id))
	}
}

// Step does a bounded part of the work.
func (s *Sweep) Step() (done bool, err error) {
	d := s.d
	d.mu.Lock()
	defer d.mu.Unlock()
	// Values go first: once blank they cannot be marked again, so their index entries can follow.
	if last := len(d.marked) * 64 / pageValues; s.page < last {
		for end := min(s.page+sweepPages, last); s.page < end; s.page++ {
			if err := d.sweepPage(uint32(s.page)); err != nil {
				return false, err
			}
		}
		return false, nil
	}
	if len(s.segments) > 0 {
		if err := d.sweepSegment(s.segments[0]); err != nil {
			return false, err
		}
		s.segments = s.segments[1:]
		return false, nil
	}
	if d.warm {
		d.hot.refill(d.hot.used, d.inUse)
	}
	d.marked = nil
	return true, nil
}

func (d *Dictionary) sweepPage(n uint32) error {
	old := d.full[n]
	if old == nil {
		return nil
	}
	data, err := d.pager.Load(old)
	if err != nil {
		return err
	}
	var kept valueList
	changed := false
	for i := range uint32(pageValues) {
		key := valueAt(data, i)
		if len(key) > 0 && !d.inUse(n*pageValues+i) {
			key, changed = nil, true
		}
		kept.add(key)
	}
	switch {
	case len(kept.text) == 0:
		d.full[n] = nil
		d.swept.Add(n)
		d.dropped = append(d.dropped, old)
	case changed:
		d.full[n] = d.newPage(pages.Values, n, kept.encode())
		d.pager.Forget(old)
	}
	return nil
}

// sweepSegment rewrites a segment if most of it is dead.
func (d *Dictionary) sweepSegment(s *segment) error {
	var kept []entry
	for _, page := range s.leaves {
		leaf, err := d.pager.Load(page)
		if err != nil {
			return err
		}
		for ; len(leaf) > 0; leaf = leaf[8:] {
			if e := le.Uint64(leaf); d.inUse(uint32(e)) {
				kept = append(kept, e)
			}
		}
	}
	if len(kept) > s.Entries/2 {
		return nil
	}
	var smaller []*segment
	if len(kept) > 0 {
		rest, err := d.newSegment(kept)
		if err != nil {
			return err
		}
		smaller = append(smaller, rest)
	}
	at := slices.Index(d.segments, s)
	d.segments, d.dropped = slices.Replace(d.segments, at, at+1, smaller...), append(append(d.dropped, s.root), s.leaves...)
	return nil
}
