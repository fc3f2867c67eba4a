package rollup

import (
	"math/bits"
	"slices"

	"livecube/rollup/aggregate"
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
				shared[slice] = append(appendCount(shared[slice], len(name)), name...)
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
		if g.replyBytes = 0; !divisible || shares == maxShares || !NeedsMoreMemory(err) {
			return err
		}
	}
}

// memberBytes is about what numbering a value takes, beside its own bytes.
const memberBytes = 56

// setMerge unites the slices' sets by value. It never decodes one: equal bytes are equal values.
type setMerge struct {
	*gathering
	sheets []*sheet
	idOf   map[string]int64 // from 1
	held   int64            // bytes that idOf keeps

	part string  // being read; idOf has pieces of it
	ids  []int64 // by the part's numbers, less one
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
	m := &setMerge{gathering: g, sheets: g.newSheets(), idOf: map[string]int64{}}
	if err := g.eachPart(parts, func(_ int, r *partReader) error { return m.readPart(r) }); err != nil {
		return err
	}
	for i, s := range m.sheets {
		if err := m.addResults(s, g.merged[i]); err != nil {
			return err
		}
	}
	return nil
}

func (m *setMerge) readPart(r *partReader) error {
	m.part, m.ids, m.held = string(r.rest), m.ids[:0], m.held+int64(len(r.rest))
	for _, whole := range m.sheets {
		for _, s := range whole.withPast() {
			for n, tuples := m.readKeys(r, s); n > 0; n, tuples = m.readKeys(r, s) {
				if err := m.readChunk(r, s, m.place(s, n, tuples)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (m *setMerge) readChunk(r *partReader, s *sheet, groups []int32) error {
	s.present = append(s.present, groups...)
	values := &m.vectors[0]
	for _, c := range s.sets {
		for _, group := range groups {
			if c.resolve == nil {
				r.vector(r.count(len(r.rest)), values)
				c.Add(aggregate.Groups{All: group, Len: len(values.Values)}, values)
			} else if err := m.readSet(r, c, group); err != nil {
				return err
			}
		}
	}
	return m.checkSets()
}

func (m *setMerge) readSet(r *partReader, c sheetColumn, group int32) error {
	members := &m.vectors[0]
	for {
		members.Reset()
		for len(members.Values) < chunkRows {
			number := r.count(len(m.ids) + 1)
			if number == 0 {
				break
			}
			if number > len(m.ids) {
				m.ids = append(m.ids, m.readValue(r))
			}
			members.Values = append(members.Values, m.ids[number-1])
		}
		if c.Add(aggregate.Groups{All: group, Len: len(members.Values)}, members); len(members.Values) < chunkRows {
			return nil
		}
		if err := m.checkSets(); err != nil {
			return err
		}
	}
}

func (m *setMerge) readValue(r *partReader) int64 {
	size := len(r.bytes())
	end := len(m.part) - len(r.rest)
	v := m.part[end-size : end]
	id, known := m.idOf[v]
	if !known {
		id = int64(len(m.idOf) + 1)
		m.idOf[v], m.held = id, m.held+memberBytes
	}
	return id
}

func (m *setMerge) checkSets() error {
	bytes := m.held + 8*int64(len(m.ids))
	for _, whole := range m.sheets {
		for _, s := range whole.withPast() {
			bytes += s.bytes()
		}
	}
	return m.checkLimits(bytes)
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
