package kafka

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"livecube/schemas/api"
)

// The protocol's special timestamps, and its isolation levels.
const (
	latest, earliest               = -1, -2
	readUncommitted, readCommitted = 0, 1
)

// Bounds is what Kafka has of a topic.
type Bounds struct {
	TopicID string
	Start   api.Position
	End     api.Position // last stable offsets: no transaction is open below them
}

// Bounds returns the range of every partition.
func (c *Client) Bounds(ctx context.Context, topic string) (Bounds, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	l, err := describe(ctx, c.client, topic)
	if err == nil {
		l.only(c.share)
		err = l.offline()
	}
	if err != nil {
		return Bounds{}, err
	}
	b := Bounds{TopicID: l.topicID()}
	if b.Start, err = l.offsets(ctx, earliest, readUncommitted); err != nil {
		return Bounds{}, err
	}
	b.End, err = l.offsets(ctx, latest, readCommitted)
	return b, err
}

// OffsetsAt returns each partition's first offset stamped at or after t, or its end if it has none.
func (c *Client) OffsetsAt(ctx context.Context, topic string, t time.Time) (api.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	l, err := describe(ctx, c.client, topic)
	if err == nil {
		l.only(c.share)
		err = l.offline()
	}
	if err != nil {
		return nil, err
	}
	// The ends are read first, so that a record arriving between the two requests is not passed over.
	position, err := l.offsets(ctx, latest, readCommitted)
	if err != nil {
		return nil, err
	}
	found, err := l.offsets(ctx, max(0, t.Add(time.Millisecond-1).UnixMilli()), readCommitted)
	if err != nil {
		return nil, err
	}
	for partition, offset := range found {
		if offset >= 0 {
			position[partition] = offset
		}
	}
	return position, nil
}

// layout is a topic's identity and leaders at one moment.
type layout struct {
	client  *kgo.Client
	topic   string
	id      [16]byte
	leaders map[int32]leader // by partition
}

type leader struct {
	broker int32 // negative while the partition is offline
	epoch  int32
}

func describe(ctx context.Context, client *kgo.Client, topic string) (*layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Kafka: %w", err)
	}
	if len(response.Topics) != 1 {
		return nil, fmt.Errorf("topic %s: the broker described %d topics in its place", topic, len(response.Topics))
	}
	t := response.Topics[0]
	if err = kerr.ErrorForCode(t.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = ErrNoTopic
	}
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	l := &layout{client: client, topic: topic, id: t.TopicID, leaders: map[int32]leader{}}
	for _, p := range t.Partitions {
		l.leaders[p.Partition] = leader{p.Leader, p.LeaderEpoch}
	}
	return l, nil
}

// topicID is the id as Kafka's tools print it. Brokers before 2.8 have none.
func (l *layout) topicID() string {
	if l.id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(l.id[:])
}

func (l *layout) equal(other *layout) bool {
	return l.id == other.id && maps.Equal(l.leaders, other.leaders)
}

func (l *layout) partitions() []int32 { return slices.Sorted(maps.Keys(l.leaders)) }

// byBroker groups the partitions that are online.
func (l *layout) byBroker() map[int32][]int32 {
	groups := map[int32][]int32{}
	for _, partition := range l.partitions() {
		if broker := l.leaders[partition].broker; broker >= 0 {
			groups[broker] = append(groups[broker], partition)
		}
	}
	return groups
}

func (l *layout) offline() error {
	for _, partition := range l.partitions() {
		if l.leaders[partition].broker < 0 {
			return l.failure(partition, errors.New("it has no leader"))
		}
	}
	return nil
}

func (l *layout) failure(partition int32, err error) error {
	return fmt.Errorf("partition %d of topic %s: %w", partition, l.topic, err)
}

func (l *layout) ask(ctx context.Context, broker int32, request kmsg.Request) (kmsg.Response, error) {
	response, err := l.client.Broker(int(broker)).RetriableRequest(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Kafka broker %d: %w", broker, err)
	}
	return response, nil
}

// offsets asks the leaders for the offsets at a timestamp. Offline partitions are left out.
func (l *layout) offsets(ctx context.Context, timestamp int64, isolation int8) (api.Position, error) {
	position := api.Position{}
	for broker, partitions := range l.byBroker() {
		topic := kmsg.ListOffsetsRequestTopic{Topic: l.topic}
		for _, partition := range partitions {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.CurrentLeaderEpoch, p.Timestamp = partition, l.leaders[partition].epoch, timestamp
			topic.Partitions = append(topic.Partitions, p)
		}
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel, request.Topics = isolation, []kmsg.ListOffsetsRequestTopic{topic}
		response, err := l.ask(ctx, broker, request)
		if err != nil {
			return nil, err
		}
		for _, t := range response.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, l.failure(p.Partition, err)
				}
				position[p.Partition] = p.Offset
			}
		}
	}
	return position, nil
}
