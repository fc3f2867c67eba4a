package dictionary

import (
	"github.com/RoaringBitmap/roaring/v2"

	"livecube/rollup/pages"
)

// Saved is what a manifest holds of a dictionary. The zero Saved is an empty one.
type Saved struct {
	Count     uint32         `json:"count"`
	Indexed   uint32         `json:"indexed"`
	IndexPage uint32         `json:"index_page"`
	Segments  []SavedSegment `json:"segments,omitempty"`
	Swept     []byte         `json:"swept,omitempty"`
}

// changes is what the next checkpoint must write.
type changes struct {
	added       []*pages.Page
	dropped     []*pages.Page
	tailChanged bool
}

// Open reads only the last page of values. hotLimit bounds the entries of the hash table.
func Open(number int, saved Saved, pager *pages.Pager, hotLimit int) (*Dictionary, error) {
	d := &Dictionary{
		number: uint32(number), pager: pager, hotLimit: hotLimit, swept: roaring.New(),
		count: saved.Count, indexed: max(saved.Indexed, firstID), indexPage: saved.IndexPage,
	}
	if saved.Count == 0 {
		for range firstID {
			d.add(nil)
		}
		return d, nil
	}
	if len(saved.Swept) > 0 {
		if err := d.swept.UnmarshalBinary(saved.Swept); err != nil {
			return nil, pages.Damaged("dictionary %d: %v", number, err)
		}
	}
	d.full = make([]*pages.Page, d.count/pageValues)
	for n := range uint32(len(d.full)) {
		if !d.swept.Contains(n) {
			d.full[n] = pages.Stored(pages.Values, d.pageID(n))
		}
	}
	for _, s := range saved.Segments {
		d.segments = append(d.segments, d.openSegment(s))
	}
	if d.count%pageValues == 0 {
		return d, nil
	}
	tail := pages.Stored(pages.LastValues, uint64(d.number))
	data, err := pager.Load(tail)
	if err != nil {
		return nil, err
	}
	pager.Forget(tail)
	for i := range d.count % pageValues {
		d.tail.add(valueAt(data, i))
	}
	return d, nil
}

func (d *Dictionary) newPage(kind pages.Kind, number uint32, data []byte) *pages.Page {
	page := pages.New(kind, d.pageID(number), data)
	d.added = append(d.added, page)
	d.unsaved.Add(int64(len(data)))
	return page
}

// Unsaved is the size of the full pages that wait for Save.
func (d *Dictionary) Unsaved() int64 { return d.unsaved.Load() }

// Save appends what changed to writes. Call done once they are committed.
func (d *Dictionary) Save(writes []pages.Write) (_ []pages.Write, saved Saved, done func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	saved = Saved{Count: d.count, Indexed: d.indexed, IndexPage: d.indexPage}
	for _, s := range d.segments {
		saved.Segments = append(saved.Segments, s.SavedSegment)
	}
	if !d.swept.IsEmpty() {
		d.swept.RunOptimize()
		if saved.Swept, err = d.swept.ToBytes(); err != nil {
			return nil, saved, nil, err
		}
	}

	c := d.changes
	d.changes = changes{}
	d.unsaved.Store(0)
	for _, page := range c.added {
		writes = append(writes, page.Put())
	}
	for _, page := range c.dropped {
		writes = append(writes, page.Delete())
	}
	if c.tailChanged { // it has a key apart, so that the full pages are only ever appended to the store
		writes = append(writes, pages.New(pages.LastValues, uint64(d.number), d.tail.encode()).Put())
	}
	return writes, saved, func() {
		for _, page := range c.added {
			d.pager.Saved(page)
		}
		for _, page := range c.dropped {
			d.pager.Forget(page)
		}
	}, nil
}
