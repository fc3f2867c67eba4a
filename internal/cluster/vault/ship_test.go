package vault

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"livecube/internal/natstest"
	"livecube/state"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// tablesIn lists the tables that a directory has shipped or fetched.
func tablesIn(t *testing.T, dir string) (tables []os.FileInfo) {
	entries, err := os.ReadDir(filepath.Join(dir, shippedDir))
	must(t, err)
	for _, entry := range entries {
		table, err := entry.Info()
		must(t, err)
		tables = append(tables, table)
	}
	return tables
}

// bytesBeyond adds up the tables that are not among some others.
func bytesBeyond(others, tables []os.FileInfo, same func(a, b os.FileInfo) bool) (size int) {
	for _, table := range tables {
		if !slices.ContainsFunc(others, func(other os.FileInfo) bool { return same(table, other) }) {
			size += int(table.Size())
		}
	}
	return size
}

func TestOnlyWhatChangedIsShippedAndFetched(t *testing.T) {
	t.Parallel()
	const overhead = 32 * kib
	n := newNode(t, natstest.Start(t), "c")
	a, cheapest := n.own(t.TempDir()), 3*mib
	commit := func(key string, size int) {
		before := tablesIn(t, a.dir)
		sent, _ := n.traffic(func() { must(t, a.commit(key, size)) })
		written := bytesBeyond(before, tablesIn(t, a.dir), os.SameFile) // by the commit, and by any compaction
		within(t, "sent for "+key, sent, max(size, written), written+overhead)
		cheapest = min(cheapest, sent)
	}
	commit("big", 3*mib)
	commit("c", 100*kib)
	sent, _ := n.traffic(func() { must(t, a.db.Commit()) })
	equal(t, "sent for nothing", sent, 0)

	must(t, a.db.Close())
	sent, received := n.traffic(func() { a = n.own(a.dir) })
	within(t, "traffic of a restart on the same disk", sent+received, 0, overhead)
	commit("d", 100*kib)
	commit("e", 100*kib)

	other := t.TempDir()
	_, received = n.traffic(func() { must(t, n.Prefetch(t.Context(), 1, other)) })
	within(t, "prefetched", received, 3*mib+300*kib, 3*mib+300*kib+2*overhead)
	commit("f", 100*kib)
	within(t, "the cheapest commit", cheapest, 100*kib, 100*kib+overhead)
	lacking := bytesBeyond(tablesIn(t, other), tablesIn(t, a.dir), func(a, b os.FileInfo) bool { return a.Name() == b.Name() })
	_, received = n.traffic(func() { a = n.own(other) })
	within(t, "fetched after that", received, lacking, lacking+overhead)
	equal(t, "keys", a.keys(), "big c d e f")
}

func TestAPrefetchFollowsAnOwnerThatShipsMeanwhile(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	a, next, dir := newNode(t, s, "c").own(t.TempDir()), newNode(t, s, "c"), t.TempDir()
	must(t, a.commit("one", kib))
	next.wire.freezeAt(2) // once it has read the record
	done := make(chan error, 1)
	go func() { done <- next.Prefetch(t.Context(), 1, dir) }()
	<-next.wire.frozen
	must(t, a.commit("two", kib))
	close(next.wire.thawed)
	must(t, <-done)
	equal(t, "tables", len(tablesIn(t, dir)), len(a.cargo.tables))
}

func TestNothingPilesUp(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t), "c")
	a := n.own(t.TempDir())
	_, err := n.js.Publish(t.Context(), a.cargo.chunkSubject("interrupted"), make([]byte, 500*kib))
	must(t, err)
	for range 60 {
		must(t, a.commit("again", 10*kib))
	}
	held := n.held()
	equal(t, "subjects", len(held.Subjects), 2*(len(a.cargo.tables)+1))
	within(t, "bytes", int(held.Bytes), 10*kib, 450*kib)
	equal(t, "local links", len(tablesIn(t, a.dir)), len(a.cargo.tables))
}

