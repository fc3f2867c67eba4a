package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"livecube/internal/engine"
	"livecube/internal/kafkatest"
	"livecube/internal/natstest"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/serve/push"
)

const salesFile = `
tenant: shop
streams:
  orders:
    topic: orders
    time: at
    fields: {at: timestamp, id: string, shop: string, amount: int}
cubes:
  sales:
    stream: orders
    dimensions: {shop: shop}
    measures: {lines: count(*), revenue: sum(amount)}
    cuboids: [rollup(shop)]
`

var (
	// doubledFile is built from stored rows, and channelFile, which reads another field, from Kafka.
	doubledFile = edit(salesFile, "sum(amount)", "sum(amount * 2)")
	channelFile = edit(doubledFile, "amount: int", "amount: int, channel: string", "{shop: shop}", "{shop: shop, channel: channel}")
)

// edit replaces pairs of texts, each of which must be there.
func edit(text string, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			panic("no " + pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

func sale(id int, amount any) string {
	return fmt.Sprintf(`{"at":"2026-03-01T10:00:00Z","id":"%d","shop":"a","amount":%v,"channel":"web"}`, id, amount)
}

// site is a cluster of three slices, with its own Kafka and NATS. Slice 0 has partitions 0 and 3 of the orders.
type site struct {
	t      *testing.T
	broker *kafkatest.Broker
	nats   *natstest.Server
	files  map[string]string // beside each node's cube file
	joined int
}

// newSite writes ten orders to each partition: of 1, 10, 100 and 1000.
func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, broker: kafkatest.NewFake(t), nats: natstest.Start(t), files: map[string]string{}}
	s.broker.Create("orders", 4)
	for partition, amount := range []int{1, 10, 100, 1000} {
		var sales []string
		for id := range 10 {
			sales = append(sales, sale(10*partition+id, amount))
		}
		s.broker.Produce("orders", int32(partition), sales...)
	}
	return s
}

// member is a node of a site.
type member struct {
	*Node
	site  *site
	leave func()
}

// start opens a node, and waits for nothing.
func (s *site) start(text string) *member {
	s.t.Helper()
	dir, limits, log := s.t.TempDir(), schemas.DefaultLimits(), slog.New(slog.DiscardHandler)
	for name, content := range s.files {
		must(s.t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	file, err := schemas.Parse("cubes.yaml", []byte(text), dir, limits)
	must(s.t, err)
	s.joined++
	config := Config{
		Name: "test", Slices: 3, Replicas: 1, Node: fmt.Sprint("node-", s.joined), Dir: filepath.Join(dir, "slices"),
		Engine: engine.Config{File: file, Limits: limits, Log: log, CreateTopics: true, Tuning: engine.Tuning{Retry: 50 * time.Millisecond}},
		Push:   push.Options{URL: s.nats.URL(), Prefix: "livecube", Limits: limits, Log: log},
	}
	config.Engine.Kafka.Brokers = s.broker.Addrs
	node, err := Open(s.t.Context(), config)
	must(s.t, err)
	m := &member{Node: node, site: s, leave: sync.OnceFunc(func() { must(s.t, node.Close()) })}
	s.t.Cleanup(m.leave)
	return m
}

// join starts a node, and waits until it serves its slices.
func (s *site) join(text string) *member {
	s.t.Helper()
	m := s.start(text)
	s.until("the node to serve", func() bool { return m.Serving() == nil })
	return m
}

// pair starts two nodes, and waits until both hold slices and all is counted.
func (s *site) pair(text string) (a, b *member) {
	s.t.Helper()
	a, b = s.start(text), s.join(text)
	s.until("both to hold slices", func() bool {
		return a.Serving() == nil && len(a.slices()) > 0 && len(b.slices()) > 0 && a.Status().Ready
	})
	return a, b
}

// byOwner puts first the one of two nodes that holds a slice.
func byOwner(slice int, a, b *member) (owner, other *member) {
	if a.held[slice].Load() != nil {
		return a, b
	}
	return b, a
}

// holdUpSlice1 keeps its partition of the orders from being read.
func (s *site) holdUpSlice1() (mend func()) {
	return s.broker.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "orders", Partitions: []int32{1}, Err: kerr.KafkaStorageError, Count: -1}).Remove
}

