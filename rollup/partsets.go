package rollup

import (
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
)

// memberBytes is about what a slice needs for each member of the sets that it sends.
const memberBytes = 24

// setWriter writes the sets of shared series. First come the sheets, with the
// size of each set; then each value, once; and then each member as the number of its value.
type setWriter struct {
	*partWriter
	spaces  map[int]*idSpace
	members int // so far

	ids   []uint32
	value []byte
}

// idSpace is the members whose ids are of one dictionary.
type idSpace struct {
	identify func(dst []byte, id int64) ([]byte, error)
	members  []uint64 // the id, above the member's place among all
}

func (w *setWriter) write(sheets []*sheet) error {
	shared := map[string]bool{}
	for r := (partReader{rest: w.need.Shared}); len(r.rest) > 0; {
		shared[string(r.bytes())] = true
	}
	w.spaces = map[int]*idSpace{}
	for i, whole := range sheets {
		for _, s := range whole.withPast() {
			groups, err := s.groupsIn(shared, i, whole.seriesKeys())
			if err == nil {
				err = w.writeChunks(s, groups, w.writeSets)
			}
			if err != nil {
				return err
			}
		}
	}
	w.out = appendBytes(nil, w.out)
	return w.writeMembers()
}

// groupsIn lists the groups of some series, each named by its sheet's number and its keys.
func (s *sheet) groupsIn(series map[string]bool, number, keys int) (groups []int32, err error) {
	tuple := make([]int64, len(s.groups))
	var name []byte
	for _, group := range s.present {
		s.groups.tuple(group, tuple)
		if name, err = s.appendKeys(appendCount(name[:0], number), tuple[len(tuple)-keys:]); err != nil {
			return nil, err
		}
		if series[string(name)] {
			groups = append(groups, group)
		}
	}
	return groups, nil
}

func (w *setWriter) writeSets(s *sheet, groups []int32) error {
	for _, c := range s.sets {
		for _, group := range groups {
			if quantile, ok := c.accumulator.(*aggregate.Quantile); ok {
				values := &w.vectors[0]
				quantile.Values(group, values)
				w.out = appendVector(appendCount(w.out, len(values.Values)), values)
			} else if err := w.writeSet(c, group); err != nil {
				return err
			}
		}
		if err := w.checkLimits(); err != nil {
			return err
		}
	}
	return nil
}

func (w *setWriter) writeSet(c sheetColumn, group int32) (err error) {
	space, before := w.spaces[c.space], w.members
	if space == nil {
		space = &idSpace{identify: c.identify}
		w.spaces[c.space] = space
	}
	w.ids = aggregate.SetOf(c.accumulator.(aggregate.Accumulator), group).IDs(w.ids)
	for _, id := range w.ids {
		if w.need.Shares > 1 {
			if w.value, err = c.identify(w.value[:0], int64(id)); err != nil {
				return err
			}
			if xxhash.Sum64(w.value)%w.need.Shares != w.need.Share {
				continue
			}
		}
		if w.maxBytes > 0 && int64(w.members)*memberBytes > w.maxBytes {
			return errTooMuchMemory(w.maxBytes)
		}
		space.members = append(space.members, uint64(id)<<32|uint64(w.members))
		w.members++
	}
	w.out = appendCount(w.out, w.members-before)
	return nil
}

// writeMembers goes by id, which brings repeats together and reads each page of a dictionary once.
func (w *setWriter) writeMembers() (err error) {
	var sorter column.Sorter
	var values int
	numbers := make([]int32, w.members)
	for _, number := range slices.Sorted(maps.Keys(w.spaces)) {
		space := w.spaces[number]
		sorter.Sort(space.members)
		for i, member := range space.members {
			if i == 0 || member>>32 != space.members[i-1]>>32 {
				if w.value, err = space.identify(w.value[:0], int64(member>>32)); err != nil {
					return err
				}
				w.out, values = append(appendCount(w.out, len(w.value)+1), w.value...), values+1
				if values%chunkRows == 0 && w.checkLimits() != nil {
					return w.checkLimits()
				}
			}
			numbers[uint32(member)] = int32(values - 1)
		}
	}
	w.out = appendCount(w.out, 0)
	for _, number := range numbers {
		w.out = appendCount(w.out, int(number))
	}
	return w.checkLimits()
}
