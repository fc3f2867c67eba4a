package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"livecube/ingest/format"
	"livecube/internal/cadence"
	"livecube/rollup/batch"
)

const (
	// fetchBytes is the size aimed at for a Fetch, once decompressed.
	fetchBytes = 4 << 20
	// firstFetchBytes is asked for until it is known how well the topic compresses.
	firstFetchBytes = fetchBytes / 4
)

// outOfRange is a broker's refusal to fetch from an offset.
type outOfRange struct {
	partition int32
	offset    int64
}

func (e *outOfRange) Error() string {
	return fmt.Sprintf("offset %d of partition %d is out of range", e.offset, e.partition)
}

// place is a fetcher's progress in one partition.
type place struct {
	partition int32
	next, end int64
	epoch     int32
	timestamp int64 // of the last record read
}

// fetcher reads the partitions that one broker leads.
type fetcher struct {
	consumer *Consumer
	layout   *layout
	broker   int32
	places   []place
	maxBytes int32
	inflater *inflater
	arena    recordArena
	spare    spareMemory
}

func newFetcher(c *Consumer, l *layout, broker int32, partitions []int32, from Cursor) *fetcher {
	f := &fetcher{consumer: c, layout: l, broker: broker, maxBytes: firstFetchBytes, inflater: newInflater(), spare: make(spareMemory, maxSpareMemories)}
	for _, partition := range partitions {
		epoch, known := from.Epochs[partition]
		if !known {
			epoch = noEpoch
		}
		f.places = append(f.places, place{partition: partition, next: from.Next[partition], epoch: epoch})
	}
	return f
}

func (f *fetcher) run(ctx context.Context) error {
	for {
		began := time.Now()
		// The broker fills its reply in the order asked. Asking first for the partitions furthest
		// back in time keeps them abreast, so that a catch-up works on few days at once.
		slices.SortStableFunc(f.places, func(a, b place) int { return cmp.Compare(a.timestamp, b.timestamp) })
		before := slices.Clone(f.places)
		records, err := f.fetch(ctx)
		if err != nil {
			return err
		}
		f.noteEnds()
		if !slices.EqualFunc(before, f.places, func(a, b place) bool { return a.next == b.next }) {
			err := f.consumer.deliver(ctx, Fetch{Records: records, memory: f.inflater.memory}, func(cursor *Cursor) {
				for _, p := range f.places {
					cursor.move(p.partition, p.next, p.epoch)
				}
			})
			if err != nil {
				return err
			}
			if slices.ContainsFunc(f.places, func(p place) bool { return p.next < p.end }) {
				continue
			}
		}
		// Once caught up, a short rest makes a busy topic arrive in batches rather than record by record.
		// Each fetch costs the broker about as much as a few hundred records.
		if !cadence.Pause(ctx, cadence.Rest(began, f.consumer.interval/30, 0)) {
			return ctx.Err()
		}
	}
}

func (f *fetcher) noteEnds() {
	c := f.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.Problem = f.layout.offline()
	for _, p := range f.places {
		c.status.Ends[p.partition] = max(c.status.Ends[p.partition], p.end)
	}
}

func (f *fetcher) request() *kmsg.FetchRequest {
	topic := kmsg.FetchRequestTopic{Topic: f.layout.topic, TopicID: f.layout.id}
	for _, p := range f.places {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p.partition, p.next, f.maxBytes
		partition.CurrentLeaderEpoch = f.layout.leaders[p.partition].epoch // a new leader must be verified first
		topic.Partitions = append(topic.Partitions, partition)
	}
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(f.consumer.interval.Milliseconds()/2), 1, f.maxBytes
	request.IsolationLevel, request.Topics = readCommitted, []kmsg.FetchRequestTopic{topic}
	return request
}

