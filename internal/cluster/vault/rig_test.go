package vault

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"livecube/internal/natstest"
	"livecube/rollup/pages"
	"livecube/state"
)

const patience = time.Minute

// node is one process's way to a cluster of two slices. Its leases last so long that they are not renewed.
type node struct {
	*Vault
	t    *testing.T
	wire wire
	log  logBook
}

func newNode(t *testing.T, server *natstest.Server, cluster string) *node {
	return newReplicatedNode(t, server.URL(), cluster, 1)
}

func newReplicatedNode(t *testing.T, urls, cluster string, replicas int) *node {
	n := &node{t: t}
	js := natstest.Connect(t, urls, nats.SetCustomDialer(&n.wire))
	eventually(t, "JetStream", func() bool {
		var err error
		n.Vault, err = Open(t.Context(), js, cluster, 2, replicas, slog.New(slog.NewTextHandler(&n.log, nil)))
		return err == nil
	})
	n.term = time.Hour
	return n
}

func (n *node) claim() *Lease {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	l, err := n.Claim(ctx, 1, "some node")
	must(n.t, err)
	n.t.Cleanup(func() { l.end(ErrLost) })
	return l
}

// own claims the slice, and opens it in a directory.
func (n *node) own(dir string) *owner {
	n.t.Helper()
	o := &owner{Lease: n.claim(), t: n.t, dir: dir}
	o.open()
	return o
}

// held lists what the slice's object store has.
func (n *node) held() listing {
	n.t.Helper()
	s, err := n.store(n.t.Context(), 1)
	must(n.t, err)
	held, err := s.list(n.t.Context())
	must(n.t, err)
	return held
}

// traffic counts the bytes that go to and from NATS during some work.
func (n *node) traffic(work func()) (sent, received int) {
	before := n.js.Conn().Stats()
	work()
	after := n.js.Conn().Stats()
	return int(after.OutBytes - before.OutBytes), int(after.InBytes - before.InBytes)
}

type owner struct {
	*Lease
	t   *testing.T
	dir string
	db  *state.DB
}

func (o *owner) open() {
	o.t.Helper()
	dir, err := o.Restore(o.t.Context(), o.dir)
	must(o.t, err)
	db, err := state.Open(dir, state.Options{Ship: o.Ship})
	must(o.t, err)
	o.db = db
	o.t.Cleanup(func() { _ = db.Close() }) // tests that care have closed it already
}

// page is what the tests store under a key.
func page(key string, size int) []byte { return bytes.Repeat([]byte(key), size/len(key)) }

func (o *owner) commit(key string, size int) error {
	return o.db.Commit(state.Change{Space: o.db.Space("pages"), Writes: []pages.Write{{Key: []byte(key), Value: page(key, size)}}})
}

func (o *owner) commitLater(key string, size int) <-chan error {
	done := make(chan error, 1)
	go func() { done <- o.commit(key, size) }()
	return done
}

// keys checks every page, and lists their keys with spaces between.
func (o *owner) keys() string {
	o.t.Helper()
	var keys []string
	must(o.t, o.db.Space("pages").Scan(nil, nil, func(key, value []byte) error {
		if keys = append(keys, string(key)); len(value) == 0 || !bytes.Equal(value, page(string(key), len(value))) {
			return errors.New("the page of " + string(key) + " is wrong")
		}
		return nil
	}))
	return strings.Join(keys, " ")
}

// wire is a connection that can stop dead before some write, as that of a frozen process does.
type wire struct {
	left           atomic.Int64
	frozen, thawed chan struct{}
}

func (w *wire) freezeAt(write int) {
	w.frozen, w.thawed = make(chan struct{}), make(chan struct{})
	w.left.Store(int64(write))
}

func (w *wire) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return wired{conn, w}, err
}

type wired struct {
	net.Conn
	*wire
}

func (w wired) Write(p []byte) (int, error) {
	if w.left.Add(-1) == 0 {
		close(w.frozen)
		<-w.thawed
	}
	return w.Conn.Write(p)
}

// forgetful does each write, but says of some that they timed out.
type forgetful struct {
	jetstream.KeyValue
	answersToLose atomic.Int64
}

func (f *forgetful) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	revision, err := f.KeyValue.Update(ctx, key, value, revision)
	if err == nil && f.answersToLose.Add(-1) >= 0 {
		return 0, context.DeadlineExceeded
	}
	return revision, err
}

type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func someName() string { return rand.Text() }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := cmp.Or(errs...); err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func within(t *testing.T, what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

// fails checks an error's kind, unless that is nil, and its words.
func fails(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %v with %q", err, kind, words)
	}
}
