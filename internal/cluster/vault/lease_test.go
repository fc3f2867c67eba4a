package vault

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"livecube/internal/natstest"
)

func TestOpenRefusesWhatItCannotUse(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t), "c")
	_, err := Open(t.Context(), n.js, "c", 3, 1, nil)
	fails(t, err, nil, "--slices 2")
	_, err = Open(t.Context(), n.js, "other", 2, 3, nil)
	fails(t, err, nil, "replicas")

	_, err = n.Records().PutString(t.Context(), "slice.1", `{"format":2,"epoch":"of another type"}`)
	must(t, err)
	_, err = n.Claim(t.Context(), 1, "a")
	fails(t, err, nil, "a newer livecube wrote format 2")
	_, err = n.Records().PutString(t.Context(), "cluster", `{"format":2,"slices":2}`)
	must(t, err)
	_, err = Open(t.Context(), n.js, "c", 2, 1, nil)
	fails(t, err, nil, "a newer livecube wrote format 2")

	plain := natstest.Start(t, func(o *server.Options) { o.JetStream = false })
	_, err = Open(t.Context(), natstest.Connect(t, plain.URL()), "c", 2, 1, nil)
	fails(t, err, nil, "must be enabled")
}

func TestAReleasedSliceIsValidAtOnce(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t), "c")
	a := n.claim()
	equal(t, "valid", a.Valid(), true)
	a.Release()
	<-a.Lost()
	b := n.claim()
	equal(t, "the old one valid, and the new one", []bool{a.Valid(), b.Valid()}, []bool{false, true})

	// One that is still waiting out b cannot let the next in sooner.
	c := n.claim()
	equal(t, "valid beside b", c.Valid(), false)
	c.Release()
	equal(t, "valid beside b, after a release", n.claim().Valid(), false)
}

func TestTwoLeasesAreNeverValidTogether(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	old, next := newNode(t, s, "c"), newNode(t, s, "c")
	old.term, next.term = 500*time.Millisecond, 500*time.Millisecond
	a := old.claim()
	eventually(t, "renewals", func() bool { return time.Since(a.born) > old.term && a.Valid() })
	old.wire.freezeAt(1)
	<-old.wire.frozen
	b := next.claim()
	eventually(t, "the new lease", b.Valid)
	equal(t, "the frozen owner's lease", a.Valid(), false)

	close(old.wire.thawed)
	<-a.Lost()
	_, err := a.NextEpoch()
	fails(t, err, ErrLost, "some node has claimed it")
	a.Release()
	now, err := next.read(t.Context(), 1)
	must(t, err)
	equal(t, "the record", now.record, record{Format: 1, Epoch: b.Epoch(), Node: "some node", Claim: now.Claim})
	eventually(t, "the new lease, still", b.Valid)
}

func TestALeaseThatRanOutLongAgoIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t), "c")
	n.term = 500 * time.Millisecond
	a := n.claim()
	a.end(ErrLost) // as a crash would
	time.Sleep(2 * n.term)
	b := n.claim()
	equal(t, "a wait", b.from > time.Since(b.born), false)
}

func TestEpochsGrowPastAnOwnerWhoseClockWasAhead(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t), "c")
	before := time.Now().UnixMilli()
	equal(t, "it follows the clock", n.claim().Epoch() >= before, true)
	_, err := n.Records().PutString(t.Context(), "slice.1", `{"format":1,"epoch":9000000000000}`)
	must(t, err)
	a := n.claim()
	next, err := a.NextEpoch()
	must(t, err)
	equal(t, "epochs", []int64{next, a.Epoch(), n.claim().Epoch()}, []int64{9000000000002, 9000000000002, 9000000000003})
}

func TestAnOwnerKnowsItsWritesWhoseAnswersWereLost(t *testing.T) {
	t.Parallel()
	n := newNode(t, natstest.Start(t), "c")
	records := &forgetful{KeyValue: n.records}
	n.records = records
	records.answersToLose.Store(1)
	a := n.own(t.TempDir())
	equal(t, "valid, with no former lease to wait out", a.Valid(), true)
	records.answersToLose.Store(2)
	must(t, a.commit("one", 100))
	records.answersToLose.Store(1)
	_, err := a.NextEpoch()
	fails(t, err, nil, "not answered in time")
	a.Release()
	b := n.own(t.TempDir())
	equal(t, "valid", b.Valid(), true)
	equal(t, "keys", b.keys(), "one")
}
