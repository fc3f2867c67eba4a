package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// trial is one fleet's turn in the cluster phase.
type trial struct {
	nodes           int // 0 for a lone server
	queries, faults bool
}

// perEvent is the nodes' CPU for each event, in microseconds.
type perEvent struct{ catchUp, live float64 }

// cluster measures what dividing the work costs, and how soon answers are exact after a fault.
func (r *run) cluster(ctx context.Context) error {
	w := newWorkload(r.variant, cmp.Or(r.events, 3_000_000), r.seed)
	if w.keyed {
		return errors.New("cluster takes only append-only variants")
	}
	if _, err := r.runTrial(ctx, w, trial{queries: true}); err != nil {
		return err
	}
	// Each size runs twice, in mirrored order, so that a steady drift in the machine's speed falls on all alike.
	catchUp, live := make([]float64, 3), make([]float64, 3)
	for _, t := range []trial{{nodes: 3}, {nodes: 2}, {nodes: 1}, {nodes: 1}, {nodes: 2}, {nodes: 3, queries: true, faults: true}} {
		c, err := r.runTrial(ctx, w, t)
		if err != nil {
			return err
		}
		catchUp[t.nodes-1] += c.catchUp / 2
		live[t.nodes-1] += c.live / 2
	}
	spread := func(figures []float64) float64 { return 100 * (slices.Max(figures)/slices.Min(figures) - 1) }
	r.report("1, 2 and 3 nodes", "%.2f µs an event in catch-up, %.0f%% apart; %.1f µs live, %.0f%% apart; the target is 25%%", catchUp, spread(catchUp), live, spread(live))

	w.name, w.unkeyed = w.name+"-unkeyed", true
	_, err := r.runTrial(ctx, w, trial{nodes: 3, queries: true})
	return err
}

// runTrial fills the topic afresh, so that every fleet gets the same events.
func (r *run) runTrial(ctx context.Context, w workload, t trial) (perEvent, error) {
	b, err := r.newBench(ctx, w)
	if err != nil {
		return perEvent{}, err
	}
	defer b.close()
	f, err := r.newFleet(ctx, b, t.nodes > 0)
	defer f.close()
	if err != nil {
		return perEvent{}, err
	}
	return f.try(ctx, t)
}

func (f *fleet) try(ctx context.Context, t trial) (c perEvent, err error) {
	if t.nodes == 0 {
		f.report("a lone server", "for comparison")
	} else {
		f.report(fmt.Sprintf("a cluster of %d", t.nodes), "%d slices", f.slices)
	}
	if c.catchUp, err = f.catchUp(ctx, max(1, t.nodes)); err != nil {
		return c, err
	}
	if c.live, err = f.push(ctx); err != nil {
		return c, err
	}
	if t.queries {
		if err := f.queries(ctx); err != nil {
			return c, err
		}
	}
	if err := f.reportSize(ctx); err != nil {
		return c, err
	}
	if t.faults {
		return c, f.faults(ctx)
	}
	_, err = f.verifyAll(ctx, f.bench)
	return c, err
}

// span is the length of a timed part.
func (f *fleet) span() time.Duration { return f.duration / 6 }

func microsecondsEach(cpu time.Duration, count int) float64 {
	return cpu.Seconds() * 1e6 / float64(count)
}

func (f *fleet) reportCost(name string, c cost, events int) {
	f.report(name, "%.2f µs an event in livecube, %.2f µs in NATS; %.1f bytes shipped an event",
		microsecondsEach(c.nodes, events), microsecondsEach(c.nats, events), float64(c.shipped)/float64(events))
}

// catchUp starts the nodes together. Their CPU counts from then until all is checkpointed and merged.
func (f *fleet) catchUp(ctx context.Context, nodes int) (float64, error) {
	x, err := f.bench.recompute(ctx)
	if err != nil {
		return 0, err
	}
	debug.FreeOSMemory() // now, and not while the nodes need the cores
	before, began := f.used(), time.Now()
	for range nodes {
		if err := f.join(ctx); err != nil {
			return 0, err
		}
	}
	if err := f.reach(ctx, visible); err != nil {
		return 0, err
	}
	took := time.Since(began)
	if err := f.awaitSpread(ctx); err != nil {
		return 0, err
	}
	idle, err := f.settle(ctx)
	if err != nil {
		return 0, err
	}
	c, events := f.usedSince(before), int(total(x.ends))
	f.report("  catch-up", "%s events visible %.1f s after the start; then idle at %.2f cores, and NATS at %.2f",
		humanize.Comma(int64(events)), took.Seconds(), idle.nodes.Seconds(), idle.nats.Seconds())
	f.reportCost("    CPU", c, events)
	for _, s := range f.nodes {
		if err := verify(ctx, s.client, f.bench.workload, x.mix...); err != nil {
			return 0, err
		}
	}
	return microsecondsEach(c.nodes, events), nil
}

