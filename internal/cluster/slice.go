package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"livecube/internal/cadence"
	"livecube/internal/cluster/rpc"
	"livecube/internal/cluster/vault"
	"livecube/internal/engine"
	"livecube/schemas/api"
)

const (
	// settleTime lets Kafka's word arrive before a slice that was lost is taken again.
	settleTime = 3 * time.Second
	// keepFilesTime is how long the files of a slice that has moved are kept, in case it comes back.
	keepFilesTime = 10 * time.Minute
	// lastShipTime bounds the wait for JetStream to take a last checkpoint.
	lastShipTime = 8 * time.Second
)

// slice is one that this node holds.
type slice struct {
	node   *Node
	index  int
	log    *slog.Logger
	lease  *vault.Lease
	engine *engine.Engine

	ctx      context.Context // ends when it is to be given up
	giveUp   context.CancelFunc
	workers  sync.WaitGroup // these use the engine
	released chan struct{}
	current  atomic.Bool // it shows no less than any former owner did

	carrier  carrier
	sources  sources
	sessions sessions
	pusher   atomic.Pointer[pusher]
}

func (n *Node) isAssigned(index int) bool { return slices.Contains(n.group.Places(), int32(index)) }

// tend takes a slice whenever Kafka assigns it, or it is forsaken. It is held until another
// node takes it, so it is served while that one fetches it, and while Kafka is away.
func (n *Node) tend(index int) {
	dir, log := filepath.Join(n.config.Dir, strconv.Itoa(index)), n.log.With("slice", index)
	watch := vigil{node: n, index: index}
	for idleSince := time.Now(); cadence.Pause(n.ctx, retryInterval); {
		if assigned := n.isAssigned(index); assigned || watch.isForsaken() {
			take := n.takeOver
			if !assigned {
				log.Warn("stands in for the node that Kafka assigns the slice to, which has not taken it")
				take = n.take
			}
			if err := take(index, dir, log); err != nil && n.ctx.Err() == nil {
				log.Error("cannot hold the slice; will try again", "cause", err)
				n.failures.Store(index, err)
			}
			cadence.Pause(n.ctx, settleTime)
			idleSince = time.Now()
		} else if time.Since(idleSince) > keepFilesTime {
			if err := os.RemoveAll(dir); err != nil {
				log.Warn("cannot delete the files of a slice that has moved", "cause", err)
			}
			idleSince = time.Now()
		}
	}
}

// takeOver leaves a slice with its owner until it has been downloaded.
func (n *Node) takeOver(index int, dir string, log *slog.Logger) error {
	if err := n.vault.Prefetch(n.ctx, index, dir); err != nil {
		return fmt.Errorf("downloading its checkpoint: %w", err)
	}
	for n.isAssigned(index) && !n.askToYield(index) {
		if !cadence.Pause(n.ctx, retryInterval) {
			return nil
		}
	}
	if !n.isAssigned(index) {
		return nil
	}
	return n.take(index, dir, log)
}

// take returns once the slice has been given up again.
func (n *Node) take(index int, dir string, log *slog.Logger) error {
	lease, err := n.vault.Claim(n.ctx, index, n.config.Node)
	if err != nil {
		return err
	}
	s := &slice{node: n, index: index, log: log, lease: lease, released: make(chan struct{})}
	s.ctx, s.giveUp = context.WithCancel(n.ctx)
	defer s.giveUp()
	go func() {
		select {
		case <-lease.Lost():
			s.giveUp()
		case <-s.ctx.Done():
		}
	}()
	yielding, err := rpc.Serve(n.conn, n.subjects+"yield."+strconv.Itoa(index), lease.Valid, s.yield)
	if err == nil {
		defer yielding.Close()
		err = s.hold(dir)
	}
	lease.Release()
	close(s.released)
	return err
}

// askToYield is false if the owner refuses. One that is silent loses the slice when its lease runs out.
func (n *Node) askToYield(index int) bool {
	_, err := n.rpc.Call(n.ctx, n.subjects+"yield."+strconv.Itoa(index), nil)
	refusal, refused := errors.AsType[*api.Error](err)
	return !refused || refusal.Fault != api.Conflict
}

func (s *slice) yield(context.Context, string, []byte) ([]byte, error) {
	if s.node.isAssigned(s.index) { // so the asker has old news, as after a freeze
		return nil, api.Errorf(api.Conflict, "Kafka still assigns slice %d here", s.index)
	}
	s.giveUp()
	<-s.released
	return nil, nil
}

// hold restores the slice, and serves it until it is to be given up.
func (s *slice) hold(dir string) (err error) {
	n, start := s.node, time.Now()
	stateDir, err := s.lease.Restore(s.ctx, dir)
	if err != nil {
		return unlessDone(s.ctx, fmt.Errorf("restoring its checkpoint: %w", err))
	}
	context.AfterFunc(s.ctx, func() { time.AfterFunc(lastShipTime, s.lease.Release) })
	if s.engine, err = n.openEngine(s.ctx, s.engineConfig(stateDir)); err != nil {
		return unlessDone(s.ctx, err)
	}
	defer func() {
		s.giveUp()
		s.workers.Wait()
		if err := s.engine.Close(); err != nil {
			s.log.Warn("the last checkpoint was not shipped, so the next owner reads a little more from Kafka", "cause", err)
		}
		s.log.Info("has given up the slice")
	}()
	s.carrier = carrier{book: &n.book, engine: s.engine, slice: s}
	n.failures.Delete(s.index)
	n.held[s.index].Store(s)
	defer n.held[s.index].Store(nil)
	for !s.lease.Valid() { // a former owner may still be answering
		if !cadence.Pause(s.ctx, retryInterval/10) {
			return nil
		}
	}
	server, err := rpc.Serve(n.conn, n.subject(s.index, "*"), s.lease.Valid, s.handle)
	if err != nil {
		return err
	}
	defer server.Close()
	defer s.giveUp() // first, so that the requests under way say why they fail
	s.workers.Go(s.followOrders)

	if err := s.engine.AwaitEnds(s.ctx); err != nil {
		return unlessDone(s.ctx, err)
	}
	s.current.Store(true)
	s.log.Info("serves the slice", "after", time.Since(start).Round(time.Millisecond))
	return s.publish()
}

func unlessDone(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

func (s *slice) engineConfig(dir string) engine.Config {
	n := s.node
	config := n.config.Engine
	config.Dir, config.Log, config.Ship = dir, s.log, s.lease.Ship
	config.Share = engine.Share{Index: s.index, Count: n.config.Slices}
	config.Memory /= int64(max(1, len(n.group.Places()))) // the cache of pages is the whole node's already
	return config
}

func (s *slice) handle(ctx context.Context, method string, request []byte) ([]byte, error) {
	handle := handlers[method]
	if handle == nil {
		return nil, api.Errorf(api.Unavailable, "the node that holds slice %d runs a release that lacks %q", s.index, method)
	}
	reply, err := handle(s, ctx, request)
	if err != nil && s.ctx.Err() != nil {
		return nil, api.Errorf(api.Unavailable, "slice %d of %d is unavailable: it is moving to another node", s.index, s.node.config.Slices)
	}
	return reply, err
}

// mayAnswer keeps a slice that has just been restored from showing less than its former owner did.
func (s *slice) mayAnswer() error {
	if !s.current.Load() {
		return api.Errorf(api.Unavailable, "slice %d of %d is unavailable: its new owner is catching up with Kafka", s.index, s.node.config.Slices)
	}
	return nil
}
