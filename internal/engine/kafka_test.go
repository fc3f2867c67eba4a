package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"livecube/ingest/format"
	"livecube/ingest/kafka"
	"livecube/internal/kafkatest"
	"livecube/schemas/api"
)

// at100 returns a stopped rig whose checkpoint is at offset 100.
func at100(t *testing.T, broker *kafkatest.Broker, file string) *rig {
	t.Helper()
	r := newRig(t, broker, 1)
	r.open(file)
	r.produce(ones(0, 100)...)
	r.expect("100 100 7")
	r.stop()
	return r
}

func (r *rig) topicID() string {
	r.t.Helper()
	client, err := kafka.Connect(r.config.Kafka)
	must(r.t, err)
	defer client.Close()
	bounds, err := client.Bounds(r.t.Context(), r.topic)
	must(r.t, err)
	return bounds.TopicID
}

func TestARestartReadsOnlyPastTheCheckpoint(t *testing.T) {
	t.Parallel()
	r := at100(t, kafkatest.New(t), salesFile)
	r.broker.DeleteRecords(r.topic, 0, 100)
	r.open(salesFile)
	equal(t, "the first answer", rows(r.ask(totals)), "100 100 7")
	equal(t, "checkpointed", r.orders().Checkpointed, api.Position{0: 100})
	r.produce(ones(100, 105)...)
	r.expect("105 105 7")
	r.healthy()
}

func TestOffsetsLostToRetention(t *testing.T) {
	t.Parallel()
	ways := map[string]func(*rig){
		"resume": func(r *rig) { must(r.t, r.Resume(r.t.Context(), "orders")) },
		"replay": func(r *rig) { r.replay("earliest", false) },
	}
	for name, goOn := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := at100(t, kafkatest.New(t), salesFile)
			r.produce(ones(100, 205)...)
			r.broker.DeleteRecords(r.topic, 0, 200)
			r.open(salesFile)
			r.stoppedByGap("100-199")
			equal(t, "while stopped", rows(r.ask(totals)), "100 100 7")
			r.stop()
			r.open(salesFile)
			equal(t, "the gap right after a restart", r.orders().Gap, true)

			r.apply(edit(salesFile, "{shop: shop}", "{shop: shop, buyer: buyer}"), false)
			r.stoppedByGap("100-199")

			goOn(r)
			r.expect("105 105 7")
			r.expectCounts(105, 0)
			r.healthy()
			mentions(t, r.orders().AcceptedGaps[0], "100-199")
			refused(t, r.Resume(t.Context(), "orders"), api.Conflict, "no gap")
		})
	}
}

func TestARecreatedTopic(t *testing.T) {
	t.Parallel()
	for _, count := range []int{5, 150} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			t.Parallel()
			r := at100(t, kafkatest.New(t), salesFile)
			r.broker.Recreate(r.topic, 1)
			r.produce(ones(0, count)...)
			r.open(salesFile)
			r.stoppedByGap(r.topicID())
			equal(t, "while stopped", rows(r.ask(totals)), "100 100 7")

			both := fmt.Sprint(100+count, " ", 100+count, " 7")
			if count == 5 {
				must(t, r.Resume(t.Context(), "orders"))
				r.expect(both)
			}
			for range 2 { // the offsets of the two topics are never confused
				r.replay("earliest", false)
				r.expect(both)
				r.expectCounts(int64(100+count), 0)
			}
			equal(t, "position", r.ask(totals).Position["orders"], api.Position{0: int64(count)})
			r.replay("earliest", true)
			r.expect(fmt.Sprint(count, " ", count, " ", min(count, 7)))
			r.healthy()
		})
	}
}

// The broker comes back from an older copy of its disk, with offsets 60-99 gone and others in their place.
func TestATruncatedLog(t *testing.T) {
	t.Parallel()
	for resume, want := range map[bool]string{true: "150 600 7", false: "110 560 7"} {
		t.Run(fmt.Sprint("resume=", resume), func(t *testing.T) {
			t.Parallel()
			dir, older := t.TempDir(), t.TempDir()
			r := newRig(t, kafkatest.NewFake(t, kfake.DataDir(dir)), 1)
			r.produce(ones(0, 60)...)
			must(t, os.CopyFS(older, os.DirFS(dir)))
			r.produce(ones(60, 100)...)
			r.open(salesFile)
			r.expect("100 100 7")
			r.stop()

			r.broker = kafkatest.NewFake(t, kfake.DataDir(older))
			r.config.Kafka.Brokers = r.broker.Addrs
			must(t, r.broker.Fake.MoveTopicPartition(r.topic, 0, 0))
			var tens []string
			for id := range 50 {
				tens = append(tens, order(1000+id, "a", 10))
			}
			r.produce(tens...)
			r.open(salesFile)
			r.stoppedByGap("60-99")
			if resume {
				must(t, r.Resume(t.Context(), "orders"))
				r.expect(want)
			}
			r.replay("0=30", false)
			r.expect(want)
			r.healthy()
		})
	}
}

