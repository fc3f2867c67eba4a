package dictionary

import (
	"encoding/binary"
	"math"
	"slices"

	"livecube/rollup/pages"
)

// pageValues is small so that reading one cold value costs little.
const pageValues = 256

var le = binary.LittleEndian

// valueList is a page of values in the making. Its text is only appended to,
// so readers may keep slices of it.
type valueList struct {
	text []byte
	ends []uint32
}

func (l *valueList) add(key []byte) {
	l.text = append(l.text, key...)
	l.ends = append(l.ends, uint32(len(l.text)))
}

func (l *valueList) at(i uint32) []byte {
	if i == 0 {
		return l.text[:l.ends[0]]
	}
	return l.text[l.ends[i-1]:l.ends[i]]
}

// encode writes pageValues+1 offsets and then the text. The offsets take 16
// bits where the page is short enough, and otherwise 32.
func (l *valueList) encode() []byte {
	width := 2
	if (pageValues+1)*width+len(l.text) > math.MaxUint16 {
		width = 4
	}
	start := (pageValues + 1) * width
	page := make([]byte, 0, start+len(l.text))
	offset := start
	for i := range pageValues + 1 {
		if width == 2 {
			page = le.AppendUint16(page, uint16(offset))
		} else {
			page = le.AppendUint32(page, uint32(offset))
		}
		if i < len(l.ends) {
			offset = start + int(l.ends[i])
		}
	}
	return append(page, l.text...)
}

func valueAt(page []byte, i uint32) []byte {
	if len(page) <= math.MaxUint16 {
		both := le.Uint32(page[2*i:])
		return page[uint16(both) : both>>16]
	}
	return page[le.Uint32(page[4*i:]):le.Uint32(page[4*i+4:])]
}

func (d *Dictionary) pageID(page uint32) uint64 { return uint64(d.number)<<32 | uint64(page) }

func (d *Dictionary) add(key []byte) uint32 {
	d.tail.add(key)
	d.count++
	d.tailChanged = true
	if len(d.tail.ends) == pageValues {
		page := d.newPage(pages.Values, uint32(len(d.full)), d.tail.encode())
		d.full = append(d.full, page)
		d.tail = valueList{text: make([]byte, 0, len(d.tail.text)), ends: d.tail.ends[:0]}
	}
	return d.count - 1
}

// residentPage returns the full page that has an id if that takes no I/O, and otherwise nil.
func (d *Dictionary) residentPage(id uint32) []byte {
	if n := int(id / pageValues); n < len(d.full) && d.full[n] != nil {
		return d.full[n].Resident()
	}
	return nil
}

// key returns an id's key, which is blank if it was swept.
func (d *Dictionary) key(id uint32) ([]byte, error) {
	n := int(id / pageValues)
	if n == len(d.full) {
		return d.tail.at(id % pageValues), nil
	}
	if d.full[n] == nil {
		return nil, nil
	}
	data, err := d.pager.Load(d.full[n])
	if err != nil {
		return nil, err
	}
	return valueAt(data, id%pageValues), nil
}

// eachDigest visits the values in [from, to) that were not swept, a page at a
// time and in any order. The pages that are not in memory come from one scan,
// which is much faster than loading each; with keep, they go to the cache.
func (d *Dictionary) eachDigest(from, to uint32, keep bool, visit func([]digest, []uint32)) error {
	digests, ids := make([]digest, 0, pageValues), make([]uint32, 0, pageValues)
	take := func(n uint32, page []byte) {
		digests, ids = digests[:0], ids[:0]
		for id := max(from, n*pageValues); id < to && id/pageValues == n; id++ {
			if key := valueAt(page, id%pageValues); len(key) > 0 {
				digests, ids = append(digests, digestOf(key)), append(ids, id)
			}
		}
		visit(digests, ids)
	}

	absent := map[uint32]bool{}
	var firstAbsent, endAbsent uint32
	for n := from / pageValues; from < to && n <= (to-1)/pageValues; n++ {
		if page := d.residentPage(n * pageValues); page != nil {
			take(n, page)
		} else if int(n) == len(d.full) {
			take(n, d.tail.encode())
		} else if d.full[n] != nil {
			if len(absent) == 0 {
				firstAbsent = n
			}
			absent[n], endAbsent = true, n+1
		}
	}
	if len(absent) == 0 {
		return nil
	}
	err := d.pager.Store.Scan(pages.Values.Key(d.pageID(firstAbsent)), pages.Values.Key(d.pageID(endAbsent)), func(key, page []byte) error {
		if n := uint32(pages.Number(key, 0)); absent[n] {
			delete(absent, n)
			if take(n, page); keep {
				d.pager.Keep(d.full[n], slices.Clone(page))
			}
		}
		return nil
	})
	if err == nil && len(absent) > 0 {
		return pages.Damaged("dictionary %d lacks %d of its pages", d.number, len(absent))
	}
	return err
}
