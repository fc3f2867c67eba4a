package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime/debug"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// The loads that the targets name, each a second.
const (
	lightLoad, heavyLoad       = 20_000, 50_000
	lightQueries, heavyQueries = 200, 2_000
)

// part is a piece of the comparison that can be run alone.
type part struct {
	name, variant string
	run           func(*comparison, context.Context) error
}

// parts are ordered so that neighbours share a topic, and live load comes after all that need the bare history.
var parts = slices.Concat(peerParts("orders"), []part{
	{"one-core", "orders", (*comparison).oneCore},
	{"orders", "orders", (*comparison).twoCores},
	{"queries", "orders", (*comparison).queries},
	{"load", "orders", (*comparison).load},
	{"restart", "orders", (*comparison).restarts},
	{"push", "orders", (*comparison).push},
	{"visits", "visits", (*comparison).twoCores},
}, peerParts("visits"), []part{
	{"wide", "wide", (*comparison).catchUpAndRest},
	{"10x", "10x", (*comparison).tenfold},
})

func partNames() (names []string) {
	for _, p := range parts {
		names = append(names, p.name)
	}
	return names
}

// comparison measures livecube and its peers against the targets.
type comparison struct {
	*run
	bench   *bench
	figures figures // of the part that is running
}

// compare runs the chosen parts. One that fails keeps its figures so far, and does not stop the rest.
func (r *run) compare(ctx context.Context) (failures error) {
	saved, err := r.loadResults()
	if err != nil {
		return err
	}
	c := &comparison{run: r}
	defer c.closeBench()
	for _, p := range parts {
		if !slices.Contains(r.only, p.name) || ctx.Err() != nil {
			continue
		}
		log.Printf("part %s", p.name)
		c.figures = figures{}
		began := time.Now()
		err := c.openBench(ctx, p.variant)
		if err == nil {
			err = p.run(c, ctx)
		}
		if err != nil {
			log.Printf("part %s failed: %v", p.name, err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", p.name, err))
			c.closeBench()
		}
		log.Printf("part %s took %s", p.name, time.Since(began).Round(time.Second))
		saved.Parts[p.name] = outcome{Figures: c.figures, Failed: err != nil}
		saved.Machine = r.machine()
		if err := r.publish(saved); err != nil {
			return err
		}
	}
	fmt.Fprint(r.out, "\n", saved.markdown())
	return errors.Join(failures, ctx.Err(), r.publish(saved))
}

// scaled is a variant whose size keeps its proportion to the orders.
func (r *run) scaled(variant string) workload {
	w := newWorkload(variant, 0, r.seed)
	if r.events > 0 {
		w.events = w.events / newWorkload("orders", 0, r.seed).events * r.events
	}
	return w
}

func (c *comparison) openBench(ctx context.Context, variant string) (err error) {
	if c.bench == nil || c.bench.name != variant {
		c.closeBench()
		c.bench, err = c.newBench(ctx, c.scaled(variant))
	}
	return err
}

func (c *comparison) closeBench() {
	if c.bench != nil {
		c.bench.close()
		c.bench = nil
		debug.FreeOSMemory()
	}
}

func (c *comparison) oneCore(ctx context.Context) error {
	rate, err := c.catchUp(ctx, c.bench, "taskset", "--cpu-list", "0")
	c.bench.stopServer()
	if err == nil {
		c.figures["rate"] = figure{Value: rate}
	}
	return err
}

func (c *comparison) twoCores(ctx context.Context) error {
	floor, err := c.floor(ctx, c.bench)
	if err != nil {
		return err
	}
	c.figures["floor"] = figure{Value: floor}
	return c.catchUpAndRest(ctx)
}

// catchUpAndRest takes the sizes after background work, which may add to both.
func (c *comparison) catchUpAndRest(ctx context.Context) error {
	rate, err := c.catchUp(ctx, c.bench)
	if err != nil {
		return err
	}
	c.figures["rate"] = figure{Value: rate}
	if err := c.rest(ctx); err != nil {
		return err
	}
	c.noteSizes()
	return nil
}

// rest gives background work half a minute to end.
func (c *comparison) rest(ctx context.Context) error {
	err := c.bench.server.settle(ctx, 30*time.Second)
	if errors.Is(err, errBusy) {
		log.Print(err)
		return nil
	}
	return err
}

func (c *comparison) noteSizes() {
	peak, _ := c.bench.server.usage()
	c.figures["memory"] = figure{Value: float64(peak)}
	c.figures["disk"] = figure{Value: float64(c.bench.server.diskBytes())}
	c.figures["raw"] = figure{Value: float64(c.bench.ledger.rawBytes)}
}

// timeLive runs a live phase on the server of the part before, or on a new one, and then checks its answers.
func (c *comparison) timeLive(ctx context.Context, rate int, phase func() (sample, error)) error {
	if err := c.serving(ctx); err != nil {
		return err
	}
	note := "from " + millions(c.bench.next) + " events"
	s, err := phase()
	if err != nil {
		return err
	}
	if _, err := c.verifyAll(ctx, c.bench); err != nil {
		return err
	}
	// Latency under a load that was not delivered, or not kept up with, meets no target.
	short := s.rate < 0.98*float64(rate) || s.behind > 2*time.Second
	if short {
		note += fmt.Sprintf("; %s events/s were sent, and all visible %.1f s later", humanize.Comma(int64(s.rate)), s.behind.Seconds())
	}
	c.figures["p50"] = figure{Value: s.took.quantile(0.5).Seconds(), Note: note, Void: short}
	c.figures["p99"] = figure{Value: s.took.quantile(0.99).Seconds(), Note: note, Void: short}
	c.noteSizes()
	return nil
}

func (c *comparison) serving(ctx context.Context) error {
	if c.bench.server == nil {
		if _, err := c.catchUp(ctx, c.bench); err != nil {
			return err
		}
	}
	return c.rest(ctx)
}

func (c *comparison) queries(ctx context.Context) error {
	return c.timeLive(ctx, lightLoad, func() (sample, error) { return c.queryLatency(ctx, c.bench, lightLoad, lightQueries) })
}

func (c *comparison) load(ctx context.Context) error {
	return c.timeLive(ctx, heavyLoad, func() (sample, error) { return c.queryLatency(ctx, c.bench, heavyLoad, heavyQueries) })
}

func (c *comparison) push(ctx context.Context) error {
	return c.timeLive(ctx, heavyLoad, func() (sample, error) { return c.pushLatency(ctx, c.bench, heavyLoad) })
}

func (c *comparison) restarts(ctx context.Context) error {
	if err := c.serving(ctx); err != nil {
		return err
	}
	return c.timeRestart(ctx)
}

func (c *comparison) timeRestart(ctx context.Context) error {
	took, err := c.restart(ctx, c.bench, lightLoad)
	if err == nil {
		c.figures["restart"] = figure{Value: took.Seconds(), Note: "at " + millions(c.bench.next) + " events"}
	}
	return err
}

func (c *comparison) tenfold(ctx context.Context) error {
	c.bench.countOrders, c.bench.serveFlags = true, []string{"--memory", "1GiB"}
	if err := c.catchUpAndRest(ctx); err != nil {
		return err
	}
	return c.timeRestart(ctx)
}

func millions(n int) string { return humanize.FtoaWithDigits(float64(n)/1e6, 2) + " million" }
