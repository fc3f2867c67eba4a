package rollup

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math/bits"
	"slices"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/value"
)

// sharedSeries returns, by slice, the names of its series that others have too, and
// takes back the results that any one slice gave for those.
func (g *gathering) sharedSeries() (shared [][]byte, err error) {
	shared = make([][]byte, g.env.Slices.Count())
	var name []byte
	for number, m := range g.merged {
		named := make([]bool, len(m.slicesOf))
		tuple := make([]int64, len(m.groups))
		for group := int32(0); int(group) < m.groups.len() && len(m.slicesOf) > 0; group++ {
			m.groups.tuple(group, tuple)
			keys := tuple[len(tuple)-len(m.series):]
			series := m.series.add(keys)
			having := m.slicesOf[series]
			if bits.OnesCount64(having) < 2 {
				continue
			}
			if copy(m.results.of(group), m.ofNothing); named[series] {
				continue
			}
			if name, err = m.appendKeys(appendCount(name[:0], number), keys); err != nil {
				return nil, err
			}
			for named[series] = true; having != 0; having &= having - 1 {
				slice := bits.TrailingZeros64(having)
				shared[slice] = appendBytes(shared[slice], name)
			}
		}
	}
	return shared, nil
}

// maxShares bounds the rounds that the values of shared sets may come in. Each is a scan.
const maxShares = 64

// mergeShared finishes the series that are in several slices. Counts of
// distinct values add up over any division of the values, so if those are too
// many to hold they come a share at a time. Quantiles do not.
func (g *gathering) mergeShared() error {
	first := g.merged[0].sheet
	isQuantile := func(slot int) bool { return first.of[slot].Func == schemas.QuantileOf }
	// Where the groups themselves take much of the memory, it is better to have fewer of those.
	divisible := g.env.InPieces && g.peakBytes < g.env.MaxBytes/2 && !slices.ContainsFunc(first.fromSets, isQuantile)
	for shares := uint64(1); ; shares *= 4 {
		shared, err := g.sharedSeries()
		if err != nil || !slices.ContainsFunc(shared, func(names []byte) bool { return names != nil }) {
			return err
		}
		for share := uint64(0); share < shares && err == nil; share++ {
			g.need.Share, g.need.Shares = share, shares
			err = g.mergeSets(shared)
		}
		if !divisible || shares == maxShares || !NeedsMoreMemory(err) {
			return err
		}
	}
}

// matchBytes is about what the front needs for each value that it matches.
const matchBytes = 48

// setMerge unites the slices' sets by value. It never decodes one: equal bytes are equal values.
type setMerge struct {
	*gathering
	sheets []*sheet
	held   int64 // bytes beside the sheets
}

// setPart is what a setWriter wrote.
type setPart struct {
	sheets, members partReader
	ids             []uint32 // by the part's number of a value; equal in all parts for equal values
}

// mergeSets asks for the sets of shared series, and adds what they give to the results.
func (g *gathering) mergeSets(shared [][]byte) error {
	needs := make([]*Need, len(shared))
	for slice, names := range shared {
		if names != nil {
			needs[slice] = new(g.complete(g.need))
			needs[slice].Shared = names
		}
	}
	parts, err := g.env.Slices.Ask(g.ctx, needs)
	if err != nil {
		return err
	}
	m := &setMerge{gathering: g, sheets: g.newSheets()}
	matched, err := m.match(parts)
	if err != nil {
		return err
	}
	for i := range matched {
		if err := m.readPart(&matched[i]); err != nil {
			return err
		}
	}
	for i, s := range m.sheets {
		if err := m.addResults(s, g.merged[i]); err != nil {
			return err
		}
	}
	return nil
}

