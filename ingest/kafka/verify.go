package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"livecube/schemas/api"
)

// verify checks that the topic continues a cursor, and returns the cursor with
// the topic's id and every partition. Otherwise it returns one Gap for all
// partitions. refused holds the offsets that a fetch found out of range.
func (l *layout) verify(ctx context.Context, cursor Cursor, refused api.Position) (Cursor, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	fresh := cursor.TopicID == "" || len(cursor.Next)+len(l.leaders) == 0 // an empty share has nothing to lose
	recreated := !fresh && cursor.TopicID != l.topicID()
	if err := l.offline(); err != nil && (fresh || recreated) {
		return Cursor{}, err // every partition's start is needed
	}
	starts, err := l.offsets(ctx, earliest, readUncommitted)
	if err != nil {
		return Cursor{}, err
	}
	if recreated && l.topicID() != "" {
		return Cursor{}, &Gap{Topic: l.topic, OldTopicID: cursor.TopicID, NewTopicID: l.topicID(), Resume: Cursor{TopicID: l.topicID(), Next: starts}}
	}
	ends, err := l.offsets(ctx, latest, readUncommitted)
	if err != nil {
		return Cursor{}, err
	}
	epochEnds, err := l.epochEnds(ctx, cursor)
	if err != nil {
		return Cursor{}, err
	}

	gap := &Gap{Topic: l.topic, Resume: cursor.Clone()}
	gap.Resume.TopicID = l.topicID()
	for _, partition := range l.partitions() {
		start, online := starts[partition]
		if !online {
			continue
		}
		next, known := cursor.Next[partition]
		if !known && fresh {
			next = start
		}
		gap.Resume.Next[partition] = next

		// A new leader's high watermark may trail what was read, so the end of the epoch is the better witness.
		end := ends[partition]
		epochEnd, asked := epochEnds[partition]
		if asked && epochEnd >= 0 {
			end = max(epochEnd, start)
		}
		olderLog := asked && cursor.Epochs[partition] > l.leaders[partition].epoch
		refusedAt, wasRefused := refused[partition]
		switch {
		case next < start:
			gap.Lost = append(gap.Lost, Span{partition, next, start})
			gap.Resume.move(partition, start, noEpoch)
		case end < next || olderLog || wasRefused && refusedAt == next:
			gap.Truncated = append(gap.Truncated, Span{partition, min(end, next), next})
			gap.Resume.move(partition, min(end, next), noEpoch)
		}
	}
	if len(gap.Lost) > 0 {
		// Only compaction moves the start of a topic that never deletes, and that loses no key's last record.
		// If the policy can't be read, the gap stands.
		if policy, _ := cleanupPolicy(ctx, l.client, l.topic); policy == "compact" {
			gap.Lost = nil
		}
	}
	if len(gap.Lost)+len(gap.Truncated) > 0 {
		return Cursor{}, gap
	}
	return gap.Resume, nil
}

// epochEnds asks where each of the cursor's leader epochs ends in the present
// log. The answer is negative if the broker can't tell.
func (l *layout) epochEnds(ctx context.Context, cursor Cursor) (api.Position, error) {
	ends := api.Position{}
	for broker, partitions := range l.byBroker() {
		topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: l.topic}
		for _, partition := range partitions {
			current := l.leaders[partition].epoch
			if epoch, known := cursor.Epochs[partition]; known && current != noEpoch {
				topic.Partitions = append(topic.Partitions,
					kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch})
			}
		}
		if len(topic.Partitions) == 0 {
			continue
		}
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID, request.Topics = -1, []kmsg.OffsetForLeaderEpochRequestTopic{topic}
		response, err := l.ask(ctx, broker, request)
		if err != nil {
			return nil, err
		}
		for _, t := range response.(*kmsg.OffsetForLeaderEpochResponse).Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, l.failure(p.Partition, err)
				}
				ends[p.Partition] = p.EndOffset
			}
		}
	}
	return ends, nil
}
