package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"livecube/internal/kafkatest"
	"livecube/schemas/api"
	"livecube/serve/subscriber"
)

// fleet is a cluster, with the Kafka and the NATS server that it runs on.
type fleet struct {
	*shell
	broker *kafkatest.Broker
	bus    *natsserver.Server
	name   string
	slices int
	flags  []string // that every node gets

	nodes  []*node // those that should hold slices
	joined int
}

type node struct {
	*server
	data string
}

// onceAvailable repeats a call that gets a 503, as any may when a busy machine holds a node up for seconds.
func onceAvailable[T any](t *testing.T, call func() (T, error)) (result T, err error) {
	t.Helper()
	eventually(t, func() error {
		result, err = call()
		if refusal, refused := errors.AsType[*api.Error](err); refused && refusal.Fault == api.Unavailable {
			return err
		}
		return nil
	})
	return result, err
}

// newFleet has no nodes yet.
func newFleet(sh *shell, slices int, flags ...string) *fleet {
	f := &fleet{shell: sh, broker: kafkatest.New(sh.t), slices: slices, flags: flags}
	f.name = f.broker.Name()
	f.startBus(0)
	return f
}

func (f *fleet) startBus(port int) {
	f.bus = runNATSServer(f.t, &natsserver.Options{Port: port, JetStream: true, StoreDir: filepath.Join(f.dir, "jetstream")})
}

func (f *fleet) restartBus(downFor time.Duration) {
	port := f.bus.Addr().(*net.TCPAddr).Port
	f.bus.Shutdown()
	f.bus.WaitForShutdown()
	time.Sleep(downFor)
	f.startBus(port)
}

// serveArgs start a node. A later flag overrides an earlier one.
func (f *fleet) serveArgs(more ...string) []string {
	return slices.Concat([]string{"serve", "--cluster", f.name, "--slices", strconv.Itoa(f.slices),
		"--kafka", f.broker.Addrs[0], "--nats", f.bus.ClientURL()}, f.flags, more)
}

// join starts a node with an empty disk.
func (f *fleet) join() *node {
	f.t.Helper()
	f.joined++
	n := &node{data: filepath.Join(f.dir, fmt.Sprint("node", f.joined))}
	n.server = f.launch(f.serveArgs("--data", n.data)...)
	n.clustered = true
	f.nodes = append(f.nodes, n)
	return n
}

// startThree returns once each of three nodes serves some slices.
func (f *fleet) startThree() {
	f.t.Helper()
	for range 3 {
		f.join()
	}
	f.awaitSpread()
}

// alone starts a server outside the cluster, on the same topics.
func (f *fleet) alone() *server {
	f.t.Helper()
	return f.with().launch(slices.Concat([]string{"serve", "--kafka", f.broker.Addrs[0], "--data", "alone"}, f.flags)...)
}

// node takes any number, so that a count goes round the nodes.
func (f *fleet) node(i int) *node { return f.nodes[i%len(f.nodes)] }

// at is a shell whose commands reach one node.
func (f *fleet) at(i int) *shell { return f.with("LIVECUBE_URL=" + f.node(i).url) }

// forget stops counting on a node.
func (f *fleet) forget(n *node) {
	f.nodes = slices.DeleteFunc(f.nodes, func(other *node) bool { return other == n })
}

// awaitSpread waits until every node sees all slices served, and evenly, by exactly the fleet's nodes.
func (f *fleet) awaitSpread() {
	f.t.Helper()
	var names []string
	for _, n := range f.nodes {
		// An even spread may yet be halfway through a move. A new node is ready once it has all that Kafka gave it.
		eventually(f.t, func() error {
			if status, why := n.request(http.MethodGet, "/readyz", ""); status != http.StatusOK {
				return errors.New(why)
			}
			return nil
		})
		names = append(names, must(n.client.Status(f.t.Context()))(f.t).Cluster.Node)
	}
	f.awaitEverywhere("spread over the nodes", func(status api.Status) bool {
		held := map[string]int{}
		for _, s := range status.Cluster.Slices {
			if s.State != api.Serving || !slices.Contains(names, s.Node) {
				return false
			}
			held[s.Node]++
		}
		return status.Ready && len(status.Cluster.Slices) == f.slices &&
			!slices.ContainsFunc(names, func(name string) bool {
				return held[name] < f.slices/len(names) || held[name] > (f.slices+len(names)-1)/len(names)
			})
	})
}

func (f *fleet) awaitEverywhere(what string, reached func(api.Status) bool) {
	f.t.Helper()
	for _, n := range f.nodes {
		n.awaitStatus(what, func(status api.Status) bool {
			if reached(status) {
				return true
			}
			time.Sleep(50 * time.Millisecond) // a status asks every slice
			return false
		})
	}
}

func (f *fleet) connect() *nats.Conn {
	f.t.Helper()
	conn := must(nats.Connect(f.bus.ClientURL(), nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.Timeout(patience)))(f.t)
	f.t.Cleanup(conn.Close)
	return conn
}

// follow puts off the periodic refresh, which would hide a publisher that fails to announce a change.
func (f *fleet) follow(subject string) *subscriber.Subscriber {
	f.t.Helper()
	s := must(subscriber.Follow(f.connect(), subject, subscriber.Options{Refresh: time.Hour}))(f.t)
	f.t.Cleanup(s.Close)
	return s
}

func pushedRows(rows []subscriber.Row) (pushed reply) {
	for _, r := range rows {
		pushed.Rows = append(pushed.Rows, r)
	}
	return pushed
}

// reaches ignores partitions that have had no records.
func reaches(position, end api.Position) bool {
	for partition, offset := range end {
		if position[partition] < offset {
			return false
		}
	}
	return true
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
