package rollup

import (
	"container/list"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"sync"

	"livecube/rollup/aggregate"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/value"
)

const (
	// One query may take at most this fraction of the memory for kept ones.
	keptFraction = 8
	// keptOverhead is about what remembering a query takes, beside its signature and cells.
	keptOverhead = 512
)

// keptQuery is a costly query that was asked lately. If it is asked again soon
// its cells are kept, and from then on take only the rows that are new.
type keptQuery struct {
	signature    string
	place        *list.Element
	bytes        int64
	lent         chan struct{} // full while a query has it
	worthWaiting bool          // it has cells, or its borrower is making them; the keeper guards this
	tooLarge     bool

	nextRow  int64 // of the state that it was last asked of
	expiries int64
	lookups  lookup.Set
	timeline *timeline // the cells' bucket ids are its own
	cells    []*cells  // by grouping set; nil if they are not kept
}

// keeper holds the kept queries of a table, the latest in front. A query
// borrows one whole.
type keeper struct {
	mu      sync.Mutex
	queries map[string]*keptQuery
	order   list.List
	bytes   int64
}

// signature is equal for queries whose cells are the same over the same rows and lookups.
func (q *query) signature() string {
	s := make([]byte, 0, 128)
	number := func(n int64) { s = binary.AppendVarint(s, n) }
	text := func(t string) { s = value.AppendTuple(s, value.OfString(t)) }
	p, tl := q.plan, q.timeline

	for _, n := range []int{q.cube.index, int(tl.grain), len(tl.flags), len(p.Sets), len(p.Filters), len(p.Conditions)} {
		number(int64(n))
	}
	text(tl.calendar.Zone.String())
	number(tl.span.From)
	number(tl.span.To)
	for i, flag := range tl.flags {
		text(p.Flags[i].Name)
		number(flag.From)
		number(flag.To)
	}
	for _, set := range p.Sets {
		number(int64(len(set.Slots)))
		for _, slot := range set.Slots {
			number(int64(slot))
		}
	}
	for _, f := range p.Filters {
		number(int64(f.Slot))
		number(int64(len(f.Values)))
		for _, v := range f.Values {
			s = value.AppendTuple(s, v)
		}
	}
	for _, c := range p.Conditions {
		text(c.SQL)
	}
	for slot := range q.cube.Aggregates {
		number(value.OfBool(q.wanted[slot]).Word())
	}
	return string(s)
}

// canBeKept leaves out count_new, whose past a late event changes too, and
// conditions on instants, whose text does not say which zone they were compiled in.
func (q *query) canBeKept() bool {
	for _, condition := range q.plan.Conditions {
		for _, slot := range condition.Slots {
			if q.plan.KeyType(slot).Kind == value.Timestamp {
				return false
			}
		}
	}
	for slot, a := range q.cube.Aggregates {
		if q.wanted[slot] && a.Func == schemas.CountNew {
			return false
		}
	}
	return true
}

// borrowKept gives the query cells that are current, if it was asked recently enough to be worth them.
func (q *query) borrowKept() error {
	t, now := q.view.table, q.view.state
	if !q.canBeKept() {
		return nil
	}
	q.keptAs = q.signature()
	k := t.keeper.borrow(q.ctx, q.keptAs, now.NextRow, q.mayWait)
	if q.borrowed = k; k == nil {
		return nil
	}
	kept := k.cells
	k.cells = nil // until they are whole again
	news, isRecent := now.recent[q.cube.index].since(k.nextRow)
	if !isRecent || k.tooLarge {
		return nil
	}

	if kept != nil && k.expiries == now.expiries && (len(q.cube.Joins) == 0 || maps.Equal(k.lookups, q.env.Lookups)) {
		fresh := q.timeline
		q.timeline = k.timeline
		if whole, err := q.catchUp(kept, news); whole || err != nil {
			q.kept = kept
			return err
		}
		q.timeline = fresh
	}
	kept = make([]*cells, len(q.plan.Sets))
	var bytes int64
	for set := range kept {
		// A query's memory limit is for one grouping set at a time, and these would all be held at once.
		if k.tooLarge = bytes > t.options.KeptBytes/keptFraction; k.tooLarge {
			return nil
		}
		var err error
		if kept[set], err = q.scan(set, t.runningUse()); err != nil {
			return err
		}
		bytes += kept[set].bytes()
	}
	q.kept = kept
	return nil
}

func (l *layout) runningUse() aggregate.Use {
	if l.isKeyed() {
		return aggregate.Retracting
	}
	return aggregate.Running
}

// catchUp takes new runs into cells. It reports false if it could not undo a
// retracted row, having lost a group or the row itself.
func (q *query) catchUp(kept []*cells, news []*run) (whole bool, err error) {
	whole = true
	for _, grouped := range kept {
		grouped.lost = func(int32) { whole = false }
		s := q.view.table.newScan(q.ctx, q.selection, grouped, q.env.MaxBytes)
		for i := 0; i < len(q.tenants) && whole && err == nil; i++ {
			err = s.takeChanges(news, q.tenants[i], q.view.state, q.view.state)
		}
		s.close()
	}
	if errors.Is(err, errRowGone) {
		return false, nil
	}
	return whole, err
}

// returnKept remembers a costly query, with its cells if it has finished with them whole.
func (q *query) returnKept(succeeded bool) {
	t, now, k := q.view.table, q.view.state, q.borrowed
	if k != nil {
		defer func() { <-k.lent }()
	} else {
		if q.keptAs == "" || q.bytesRead < t.options.KeepFromBytes {
			return
		}
		k = &keptQuery{signature: q.keptAs, lent: make(chan struct{}, 1)}
	}
	k.nextRow, k.expiries, k.lookups, k.timeline = now.NextRow, now.expiries, q.env.Lookups, q.timeline
	bytes := int64(keptOverhead + len(k.signature))
	if succeeded {
		for _, grouped := range q.kept {
			bytes += grouped.bytes()
		}
		k.cells = q.kept
	}
	if bytes > t.options.KeptBytes/keptFraction {
		k.cells, k.tooLarge, bytes = nil, true, int64(keptOverhead+len(k.signature))
	}
	t.keeper.put(k, bytes, t.options.KeptBytes)
}

// borrow returns nil for a query that is unknown, or ahead of the asker's view. If another has it,
// it is worth waiting for: under load, reading the rows instead would make more askers meet, and so on.
func (p *keeper) borrow(ctx context.Context, signature string, nextRow int64, mayWait bool) *keptQuery {
	p.mu.Lock()
	k := p.queries[signature]
	mayWait = mayWait && k != nil && k.worthWaiting
	p.mu.Unlock()
	if k == nil {
		return nil
	}
	select {
	case k.lent <- struct{}{}:
	default:
		if !mayWait {
			return nil
		}
		select {
		case k.lent <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
	}
	if k.nextRow > nextRow {
		<-k.lent
		return nil
	}
	return k
}

func (p *keeper) put(k *keptQuery, bytes, limit int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch held := p.queries[k.signature]; held {
	case k:
		p.remove(k)
	case nil:
	default:
		return
	}
	if p.queries == nil {
		p.queries = map[string]*keptQuery{}
	}
	k.worthWaiting, k.bytes, k.place = !k.tooLarge, bytes, p.order.PushFront(k)
	p.queries[k.signature], p.bytes = k, p.bytes+bytes
	for p.bytes > limit {
		p.remove(p.order.Back().Value.(*keptQuery))
	}
}

func (p *keeper) remove(k *keptQuery) {
	delete(p.queries, k.signature)
	p.order.Remove(k.place)
	p.bytes -= k.bytes
}
