package rollup_test

import (
	"fmt"
	"sync"
	"testing"

	"livecube/rollup"
	"livecube/schemas/api"
)

// In the breaks come batches that retract rows of the very runs that the chore has in hand.
func TestMergesInTheBreaksOfAChoreChangeNoAnswer(t *testing.T) {
	s := newShop(t, "key: id", "", rollup.Options{BlockRows: 16})
	for range 8 {
		s.sendDay(0, 400, nil)
	}
	breaks := 0
	for worked := true; worked; s.Table.Tick() {
		var err error
		worked, err = s.Table.MaintainGently(t.Context(), func() bool {
			if breaks++; breaks%5 == 0 && breaks < 1500 {
				s.sendDay(0, 5, func(o *order) { o.id = fmt.Sprint("o", o.offset*7919%int64(len(s.sent))) })
			}
			return true
		})
		s.must(err)
		view := s.Table.View()
		s.checkTotals(view, api.Query{}, s.sent)
		view.Release()
	}
	if breaks < 100 {
		t.Errorf("only %d breaks were offered", breaks)
	}
}

func TestAskersShareKeptCells(t *testing.T) {
	s := newShop(t, "", "", rollup.Options{KeepFromBytes: 1})
	var askers sync.WaitGroup
	defer askers.Wait()
	for range 20 {
		s.sendDay(0, 200, nil)
		for range 8 {
			view, sent := s.Table.View(), s.sent
			askers.Go(func() {
				defer view.Release()
				s.checkTotals(view, api.Query{}, sent)
			})
		}
	}
}
