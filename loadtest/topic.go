package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/go-faster/jx"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"livecube/schemas/api"
)

var cores = runtime.GOMAXPROCS(0)

// topic is a workload's topic. It is written and read with franz-go alone, none of livecube's code.
type topic struct {
	*generator
	broker  string
	client  *kgo.Client
	next    int      // the number of the next event
	keys    [][]byte // by shop
	failure atomic.Pointer[error]
	ledger  ledger
}

// fillTopic reuses the workload's topic if it holds just the history, and else makes it afresh.
func fillTopic(ctx context.Context, broker string, g *generator) (*topic, error) {
	t := &topic{generator: g, broker: broker}
	for shop := range g.shops + 1 {
		t.keys = append(t.keys, []byte(shopName(shop)))
	}
	if g.unkeyed {
		clear(t.keys)
	}
	if err := t.connect(); err != nil {
		return nil, err
	}
	if ends, err := t.ends(ctx); err == nil {
		if extra := int(total(ends)) - g.events; extra == 0 || g.reusable && extra > 0 && extra < g.events/100 {
			t.next = g.events + extra
			return t, nil
		}
	}
	log.Printf("filling %s", g.topic())
	admin := kadm.NewClient(t.client)
	if _, err := admin.DeleteTopic(ctx, g.topic()); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, err
	}
	if _, err := admin.CreateTopic(ctx, partitions, -1, map[string]*string{"retention.ms": new("-1")}, g.topic()); err != nil {
		return nil, err
	}
	t.client.Close() // it remembers the old topic
	if err := t.connect(); err != nil {
		return nil, err
	}
	if err := await(ctx, time.Minute, func() error { _, err := t.ends(ctx); return err }); err != nil {
		return nil, err
	}
	const pageEvents = 10_000
	pages := make(chan page, 4)
	go func() {
		defer close(pages)
		for n := 0; n < g.events && ctx.Err() == nil; n += pageEvents {
			pages <- g.render(n, min(n+pageEvents, g.events))
		}
	}()
	for p := range pages {
		t.send(ctx, p, nil)
	}
	return t, t.flush(ctx)
}

func (t *topic) connect() (err error) {
	t.client, err = kgo.NewClient(kgo.SeedBrokers(t.broker), kgo.DefaultProduceTopic(t.topic()),
		kgo.ProducerLinger(2*time.Millisecond), kgo.MaxBufferedRecords(200_000), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))
	return err
}

// send produces the next events. admit, if not nil, may hold some back.
func (t *topic) send(ctx context.Context, p page, admit func(line) bool) {
	records, start, noteFailure := make([]kgo.Record, len(p.lines)), 0, t.noteFailure
	for i, l := range p.lines {
		if admit == nil || admit(l) {
			records[i] = kgo.Record{Key: t.keys[l.shop], Value: p.text[start : l.end-1], Timestamp: t.sentAt(t.next)}
			t.client.Produce(ctx, &records[i], noteFailure)
		}
		start = l.end
		t.next++
	}
}

func (t *topic) noteFailure(_ *kgo.Record, err error) {
	if err != nil {
		t.failure.CompareAndSwap(nil, new(err))
	}
}

func (t *topic) flush(ctx context.Context) error {
	if err := t.client.Flush(ctx); err != nil {
		return err
	}
	if failure := t.failure.Load(); failure != nil {
		return fmt.Errorf("producing: %w", *failure)
	}
	return nil
}

const tick = 10 * time.Millisecond

// load is live events, sent a tick's worth at a time.
type load struct {
	rate  int
	ahead []page                           // the first ticks, if rendered before
	admit func(l line, due time.Time) bool // if not nil, sees each event and may hold it back
}

// renderTick makes a tick of the load that began with event first.
func (t *topic) renderTick(first, rate, n int) page {
	const perSecond = int(time.Second / tick)
	return t.render(first+n*rate/perSecond, first+(n+1)*rate/perSecond)
}

// flow sends the live load until stop closes.
func (t *topic) flow(ctx context.Context, stop <-chan struct{}, live load) error {
	began, first := time.Now(), t.next
	for n := 0; ; n++ {
		due := began.Add(time.Duration(n) * tick)
		select {
		case <-stop:
			return t.flush(ctx)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(due)):
		}
		admit := func(l line) bool { return live.admit == nil || live.admit(l, due) }
		if n < len(live.ahead) {
			t.send(ctx, live.ahead[n], admit)
		} else {
			t.send(ctx, t.renderTick(first, live.rate, n), admit)
		}
	}
}

func (t *topic) ends(ctx context.Context) (api.Position, error) {
	listed, err := kadm.NewClient(t.client).ListEndOffsets(ctx, t.topic())
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	ends := api.Position{}
	listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
	return ends, nil
}

func total(position api.Position) (sum int64) {
	for _, offset := range position {
		sum += offset
	}
	return sum
}

// read hands the topic, from a position to its ends, to some workers. With one, each partition comes in order.
func (t *topic) read(ctx context.Context, from api.Position, workers int, visit func([]*kgo.Record) error) (api.Position, error) {
	ends, err := t.ends(ctx)
	if err != nil {
		return nil, err
	}
	records, offsets := total(from), map[int32]kgo.Offset{}
	for partition := range ends {
		offsets[partition] = kgo.NewOffset().At(from[partition])
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(t.broker), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.topic(): offsets}))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for records < total(ends) && err == nil {
		fetches := client.PollFetches(ctx)
		err = fetches.Err()
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			records += int64(len(p.Records))
			group.Go(func() error { return visit(p.Records) })
		})
	}
	return ends, errors.Join(group.Wait(), err)
}

// floor is the rate of reading the topic and scanning its JSON on every core, keeping nothing.
func (t *topic) floor(ctx context.Context) (float64, error) {
	began := time.Now()
	ends, err := t.read(ctx, nil, cores, func(records []*kgo.Record) error {
		var decoder jx.Decoder
		for _, record := range records {
			decoder.ResetBytes(record.Value)
			if err := decoder.ObjBytes(func(d *jx.Decoder, _ []byte) error { return d.Skip() }); err != nil {
				return err
			}
		}
		return nil
	})
	return float64(total(ends)) / time.Since(began).Seconds(), err
}
