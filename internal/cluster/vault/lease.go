package vault

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// renewalsPerTerm is how often an owner writes its record in the time that one write is good for.
const renewalsPerTerm = 5

// record says who owns a slice, and what it last shipped.
type record struct {
	Format     int     `json:"format"`
	Epoch      int64   `json:"epoch"`
	Node       string  `json:"node"`
	Claim      string  `json:"claim"` // random, so that an owner knows its own write whose answer was lost
	Released   bool    `json:"released,omitempty"`
	Checkpoint *object `json:"checkpoint,omitempty"`
}

// stored is a record as JetStream has it. The revision is 0 if there is none.
type stored struct {
	record
	revision uint64
	written  time.Time // by JetStream's clock
}

func recordKey(slice int) string { return "slice." + strconv.Itoa(slice) }

func (v *Vault) read(ctx context.Context, slice int) (s stored, err error) {
	entry, err := v.records.Get(ctx, recordKey(slice))
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return s, nil
	}
	if err != nil {
		return s, err
	}
	s.revision, s.written = entry.Revision(), entry.Created()
	err = decode("the record "+entry.Key(), entry.Value(), &s.record)
	return s, cmp.Or(v.checkFormat(s.Format), err)
}

// Revision changes at least once a second while a slice has an owner.
func (v *Vault) Revision(ctx context.Context, slice int) (uint64, error) {
	s, err := v.read(ctx, slice)
	return s.revision, err
}

func epochAfter(epoch int64) int64 { return max(epoch+1, time.Now().UnixMilli()) }

// Lease is the ownership of a slice. Restore and Ship are for one goroutine at a time, and the rest for any.
type Lease struct {
	vault *Vault
	slice int
	life  context.Context
	end   context.CancelCauseFunc

	// It is valid between these times after born, by the monotonic clock.
	born  time.Time
	from  time.Duration
	until atomic.Int64

	epoch atomic.Int64 // the latest that is known to be stored

	writing  sync.Mutex
	record   record // every write carries all of it, so one that failed is made good by the next
	revision uint64

	renewing, shipping effort
	cargo              *cargo // set by Restore
}

// Claim takes a slice from whoever has it, and tries until ctx ends. From then on that owner can
// ship nothing. The lease renews itself until it is lost or released.
func (v *Vault) Claim(ctx context.Context, slice int, node string) (*Lease, error) {
	l := &Lease{vault: v, slice: slice, born: time.Now(), record: record{Format: formatVersion, Node: node, Claim: rand.Text()}}
	l.renewing.doing, l.renewing.log = fmt.Sprintf("owning slice %d", slice), v.log
	l.shipping.doing, l.shipping.log = fmt.Sprintf("shipping slice %d", slice), v.log
	var former stored
	if err := l.renewing.persist(ctx, func() error { return l.claim(ctx, &former) }); err != nil {
		return nil, err
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	go l.renew()
	return l, nil
}

// claim writes the record until it reads it back as its own. former is the one that it last wrote over.
func (l *Lease) claim(ctx context.Context, former *stored) error {
	v := l.vault
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		now, err := v.read(ctx, l.slice)
		if err != nil {
			return err
		}
		if now.Claim == l.record.Claim {
			l.record, l.revision = now.record, now.revision
			l.epoch.Store(now.Epoch)
			if former.revision != 0 && !former.Released {
				// The two stamps may be from two servers, whose clocks are allowed to differ by one renewal.
				lapsed := max(0, now.written.Sub(former.written)-v.term/renewalsPerTerm)
				l.from = time.Since(l.born) + v.term - lapsed
			}
			return nil
		}
		*former = now
		l.record.Epoch, l.record.Checkpoint = epochAfter(now.Epoch), now.Checkpoint
		l.until.Store(int64(time.Since(l.born) + v.term))
		_, err = v.records.Update(ctx, recordKey(l.slice), encode(l.record), now.revision)
		if err != nil && !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
			return err
		}
	}
}

func (l *Lease) renew() {
	ticks := time.NewTicker(l.vault.term / renewalsPerTerm)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
		case <-l.life.Done():
			return
		}
		if err := l.write(l.life, func(*record) {}); l.life.Err() == nil {
			l.renewing.note(err)
		}
	}
}

// write changes the record and stores it. If it returns nil, nobody else had claimed the slice when it was called.
func (l *Lease) write(ctx context.Context, change func(*record)) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	change(&l.record)
	v := l.vault
	ctx, cancel := context.WithTimeout(ctx, 2*v.term/renewalsPerTerm)
	defer cancel()
	for {
		sent := time.Since(l.born)
		revision, err := v.records.Update(ctx, recordKey(l.slice), encode(l.record), l.revision)
		if err == nil {
			l.revision = revision
			l.epoch.Store(l.record.Epoch)
			l.until.Store(int64(sent + v.term))
			return nil
		}
		if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
			return err
		}
		now, err := v.read(ctx, l.slice)
		switch {
		case now.Claim == l.record.Claim:
			l.revision = now.revision
		case now.revision > l.revision || now.Epoch > l.record.Epoch:
			l.end(fmt.Errorf("%w: node %s has claimed it", ErrLost, now.Node))
			return context.Cause(l.life)
		default:
			return cmp.Or(err, errors.New("JetStream has lost the slice's latest record; restart this node if that lasts"))
		}
	}
}

// Valid reports whether no other lease on the slice can be valid now. It is cheap.
func (l *Lease) Valid() bool {
	now := time.Since(l.born)
	return l.from <= now && int64(now) < l.until.Load() && l.life.Err() == nil
}

// Lost is closed once another has claimed the slice, or Release is called.
func (l *Lease) Lost() <-chan struct{} { return l.life.Done() }

// Trouble says why renewing or shipping is held up, or is nil.
func (l *Lease) Trouble() error { return cmp.Or(l.shipping.trouble(), l.renewing.trouble()) }

// Epoch returns the latest epoch, and waits for nothing.
func (l *Lease) Epoch() int64 { return l.epoch.Load() }

// NextEpoch returns a number greater than any that an owner of the slice has had. It follows the clock in milliseconds.
func (l *Lease) NextEpoch() (epoch int64, err error) {
	err = l.write(l.life, func(r *record) {
		r.Epoch = epochAfter(r.Epoch)
		epoch = r.Epoch
	})
	return epoch, explain(err)
}

// Release gives up the slice, and ends a Ship or a Restore that is under way.
func (l *Lease) Release() {
	if l.life.Err() != nil {
		return
	}
	l.end(fmt.Errorf("%w: it has released it", ErrLost))
	if time.Since(l.born) >= l.from { // or the former owner's lease is still to be waited out
		_ = l.write(context.Background(), func(r *record) { r.Released = true }) // failing that, the lease runs out
	}
}