func TestAnyClientCanReadTheObjects(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t, func(o *server.Options) { o.MaxPayload = 64 * kib }), "c")
	a := n.own(t.TempDir())
	must(t, a.commit("one", mib))
	bucket, err := n.js.ObjectStore(t.Context(), "livecube-c-1")
	must(t, err)
	within(t, "tables", len(a.cargo.tables), 1, 10)
	for _, o := range a.cargo.tables {
		got, err := bucket.GetBytes(t.Context(), o.Name)
		want, unread := os.ReadFile(filepath.Join(a.dir, shippedDir, o.Name))
		must(t, err, unread)
		equal(t, "the same bytes", string(got) == string(want), true)
	}
}

func TestALocalDirectoryIsNotTrusted(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	n := newNode(t, s, "c")
	a := n.own(t.TempDir())
	must(t, a.commit("one", mib))
	_, err := n.claim().Restore(t.Context(), a.dir)
	fails(t, err, state.ErrInUse, "its own --data")

	// It is ahead, under table names that the next owner uses too.
	b := n.own(t.TempDir())
	fails(t, a.commit("unshipped", kib), ErrLost, "shipping slice 1")
	fails(t, a.db.Fault(), ErrLost, "")
	must(t, a.db.Close(), b.commit("two", kib))
	a = n.own(a.dir)
	equal(t, "keys where it was ahead", a.keys(), "one two")

	must(t, a.db.Close())
	tables, err := filepath.Glob(filepath.Join(a.dir, shippedDir, "*"))
	must(t, err)
	for _, table := range tables {
		data, err := os.ReadFile(table)
		must(t, err)
		data[len(data)/2]++
		must(t, os.WriteFile(table, data, 0o600))
	}
	a.open()
	equal(t, "keys where it was damaged", a.keys(), "one two")
	must(t, a.commit("x", kib), a.db.Close())
	equal(t, "keys after a second restore", n.own(t.TempDir()).keys(), "one two x")

	// It may be the only copy.
	_, err = newNode(t, s, "wiped").claim().Restore(t.Context(), a.dir)
	fails(t, err, nil, "JetStream has no checkpoint")
	equal(t, "the tables are kept", digestOf(tables[0]) != "", true)
}

func TestDamageInJetStreamIsFound(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t), "c")
	a := n.own(t.TempDir())
	must(t, a.commit("one", 10*kib))
	var subject string
	for _, o := range a.cargo.tables {
		subject = a.cargo.chunkSubject(o.Name)
	}
	must(t, a.cargo.stream.Purge(t.Context(), jetstream.WithPurgeSubject(subject)))
	_, err := n.claim().Restore(t.Context(), t.TempDir())
	fails(t, err, ErrDamaged, "it is missing")
	_, err = n.js.Publish(t.Context(), subject, []byte("something else"))
	must(t, err)
	_, err = n.claim().Restore(t.Context(), t.TempDir())
	fails(t, err, ErrDamaged, "digest")

	// A node that has the table sends it again.
	must(t, a.cargo.stream.Purge(t.Context(), jetstream.WithPurgeSubject(subject)), a.db.Close())
	must(t, n.own(a.dir).commit("two", kib))
	equal(t, "keys", n.own(t.TempDir()).keys(), "one two")
}

func TestACheckpointCannotNameFilesElsewhere(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t), "c")
	a := n.own(t.TempDir())
	index, err := a.cargo.upload(t.Context(), strings.NewReader(`{"files":{"../stray":""}}`))
	must(t, err, a.write(t.Context(), func(r *record) { r.Checkpoint = &index }))
	_, err = n.claim().Restore(t.Context(), t.TempDir())
	fails(t, err, ErrDamaged, "not the name of a file")
}

// The old owner stops before each of its requests in turn: those that upload, list, record and delete.
func TestAFrozenOwnerDoesNoHarm(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]func(*owner) error{
		"shipping": func(o *owner) error { return o.commit("late", 600*kib) },
		"restoring": func(o *owner) error {
			_, err := o.Restore(o.t.Context(), o.t.TempDir())
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, refused, finished := natstest.Start(t), 0, 0
			for write := 1; ; write++ {
				reached, err := freezeAndReplace(t, s, write, work)
				if !reached {
					break
				}
				if err == nil {
					finished++
				} else {
					fails(t, err, ErrLost, "")
					refused++
				}
			}
			within(t, "freezes before the record is written", refused, 3, 100)
			within(t, "freezes after it", finished, 1, 100)
		})
	}
}