func (s *site) until(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(40 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// answer writes a query's rows as "a 1; b 2".
func (m *member) answer(q api.Query) (string, error) {
	answer, err := m.Query(m.site.t.Context(), q, api.Everything())
	if err != nil {
		return "", err
	}
	var lines []string
	for _, row := range answer.Rows {
		var cells []string
		for _, v := range row.Values {
			cells = append(cells, v.Text(answer.Zone))
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	return strings.Join(lines, "; "), nil
}

var totals = api.Query{Cube: "sales", Measures: []string{"lines", "revenue"}}

// expect checks the lines and the revenue of all that the topic has. Only a 503 is asked again.
func (m *member) expect(want string) {
	t := m.site.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	defer cancel()
	_, err := m.Send(ctx, "orders", strings.NewReader(""), api.SendOptions{Wait: true})
	must(t, err)
	var got string
	m.site.until("an answer", func() bool {
		got, err = m.answer(totals)
		return !isUnavailable(err)
	})
	must(t, err)
	equal(t, "lines and revenue", got, want)
}

func (m *member) startApply(text string) api.ApplyPlan {
	m.site.t.Helper()
	plan, err := m.Apply(m.site.t.Context(), api.ApplyRequest{File: text})
	must(m.site.t, err)
	return plan
}

func (m *member) replay(name, from string, fresh bool) api.Rebuild {
	m.site.t.Helper()
	_, err := m.Replay(m.site.t.Context(), name, api.ReplayRequest{From: from, Fresh: fresh})
	must(m.site.t, err)
	return m.rebuilt(api.Done)
}

// rebuilt waits for the latest rebuild to end in a state. One that is done must be live everywhere by then.
func (m *member) rebuilt(want api.RebuildState) api.Rebuild {
	t := m.site.t
	t.Helper()
	var status api.Status
	m.site.until("the rebuild to end", func() bool {
		status = m.Status()
		return status.Rebuild.State != api.Building
	})
	if status.Rebuild.State != want {
		t.Fatalf("the rebuild ended as %+v, want %s", status.Rebuild, want)
	}
	for _, slice := range status.Cluster.Slices {
		if id := status.Rebuild.ID; slice.State == api.Serving && want == api.Done && (slice.Version != id || m.Version() != id) {
			t.Fatalf("rebuild %d is done beside %+v and a front at version %d", id, slice, m.Version())
		}
	}
	return *status.Rebuild
}

// awaitBuilt waits until slices are ready to swap an order in.
func (m *member) awaitBuilt(id int64, indexes ...int) {
	m.site.t.Helper()
	for _, index := range indexes {
		m.site.until("a slice to build", func() bool {
			p, err := progressMethod.ask(m.site.t.Context(), m.Node, index, false)
			return err == nil && p.Built == id
		})
	}
}

func (m *member) versions() (versions []int64) {
	var all []api.SliceStatus
	m.site.until("every slice to answer", func() bool {
		all = m.Status().Cluster.Slices
		return !slices.ContainsFunc(all, func(s api.SliceStatus) bool { return s.State == api.Unanswered })
	})
	for _, slice := range all {
		versions = append(versions, slice.Version)
	}
	return versions
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q does not mention %q", text, part)
		}
	}
}

func refused(t *testing.T, err error, fault api.Fault, parts ...string) {
	t.Helper()
	if shown, ok := errors.AsType[*api.Error](err); !ok || shown.Fault != fault {
		t.Fatalf("got %v, want an error with status %d", err, fault)
	}
	mentions(t, err.Error(), parts...)
}