func TestAbortedTransactions(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 1)
	r.open(salesFile)
	r.broker.Begin(r.topic, kafkatest.Records(0, ones(0, 3)...)...)(true)
	r.broker.Begin(r.topic, kafkatest.Records(0, ones(3, 10_003)...)...)(false)
	r.broker.Begin(r.topic, kafkatest.Records(0, ones(3, 4)...)...)(true)
	r.until("the last marker", func() bool { return r.orders().Position[0] == 10_007 })
	r.stop()
	r.open(salesFile)
	r.healthy()
	r.expect("4 4 4")
	r.replay("earliest", false)
	r.expect("4 4 4")
	r.expectCounts(4, 0)
}

func TestAnAddedPartition(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 2)
	r.open(salesFile)
	r.healthy()
	r.broker.Grow(r.topic, 3)
	r.broker.Produce(r.topic, 2, ones(0, 5)...)
	r.expect("5 5 5")
	equal(t, "position", r.ask(totals).Position["orders"], api.Position{0: 0, 1: 0, 2: 5})
}

func TestAStalledBroker(t *testing.T) {
	t.Parallel()
	stall := time.Second
	if os.Getenv("LIVECUBE_TEST_STRICT") == "1" {
		stall = 30 * time.Second
	}
	r := newRig(t, kafkatest.NewFake(t), 1)
	r.open(salesFile)
	r.produce(ones(0, 10)...)
	r.expect("10 10 7")
	resume := r.broker.Stall()
	time.Sleep(stall)
	equal(t, "during the stall", rows(r.ask(totals)), "10 10 7")
	equal(t, "state", r.orders().State, api.Running)
	resume()
	r.produce(ones(10, 20)...)
	r.expect("20 20 7")
	r.healthy()
}

func TestATopicThatComesLate(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 1)
	r.topic = r.broker.Name()
	r.open(salesFile)
	r.until("readiness", func() bool { return r.Status().Ready })
	mentions(t, r.orders().Error, "does not exist")
	r.broker.Create(r.topic, 1)
	r.produce(ones(0, 3)...)
	r.expect("3 3 3")

	r.broker.Delete(r.topic)
	r.until("the loss of the topic", func() bool { return !r.Status().Ready })
	mentions(t, r.warnings(totals), "does not exist")
}

func TestOffsetsAreMirrored(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 2)
	r.config.Group = r.broker.Name()
	r.open(salesFile)
	r.broker.Produce(r.topic, 1, ones(0, 9)...)
	r.until("the group's offsets", func() bool { return r.broker.Committed(r.config.Group, r.topic)[1] == 9 })
}

// useRegistry gives the rig a registry with one schema, and returns the status that it answers with.
func (r *rig) useRegistry(schema string) *atomic.Int64 {
	var status atomic.Int64
	status.Store(http.StatusServiceUnavailable)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(status.Load()))
		fmt.Fprintf(w, `{"schema":%q}`, schema)
	}))
	r.t.Cleanup(registry.Close)
	var err error
	r.config.Registry, err = format.NewRegistry(format.RegistryOptions{URL: registry.URL})
	must(r.t, err)
	return &status
}

func TestARegistryOutageRejectsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.New(t), 1)
	registry := r.useRegistry(`{"type":"record","name":"o","fields":[{"name":"at","type":"string"},{"name":"buyer","type":"string"},{"name":"amount","type":"long"}]}`)
	r.open(edit(salesFile, "time: at", "time: at\n    format: avro"))

	r.produce("\x00\x00\x00\x00\x01" + "\x142026-03-01" + "\x02b" + "\x0a") // schema 1, then an amount of 5
	r.until("the outage", func() bool { return r.orders().Error != "" })
	mentions(t, r.orders().Error, "registry")
	r.expectCounts(0, 0)
	registry.Store(http.StatusOK)
	r.until("the record", func() bool { return r.orders().Read == 1 })
	equal(t, "totals", rows(r.ask(totals)), "1 5 1")
	r.healthy()

	_, err := r.send(order(1, "a", 1), api.SendOptions{})
	refused(t, err, api.Invalid, "avro")
}
