// Package journal keeps every change that a stream accepted, with all of its
// fields and its place in Kafka, so that cubes can be built again without Kafka.
//
// A Journal belongs to the goroutine that folds. Encode and Read are safe anywhere.
package journal

import (
	"context"
	"errors"
	"sync/atomic"

	"livecube/rollup/batch"
	"livecube/rollup/pages"
	"livecube/schemas"
)

// MinPageChanges is the size from which a batch is worth a page of its own.
// Smaller ones are gathered, since they would compress badly.
const MinPageChanges = 2048

// Journal is the part of a stream's journal that is not saved yet.
type Journal struct {
	stream   *schemas.Stream
	gathered *batch.Batch
	firstRow int64 // of gathered
	pages    []numbered
	unsaved  int64
	saving   atomic.Pointer[[]numbered] // until the store has them
	choices  struct {
		changes, stamps choice
		fields          []choice
	}
}

// numbered is a page with the number just past its last row. That is its key,
// so the first key above a row's number finds the row.
type numbered struct {
	*Page
	end int64
}

var errEnough = errors.New("enough")

// New returns a journal with nothing to save.
func New(stream *schemas.Stream) *Journal {
	j := &Journal{stream: stream, gathered: batch.New(&stream.Source)}
	j.choices.fields = make([]choice, len(stream.Fields))
	return j
}

// Append adds a batch whose rows are numbered from firstRow. If page is not
// nil, it is what Encode made of the batch.
func (j *Journal) Append(firstRow int64, b *batch.Batch, page *Page) {
	if page != nil {
		j.flush()
		j.put(firstRow, page)
		return
	}
	if len(j.gathered.Changes) == 0 {
		j.firstRow = firstRow
	}
	for change := range b.Changes {
		j.gathered.CopyChange(b, change)
	}
	if len(j.gathered.Changes) >= 4*MinPageChanges {
		j.flush()
	}
}

func (j *Journal) flush() {
	if len(j.gathered.Changes) > 0 {
		j.put(j.firstRow, j.Encode(j.gathered))
		j.gathered.Reset()
	}
}

func (j *Journal) put(firstRow int64, page *Page) {
	j.pages = append(j.pages, numbered{page, firstRow + page.rows})
	j.unsaved += int64(len(page.data))
}

// Unsaved is about how many bytes wait for Save.
func (j *Journal) Unsaved() int64 {
	bytes := j.unsaved
	for i := range j.gathered.Columns {
		bytes += int64(len(j.gathered.Columns[i].Text))
	}
	return bytes
}

// Save appends what changed to writes. Call done, anywhere, once they are committed.
func (j *Journal) Save(writes []pages.Write) (_ []pages.Write, done func()) {
	j.flush()
	for _, page := range j.pages {
		writes = append(writes,
			pages.Write{Key: pages.Journal.Key(uint64(page.end)), Value: page.data},
			pages.Write{Key: pages.JournalByAge.Key(uint64(page.newest), uint64(page.end)), Value: []byte{0}})
	}
	j.saving.Store(new(j.pages))
	j.pages, j.unsaved = nil, 0
	return writes, func() { j.saving.Store(nil) }
}

// Read visits the saved changes in the order they were folded. The batch is reused.
func Read(ctx context.Context, store pages.Store, stream *schemas.Stream, visit func(*batch.Batch) error) error {
	b := batch.New(&stream.Source)
	return store.Scan(pages.Journal.Key(), pages.Journal.End(), func(_, page []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := decode(page, b); err != nil {
			return err
		}
		return visit(b)
	})
}

// Expired returns the writes that delete up to limit saved pages with nothing
// dated from horizon on.
func Expired(store pages.Store, horizon int64, limit int) ([]pages.Write, error) {
	var deletes []pages.Write
	end := pages.JournalByAge.Key(uint64(max(horizon, 0)))
	err := store.Scan(pages.JournalByAge.Key(), end, func(key, _ []byte) error {
		newest, endRow := pages.Number(key, 0), pages.Number(key, 1)
		deletes = append(deletes,
			pages.Write{Key: pages.JournalByAge.Key(newest, endRow)}, pages.Write{Key: pages.Journal.Key(endRow)})
		if len(deletes) >= 2*limit {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return deletes, err
}
