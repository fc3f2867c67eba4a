package cluster

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"livecube/internal/cadence"
	"livecube/rollup"
)

// maxOpenedBytes keeps a request to open feeds well within NATS's default payload.
const maxOpenedBytes = 128 << 10

// link keeps a session with one slice's source, and passes on what happens.
type link struct {
	*gathered
	index int // of the source's slice

	mu     sync.Mutex
	toOpen []rollup.FeedID
	wanted chan struct{}
}

func (l *link) run(ctx context.Context) {
	for ok := true; ok; ok = cadence.Pause(ctx, retryInterval) {
		if l.slice.lease.Valid() { // or it could displace the rightful publisher
			err := l.session(ctx)
			l.deliver(func() { l.lose(l.index, err) })
		}
	}
}

func (l *link) session(ctx context.Context) error {
	node, line := l.slice.node, line{Ref: l.ref, Publisher: l.slice.index, Session: rand.Uint64()}
	if _, err := connectMethod.ask(ctx, node, l.index, line); err != nil {
		return err
	}
	ctx, restart := context.WithCancelCause(ctx)
	defer restart(nil)
	l.mu.Lock()
	l.toOpen = nil
	l.mu.Unlock()
	l.deliver(func() { l.regain(l.index) })

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		for {
			news, err := pullMethod.ask(ctx, node, l.index, line)
			if err != nil {
				return err
			}
			l.deliver(func() {
				if err := l.take(l.index, news); err != nil {
					restart(err)
				}
			})
		}
	})
	both.Go(func() error {
		for {
			feeds, err := l.nextToOpen(ctx)
			if err == nil {
				_, err = openMethod.ask(ctx, node, l.index, opening{line, feeds})
			}
			if err != nil {
				return err
			}
		}
	})
	return both.Wait()
}

// open asks the source for feeds, whole.
func (l *link) open(feeds []rollup.FeedID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.toOpen = append(l.toOpen, feeds...)
	signal(l.wanted)
}

func (l *link) nextToOpen(ctx context.Context) ([]rollup.FeedID, error) {
	const idBytes = 64 // which also keeps the source from one long pause
	for {
		l.mu.Lock()
		n := 0
		for bytes := 0; n < len(l.toOpen) && bytes < maxOpenedBytes; n++ {
			bytes += idBytes + len(l.toOpen[n].Tenant.S)
		}
		feeds := slices.Clone(l.toOpen[:n])
		l.toOpen = l.toOpen[n:]
		l.mu.Unlock()
		if n > 0 {
			return feeds, nil
		}
		select {
		case <-l.wanted:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
