package engine

import (
	"maps"
	"slices"

	"livecube/ingest/kafka"
	"livecube/schemas/api"
)

var ledgerKey = []byte("ledger")

// ledger is a follower's account of its topic. It is committed with the table
// that it describes. Its maps and lists are replaced, never changed, so a copy
// is a snapshot.
type ledger struct {
	Cursor kafka.Cursor `json:"cursor"`
	Start  api.Position `json:"start,omitempty"` // where counting began
	Loaded bool         `json:"loaded"`          // it has been at the end of the topic

	Read     int64 `json:"read"`
	Rejected int64 `json:"rejected"`
	Rounded  int64 `json:"rounded"`
	// Unfit says that an expression has failed on a record. That record is not
	// among the stored rows, and other cubes might have counted it.
	Unfit bool `json:"unfit,omitempty"`
	// RejectPages counts the stored pages of rejected offsets.
	RejectPages uint64 `json:"reject_pages"`

	Gap      *kafka.Gap `json:"gap,omitempty"`
	Accepted []string   `json:"accepted_gaps,omitempty"`
	// Cuts lists, by partition, the offsets from which Kafka has started to
	// number other records than those that were counted. Each begins an era.
	Cuts map[int32][]int64 `json:"cuts,omitempty"`
}

// A stored offset has its era above this bit, so that it names one record for ever.
const eraShift = 48

func (l *ledger) withEra(partition int32, offset int64) int64 {
	return int64(len(l.Cuts[partition]))<<eraShift | offset
}

func splitEra(stored int64) (era int, offset int64) {
	return int(stored >> eraShift), stored & (1<<eraShift - 1)
}

// started reports whether the topic has been seen. A share may have none of its partitions.
func (l *ledger) started() bool { return len(l.Cursor.Next) > 0 || l.Cursor.TopicID != "" }

// acceptGap moves past the gap. What was counted from a topic that has been
// recreated stays; the records that truncation took stay if keepTruncated.
func (l *ledger) acceptGap(keepTruncated bool) {
	gap, cuts, start := l.Gap, map[int32][]int64{}, api.Position{}
	maps.Copy(cuts, l.Cuts)
	maps.Copy(start, l.Start)
	cut := func(partition int32, offset int64) { cuts[partition] = append(slices.Clip(cuts[partition]), offset) }
	if gap.NewTopicID != "" {
		for partition := range l.Cursor.Next {
			cut(partition, 0)
		}
		start = gap.Resume.Next
	}
	for _, span := range gap.Truncated {
		start[span.Partition] = min(start[span.Partition], span.From)
		if keepTruncated {
			cut(span.Partition, span.From)
		}
	}
	l.Cursor, l.Start, l.Cuts, l.Gap = gap.Resume, start, cuts, nil
	l.Accepted = append(slices.Clip(l.Accepted), gap.Error())
}

// covers reports whether position is at or past target in every partition.
func covers(position, target api.Position) bool {
	for partition, offset := range target {
		if position[partition] < offset {
			return false
		}
	}
	return true
}

// distance counts the offsets by which to is ahead of from.
func distance(from, to api.Position) (offsets int64) {
	for partition, offset := range to {
		offsets += max(0, offset-from[partition])
	}
	return offsets
}
