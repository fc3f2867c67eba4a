package engine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/internal/engine"
	"livecube/internal/kafkatest"
	"livecube/schemas/api"
	"livecube/state"
)

// sharers opens the slices of a cluster on the rig's topic, and last its front. Each has a disk of its own.
func (r *rig) sharers(file string, count int) (all []*rig) {
	r.t.Helper()
	for i := range count + 1 {
		s := *r
		s.disk = vfs.NewCrashableMem()
		s.config.Tuning.FS, s.config.Share = s.disk, engine.Share{Index: i, Count: count}
		s.config.Kafka.WatchInterval = 50 * time.Millisecond
		if i == count {
			s.config.Share.Index = -1
		}
		s.open(file)
		all = append(all, &s)
	}
	return all
}

func (r *rig) awaitEnds() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	must(r.t, r.AwaitEnds(ctx))
}

// revenues gives what each engine has counted, once it is ready.
func revenues(all []*rig) (texts []string) {
	for _, s := range all {
		s.awaitEnds()
		texts = append(texts, rows(s.ask(revenueBy("shop"))))
		s.healthy()
	}
	return texts
}

// spread writes to each partition an order of 1, 10, 100 and so on.
func (r *rig) spread(partitions int32) {
	for p, amount := int32(0), 1; p < partitions; p, amount = p+1, 10*amount {
		r.broker.Produce(r.topic, p, order(int(p), "a", amount))
	}
}

func TestSlicesDivideATopicThatGrows(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 2)
	r.config.Group = r.broker.Name()
	r.spread(2)
	all := r.sharers(salesFile, 3)
	equal(t, "revenues", revenues(all), []string{"a 1", "a 10", "", ""})

	all[2].stop()
	r.broker.Grow(r.topic, 5)
	r.spread(5)
	all[2].open(salesFile)
	equal(t, "revenues of five partitions", revenues(all), []string{"a 1002", "a 10020", "a 100", ""})
	equal(t, "position", all[1].orders().Position, api.Position{1: 2, 4: 1})
	r.Engine = all[0].Engine
	r.until("the group's offsets", func() bool {
		return maps.Equal(r.broker.Committed(r.config.Group, r.topic), map[int32]int64{0: 2, 1: 2, 2: 1, 3: 1, 4: 1})
	})
}

func TestAKeyedStreamStaysInOneSliceUnlessItIsPartitionedByKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 2)
	r.spread(2)
	all := r.sharers(keyedFile, 2)
	home, _ := engine.HomeSlice(all[0].File().Streams[0], 2)
	want := make([]string, 3)
	want[home] = "a 11"
	equal(t, "revenues", revenues(all), want)

	promised := edit(keyedFile, "key: [id]", "key: [id]\n    partitioned_by_key: true")
	equal(t, "revenues by partition", revenues(r.sharers(promised, 2)), []string{"a 1", "a 10", ""})
	r.open(promised)
	r.expect("2 11 2")
}

// Stored data depends on this, so it must not change. The CRC-32 of "123456789" is 0xcbf43926.
func TestTheHomeOfAKeyedStreamIsFixed(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.NewFake(t), 1)
	r.open(edit(keyedFile, "$topic", `"123456789"`))
	home, alone := engine.HomeSlice(r.File().Streams[0], 64)
	equal(t, "home", fmt.Sprint(home, alone), "38 true")
}

func TestAGapStopsOnlyTheSlicesThatItConcerns(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 2)
	all := r.sharers(salesFile, 3)
	revenues(all)
	all[1].stop()
	r.spread(2)
	r.broker.DeleteRecords(r.topic, 1, 1)
	all[1].open(salesFile)
	all[1].awaitEnds()
	all[1].stoppedByGap("partition 1")
	equal(t, "the first slice", revenues(all[:1]), []string{"a 1"})

	r.broker.Recreate(r.topic, 2)
	all[0].stoppedByGap("created again")
	equal(t, "those with no partition", revenues(all[2:]), []string{"", ""})
}

func TestALookupIsReadByAllAndAnsweredForOnce(t *testing.T) {
	t.Parallel()
	r := joinedRig(t, kafkatest.New(t))
	r.writeCity("x", `{"code":"x","region":"north"}`)
	r.writeCity("y", `not JSON`)
	for i, s := range r.sharers(joinedFile, 2) {
		s.config.Group, s.config.DeadLetterTopic = r.broker.Name(), r.broker.Topic(1) // its own, to tell who sends what
		s.stop()
		s.disk = vfs.NewCrashableMem()
		s.config.Tuning.FS = s.disk
		s.open(joinedFile)
		s.awaitEnds()
		s.stop()
		s.open(joinedFile)
		s.until("the letters", func() bool { return s.Status().DeadLetters.Waiting == 0 })
		cities := s.Status().Lookups["cities"]
		equal(t, "rows and rejects", fmt.Sprint(cities.Rows, cities.Rejected), "1 1")
		if i == 0 {
			s.until("the offsets", func() bool { return r.broker.Committed(s.config.Group, r.topic+"-cities")[0] == 2 })
		}
		s.stop()
		first := "not JSON" // which a stop in the middle of its delivery may repeat
		if i > 0 {
			equal(t, "another's offsets", len(r.broker.Committed(s.config.Group, r.topic+"-cities")), 0)
			first = "the end"
		}
		r.broker.Produce(s.config.DeadLetterTopic, 0, "the end")
		equal(t, "the first letter", string(r.broker.Read(s.config.DeadLetterTopic, 1)[0].Value), first)
	}
}

func TestAwaitEndsWaitsForRecordsButNotForATopic(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.NewFake(t), 1)
	r.produce(ones(0, 3)...)
	mend := r.failFetches()
	all := r.sharers(salesFile, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	equal(t, "with records unread", all[0].AwaitEnds(ctx), context.DeadlineExceeded)
	mend()
	equal(t, "revenues", revenues(all), []string{"a 3", ""})

	r.open(edit(salesFile, "$topic", "absent"))
	r.awaitEnds()
}

func TestADirectoryKeepsItsShare(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 1)
	s := r.sharers(salesFile, 2)[1]
	s.stop()
	for share, name := range map[engine.Share]string{{}: "a lone server", {Count: 2}: "slice 0 of a cluster of 2", {Index: 1, Count: 3}: "of 3"} {
		s.config.Share = share
		mentions(t, fmt.Sprint(s.tryOpen(salesFile)), "holds the data of slice 1 of a cluster of 2", name)
	}
	r.open(salesFile)
	r.stop()
	r.config.Share = engine.Share{Count: 2}
	mentions(t, fmt.Sprint(r.tryOpen(salesFile)), "holds the data of a lone server")
}

func TestOnlyWhatIsShippedCountsAsCheckpointed(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 1)
	var shipped atomic.Int64
	var refusing atomic.Bool
	r.config.Ship = func(*state.DB) error {
		if shipped.Add(1); refusing.Load() {
			return errors.New("it is another's")
		}
		return nil
	}
	r.produce(ones(0, 2)...)
	r.open(salesFile)
	r.healthy()
	r.until("a checkpoint", func() bool { return r.orders().Checkpointed[0] == 2 })
	r.stop()
	shipped.Store(0)
	r.open(salesFile)
	r.healthy()
	r.stop()
	equal(t, "shipments while idle", shipped.Load(), 0)

	refusing.Store(true)
	r.open(salesFile)
	r.produce(ones(2, 3)...)
	r.until("the fault", func() bool { return r.orders().State == api.Stopped })
	mentions(t, r.Status().Storage.Error, "it is another's")
	equal(t, "checkpointed", r.orders().Checkpointed[0], 2)
}