func freezeAndReplace(t *testing.T, s *natstest.Server, write int, work func(*owner) error) (reached bool, outcome error) {
	cluster := someName()
	old, next := newNode(t, s, cluster), newNode(t, s, cluster)
	a := old.own(t.TempDir())
	must(t, a.commit("early", kib))
	_, err := a.cargo.upload(t.Context(), strings.NewReader("a leftover"))
	must(t, err)
	old.wire.freezeAt(write)
	done := make(chan error, 1)
	go func() { done <- work(a) }()
	select {
	case err := <-done:
		old.wire.left.Store(0)
		must(t, err)
		return false, nil
	case <-old.wire.frozen:
	}
	b := next.own(t.TempDir())
	inherited := b.keys()
	must(t, b.commit("new", kib))
	close(old.wire.thawed)
	if outcome = <-done; outcome == nil {
		equal(t, "what was shipped", inherited, a.keys())
	} else {
		equal(t, "what was shipped", inherited, "early")
	}
	a.Release()
	equal(t, fmt.Sprint("keys after a freeze at write ", write), next.own(t.TempDir()).keys(), inherited+" new")
	equal(t, "subjects", len(next.held().Subjects), 2*(len(b.cargo.tables)+1))
	return true, outcome
}

func TestShippingWaitsOutARestartOfNATS(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	n := newNode(t, s, "c")
	a := n.own(t.TempDir())
	must(t, a.commit("one", kib))
	n.wire.freezeAt(3)
	done := a.commitLater("two", 3*mib)
	<-n.wire.frozen
	s.Stop()
	close(n.wire.thawed)
	eventually(t, "the trouble", func() bool { return a.Trouble() != nil })
	s.Restart()
	must(t, <-done, a.Trouble())
	for _, line := range []string{"shipping slice 1 is held up", "shipping slice 1 goes on"} {
		equal(t, line, strings.Count(n.log.String(), line), 1)
	}
	equal(t, "subjects", len(n.held().Subjects), 2*(len(a.cargo.tables)+1))
	equal(t, "keys", n.own(t.TempDir()).keys(), "one two")
}

func TestAFullJetStreamSaysSo(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, func(o *server.Options) { o.JetStreamMaxStore = 2 * mib })
	n := newNode(t, s, "c")
	a := n.own(t.TempDir())
	must(t, a.commit("one", kib))
	done := a.commitLater("two", 3*mib)
	eventually(t, "the trouble", func() bool { return a.Trouble() != nil })
	fails(t, a.Trouble(), ErrFull, "max_file_store")
	_, err := a.NextEpoch()
	must(t, err) // so the lease can be renewed
	a.Release()
	fails(t, <-done, ErrLost, "JetStream is full")

	// The room that the attempt took comes back.
	b := n.own(t.TempDir())
	must(t, b.commit("three", mib))
	equal(t, "keys", b.keys(), "one three")
}

func TestShippingGoesOnWhenAReplicatedStoreLosesItsLeader(t *testing.T) {
	t.Parallel()
	servers := natstest.StartCluster(t, 3)
	var urls []string
	for _, s := range servers {
		urls = append(urls, s.URL())
	}
	n := newReplicatedNode(t, strings.Join(urls, ","), "c", 3)
	a := n.own(t.TempDir())
	must(t, a.commit("one", kib))
	leader := a.cargo.stream.CachedInfo().Cluster.Leader
	n.wire.freezeAt(3)
	done := a.commitLater("two", 3*mib)
	<-n.wire.frozen
	for _, s := range servers {
		if s.Name() == leader {
			s.Stop()
			leader = ""
		}
	}
	equal(t, "a leader that was not stopped", leader, "")
	close(n.wire.thawed)
	must(t, <-done)
	equal(t, "keys", n.own(t.TempDir()).keys(), "one two")
}