// match gives ids to the values of all the parts.
func (m *setMerge) match(parts [][]byte) (matched []setPart, err error) {
	var counts []int
	var tables []partReader
	var all int
	for _, part := range parts {
		if part == nil {
			continue
		}
		r := partReader{rest: part}
		sheets, count := partReader{rest: r.bytes()}, 0
		tables = append(tables, r)
		for size := r.count(len(r.rest)); size > 0; size = r.count(len(r.rest)) {
			r.take(size - 1)
			count++
		}
		matched, counts = append(matched, setPart{sheets: sheets, members: r}), append(counts, count)
		all, m.held = all+count, m.held+int64(len(part)+count*matchBytes)
	}
	if err := m.checkSets(); err != nil {
		return nil, err
	}
	values := make([][]byte, 0, all)
	for i, r := range tables {
		for range counts[i] {
			values = append(values, r.take(r.count(len(r.rest))-1))
		}
	}
	ids := numberEqual(values)
	for i, count := range counts {
		matched[i].ids, ids = ids[:count], ids[count:]
	}
	return matched, nil
}

// numberEqual gives values ids from 1, the same just where they are equal. It
// sorts their hashes, since a table of millions would miss the cache for each.
func numberEqual(values [][]byte) []uint32 {
	seed, hashed, ids := maphash.MakeSeed(), make([]uint64, len(values)), make([]uint32, len(values))
	for i, v := range values {
		hashed[i], ids[i] = maphash.Bytes(seed, v)<<32|uint64(i), uint32(i+1)
	}
	new(column.Sorter).Sort(hashed)
	for i, word := range hashed {
		for j := i - 1; j >= 0 && hashed[j]>>32 == word>>32; j-- {
			if own, other := uint32(word), uint32(hashed[j]); bytes.Equal(values[own], values[other]) {
				ids[own] = ids[other]
				break
			}
		}
	}
	return ids
}

func (m *setMerge) readPart(p *setPart) error {
	for _, whole := range m.sheets {
		for _, s := range whole.withPast() {
			for n, tuples := m.readKeys(&p.sheets, s); n > 0; n, tuples = m.readKeys(&p.sheets, s) {
				if err := m.readChunk(p, s, m.place(s, n, tuples)); err != nil {
					return err
				}
			}
		}
	}
	return cmp.Or(p.sheets.end(), p.members.end())
}

func (m *setMerge) readChunk(p *setPart, s *sheet, groups []int32) error {
	s.present = append(s.present, groups...)
	values := &m.vectors[0]
	for _, c := range s.sets {
		for _, group := range groups {
			if c.identify == nil {
				p.sheets.vector(p.sheets.count(len(p.sheets.rest)), values)
			} else if err := p.readSet(values); err != nil {
				return err
			}
			c.Add(aggregate.Groups{All: group, Len: len(values.Values)}, values)
			if len(values.Values) >= chunkRows && m.checkSets() != nil {
				return m.checkSets()
			}
		}
	}
	return m.checkSets()
}

func (p *setPart) readSet(ids *column.Vector) error {
	ids.Reset()
	for range p.sheets.count(len(p.ids)) {
		ids.Values = append(ids.Values, int64(p.ids[p.members.count(len(p.ids)-1)]))
	}
	if p.members.damaged {
		return errDamagedPart
	}
	return nil
}

func (m *setMerge) checkSets() error {
	held := m.held
	for _, whole := range m.sheets {
		for _, s := range whole.withPast() {
			held += s.bytes()
		}
	}
	return m.checkLimits(held)
}

func (m *setMerge) addResults(s *sheet, into *mergedSheet) error {
	for _, each := range s.withPast() {
		each.grow() // with no bucket, the two share their groups
	}
	s.present = distinctGroups(s.present, s.groups.len())
	row, tuple := make([]value.Value, len(s.of)), make([]int64, len(s.groups))
	for _, group := range s.present {
		if err := s.finish(group, row); err != nil {
			return err
		}
		s.groups.tuple(group, tuple)
		known := into.groups.len()
		results := into.results.of(into.groups.add(tuple))
		if into.groups.len() > known {
			return errDamagedPart
		}
		for i, slot := range s.fromSets {
			if s.of[slot].Func != schemas.QuantileOf {
				row[slot] = value.OfInt(row[slot].Word() + results[i].Word())
			}
			results[i] = row[slot]
		}
	}
	return nil
}

// distinctGroups drops the repeats from a list of groups.
func distinctGroups(groups []int32, all int) []int32 {
	seen, kept := make([]bool, all), groups[:0]
	for _, group := range groups {
		if !seen[group] {
			seen[group], kept = true, append(kept, group)
		}
	}
	return kept
}
