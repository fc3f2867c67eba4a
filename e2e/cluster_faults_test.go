//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"livecube/schemas/api"
)

// ordeal is a cluster under a steady load, whose nodes are asked without a break.
type ordeal struct {
	*fleet
	book      *book
	followers followers
	auditor   *auditor
	ctx       context.Context
	workers   sync.WaitGroup
	producing sync.Mutex // held to pause the load

	mu                 sync.Mutex
	furthest           map[string]api.Position // that any answer has reported, by stream
	shown              map[*node]api.Position  // by the last answer about all records
	cutOff             map[*node]bool          // may drop its connections
	answered, deferred int
}

func (o *ordeal) load() {
	for ; o.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		o.producing.Lock()
		err := o.book.produce(o.ctx, 12)
		o.producing.Unlock()
		if err != nil && o.ctx.Err() == nil {
			o.t.Errorf("producing: %v", err)
			return
		}
	}
}

// question keeps asking a node until its process ends. Two ask at once, so that a node
// that wakes from a freeze gets a new request while it still has an old one.
func (o *ordeal) question(n *node) {
	for first := range 2 {
		o.workers.Go(func() {
			for turn := first; ; turn++ {
				select {
				case <-o.ctx.Done():
					return
				case <-n.ended:
					return
				case <-time.After(100 * time.Millisecond):
				}
				if err := o.ask(n, turn); err != nil && o.ctx.Err() == nil {
					o.t.Errorf("%s at %s: %v", n.url, time.Now().Format(time.TimeOnly), err)
					return
				}
			}
		})
	}
}

// ask accepts only a 503, or an exact answer that is no older than any given before it was asked for.
func (o *ordeal) ask(n *node, turn int) error {
	stream, dimension := bookStreams[turn%len(bookStreams)], []string{"shop", "office"}[turn%2]
	q, only := api.Query{Cube: stream, By: []string{dimension}}, []string(nil)
	if turn%4 == 0 {
		only = []string{bookShops[turn/12%len(bookShops)]}
		q.Filter = map[string][]any{"shop": {only[0]}}
	}
	o.mu.Lock()
	floor := maps.Clone(o.furthest[stream])
	o.mu.Unlock()

	text, err := n.client.Query(o.ctx, q)
	var got reply
	if err == nil {
		if err := json.Unmarshal(text, &got); err != nil {
			return err
		}
		if err := o.book.check(got, stream, dimension, only...); err != nil {
			return err
		}
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	refusal, refused := errors.AsType[*api.Error](err)
	switch position := got.Position[stream]; {
	case refused && refusal.Fault == api.Unavailable:
		o.deferred++
	case err != nil && (!o.cutOff[n] || refused):
		return fmt.Errorf("%+v: %w", q, err)
	case err != nil:
	case !reaches(position, floor):
		return fmt.Errorf("%s went back from %v to %v", stream, floor, position)
	default:
		o.answered++
		for partition, offset := range position {
			o.furthest[stream][partition] = max(o.furthest[stream][partition], offset)
		}
		if stream == "records" {
			o.shown[n] = position
		}
	}
	return nil
}

func (o *ordeal) cut(n *node) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cutOff[n] = true
	o.forget(n)
}

// survives makes a change. Then the slices must spread out, every node must show newer records, and the subscribers converge.
func (o *ordeal) survives(what string, change func()) {
	o.t.Helper()
	began := time.Now()
	change()
	o.awaitSpread()
	end := o.book.end()
	eventually(o.t, func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.t.Failed() {
			o.t.Fatalf("failed when %s", what)
		}
		if i := slices.IndexFunc(o.nodes, func(n *node) bool { return !reaches(o.shown[n], end) }); i >= 0 {
			return fmt.Errorf("after %s, %s shows %v, and not yet %v", what, o.nodes[i].url, o.shown[o.nodes[i]], end)
		}
		o.t.Logf("%s: exact everywhere after %.1f s; so far %d answers, and %d times 503", what, time.Since(began).Seconds(), o.answered, o.deferred)
		return nil
	})
	o.producing.Lock()
	defer o.producing.Unlock()
	eventually(o.t, func() error {
		time.Sleep(50 * time.Millisecond)
		if err := errors.Join(o.book.converged(o.followers), o.auditor.allPromised(o.slices)); err != nil {
			return fmt.Errorf("after %s: %w", what, err)
		}
		return nil
	})
}

// deleteHistory leaves Kafka only the records that some checkpoint lacks.
func (o *ordeal) deleteHistory() {
	o.t.Helper()
	end := o.book.end()
	status := o.node(0).awaitStatus("checkpointed", func(status api.Status) bool {
		return !slices.ContainsFunc(bookStreams, func(stream string) bool { return !reaches(status.Streams[stream].Checkpointed, end) })
	})
	for partition := range end {
		below := int64(math.MaxInt64)
		for _, stream := range bookStreams {
			below = min(below, status.Streams[stream].Checkpointed[partition])
		}
		o.broker.DeleteRecords(o.book.topic, partition, below)
	}
}

func TestClusterStaysExactThroughFaults(t *testing.T) {
	// A query that a freeze catches must not run out of time, however slow the machine.
	f, b := openBook(newShell(t), bookPartitions, "--checkpoint-interval", "700ms", "--max-query-time", "10m")
	succeed(t, b.produce(t.Context(), 600))
	o := &ordeal{fleet: f, book: b, followers: f.followAll(), auditor: f.audit(b),
		furthest: map[string]api.Position{"records": {}, "whole": {}, "spread": {}}, shown: map[*node]api.Position{}, cutOff: map[*node]bool{}}
	ctx, stop := context.WithCancel(t.Context())
	defer o.workers.Wait()
	defer stop()
	o.ctx = ctx
	o.workers.Go(o.load)

	o.survives("three start", func() {
		for range 3 {
			o.question(f.join())
		}
	})
	o.survives("one is killed, and its disk and Kafka's history are deleted", func() {
		o.deleteHistory()
		victim := f.node(0)
		o.cut(victim)
		victim.kill()
		succeed(t, os.RemoveAll(victim.data))
	})
	o.survives("another takes its place", func() { o.question(f.join()) })

	sleeper := f.node(0)
	o.survives("one is frozen", func() {
		o.cut(sleeper)
		sleeper.signal(syscall.SIGSTOP)
	})
	o.survives("it wakes", func() {
		sleeper.signal(syscall.SIGCONT)
		f.nodes = append(f.nodes, sleeper)
	})
	o.survives("a fourth joins", func() { o.question(f.join()) })
	o.survives("one is stopped", func() {
		leaver := f.node(0)
		o.cut(leaver)
		leaver.stop()
	})
	o.survives("NATS restarts", func() { f.restartBus(time.Second) })

	// Nothing but JetStream now has the early history.
	o.survives("all are killed, and two start on empty disks", func() {
		o.deleteHistory()
		for _, victim := range slices.Clone(f.nodes) {
			o.cut(victim)
			victim.kill()
		}
		o.question(f.join())
		o.question(f.join())
	})
}