// push runs the live load with a subscriber of every shop's today. The first half warms the feeds up, and is not counted.
func (f *fleet) push(ctx context.Context) (float64, error) {
	b := f.bench
	a, err := newArrivals(ctx, b)
	if err != nil {
		return 0, err
	}
	subscription, err := f.connection.Subscribe(feedSubject("*", "today"), a.receive)
	if err = errors.Join(err, f.connection.Flush()); err != nil {
		return 0, err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	var c cost
	var events int
	for _, length := range []time.Duration{f.span() / 2, f.span()} {
		a.mu.Lock()
		a.sent, a.took = 0, nil
		a.mu.Unlock()
		before, first := f.used(), b.next
		if err := b.underLoad(ctx, load{rate: f.rate, admit: a.admit}, func(ctx context.Context) error { return pause(ctx, length) }); err != nil {
			return 0, err
		}
		if err := await(ctx, 2*time.Minute, a.complete); err != nil {
			return 0, err
		}
		c, events = f.usedSince(before), b.next-first
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	f.report("  produce to subscriber", "%s at %s events/s", a.took, humanize.Comma(int64(f.rate)))
	f.reportCost("    CPU", c, events)
	return microsecondsEach(c.nodes, events), nil
}

func (a *arrivals) complete() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.took) < a.sent {
		return fmt.Errorf("%d of %d events never reached the subscriber", a.sent-len(a.took), a.sent)
	}
	return nil
}

// allBuyers is the dearest kind of query in a cluster: each slice sends every value that it has.
var allBuyers = question{name: "all shops, last 30 days", query: dashboardMix[1].query, from: thirtyDays, to: tomorrow}

// queries asks one node. Their CPU is taken with no live load, which would blur it.
func (f *fleet) queries(ctx context.Context) error {
	// One machine has the work of several, and at the full rate would only show its queue.
	b, asked, rate := f.bench, f.nodes[0], max(1, f.queryRate/2)
	if b.unkeyed {
		rate = max(1, f.queryRate/10)
	}
	count := max(len(dashboardMix), int(f.span().Seconds()*float64(rate)))
	requests, err := b.requests(count + count/2)
	if err != nil {
		return err
	}
	var took latencies
	err = b.underLoad(ctx, load{rate: f.rate}, func(ctx context.Context) (err error) {
		took, err = askOnSchedule(ctx, asked.address, requests[:count], rate)
		return err
	})
	if err != nil {
		return err
	}
	f.report("  dashboard mix, live", "%s at %d queries/s", took, rate)

	idle, err := f.settle(ctx)
	if err != nil {
		return err
	}
	before, since := f.used(), time.Now()
	reportQueries := func(name string) {
		c, seconds := f.usedSince(before), time.Since(since).Seconds()
		beyondIdle := func(cpu, idle time.Duration) float64 {
			return 1000 * max(0, cpu.Seconds()-seconds*idle.Seconds()) / float64(len(took))
		}
		f.report(name, "%s", took)
		f.report("    CPU", "%.2f ms a query in livecube, %.2f ms in NATS, beyond what they use when idle", beyondIdle(c.nodes, idle.nodes), beyondIdle(c.nats, idle.nats))
	}
	if took, err = askOnSchedule(ctx, asked.address, requests[count:], rate); err != nil {
		return err
	}
	reportQueries("  dashboard mix, at rest")

	if err := b.readOn(ctx); err != nil {
		return err
	}
	want := newCheck(allBuyers, 0)
	for _, f := range slices.Concat(b.ledger.facts...) {
		want.add(f)
	}
	want.finish(b.workload)
	before, since, took = f.used(), time.Now(), nil
	for range 3 {
		began := time.Now()
		if err := verify(ctx, asked.client, b.workload, want); err != nil {
			return err
		}
		took = append(took, time.Since(began))
	}
	reportQueries("  " + humanize.Comma(int64(want.want[""].people)) + " distinct")
	return nil
}

func (f *fleet) reportSize(ctx context.Context) error {
	var peaks []string
	var disk uint64
	for _, s := range f.nodes {
		peak, _ := s.usage()
		peaks, disk = append(peaks, humanize.IBytes(peak)), disk+s.diskBytes()
	}
	natsPeak, _ := f.bus.usage()
	stored, err := f.storedBytes(ctx)
	if err != nil {
		return err
	}
	events := float64(f.bench.next)
	f.report("  size", "peak resident %s, NATS %s; %.1f bytes an event on the nodes' disks, %.1f in JetStream",
		strings.Join(peaks, " + "), humanize.IBytes(natsPeak), float64(disk)/events, float64(stored)/events)
	return nil
}
