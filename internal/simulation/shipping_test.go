package simulation

import (
	"context"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"livecube/internal/cluster/vault"
	"livecube/internal/engine"
	"livecube/internal/natstest"
	"livecube/internal/oracle"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// TestShipping moves slices between disks at any moment, while Kafka forgets all that they call
// checkpointed. Each must give the oracle's answers for its partitions, and each partition must have one slice.
func TestShipping(t *testing.T) {
	forSeeds(t, 12, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		b, count := newBroker(t, w), 1+random.IntN(3)
		b.produce(10, w.ChangeLookup)
		v, err := vault.Open(t.Context(), natstest.Connect(t, natstest.Start(t).URL()), "c", count, 1, nil)
		succeed(t, err)
		file, err := schemas.Parse("cubes.yaml", []byte(w.File.Text), ".", schemas.DefaultLimits())
		succeed(t, err)
		var all []*shippedSlice
		for i := range count {
			s := &shippedSlice{t: t, random: random, vault: v, disks: []string{t.TempDir(), t.TempDir()}, config: engine.Config{
				File: file, Limits: schemas.DefaultLimits(), Kafka: b.config, Share: engine.Share{Index: i, Count: count},
				Now: func() time.Time { return w.Now }, CheckpointInterval: 10 * time.Millisecond,
				Tuning: engine.Tuning{Coalesce: time.Microsecond, Tick: 3 * time.Millisecond, Retry: 5 * time.Millisecond},
			}}
			s.move()
			defer s.stop()
			all = append(all, s)
		}
		for range 6 {
			b.produce(pick(random, 1, 10, 50), w.Produce)
			s := pick(random, all...)
			if random.IntN(2) == 0 {
				s.awaitCheckpoint()
			}
			b.trim(s.status().Checkpointed)
			s.move()
		}
		together, read := api.Position{}, int64(0)
		for _, s := range all {
			s.check(w)
			maps.Copy(together, s.status().Position)
			read += s.status().Read
		}
		if end := w.End(); distance(together, end) != 0 || read != distance(nil, end) {
			t.Fatalf("the slices have read %d records up to %v, and the topic ends at %v", read, together, end)
		}
	})
}

type shippedSlice struct {
	t      *testing.T
	random *rand.Rand
	vault  *vault.Vault
	disks  []string // that it has had, or may have
	config engine.Config

	lease  *vault.Lease
	engine *engine.Engine
}

// move claims the slice while its owner is still at work, and opens it on an old disk or a new one.
func (s *shippedSlice) move() {
	lease, err := s.vault.Claim(s.t.Context(), s.config.Share.Index, "node")
	succeed(s.t, err)
	if s.engine != nil {
		s.stop()
	}
	s.config.Dir, err = lease.Restore(s.t.Context(), pick(s.random, append(s.disks, s.t.TempDir())...))
	succeed(s.t, err)
	_, s.config.Tuning.Rollup = someOptions(s.random)
	s.config.Tuning.Rollup.Cache = rollup.NewCache(64 << 10)
	s.lease, s.config.Ship = lease, lease.Ship
	s.engine, err = engine.Open(s.t.Context(), s.config)
	succeed(s.t, err)
}

func (s *shippedSlice) stop() {
	s.lease.Release()
	_ = s.engine.Close() // its last checkpoint is refused
}

func (s *shippedSlice) status() api.StreamStatus { return s.engine.Status().Streams[oracle.Stream] }

func (s *shippedSlice) awaitCheckpoint() {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	succeed(s.t, s.engine.AwaitEnds(ctx))
	for status := s.status(); !maps.Equal(status.Position, status.Checkpointed); status = s.status() {
		succeed(s.t, ctx.Err())
		time.Sleep(time.Millisecond)
	}
}

func (s *shippedSlice) check(w *oracle.World) {
	s.awaitCheckpoint()
	status := s.status()
	state := w.At(status.Position)
	if status.State != api.Running || status.Rejected != state.Rejected {
		s.t.Fatalf("slice %d has %+v, want it running with %d rejected", s.config.Share.Index, status, state.Rejected)
	}
	for range 5 {
		q := state.Query()
		got, err := s.engine.Query(s.t.Context(), q.Query, api.Everything())
		succeed(s.t, compareAnswer(q, state.Answer(q), got, err))
	}
}
