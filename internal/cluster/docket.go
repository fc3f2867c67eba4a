package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"livecube/internal/cadence"
	"livecube/internal/engine"
	"livecube/schemas/api"
)

const (
	docketKey = "orders"
	// pieceBytes keeps each piece of an order well within NATS's default payload.
	pieceBytes = 512 << 10
	// orderInterval is between looks at an order that is under way. It bounds how long slices differ in version.
	orderInterval = 50 * time.Millisecond
)

// docket is the one record that says what the cluster runs, and what it is changing to.
//
// An order is first pending: each slice builds it and waits. It then fails, is cancelled,
// or is committed, after which the slices swap it in. Once all have, it is settled.
type docket struct {
	Committed orderRef       `json:"committed"` // at first, an order 0 with the first node's file
	Settled   bool           `json:"settled"`
	Pending   *orderRef      `json:"pending,omitempty"`
	Latest    *api.Rebuild   `json:"latest,omitempty"`  // building until it is settled
	Resumes   map[string]int `json:"resumes,omitempty"` // counts each lookup's, for the fronts

	revision uint64
	replaced chan struct{}
}

// orderRef names an order, which may be too large for one record.
type orderRef struct {
	ID     int64  `json:"id"`
	Key    string `json:"key"`
	Pieces int    `json:"pieces"`
	Replay string `json:"replay,omitempty"`
}

func (ref orderRef) pieceKey(piece int) string { return fmt.Sprintf("order.%s.%d", ref.Key, piece) }

func (d *docket) underWay() bool { return d.Pending != nil || !d.Settled }

func (d *docket) isPending(id int64) bool { return d.Pending != nil && d.Pending.ID == id }

func (d *docket) nextID() int64 {
	if d.Latest == nil {
		return 1
	}
	return d.Latest.ID + 1
}

func (d *docket) refs() []orderRef {
	if d.Pending == nil {
		return []orderRef{d.Committed}
	}
	return []orderRef{d.Committed, *d.Pending}
}

// giveUp ends the pending order, with nothing changed.
func (d *docket) giveUp(state api.RebuildState, why string) {
	d.Pending, d.Latest.State, d.Latest.Error = nil, state, why
}

// orderBook reads and writes the docket and its orders. It is safe for concurrent use.
type orderBook struct {
	records

	mu     sync.Mutex
	newest *docket
}

// open starts the docket with a cube file, unless the cluster has one.
func (b *orderBook) open(ctx context.Context, kv records, text []byte) error {
	b.records = kv
	if data, _, err := b.get(ctx, docketKey); err != nil {
		return err
	} else if data == nil {
		first, err := b.store(ctx, engine.Order{Text: text})
		if err != nil {
			return err
		}
		data, _ = json.Marshal(docket{Committed: first, Settled: true}) // a docket always encodes
		if _, err = b.set(ctx, docketKey, data, 0); errors.Is(err, errOvertaken) {
			b.discard(first)
		} else if err != nil {
			return err
		}
	}
	_, err := b.read(ctx)
	return err
}

// known returns the newest docket that this node has seen. It must not be changed.
func (b *orderBook) known() *docket {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.newest
}

func (b *orderBook) learn(d *docket, revision uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.newest != nil && b.newest.revision >= revision {
		return
	}
	if b.newest != nil {
		close(b.newest.replaced)
	}
	d.revision, d.replaced = revision, make(chan struct{})
	b.newest = d
}

func decodeDocket(data []byte) (*docket, error) {
	var d docket
	if err := json.Unmarshal(data, &d); err != nil {
		return nil, api.Errorf(api.Unavailable, "the cluster's definitions in JetStream are lost or damaged (%v); restore its bucket", err)
	}
	return &d, nil
}

// read asks JetStream for the docket. Even with an error, it returns the one that is known.
func (b *orderBook) read(ctx context.Context) (*docket, error) {
	data, revision, err := b.get(ctx, docketKey)
	if err != nil {
		return b.known(), err
	}
	d, err := decodeDocket(data)
	if err == nil {
		b.learn(d, revision)
	}
	return b.known(), err
}

// watch keeps the known docket fresh. Asking again and again needs no recovery when NATS has been away.
func (b *orderBook) watch(ctx context.Context) {
	for interval := orderInterval; cadence.Pause(ctx, interval); {
		interval = retryInterval
		if d, err := b.read(ctx); err == nil && d.underWay() { // the status reports a failure
			interval = orderInterval
		}
	}
}

// amend changes the docket, unless change refuses, and deletes the orders that it no longer names.
func (b *orderBook) amend(ctx context.Context, change func(*docket) error) error {
	var d *docket
	var before []orderRef
	revision, err := b.change(ctx, docketKey, func(old []byte) (_ []byte, err error) {
		if d, err = decodeDocket(old); err != nil {
			return nil, err
		}
		before = d.refs()
		if err := change(d); err != nil {
			return nil, err
		}
		return json.Marshal(d)
	})
	if err != nil {
		return err
	}
	b.learn(d, revision)
	for _, ref := range before {
		if !slices.Contains(d.refs(), ref) {
			b.discard(ref)
		}
	}
	return nil
}

// store writes an order where nothing names it yet.
func (b *orderBook) store(ctx context.Context, o engine.Order) (orderRef, error) {
	ref := orderRef{ID: o.ID, Key: rand.Text(), Replay: o.Replay}
	data, _ := json.Marshal(o) // an order always encodes
	for piece := range slices.Chunk(data, pieceBytes) {
		ref.Pieces++
		if _, err := b.set(ctx, ref.pieceKey(ref.Pieces-1), piece, 0); err != nil {
			b.discard(ref)
			return ref, err
		}
	}
	return ref, nil
}

func (b *orderBook) load(ctx context.Context, ref orderRef) (engine.Order, error) {
	var data []byte
	for piece := range ref.Pieces {
		part, _, err := b.get(ctx, ref.pieceKey(piece))
		if err != nil {
			return engine.Order{}, err
		}
		data = append(data, part...)
	}
	o := engine.Order{ID: ref.ID}
	if json.Unmarshal(data, &o) != nil {
		return o, api.Errorf(api.Unavailable, "version %d of the definitions is no longer in JetStream", ref.ID)
	}
	return o, nil
}

// discard does its best: what it leaves behind only takes a little room.
func (b *orderBook) discard(ref orderRef) {
	ctx, cancel := context.WithTimeout(context.Background(), recordTime)
	defer cancel()
	for piece := range ref.Pieces {
		_ = b.kv.Delete(ctx, ref.pieceKey(piece))
	}
}

// committed returns the order whose definitions the cluster runs.
func (b *orderBook) committed(ctx context.Context) (engine.Order, error) {
	for {
		d := b.known()
		o, err := b.load(ctx, d.Committed)
		if err == nil {
			return o, nil
		}
		if now, _ := b.read(ctx); now.Committed == d.Committed { // or the next has just taken its place
			return o, err
		}
	}
}
