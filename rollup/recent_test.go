package rollup_test

import (
	"fmt"
	"testing"

	"livecube/rollup"
	"livecube/rollup/pages"
	"livecube/schemas/value"
)

type countingStore struct {
	pages.Store
	gets int
}

func (c *countingStore) Get(key []byte) ([]byte, error) {
	c.gets++
	return c.Store.Get(key)
}

// With no cache, each look at a block is a read of the store.
func TestAFeedTakesABatchOfRetractionsInOnePass(t *testing.T) {
	const orders, changed, blockRows = 2000, 200, 100
	options := rollup.Options{Cache: rollup.NewCache(1), BlockRows: blockRows}
	s := newShop(t, "key: id", "push: {cuboids: [shop], windows: [today]}", options)
	s.sendDay(0, orders, func(o *order) { o.shop, o.amount = 0, 10 })
	s.must(s.Checkpoint())
	s.Table.Close()
	store := &countingStore{Store: s.Store}
	var err error
	s.Table, err = rollup.Open(s.File.Streams[0], store, options)
	s.must(err)

	feeds := s.Table.Feeds(s.File.Cubes[0])
	defer feeds.Close()
	var row []value.Value
	advance := func() {
		_, err := feeds.Advance(t.Context(), rollup.Env{Now: firstDay.UnixMicro()}, func(u *rollup.Update) { row = append(row[:0], u.Rows[0]...) })
		s.must(err)
	}
	feeds.AnnounceAll()
	advance()
	s.sendDay(0, changed, func(o *order) {
		o.id, o.shop, o.amount = fmt.Sprint("o", (o.offset-orders)*(orders/changed)), 0, 7
	})
	store.gets = 0
	advance()
	if revenue := row[1].Word(); revenue != 10*(orders-changed)+7*changed {
		t.Errorf("the revenue is %d", revenue)
	}
	if blocks := orders / blockRows; store.gets > 3*blocks {
		t.Errorf("%d retractions took %d reads of %d blocks", changed, store.gets, blocks)
	}
}
