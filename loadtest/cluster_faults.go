package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/go-faster/jx"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"livecube/schemas/api"
	"livecube/serve/subscriber"
)

// The probe is today's total of every fiftieth shop: light enough to ask often, and in every partition.
const probeStride, probeInterval = 50, 200 * time.Millisecond

func isProbed(shop int) bool { return shop%probeStride == 0 }

// probe is one answer to it. One with no position was a 503.
type probe struct {
	asked, answered time.Time
	position        api.Position
	cells           map[string]cell
}

// episode is a fault, and all that the nodes answered until they had got over it.
type episode struct {
	name          string
	cause         func() error
	began, spread time.Time
	probes        []probe
}

// signal uses the shell, since Go has no SIGSTOP on some systems.
func (p *process) signal(ctx context.Context, name string) error {
	return exec.CommandContext(ctx, "sh", "-c", fmt.Sprintf("kill -%s %d", name, p.child.Process.Pid)).Run()
}

// faults disturbs a fleet of three under live load, and afterwards holds every answer to a recomputation.
func (f *fleet) faults(ctx context.Context) error {
	b := f.bench
	// The periodic refresh is put off, or it would hide a publisher that fails to announce a loss.
	follower, err := subscriber.Follow(f.connection, feedSubject("*", "today"), subscriber.Options{Refresh: f.timeout})
	if err != nil {
		return err
	}
	defer follower.Close()
	var sleeper *server
	join := func() error { return f.join(ctx) }
	episodes := []*episode{
		{name: "kill -9, disk deleted", cause: func() error {
			victim := f.forget()
			victim.kill()
			return os.RemoveAll(victim.data)
		}},
		{name: "a third joins", cause: join},
		{name: "SIGSTOP", cause: func() error {
			sleeper = f.forget()
			return sleeper.signal(ctx, "STOP")
		}},
		{name: "SIGCONT", cause: func() error {
			f.nodes = append(f.nodes, sleeper)
			return sleeper.signal(ctx, "CONT")
		}},
		{name: "a fourth joins", cause: join},
	}
	err = b.underLoad(ctx, load{rate: f.rate}, func(ctx context.Context) error {
		for _, e := range episodes {
			if err := errors.Join(pause(ctx, f.span()/5), f.endure(ctx, e)); err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	stopped := time.Now()
	if err := f.judge(ctx, episodes); err != nil {
		return err
	}
	x, err := f.verifyAll(ctx, b)
	if err != nil {
		return err
	}
	if err := await(ctx, 2*time.Minute, func() error { return converged(follower, x.today.want) }); err != nil {
		return err
	}
	f.report("subscriber", "its %d feeds were equal to it too, when checked %.1f s after the load", len(follower.Subjects()), time.Since(stopped).Seconds())
	return nil
}

// endure causes a fault, and probes the live nodes until the slices are spread and all show what was sent by then.
func (f *fleet) endure(ctx context.Context, e *episode) error {
	e.began = time.Now()
	if err := e.cause(); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	var ends api.Position
	spread := make(chan struct{})
	group.Go(func() (err error) {
		if err = f.awaitSpread(ctx); err == nil {
			e.spread = time.Now()
			ends, err = f.bench.ends(ctx)
			close(spread)
		}
		return err
	})
	probes := make([][]probe, len(f.nodes))
	for i, s := range f.nodes {
		group.Go(func() error {
			if err := await(ctx, time.Minute, func() error { _, err := s.client.Status(ctx); return err }); err != nil { // a new node is still starting
				return err
			}
			for {
				p, err := f.probe(ctx, s)
				if err != nil {
					return err
				}
				probes[i] = append(probes[i], p)
				select {
				case <-spread:
					if p.position != nil && covers(p.position, ends) {
						return nil
					}
				default:
				}
				if err := pause(ctx, probeInterval); err != nil {
					return err
				}
			}
		})
	}
	err := group.Wait()
	e.probes = slices.Concat(probes...)
	return err
}

func (f *fleet) probe(ctx context.Context, s *server) (p probe, err error) {
	query := dashboardMix[0].of(f.bench.workload, 0)
	query.Filter = map[string][]any{}
	for shop := probeStride; shop <= max(probeStride, f.bench.shops); shop += probeStride {
		query.Filter["shop"] = append(query.Filter["shop"], shopName(shop))
	}
	p.asked = time.Now()
	reply, err := s.client.Query(ctx, query)
	p.answered = time.Now()
	if refusal, refused := errors.AsType[*api.Error](err); refused && refusal.Fault == api.Unavailable {
		return p, nil
	} else if err != nil {
		return p, err
	}
	var answer struct {
		Rows     []map[string]json.RawMessage
		Position map[string]api.Position
	}
	if err := json.Unmarshal(reply, &answer); err != nil {
		return p, err
	}
	if p.position = answer.Position[stream]; len(p.position) != partitions {
		return p, fmt.Errorf("an answer's position is %v", p.position)
	}
	p.cells, err = cells(answer.Rows, "")
	return p, err
}

// placed is a fact and where it is in the topic.
type placed struct {
	fact
	partition int32
	offset    int64
}

// probedFacts reads those of today that the probe counts.
func (t *topic) probedFacts(ctx context.Context) (facts []placed, err error) {
	_, err = t.read(ctx, nil, 1, func(records []*kgo.Record) error {
		var decoder jx.Decoder
		for _, record := range records {
			if !isProbed(int(digits(record.Key))) {
				continue
			}
			f, _, err := parseFact(&decoder, record.Value)
			if err != nil {
				return err
			}
			if !f.at().Before(today) {
				facts = append(facts, placed{f, record.Partition, record.Offset})
			}
		}
		return nil
	})
	return facts, err
}

// fault says what is wrong with an answer: its figures, or a position behind one that had been given already.
func (p probe) fault(w workload, facts []placed, all []probe) error {
	want := newCheck(dashboardMix[0], 0)
	for _, f := range facts {
		if f.offset < p.position[f.partition] {
			want.add(f.fact)
		}
	}
	want.finish(w)
	for _, earlier := range all {
		if earlier.answered.Before(p.asked) && !covers(p.position, earlier.position) {
			return fmt.Errorf("the position went back from %v to %v", earlier.position, p.position)
		}
	}
	return differ(p.cells, want.want)
}

func (f *fleet) judge(ctx context.Context, episodes []*episode) error {
	facts, err := f.bench.probedFacts(ctx)
	if err != nil {
		return err
	}
	var all []probe
	var faults []error
	for _, e := range episodes {
		all = append(all, e.probes...)
		// Answers are exact again with the first to be asked for after the last refusal.
		var refused, wrong int
		lastRefusal := e.began
		for _, p := range e.probes {
			if p.position == nil {
				refused++
				if p.asked.After(lastRefusal) {
					lastRefusal = p.asked
				}
			} else if err := p.fault(f.bench.workload, facts, all); err != nil {
				wrong, faults = wrong+1, append(faults, fmt.Errorf("%s: %w", e.name, err))
			}
		}
		var since []time.Duration
		for _, p := range e.probes {
			if p.position != nil && p.asked.After(lastRefusal) {
				since = append(since, p.answered.Sub(e.began))
			}
		}
		f.report("  "+e.name, "exact again after %.1f s (the target is 30), slices spread after %.1f s; %d answers, %d wrong, and %d times 503",
			slices.Min(since).Seconds(), e.spread.Sub(e.began).Seconds(), len(e.probes)-refused, wrong, refused)
	}
	return errors.Join(faults...)
}
