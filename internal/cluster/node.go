// Package cluster divides the work among several processes. docs/scaling.md
// says how it behaves.
//
// A slice is an engine over a fixed share of the partitions. Kafka's group
// coordinator says which Node should hold each, and a lease in JetStream says
// which one does. Every Node also has a front: an engine that holds no events,
// and answers by asking all the slices over NATS.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"livecube/ingest/kafka"
	"livecube/internal/cadence"
	"livecube/internal/cluster/rpc"
	"livecube/internal/cluster/vault"
	"livecube/internal/engine"
	"livecube/serve/push"
)

// MaxSlices lets a set of slices be one word.
const MaxSlices = 64

// retryInterval is between attempts, and between looks at what Kafka has assigned.
const retryInterval = 250 * time.Millisecond

// Config configures a Node. All of it is required.
type Config struct {
	Name     string // of the cluster
	Slices   int
	Replicas int    // that JetStream keeps of what the cluster stores
	Node     string // what status calls this process
	Dir      string // holds a directory for each slice

	Engine engine.Config // but for its Dir; its Memory is the whole node's
	Push   push.Options  // with a URL and a Prefix
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Check finds what is wrong with the cluster's own settings.
func (c *Config) Check() error {
	switch {
	case !validName.MatchString(c.Name):
		return fmt.Errorf("--cluster %.80q must be 1 to 64 letters, digits, _ and -", c.Name)
	case c.Slices < 1 || c.Slices > MaxSlices:
		return fmt.Errorf("--cluster needs --slices, from 1 to %d", MaxSlices)
	case c.Replicas < 1 || c.Replicas > 5:
		return errors.New("--nats-replicas must be from 1 to 5")
	}
	return nil
}

// Node is one process of a cluster. It is a serve.Backend and a serve.Push, and is safe for concurrent use.
type Node struct {
	*engine.Engine // the front
	operating

	config   Config
	log      *slog.Logger
	subjects string // what all between nodes begin with
	conn     *nats.Conn
	rpc      *rpc.Client
	vault    *vault.Vault
	kafka    *kafka.Client
	group    *kafka.Group
	dirLock  io.Closer

	ctx     context.Context // ends when the slices are to be given up
	stop    context.CancelFunc
	workers sync.WaitGroup

	held          []atomic.Pointer[slice]     // by index; from when its engine is open
	heard         []atomic.Pointer[time.Time] // when each slice last sent updates
	spanningSlots chan struct{}
	pushMetrics   *prometheus.Registry
}

// Open joins the cluster, once NATS can be reached. Slices come to it later.
func Open(ctx context.Context, config Config) (*Node, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.Engine = config.Engine.WithCache()
	n := &Node{
		config: config, log: config.Engine.Log, subjects: config.Push.Prefix + ".cluster." + config.Name + ".",
		held: make([]atomic.Pointer[slice], config.Slices), heard: make([]atomic.Pointer[time.Time], config.Slices),
		spanningSlots: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)), pushMetrics: prometheus.NewRegistry(),
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	if err := n.open(ctx); err != nil {
		_ = n.release() // the first error is the cause
		return nil, err
	}
	for index := range config.Slices {
		n.workers.Go(func() { n.tend(index) })
	}
	return n, nil
}

func (n *Node) open(ctx context.Context) (err error) {
	c := n.config
	if err := os.MkdirAll(c.Dir, 0o750); err != nil {
		return err
	}
	if n.dirLock, err = vfs.Default.Lock(filepath.Join(c.Dir, "LOCK")); err != nil {
		return fmt.Errorf("cannot lock %s (%w); each node needs its own --data", c.Dir, err)
	}
	if n.kafka, err = kafka.Connect(c.Engine.Kafka); err != nil {
		return err
	}
	// Replies between nodes are kept out of _INBOX, which subscribers may be allowed to read.
	if n.conn, err = push.Dial(c.Push, nats.CustomInboxPrefix(n.subjects+"inbox")); err != nil {
		return err
	}
	if n.rpc, err = rpc.NewClient(n.conn); err != nil {
		return err
	}
	for !n.conn.IsConnected() { // the connection logs why
		if !cadence.Pause(ctx, retryInterval) {
			return ctx.Err()
		}
	}
	js, err := jetstream.New(n.conn)
	if err != nil {
		return err
	}
	if n.vault, err = vault.Open(ctx, js, c.Name, c.Slices, c.Replicas, n.log); err != nil {
		return err
	}
	if err := n.openFront(ctx); err != nil {
		return err
	}
	n.group, err = n.kafka.Join(ctx, "livecube-cluster-"+c.Name, c.Slices, func(err error) {
		n.log.Warn("out of Kafka's group, and trying to join it again", "cause", err)
	})
	return err
}

// Watch returns when ctx ends, or with an error if NATS has closed the connection for good, as it
// does on some protocol errors. The node can then do nothing more, and should be started again.
func (n *Node) Watch(ctx context.Context) error {
	for !n.conn.IsClosed() {
		if !cadence.Pause(ctx, retryInterval) {
			return nil
		}
	}
	return errors.Join(errors.New("NATS has closed this node's connection"), n.conn.LastError())
}

// handOverTime is how long a node that is stopping serves on, while the others fetch its slices.
const handOverTime = 20 * time.Second

// Close hands the slices over to the other nodes, if there are any, and checkpoints those that are left.
func (n *Node) Close() error {
	n.group.Leave()
	ctx, cancel := context.WithTimeout(n.ctx, handOverTime)
	defer cancel()
	for len(n.slices()) > 0 && n.conn.IsConnected() && n.group.HasMembers(ctx) {
		cadence.Pause(ctx, retryInterval) // once ctx has ended, HasMembers is false
	}
	return n.release()
}

func (n *Node) release() (err error) {
	n.stop()
	n.workers.Wait()
	if n.Engine != nil {
		err = n.Engine.Close()
	}
	if n.conn != nil {
		n.conn.Close()
	}
	if n.kafka != nil {
		n.kafka.Close()
	}
	if n.dirLock != nil {
		err = errors.Join(err, n.dirLock.Close())
	}
	return err
}

// slices lists those that the node holds.
func (n *Node) slices() (held []*slice) {
	for i := range n.held {
		if s := n.held[i].Load(); s != nil {
			held = append(held, s)
		}
	}
	return held
}
