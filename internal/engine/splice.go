package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"livecube/ingest/format"
	"livecube/ingest/kafka"
	"livecube/rollup/batch"
	"livecube/schemas/api"
)

// recipe says what a new table is filled from: first the rows of the old one, if any, and then Kafka.
type recipe struct {
	start kafka.Cursor // if there are no rows

	rows   *stream
	forced bool         // losing history is no reason to fail
	replay *replayOrder // if nil, Kafka is read from where the rows end
}

// splice divides a stream's history between its stored rows and Kafka, so that each record comes from one of them.
type splice struct {
	cuts        map[int32][]int64
	from, until api.Position // Kafka is read from the one; the rows end at the other
	// holes lists, in order, what Kafka lacks between them. Compaction may have
	// taken records there, and a delete that is forgotten would bring its row back.
	holes map[int32][]kafka.Span
}

// stored reports whether a record, given by its offset with the era, comes from the rows.
func (s *splice) stored(partition int32, withEra int64) bool {
	era, offset := splitEra(withEra)
	if slices.ContainsFunc(s.cuts[partition][era:], func(cut int64) bool { return offset >= cut }) {
		return true // that offset is now another record's
	}
	if offset >= s.until[partition] || offset < s.from[partition] {
		return offset < s.until[partition]
	}
	holes := s.holes[partition]
	next, _ := slices.BinarySearchFunc(holes, offset+1, func(hole kafka.Span, end int64) int { return cmp.Compare(hole.To, end) })
	return next < len(holes) && holes[next].From <= offset
}

// rereading watches a replay go over records that were read before.
type rereading struct {
	start, until api.Position
	keyed        bool
	// owed counts the records that the survey saw and the replay has not met, of
	// those that it cannot do without. Compaction may take some in the meantime.
	owed atomic.Int64
}

func (r *rereading) needs(record *format.Record) bool { return !r.keyed || record.Value == nil }

// meets reports whether a record has been counted before.
func (r *rereading) meets(record *format.Record) bool {
	if record.Offset >= r.until[record.Partition] {
		return false
	}
	if r.needs(record) {
		r.owed.Add(-1)
	}
	return record.Offset >= r.start[record.Partition]
}