// fetch makes one request, and moves the places past its records.
func (f *fetcher) fetch(ctx context.Context) ([]format.Record, error) {
	reply, err := f.layout.ask(ctx, f.broker, f.request())
	if err != nil {
		return nil, err
	}
	response := reply.(*kmsg.FetchResponse)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, fmt.Errorf("topic %s: %w", f.layout.topic, err)
	}
	var records []format.Record
	var received, packed, unpacked, answered int
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			received += len(topic.Partitions[i].RecordBatches)
		}
	}
	f.inflater.room, f.inflater.memory = 2*fetchBytes, f.spare.take(received)
	if f.inflater.memory != nil {
		records = f.inflater.memory.records
	}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			part := &topic.Partitions[i]
			at := slices.IndexFunc(f.places, func(p place) bool { return p.partition == part.Partition })
			if at < 0 {
				continue
			}
			answered++
			records, err = f.decode(records, &f.places[at], part, func(m kgo.FetchBatchMetrics) {
				if m.NumRecords > 0 {
					packed, unpacked = packed+m.CompressedBytes, unpacked+m.UncompressedBytes
				}
			})
			if err != nil {
				return nil, err
			}
		}
	}
	if unpacked > 0 {
		f.maxBytes = int32(max(16<<10, fetchBytes*min(1, float64(packed)/float64(unpacked))))
	}
	if received == 0 && answered == len(f.places) && response.ThrottleMillis == 0 {
		return nil, f.skipCompactedTails(ctx)
	}
	return records, nil
}

// decode appends the committed records of one partition's reply.
func (f *fetcher) decode(records []format.Record, p *place, part *kmsg.FetchResponseTopicPartition, measure func(kgo.FetchBatchMetrics)) ([]format.Record, error) {
	options := kgo.ProcessFetchPartitionOpts{Offset: p.next, IsolationLevel: kgo.ReadCommitted(), Partition: p.partition, Pools: []kgo.Pool{&f.arena}}
	defer f.arena.reset()
	decoded, next := kgo.ProcessFetchPartition(options, part, f.inflater, measure)
	switch {
	case errors.Is(decoded.Err, kerr.OffsetOutOfRange):
		return nil, &outOfRange{p.partition, p.next}
	case decoded.Err != nil && !errors.Is(decoded.Err, errNoRoom):
		return nil, f.layout.failure(p.partition, decoded.Err)
	}
	records = slices.Grow(records, len(decoded.Records))
	for _, r := range decoded.Records {
		p.timestamp = r.Timestamp.UnixMilli()
		records = append(records, format.Record{Origin: batch.Origin{Partition: p.partition, Offset: r.Offset, Timestamp: p.timestamp}, Key: r.Key, Value: r.Value})
	}
	if p.end = part.LastStableOffset; next > p.next {
		p.next, p.epoch = next, epochBefore(part.RecordBatches, next)
	}
	return records, nil
}

// skipCompactedTails follows a reply with no data at all. Where that leaves a
// partition short of its end, compaction has removed all that was between.
// Other topics may just be slow to come from tiered storage, and are asked again.
func (f *fetcher) skipCompactedTails(ctx context.Context) error {
	if !slices.ContainsFunc(f.places, func(p place) bool { return p.next < p.end }) {
		return nil
	}
	if policy, err := cleanupPolicy(ctx, f.layout.client, f.layout.topic); !strings.Contains(policy, "compact") {
		return err
	}
	for i := range f.places {
		if p := &f.places[i]; p.next < p.end {
			p.next, p.epoch = p.end, noEpoch
		}
	}
	return nil
}

// epochBefore finds the leader epoch of the last batch that starts below an
// offset. Records can't tell it, since that batch may be aborted or empty.
func epochBefore(batches []byte, offset int64) int32 {
	const lengthAt, epochAt, magicAt = 8, 12, 16
	epoch := int32(noEpoch)
	for len(batches) > magicAt && int64(binary.BigEndian.Uint64(batches)) < offset {
		if batches[magicAt] == 2 { // older message formats have no epoch
			epoch = int32(binary.BigEndian.Uint32(batches[epochAt:]))
		}
		batches = batches[min(len(batches), epochAt+int(binary.BigEndian.Uint32(batches[lengthAt:]))):]
	}
	return epoch
}
