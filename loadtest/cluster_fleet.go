package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"livecube/internal/client"
	"livecube/schemas/api"
)

// statusInterval is long, since a status costs every slice some of the CPU that is being measured.
const statusInterval = 250 * time.Millisecond

// fleet is a cluster, or else one lone server, with a NATS server of its own.
type fleet struct {
	*run
	bench      *bench
	name       string // of the cluster; empty for a lone server
	home       string
	bus        *process
	connection *nats.Conn
	shipped    atomic.Int64 // bytes sent to JetStream's object store

	nodes   []*server // those that should hold slices
	started []*server
}

// newFleet has no nodes yet. The caller must close it, even after an error.
func (r *run) newFleet(ctx context.Context, b *bench, clustered bool) (f *fleet, err error) {
	f = &fleet{run: r, bench: b, home: filepath.Join(r.dir, "fleet")}
	if clustered {
		f.name = "loadtest-" + rand.Text()
	}
	err = errors.Join(os.RemoveAll(f.home), os.MkdirAll(f.home, 0o750), os.WriteFile(filepath.Join(f.home, "livecube.yaml"), []byte(b.cubeFile()), 0o600))
	if err != nil {
		return f, err
	}
	if f.bus, err = startRole(ctx, natsRole, f.home); err != nil {
		return f, err
	}
	if f.connection, err = nats.Connect("nats://"+f.bus.address, nats.MaxReconnects(-1), nats.Timeout(time.Minute)); err != nil {
		return f, err
	}
	_, err = f.connection.Subscribe("$O.*.C.>", func(chunk *nats.Msg) { f.shipped.Add(int64(len(chunk.Data))) })
	return f, errors.Join(err, f.connection.Flush())
}

func (f *fleet) close() {
	for _, s := range f.started {
		s.kill()
	}
	f.connection.Close()
	if f.bus != nil {
		f.bus.kill()
	}
	f.bench.server = nil
}

// join starts a node with an empty disk.
func (f *fleet) join(ctx context.Context) (err error) {
	s := &server{data: filepath.Join(f.home, fmt.Sprint("node", len(f.started))), clock: now, outsideNATS: f.bus.address}
	s.logPath = s.data + ".log"
	if s.address, err = freeAddress(); err != nil {
		return err
	}
	if s.client, err = client.New("http://"+s.address, ""); err != nil {
		return err
	}
	s.flags = []string{f.binary, "serve", "-c", filepath.Join(f.home, "livecube.yaml"), "--data", s.data, "--listen", s.address, "--kafka", f.bench.broker}
	if f.name != "" {
		s.flags = append(s.flags, "--cluster", f.name, "--slices", strconv.Itoa(f.slices))
	}
	s.flags = append(s.flags, strings.Fields(f.serveFlags)...)
	f.nodes, f.started = append(f.nodes, s), append(f.started, s)
	f.bench.server = f.nodes[0]
	return s.start(ctx)
}

// forget stops counting on the first node, and returns it.
func (f *fleet) forget() *server {
	first := f.nodes[0]
	f.nodes = f.nodes[1:]
	f.bench.server = f.nodes[0]
	return first
}

func (f *fleet) awaitStatus(ctx context.Context, check func(api.Status) error) error {
	return await(ctx, 10*time.Minute, func() error {
		for _, s := range f.nodes {
			if err := s.alive(); err != nil {
				return err
			}
		}
		status, err := f.nodes[0].client.Status(ctx)
		if err == nil {
			err = check(status)
		}
		if err != nil {
			return errors.Join(err, pause(ctx, statusInterval))
		}
		return nil
	})
}

// reach waits until one of the stream's positions is at the topic's ends.
func (f *fleet) reach(ctx context.Context, position func(api.StreamStatus) api.Position) error {
	ends, err := f.bench.ends(ctx)
	if err != nil {
		return err
	}
	return f.awaitStatus(ctx, func(status api.Status) error {
		if at := position(status.Streams[stream]); !covers(at, ends) {
			return fmt.Errorf("the stream is at %v, and the topic at %v", at, ends)
		}
		return nil
	})
}

func covers(position, ends api.Position) bool {
	for partition, end := range ends {
		if position[partition] < end {
			return false
		}
	}
	return true
}

// awaitSpread waits until every slice is served, and the nodes have fair shares.
func (f *fleet) awaitSpread(ctx context.Context) error {
	return f.awaitStatus(ctx, func(status api.Status) error {
		if f.name == "" {
			return nil
		}
		served := 0
		for _, s := range f.nodes {
			_, port, _ := strings.Cut(s.address, ":")
			held := len(slices.DeleteFunc(slices.Clone(status.Cluster.Slices), func(slice api.SliceStatus) bool {
				return slice.State != api.Serving || !strings.HasSuffix(slice.Node, ":"+port)
			}))
			if held >= f.slices/len(f.nodes) {
				served += held
			} else {
				served -= f.slices
			}
		}
		if served != f.slices {
			return fmt.Errorf("the slices are not spread over %d nodes: %+v", len(f.nodes), status.Cluster.Slices)
		}
		return nil
	})
}

// cost is what a fleet has used.
type cost struct {
	nodes, nats time.Duration // of CPU
	shipped     int64
}

func (f *fleet) used() (c cost) {
	for _, s := range f.nodes {
		_, cpu := s.usage()
		c.nodes += cpu
	}
	_, c.nats = f.bus.usage()
	c.shipped = f.shipped.Load()
	return c
}

func (f *fleet) usedSince(before cost) cost {
	c := f.used()
	return cost{c.nodes - before.nodes, c.nats - before.nats, c.shipped - before.shipped}
}

// settle waits until all is checkpointed and merged, as told by a quiet second, and returns what that second cost.
func (f *fleet) settle(ctx context.Context) (idle cost, err error) {
	if err := f.reach(ctx, checkpointed); err != nil {
		return idle, err
	}
	err = await(ctx, 2*time.Minute, func() error {
		before := f.used()
		err := pause(ctx, time.Second)
		if idle = f.usedSince(before); idle.nodes > 200*time.Millisecond {
			return errBusy
		}
		return err
	})
	return idle, err
}

func (f *fleet) storedBytes(ctx context.Context) (uint64, error) {
	js, err := jetstream.New(f.connection)
	if err != nil {
		return 0, err
	}
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return 0, err
	}
	return account.Store, nil
}
