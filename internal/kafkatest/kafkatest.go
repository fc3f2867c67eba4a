// Package kafkatest gives tests a Kafka broker: kfake, or the real one that
// LIVECUBE_TEST_KAFKA names. Every helper fails its test on an error.
package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Variable names a real broker, as HOST:PORT. scripts/kafka.sh starts one.
const Variable = "LIVECUBE_TEST_KAFKA"

const patience = 2 * time.Minute

// Broker is a cluster that lasts as long as its test.
type Broker struct {
	Addrs []string
	Fake  *kfake.Cluster // nil if the broker is real
	t     testing.TB
}

// New returns the real broker if one is named, and else a fake.
func New(t testing.TB) *Broker {
	if addrs := os.Getenv(Variable); addrs != "" {
		return &Broker{Addrs: strings.Split(addrs, ","), t: t}
	}
	return NewFake(t)
}

// NewFake always returns a fake, for tests that inject faults. It has one node unless the options say otherwise.
func NewFake(t testing.TB, options ...kfake.Opt) *Broker {
	t.Helper()
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.DefaultNumPartitions(1), kfake.BrokerConfigs(map[string]string{"log.retention.ms": "-1"})}
	cluster, err := kfake.NewCluster(append(defaults, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return &Broker{Addrs: cluster.ListenAddrs(), Fake: cluster, t: t}
}

// Name returns a name for a topic or a group that no other test has.
func (b *Broker) Name() string { return "t" + strings.ToLower(rand.Text()) }

// Topic creates a topic with a new name. Settings are written "cleanup.policy=compact".
func (b *Broker) Topic(partitions int32, settings ...string) string {
	b.t.Helper()
	topic := b.Name()
	b.Create(topic, partitions, settings...)
	return topic
}

// Create creates a topic, and waits until it can be read and written.
func (b *Broker) Create(topic string, partitions int32, settings ...string) {
	b.t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	b.admin(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, partitions, -1, configs, topic)
		return err
	})
	b.awaitPartitions(topic, int(partitions))
}

// Delete deletes a topic.
func (b *Broker) Delete(topic string) {
	b.t.Helper()
	b.admin(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, topic)
		return err
	})
	b.awaitPartitions(topic, 0)
}

// Recreate replaces a topic with an empty one, which has a new id.
func (b *Broker) Recreate(topic string, partitions int32) {
	b.t.Helper()
	b.Delete(topic)
	b.Create(topic, partitions)
}

// Grow raises a topic's number of partitions to total.
func (b *Broker) Grow(topic string, total int) {
	b.t.Helper()
	b.admin(func(ctx context.Context, admin *kadm.Client) error {
		responses, err := admin.UpdatePartitions(ctx, total, topic)
		if err != nil {
			return err
		}
		return responses.Error()
	})
	b.awaitPartitions(topic, total)
}

// DeleteRecords deletes a partition's records below an offset, as retention does.
func (b *Broker) DeleteRecords(topic string, partition int32, below int64) {
	b.t.Helper()
	b.admin(func(ctx context.Context, admin *kadm.Client) error {
		var offsets kadm.Offsets
		offsets.AddOffset(topic, partition, below, -1)
		responses, err := admin.DeleteRecords(ctx, offsets)
		if err != nil {
			return err
		}
		return responses.Error()
	})
}

// Committed returns a consumer group's offsets in a topic.
func (b *Broker) Committed(group, topic string) map[int32]int64 {
	b.t.Helper()
	committed := map[int32]int64{}
	b.admin(func(ctx context.Context, admin *kadm.Client) error {
		offsets, err := admin.FetchOffsets(ctx, group)
		for kerr.IsRetriable(err) { // a new cluster has no coordinator at first
			time.Sleep(50 * time.Millisecond)
			offsets, err = admin.FetchOffsets(ctx, group)
		}
		for partition, offset := range offsets[topic] {
			committed[partition] = offset.At
		}
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	return committed
}

// Stall makes a fake broker hold every request until resume is called.
func (b *Broker) Stall() (resume func()) {
	stalled, resume := context.WithCancel(b.t.Context())
	b.Fake.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		if stalled.Err() != nil {
			b.Fake.DropControl()
		} else {
			b.Fake.SleepControl(func() { <-stalled.Done() })
		}
		return nil, nil, false
	})
	return resume
}

// client is new for each use, so that none remembers a topic from before it was recreated.
func (b *Broker) client(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.Addrs...), kgo.MetadataMinAge(10*time.Millisecond))...)
	b.must(err)
	return client
}

func (b *Broker) admin(do func(context.Context, *kadm.Client) error) {
	b.t.Helper()
	client := b.client()
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	b.must(do(ctx, kadm.NewClient(client)))
}

// awaitPartitions waits for a real broker to act on what its controller has decided.
func (b *Broker) awaitPartitions(topic string, want int) {
	b.t.Helper()
	b.admin(func(ctx context.Context, admin *kadm.Client) error {
		for ctx.Err() == nil {
			ends, err := admin.ListEndOffsets(ctx, topic)
			led := 0
			ends.Each(func(end kadm.ListedOffset) {
				if end.Err == nil {
					led++
				}
			})
			if err == nil && led == want {
				return nil
			}
			time.Sleep(20 * time.Millisecond)
		}
		return ctx.Err()
	})
}

func (b *Broker) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}
