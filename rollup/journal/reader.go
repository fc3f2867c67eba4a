package journal

import (
	"errors"
	"slices"
	"sort"

	"livecube/rollup/batch"
	"livecube/rollup/pages"
)

// Reader finds rows by number, saved or not, and decodes only the fields that
// are asked for. It belongs to one goroutine.
type Reader struct {
	// The page in hand has the rows from First up to End.
	First, End int64

	store   pages.Store
	unsaved []numbered
	data    []byte
	parts   parts
	batch   *batch.Batch
	decoded []bool // by field
}

// Reader returns a reader of all that has been appended. The store may be nil.
func (j *Journal) Reader(store pages.Store) *Reader {
	r := &Reader{store: store, batch: batch.New(&j.stream.Source), decoded: make([]bool, len(j.stream.Fields))}
	if saving := j.saving.Load(); saving != nil {
		r.unsaved = slices.Clone(*saving)
	}
	r.unsaved = append(r.unsaved, j.pages...)
	if rows := int64(j.gathered.Rows()); rows > 0 {
		r.unsaved = append(r.unsaved, numbered{j.Encode(j.gathered), j.firstRow + rows})
	}
	return r
}

// TurnTo takes in hand the page that has a row, or, if that has expired, the next.
// It reports false if there is none.
func (r *Reader) TurnTo(row int64) (found bool, err error) {
	page, end, err := r.find(row)
	if page == nil || err != nil {
		return false, err
	}
	r.parts = split(page, r.batch, r.parts.texts)
	r.First, r.End = end-int64(r.parts.rows.Rows()), end
	r.batch.Reset()
	clear(r.decoded)
	return true, nil
}

func (r *Reader) find(row int64) (page []byte, end int64, err error) {
	at := sort.Search(len(r.unsaved), func(i int) bool { return r.unsaved[i].end > row })
	if at < len(r.unsaved) {
		if page, end = r.unsaved[at].data, r.unsaved[at].end; end-r.unsaved[at].rows <= row {
			return page, end, nil
		}
	}
	if r.store == nil {
		return page, end, nil
	}
	err = r.store.Scan(pages.Journal.Key(uint64(row)+1), pages.Journal.End(), func(key, stored []byte) error {
		r.data = append(r.data[:0], stored...)
		page, end = r.data, int64(pages.Number(key, 0))
		return errEnough
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return page, end, err
}

// Column returns a field of the page in hand.
func (r *Reader) Column(field int) (c *batch.Column, err error) {
	if c = &r.batch.Columns[field]; !r.decoded[field] {
		r.decoded[field], err = true, r.parts.decodeColumn(field, c)
	}
	return c, err
}

// Origin returns where a row of the page in hand came from.
func (r *Reader) Origin(row int64) (batch.Origin, error) {
	if len(r.batch.Changes) == 0 {
		if err := r.parts.decodeChanges(r.batch); err != nil {
			return batch.Origin{}, err
		}
	}
	changes := r.batch.Changes
	return changes[sort.Search(len(changes), func(i int) bool { return r.First+int64(changes[i].End) > row })].Origin, nil
}
