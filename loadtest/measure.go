package main

import (
	"context"
	"errors"
	"log"
	"runtime/debug"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// bench is a filled topic, and a server that has caught up with it.
type bench struct {
	*topic
	server     *server
	serveFlags []string
}

func (b *bench) stopServer() {
	if b.server != nil {
		b.server.kill()
		b.server = nil
	}
}

func (b *bench) close() {
	b.stopServer()
	b.client.Close()
}

func (r *run) newBench(ctx context.Context, w workload) (*bench, error) {
	t, err := fillTopic(ctx, r.broker.address, newGenerator(w))
	if err != nil {
		return nil, err
	}
	r.report("workload", "%s, %s events over %d days, seed %d", w.name, humanize.Comma(int64(w.events)), w.days, w.seed)
	return &bench{topic: t}, nil
}

// measure runs the chosen phases that share one topic and one server.
func (r *run) measure(ctx context.Context) error {
	b, err := r.newBench(ctx, newWorkload(r.variant, r.events, r.seed))
	if err != nil {
		return err
	}
	defer b.close()
	var floor float64
	if r.wants("floor") {
		if floor, err = r.floor(ctx, b); err != nil {
			return err
		}
	}
	if !r.wants("catchup", "queries", "push", "watches", "restart") {
		return nil
	}
	rate, err := r.catchUp(ctx, b)
	if err != nil {
		return err
	}
	if floor > 0 {
		r.report("  of the floor", "%.0f%%", 100*rate/floor)
	}
	for _, phase := range []struct {
		name string
		run  func() (any, error)
	}{
		{"queries", func() (any, error) { return r.queryLatency(ctx, b, r.rate, r.queryRate) }},
		{"push", func() (any, error) { return r.pushLatency(ctx, b, r.rate) }},
		{"watches", func() (any, error) { return r.watchLatency(ctx, b) }},
		{"restart", func() (any, error) { return r.restart(ctx, b, r.rate) }},
	} {
		if r.wants(phase.name) {
			log.Printf("phase %s", phase.name)
			if _, err := phase.run(); err != nil {
				return err
			}
		}
	}
	if b.next > b.events {
		if _, err := r.verifyAll(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) floor(ctx context.Context, b *bench) (best float64, err error) {
	for range 4 { // the first passes also warm the broker up
		rate, err := b.floor(ctx)
		if err != nil {
			return 0, err
		}
		best = max(best, rate)
	}
	r.report("floor", "%s events/s", humanize.Comma(int64(best)))
	return best, nil
}

// catchUp starts a new server on the filled topic, and returns its rate.
func (r *run) catchUp(ctx context.Context, b *bench, launcher ...string) (rate float64, err error) {
	b.stopServer()
	x, err := b.recompute(ctx)
	if err != nil {
		return 0, err
	}
	debug.FreeOSMemory() // now, and not while the server needs the cores
	if b.server, err = r.newServer(b, launcher...); err != nil {
		return 0, err
	}
	s, began := b.server, time.Now()
	if err := s.start(ctx); err != nil {
		return 0, err
	}
	if err := s.reach(ctx, visible, x.ends); err != nil {
		return 0, err
	}
	folded := time.Since(began)
	if err := errors.Join(verify(ctx, s.client, b.workload, x.mix...), s.reach(ctx, checkpointed, x.ends)); err != nil {
		return 0, err
	}
	took := time.Since(began)
	rate = float64(total(x.ends)) / took.Seconds()
	_, cpu := s.usage()
	r.report("catch-up", "%s events/s: visible after %.1f s, right and checkpointed after %.1f s, %.1f s of CPU",
		humanize.Comma(int64(rate)), folded.Seconds(), took.Seconds(), cpu.Seconds())
	r.reportSize(s)
	began = time.Now()
	if err := verify(ctx, s.client, b.workload, x.today, x.always); err != nil {
		return 0, err
	}
	r.report("  every shop", "today and over all time, right after %.1f s more", time.Since(began).Seconds())
	return rate, nil
}

func (r *run) reportSize(s *server) {
	peak, _ := s.usage()
	r.report("  size", "%s peak resident so far, %s on disk", humanize.IBytes(peak), humanize.IBytes(s.diskBytes()))
}

// restart kills the server under live load, and times its return to the first right answer:
// the largest shop's totals today, with every event that was sent.
func (r *run) restart(ctx context.Context, b *bench, rate int) (first time.Duration, err error) {
	err = b.underLoad(ctx, load{rate: rate}, func(ctx context.Context) error {
		defer b.server.kill()
		return pause(ctx, min(r.duration, 4*time.Second))
	})
	if err != nil {
		return 0, err
	}
	x, err := b.recompute(ctx)
	if err != nil {
		return 0, err
	}
	debug.FreeOSMemory()
	s, began := b.server, time.Now()
	if err := s.start(ctx); err != nil {
		return 0, err
	}
	if err := s.reach(ctx, visible, x.ends); err != nil {
		return 0, err
	}
	if err := verify(ctx, s.client, b.workload, x.mix[0]); err != nil {
		return 0, err
	}
	first = time.Since(began)
	if err := verify(ctx, s.client, b.workload, x.mix[1:]...); err != nil {
		return 0, err
	}
	r.report("restart after kill -9", "the first right answer after %.2f s, and %d after %.2f s", first.Seconds(), len(x.mix), time.Since(began).Seconds())
	return first, verify(ctx, s.client, b.workload, x.today)
}

// verifyAll holds the server to a recomputation of all that the topic now has.
func (r *run) verifyAll(ctx context.Context, b *bench) (expected, error) {
	x, err := b.recompute(ctx)
	if err == nil {
		err = b.server.reach(ctx, visible, x.ends)
	}
	if err == nil {
		err = verify(ctx, b.server.client, b.workload, slices.Concat(x.mix, []*check{x.today, x.always})...)
	}
	if err == nil {
		r.report("answers", "equal to a recomputation from %s records", humanize.Comma(total(x.ends)))
	}
	return x, err
}