// fill gives a new stream what its recipe takes from the old one, and leaves it ready to follow Kafka.
func (b *build) fill(ctx context.Context) error {
	old := b.rows
	if old == nil {
		return b.jump(ctx, func(l *ledger) { l.Cursor, l.Start = b.start, b.start.Next })
	}
	view := old.table.View()
	defer view.Release()
	b.total.Add(view.Events())
	saved := old.lastSaved()
	next := saved.ledger
	next.Rejected, next.RejectPages = 0, 0
	s := &splice{cuts: next.Cuts, from: next.Cursor.Next, until: next.Cursor.Next}
	if b.replay != nil {
		var err error
		if s, err = b.rewind(ctx, &next); err != nil {
			return err
		}
	}

	var rejects rejectLog
	err := visitRejected(old.ledgerSpace(), saved.RejectPages, func(partition int32, offset int64) {
		if s.stored(partition, offset) {
			rejects.addOffset(partition, offset)
			next.Rejected++
		}
	})
	if err != nil {
		return err
	}
	rejects.recent = slices.DeleteFunc(slices.Clone(saved.recent), func(r api.Reject) bool { return !s.stored(r.Partition, r.Offset) })
	if err := b.jump(ctx, func(l *ledger) { *l = next }); err != nil {
		return err
	}
	b.amend(func(*ledger) { b.rejects = rejects })

	kept := batch.New(b.source)
	flush := func() error {
		defer kept.Reset()
		return b.fold(ctx, b.prepare(kept), nil, func(*ledger) {})
	}
	err = view.Journal(ctx, func(page *batch.Batch) error {
		for i, change := range page.Changes {
			if s.stored(change.Partition, change.Offset) {
				kept.CopyChange(page, i)
			}
		}
		b.done.Add(int64(len(page.Changes)))
		if len(kept.Changes) < fullBatch {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err != nil || b.forced {
		return err
	}
	return b.checkNothingLost(ctx, b.report().Rejected-next.Rejected)
}

// checkNothingLost fails if the new table lacks history that could not be had
// again. A stored row that a new expression fails on is stored no longer.
func (b *build) checkNothingLost(ctx context.Context, rejectedRows int64) error {
	old := b.rows
	if old.rowsExpired() {
		return fmt.Errorf("some of the stored rows of %s have expired", old.title)
	}
	if rejectedRows == 0 {
		return nil
	}
	_, lacks, err := b.engine.historyInKafka(ctx, old, old.def.Topic)
	if err != nil || lacks == "" {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	last := b.rejects.recent[len(b.rejects.recent)-1]
	return fmt.Errorf("the changed cube file would lose history, which needs --force: %s: the new expressions fail on %d of its stored records (%s), and %s",
		old.title, rejectedRows, last.Reason, lacks)
}

// rewind moves a ledger back to where a replay starts, past any gap, and takes out of its count what will be read again.
func (b *build) rewind(ctx context.Context, l *ledger) (*splice, error) {
	o := b.replay
	skips := l.Gap != nil || !l.started() // only then may the replay start past what was read
	if l.Gap != nil {
		l.acceptGap(false)
	}
	if l.started() && l.Cursor.TopicID != o.TopicID {
		return nil, fmt.Errorf("topic %s has been deleted and created again", b.source.Topic)
	}
	cursor, start := l.Cursor.Clone(), clonePosition(l.Start)
	cursor.TopicID = o.TopicID
	for partition, earliest := range o.Earliest {
		from, named := o.From[partition]
		switch next := cursor.Next[partition]; {
		case named && from < next:
			cursor.Next[partition], start[partition] = from, min(start[partition], from)
			delete(cursor.Epochs, partition)
		case skips && next < earliest:
			cursor.Next[partition] = earliest
			delete(cursor.Epochs, partition)
		}
	}
	s := &splice{cuts: l.Cuts, from: cursor.Next, until: l.Cursor.Next, holes: map[int32][]kafka.Span{}}
	b.rereading = &rereading{start: l.Start, until: s.until, keyed: len(b.source.Key) > 0}
	again, err := b.survey(ctx, s, cursor)
	l.Cursor, l.Start, l.Read = cursor, start, l.Read-again
	return s, err
}

// survey reads the range to be replayed, to find its holes and count the records that were read before.
func (b *build) survey(ctx context.Context, s *splice, cursor kafka.Cursor) (again int64, err error) {
	b.total.Add(distance(s.from, s.until))
	consumer, err := b.kafka.Consume(b.source.Topic, cursor)
	if err != nil {
		return 0, err
	}
	defer consumer.Close()
	b.surveyor.Store(consumer)
	defer b.surveyor.Store(nil)
	expected := clonePosition(s.from)
	reach := func(partition int32, offset int64) {
		if from := expected[partition]; from < offset {
			s.holes[partition] = append(s.holes[partition], kafka.Span{Partition: partition, From: from, To: offset})
		}
		expected[partition] = offset + 1
	}
	for left := distance(s.from, s.until); left > 0; {
		fetch, err := consumer.Poll(ctx)
		if err != nil {
			return 0, err
		}
		for i := range fetch.Records {
			record := &fetch.Records[i]
			if record.Offset >= s.until[record.Partition] {
				continue
			}
			reach(record.Partition, record.Offset)
			if b.rereading.needs(record) {
				b.rereading.owed.Add(1)
			}
			if record.Offset >= b.rereading.start[record.Partition] {
				again++
			}
		}
		now := distance(fetch.Cursor.Next, s.until)
		b.done.Add(left - now)
		left = now
	}
	for partition, end := range s.until {
		reach(partition, end)
	}
	return again, nil
}
