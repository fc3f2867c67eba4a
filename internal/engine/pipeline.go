package engine

import (
	"context"
	"maps"
	"runtime"
	"sync"
	"time"

	"livecube/ingest/format"
	"livecube/ingest/kafka"
	"livecube/rollup/batch"
)

// fullBatch is the number of records from which a batch waits for no more.
const fullBatch = 16 << 10

// slot carries one batch at a time through the pipeline. A follower has a
// fixed number of them, which bounds its memory.
type slot struct {
	decoder *format.Decoder
	batch   *batch.Batch

	fetches []kafka.Fetch
	records []format.Record // of them all
	cursor  kafka.Cursor    // after them
	fold    chan foldFunc   // gives nil if decoding was cancelled
}

// follow runs the pipeline until ctx ends, or until everything before a gap is
// folded: one goroutine gathers batches, each is decoded and prepared on a
// goroutine of its own, and the caller's folds them in order.
func (f *follower) follow(ctx context.Context) error {
	// One for each core, one being gathered and one being folded.
	slots := min(runtime.GOMAXPROCS(0), 14) + 2
	free, ordered := make(chan *slot, slots), make(chan *slot, slots)
	for range slots {
		decoder, err := format.New(f.source, f.engine.config.formatOptions())
		if err != nil {
			return err
		}
		free <- &slot{decoder: decoder, batch: batch.New(f.source), fold: make(chan foldFunc, 1)}
	}
	from := f.report().ledger
	consumer, err := f.kafka.Consume(f.source.Topic, from.Cursor)
	if err != nil {
		return err
	}
	f.setConsumer(consumer)
	defer consumer.Close()
	defer f.setConsumer(nil)

	ctx, cancel := context.WithCancel(ctx)
	var stages sync.WaitGroup
	defer stages.Wait()
	defer cancel()

	var ended error
	stages.Go(func() {
		defer close(ordered)
		var due time.Time
		for ended == nil {
			var s *slot
			select {
			case s = <-free:
			case <-ctx.Done():
				ended = ctx.Err()
				return
			}
			if ended = s.gather(ctx, consumer, due); ended == nil {
				due = time.Now().Add(f.engine.config.Tuning.Coalesce)
				stages.Go(func() { s.fold <- f.decode(ctx, s, &from) })
				ordered <- s
			}
		}
	})
	for s := range ordered {
		fold := <-s.fold
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := f.fold(ctx, fold, s.records, s.account); err != nil {
			return err
		}
		if f.report().behind() { // the report also keeps the pace
			f.engine.demand.behind.mark()
		}
		s.reset()
		free <- s
	}
	return ended
}

func (f *follower) setConsumer(consumer *kafka.Consumer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.consumer = consumer
}

// gather waits for a fetch, and adds more until the batch is full or due. A
// follower that was idle is overdue, so a lone event is folded at once.
func (s *slot) gather(ctx context.Context, consumer *kafka.Consumer, due time.Time) error {
	fetch, err := consumer.Poll(ctx)
	if err != nil {
		return err
	}
	s.add(fetch)
	ctx, cancel := context.WithDeadline(ctx, due)
	defer cancel()
	for len(s.records) < fullBatch && ctx.Err() == nil {
		// If the consumer has ended, the next batch is told so again.
		if fetch, err := consumer.Poll(ctx); err == nil {
			s.add(fetch)
		} else {
			cancel()
		}
	}
	return nil
}

func (s *slot) add(fetch kafka.Fetch) {
	s.fetches, s.records, s.cursor = append(s.fetches, fetch), append(s.records, fetch.Records...), fetch.Cursor
}

func (s *slot) reset() {
	for _, fetch := range s.fetches {
		fetch.Release()
	}
	if cap(s.records) >= fullBatch && len(s.records) < fullBatch/4 {
		s.records, s.batch = nil, batch.New(s.batch.Source) // a catch-up is over
	}
	clear(s.fetches)
	clear(s.records)
	s.fetches, s.records = s.fetches[:0], s.records[:0]
	s.batch.Reset()
}

func (f *follower) decode(ctx context.Context, s *slot, eras *ledger) foldFunc {
	b := s.batch
	for i := range s.records {
		record, rounded := &s.records[i], b.Rounded
		reread := f.rereading != nil && f.rereading.meets(record)
		if len(eras.Cuts) > 0 {
			record.Offset = eras.withEra(record.Partition, record.Offset)
		}
		if err := s.decoder.Decode(ctx, b, *record); err != nil && !f.decodeLater(ctx, s, *record, err) {
			return nil
		}
		if reread {
			b.Rounded = rounded // counted the first time
		}
	}
	maps.Copy(b.Next, s.cursor.Next)
	return f.sink.prepare(b)
}

// decodeLater waits out a schema registry, and reports whether the record was then decoded.
func (f *follower) decodeLater(ctx context.Context, s *slot, record format.Record, err error) bool {
	for err != nil && ctx.Err() == nil {
		f.engine.note(&f.waiting, f.title, err)
		if f.engine.pause(ctx) {
			err = s.decoder.Decode(ctx, s.batch, record)
		}
	}
	f.engine.note(&f.waiting, f.title, nil)
	return err == nil
}

func (s *slot) account(l *ledger) {
	if !l.started() {
		l.Start = s.cursor.Next // a consumer's first fetch has no records
	}
	l.Cursor = s.cursor
	l.Read += int64(len(s.records))
	l.Rounded += s.batch.Rounded
}
