package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"livecube/ingest/format"
	"livecube/internal/cadence"
	"livecube/schemas/api"
)

// ErrClosed is what Poll returns after Close.
var ErrClosed = errors.New("the consumer is closed")

var errMoved = errors.New("the topic's partitions or leaders changed")

// Fetch is some committed records, grouped by partition and in offset order, and the cursor after them.
// It has no records when only the cursor moved. The caller owns it.
type Fetch struct {
	Records []format.Record
	Cursor  Cursor
	memory  *fetchMemory // may be nil
}

// Status is what a Consumer last saw of its topic.
type Status struct {
	// Ends holds the last stable offsets. It is nil until the topic has been seen.
	Ends api.Position
	// Missing is set while the broker says that the topic does not exist.
	Missing bool
	// Problem is why reading is held up, such as an unreachable broker, or nil.
	// The consumer keeps trying. A missing topic is not a Problem.
	Problem error
}

// Known reports whether the broker has yet said what there is to read.
func (s Status) Known() bool { return s.Ends != nil || s.Missing }

// Lag counts the offsets between a position and the ends.
func (s Status) Lag(position api.Position) (lag int64) {
	for partition, end := range s.Ends {
		lag += max(0, end-position[partition])
	}
	return lag
}

// Consumer reads its client's share of one topic. It holds one Fetch ahead for each broker.
type Consumer struct {
	client   *kgo.Client
	topic    string
	share    Share
	interval time.Duration // Config.WatchInterval
	fetches  chan Fetch
	stop     context.CancelFunc
	stopped  chan struct{}
	reason   error // why it stopped

	handover sync.Mutex // held from extending the cursor until Poll has taken it
	cursor   Cursor

	mu     sync.Mutex
	status Status
}

// Consume starts to read a topic, which need not exist yet.
func (c *Client) Consume(topic string, from Cursor) (*Consumer, error) {
	// The consumer retries by itself, and meanwhile shows the cause.
	client, err := kgo.NewClient(slices.Concat(c.options, []kgo.Opt{kgo.RequestRetries(1)}, c.config.Options)...)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	consumer := &Consumer{
		client: client, topic: topic, share: c.share, interval: cmp.Or(c.config.WatchInterval, time.Second),
		cursor: from.Clone(), fetches: make(chan Fetch), stop: stop, stopped: make(chan struct{}),
	}
	go func() {
		defer close(consumer.stopped)
		consumer.reason = consumer.run(ctx)
	}()
	return consumer, nil
}

// Poll waits for the next Fetch. Its error is ctx's, which loses nothing, or
// else ErrClosed or a *Gap, which every later call repeats.
func (c *Consumer) Poll(ctx context.Context) (Fetch, error) {
	select {
	case fetch := <-c.fetches:
		return fetch, nil
	case <-c.stopped:
		return Fetch{}, c.reason
	case <-ctx.Done():
		return Fetch{}, ctx.Err()
	}
}

// Status may be called at any time, and stays current without calls to Poll.
func (c *Consumer) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	status.Ends = maps.Clone(status.Ends)
	return status
}

// Close stops the consumer.
func (c *Consumer) Close() {
	c.stop()
	<-c.stopped
	c.client.Close()
}

// run reads in sessions. Anything unusual ends the session, and the next one
// starts by verifying the cursor, so that is the one place that finds gaps.
func (c *Consumer) run(ctx context.Context) error {
	refused := api.Position{}
	for {
		err := c.session(ctx, refused)
		if ctx.Err() != nil {
			return ErrClosed
		}
		if gap, ok := errors.AsType[*Gap](err); ok {
			return gap
		}
		if out, ok := errors.AsType[*outOfRange](err); ok {
			refused[out.partition] = out.offset
			continue
		}
		if errors.Is(err, errMoved) {
			continue
		}
		c.mu.Lock()
		if errors.Is(err, ErrNoTopic) {
			c.status = Status{Missing: true}
		} else {
			c.status.Missing, c.status.Problem = false, err
		}
		c.mu.Unlock()
		if !cadence.Pause(ctx, c.interval/5) {
			return ErrClosed
		}
	}
}

// session reads for as long as the layout holds and nothing fails.
func (c *Consumer) session(ctx context.Context, refused api.Position) error {
	l, err := c.look(ctx)
	if err != nil {
		return err
	}
	start, err := l.verify(ctx, c.cursor, refused)
	if _, isGap := errors.AsType[*Gap](err); isGap {
		// Offsets are asked for by name, so they may have come from a topic recreated meanwhile.
		if again, err := c.look(ctx); err != nil || again.id != l.id {
			return cmp.Or(err, errMoved)
		}
	}
	if err != nil {
		return err
	}
	if start.TopicID != c.cursor.TopicID || !maps.Equal(start.Next, c.cursor.Next) {
		if err := c.deliver(ctx, Fetch{}, func(cursor *Cursor) { *cursor = start }); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for broker, partitions := range l.byBroker() {
		group.Go(func() error { return newFetcher(c, l, broker, partitions, start).run(ctx) })
	}
	group.Go(func() error {
		for cadence.Pause(ctx, c.interval) {
			now, err := c.look(ctx)
			if err != nil {
				return err
			}
			if !now.equal(l) {
				return errMoved
			}
			c.mu.Lock()
			c.status.Problem = l.offline()
			c.mu.Unlock()
		}
		return ctx.Err()
	})
	return group.Wait()
}

// look reads the topic's layout, and notes its ends.
func (c *Consumer) look(ctx context.Context) (*layout, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	l, err := describe(ctx, c.client, c.topic)
	if err != nil {
		return nil, err
	}
	l.only(c.share)
	ends, err := l.offsets(ctx, latest, readCommitted)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.Ends, c.status.Missing = ends, false
	if err := l.offline(); err != nil {
		c.status.Problem = err
	}
	return l, nil
}

// deliver hands records to Poll, and only then moves the cursor.
func (c *Consumer) deliver(ctx context.Context, fetch Fetch, advance func(*Cursor)) error {
	c.handover.Lock()
	defer c.handover.Unlock()
	fetch.Cursor = c.cursor.Clone()
	advance(&fetch.Cursor)
	select {
	case c.fetches <- fetch:
		c.cursor = fetch.Cursor
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
