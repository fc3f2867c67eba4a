package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
)

// latencies is a sample of durations.
type latencies []time.Duration

func (l latencies) quantile(q float64) time.Duration {
	slices.Sort(l)
	return l[min(len(l)-1, int(q*float64(len(l))))]
}

func (l latencies) String() string {
	if len(l) == 0 {
		return "no samples"
	}
	ms := func(q float64) float64 { return l.quantile(q).Seconds() * 1000 }
	return fmt.Sprintf("p50 %.2f ms, p90 %.2f ms, p99 %.2f ms, max %.2f ms (%d samples)", ms(0.5), ms(0.9), ms(0.99), ms(1), len(l))
}

// underLoad does some work while the live load flows.
func (b *bench) underLoad(ctx context.Context, live load, work func(context.Context) error) error {
	stop, flowed := make(chan struct{}), make(chan error)
	go func() { flowed <- b.flow(ctx, stop, live) }()
	err := work(ctx)
	close(stop)
	return errors.Join(err, <-flowed)
}

// delivery is how a live load went.
type delivery struct {
	rate   float64       // events sent a second
	behind time.Duration // from the last until all were visible
}

// sample is the outcome of a timed phase.
type sample struct {
	delivery
	took latencies
}

// live runs a timed phase, and reports whether the load was delivered and kept up with.
func (r *run) live(ctx context.Context, b *bench, live load, work func(context.Context) error) (d delivery, err error) {
	first := b.next
	for n := range int(r.duration / tick) {
		live.ahead = append(live.ahead, b.renderTick(first, live.rate, n))
	}
	log.Printf("sending %d events a second", live.rate)
	runtime.GC() // now, and not while the server needs the cores
	began, self := time.Now(), os.Getpid()
	_, cpuBefore := b.server.usage()
	_, ownBefore := usageOf(self)
	if err := b.underLoad(ctx, live, work); err != nil {
		return d, errors.Join(err, b.server.alive())
	}
	took := time.Since(began)
	_, cpu := b.server.usage()
	_, own := usageOf(self)
	ends, err := b.ends(ctx)
	if err == nil {
		err = b.server.reach(ctx, visible, ends)
	}
	if err != nil {
		return d, err
	}
	d = delivery{rate: float64(b.next-first) / took.Seconds(), behind: time.Since(began) - took}
	r.report("live load", "%s events/s for %.0f s; livecube used %.2f cores and the load test %.2f; all visible %.2f s later",
		humanize.Comma(int64(d.rate)), took.Seconds(), (cpu-cpuBefore).Seconds()/took.Seconds(), (own-ownBefore).Seconds()/took.Seconds(), d.behind.Seconds())
	r.reportSize(b.server)
	return d, nil
}

// arrivals matches each of today's events with the first message whose count includes it.
type arrivals struct {
	mu      sync.Mutex
	counts  []int         // by shop: events already seen in a message
	waiting [][]time.Time // by shop: when the rest were due
	sent    int
	took    latencies
}

func newArrivals(ctx context.Context, b *bench) (*arrivals, error) {
	before, err := ask(ctx, b.server.client, shopsToday.of(b.workload, 0), shopsToday.column)
	if err != nil {
		return nil, err
	}
	a := &arrivals{counts: make([]int, b.shops+1), waiting: make([][]time.Time, b.shops+1)}
	for shop := range a.counts {
		a.counts[shop] = before[shopName(shop)].events
	}
	return a, nil
}

func (a *arrivals) admit(e line, due time.Time) bool {
	if e.early {
		return true
	}
	if e.change {
		return false // it could lower the count that the others are told by
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting[e.shop] = append(a.waiting[e.shop], due)
	a.sent++
	return true
}

func (a *arrivals) receive(message *nats.Msg) {
	name, _, _ := strings.Cut(strings.TrimPrefix(message.Subject, "livecube.changes.s"), ".")
	shop, _ := strconv.Atoi(name)
	a.arrive(shop, message.Data)
}

// arrive picks out one number, since decoding every message would take CPU from the server.
func (a *arrivals) arrive(shop int, message []byte) {
	arrived := time.Now()
	_, rows, _ := bytes.Cut(message, []byte(`"rows":`))
	_, rest, _ := bytes.Cut(rows, []byte(`"events":`))
	count, _ := strconv.Atoi(string(rest[:max(0, bytes.IndexAny(rest, ",}"))]))
	a.mu.Lock()
	defer a.mu.Unlock()
	for ; a.counts[shop] < count && len(a.waiting[shop]) > 0; a.counts[shop]++ {
		a.took, a.waiting[shop] = append(a.took, arrived.Sub(a.waiting[shop][0])), a.waiting[shop][1:]
	}
}

// pushLatency times events from when they are due at the producer to a subscriber of every shop's today.
func (r *run) pushLatency(ctx context.Context, b *bench, rate int) (s sample, err error) {
	a, err := newArrivals(ctx, b)
	if err != nil {
		return s, err
	}
	connection, err := r.subscribe(b, "*", a.receive)
	if err != nil {
		return s, err
	}
	defer connection.Close()
	return r.timeArrivals(ctx, b, a, load{rate: rate, admit: a.admit}, "produce to subscriber")
}

// subscribe follows a shop's today, from a snapshot. The first one also waits for feeds that had no audience to be worked out.
func (r *run) subscribe(b *bench, shop string, receive nats.MsgHandler) (*nats.Conn, error) {
	connection, err := nats.Connect("nats://" + b.server.natsAddr)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if _, err = connection.Subscribe(feedSubject(shop, "today"), receive); err == nil {
		_, err = connection.Request(strings.Replace(feedSubject(shopName(1), "today"), ".", ".snapshot.", 1), nil, time.Minute)
	}
	if err != nil {
		connection.Close()
		return nil, fmt.Errorf("subscribing: %w", err)
	}
	r.report("first snapshot", "after %.2f s", time.Since(began).Seconds())
	return connection, nil
}

// timeArrivals runs the live load, and reports once every admitted event has arrived.
func (r *run) timeArrivals(ctx context.Context, b *bench, a *arrivals, live load, name string) (s sample, err error) {
	s.delivery, err = r.live(ctx, b, live, func(ctx context.Context) error { return pause(ctx, r.duration) })
	if err != nil {
		return s, err
	}
	err = await(ctx, time.Minute, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if len(a.took) < a.sent {
			return fmt.Errorf("%d of %d events never reached the subscriber", a.sent-len(a.took), a.sent)
		}
		s.took = a.took
		r.report(name, "%s", s.took)
		return nil
	})
	return s, err
}

func feedSubject(shop, window string) string {
	return "livecube.changes." + shop + "." + cube + "." + window + ".shop"
}
