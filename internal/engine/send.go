package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"livecube/ingest/files"
	"livecube/ingest/format"
	"livecube/ingest/kafka"
	"livecube/rollup"
	"livecube/rollup/batch"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

const (
	// maxExpansion bounds the records of a body, as a multiple of the body limit. CSV and gzip both grow.
	maxExpansion   = 8
	listedProblems = 10
	produceTimeout = 45 * time.Second
)

// Send checks a file of events as a stream, or a lookup that has a
// topic, would read it, and only then writes it to that topic.
func (e *Engine) Send(ctx context.Context, name string, body io.Reader, o api.SendOptions) (api.Sent, error) {
	g := e.live.Load()
	f, err := g.follower(name)
	if err != nil {
		return api.Sent{}, err
	}
	if f.source.Format == schemas.Avro || f.source.Format == schemas.Protobuf {
		return api.Sent{}, api.Errorf(api.Invalid, "%s is read as %s, and only JSON can be sent; write to topic %s with a Kafka producer", f.title, f.source.Format, f.source.Topic)
	}
	data, err := e.readBody(body)
	if err != nil {
		return api.Sent{}, err
	}
	sent, err := e.checkAndProduce(ctx, g, f, data, o)
	if err == nil && o.Wait && !o.DryRun {
		err = Unseen(sent, e.AwaitTopic(ctx, f.source.Topic, sent.Position))
	}
	return sent, err
}

// Unseen words the failure, if there is one, of a wait for records that were sent.
func Unseen(sent api.Sent, err error) error {
	if err == nil {
		return nil
	}
	return api.Errorf(api.Conflict, "Kafka has the %d records, but queries do not see them yet: %v", sent.Sent, err)
}

func (e *Engine) readBody(body io.Reader) ([]byte, error) {
	limit := e.config.Limits.BodyBytes
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if err == nil && len(data) > limit {
		err = api.Errorf(api.TooLarge, "the body is past the request body limit of %d bytes (--max-body)", limit)
	}
	return data, err
}

// takeSendSlot bounds how many bodies are unpacked at once.
func (e *Engine) takeSendSlot(ctx context.Context) (release func(), err error) {
	select {
	case e.sendSlots <- struct{}{}:
		return func() { <-e.sendSlots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (e *Engine) checkAndProduce(ctx context.Context, g *generation, f *follower, data []byte, o api.SendOptions) (api.Sent, error) {
	release, err := e.takeSendSlot(ctx)
	if err != nil {
		return api.Sent{}, err
	}
	defer release()
	messages, sent, err := e.check(ctx, g, f, data, o)
	if err != nil || o.DryRun || len(messages) == 0 {
		return sent, err
	}
	ctx, cancel := context.WithTimeout(ctx, produceTimeout)
	defer cancel()
	if err := e.createTopic(ctx, g.file, f.source.Topic); err != nil {
		return api.Sent{}, unavailable(err)
	}
	if sent.Position, err = e.kafka.Produce(ctx, f.source.Topic, messages); err != nil {
		return api.Sent{}, unavailable(fmt.Errorf("%w; some of the records may have been written", err))
	}
	return sent, nil
}

// check turns a body into messages.
func (e *Engine) check(ctx context.Context, g *generation, f *follower, data []byte, o api.SendOptions) (messages []kafka.Message, sent api.Sent, err error) {
	rejectsOf, release, err := e.judge(f)
	if err != nil {
		return nil, sent, err
	}
	defer release()
	keyOf, err := e.keyer(ctx, g, f)
	if err != nil {
		return nil, sent, err
	}
	room := maxExpansion * e.config.Limits.BodyBytes
	options := files.Options{
		Name: o.Filename, Timestamp: e.config.Now().UnixMilli(), CSV: o.CSV, FirstLine: o.FirstLine,
		Limits: e.config.Limits, MaxBytes: room, WantJSON: true, Dialect: o.Dialect,
	}
	err = files.Read(ctx, bytes.NewReader(data), f.source, options, func(b *batch.Batch, rows []files.Row) error {
		rejects := oncePerRecord(rejectsOf(b))
		if len(rejects) > 0 && !o.SkipBad {
			return files.RejectError(o.Filename, rejects[0])
		}
		for _, reject := range rejects[:min(len(rejects), listedProblems-len(sent.Problems))] {
			sent.Problems = append(sent.Problems, files.RejectError(o.Filename, reject).Error())
		}
		sent.Skipped += len(rejects)
		for _, row := range rows {
			if len(rejects) > 0 && rejects[0].Offset == int64(row.Line) {
				rejects = rejects[1:]
				continue
			}
			if room -= len(row.JSON); room < 0 {
				return api.Errorf(api.TooLarge, "the body's records are over %d times the request body limit; send them in parts", maxExpansion)
			}
			if sent.Sent++; !o.DryRun {
				messages = append(messages, kafka.Message{Key: keyOf(b, row), Value: bytes.Clone(row.JSON)})
			}
		}
		return nil
	})
	sent.Position = api.Position{}
	return messages, sent, err
}

// judge returns a function that finds a batch's rejects and counts nothing.
func (e *Engine) judge(f *follower) (rejectsOf func(*batch.Batch) []batch.Reject, release func(), err error) {
	if l, isLookup := f.sink.(*lookupTable); isLookup {
		return func(b *batch.Batch) []batch.Reject {
			_, rejects := lookup.New(l.def).With(b)
			return rejects
		}, func() {}, nil
	}
	table, err := rollup.Open(f.sink.(*stream).def, nil, e.config.Tuning.Rollup)
	if err != nil {
		return nil, nil, err
	}
	return func(b *batch.Batch) []batch.Reject { return table.Prepare(b).Rejects() }, table.Close, nil
}

// keyer returns a function that gives a row's Kafka key. A stream with no key
// borrows that of another stream on its topic, to which order matters.
func (e *Engine) keyer(ctx context.Context, g *generation, f *follower) (func(*batch.Batch, files.Row) []byte, error) {
	others := streamsOn(g.file, f.source.Topic)
	keyed := slices.IndexFunc(others, func(def *schemas.Stream) bool { return len(def.Key) > 0 && def.Format == f.source.Format })
	if len(f.source.Key) > 0 || keyed < 0 {
		return func(b *batch.Batch, row files.Row) []byte { return recordKey(b, row.Line) }, nil
	}
	one := batch.New(&others[keyed].Source)
	decoder, err := format.New(one.Source, e.config.formatOptions())
	return func(_ *batch.Batch, row files.Row) []byte {
		one.Reset()
		_ = decoder.Decode(ctx, one, format.Record{Value: row.JSON}) // only a registry fails, and JSON needs none
		return recordKey(one, 0)
	}, err
}

// recordKey is the Kafka key of a line, in the form that a tombstone would
// have. It keeps the versions of one row in one partition, and so in order.
func recordKey(b *batch.Batch, line int) []byte {
	fields := b.Source.Key
	if len(fields) == 0 {
		return nil
	}
	change, found := slices.BinarySearchFunc(b.Changes, int64(line), func(c batch.Change, line int64) int { return cmp.Compare(c.Offset, line) })
	if !found {
		return []byte("{}") // a CDC message with no row; a compacted topic takes no record without a key
	}
	row, _ := b.RowsOf(change)
	if len(fields) == 1 {
		return append([]byte{}, b.Columns[fields[0]].Value(row).Text(time.UTC)...)
	}
	key := []byte{'{'}
	for _, field := range fields {
		key = append(strconv.AppendQuote(key, b.Source.Fields[field].Name), ':')
		key = append(value.AppendJSON(key, b.Columns[field].Value(row), time.UTC), ',')
	}
	key[len(key)-1] = '}'
	return key
}

// AwaitTopic returns once all that reads a topic shows what it has now, and at least what was written.
func (e *Engine) AwaitTopic(ctx context.Context, topic string, written api.Position) error {
	bounds, err := e.kafka.Bounds(ctx, topic)
	if errors.Is(err, kafka.ErrNoTopic) && len(written) == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	return e.await(ctx, func() error {
		for _, f := range e.live.Load().followers() {
			ends := f.share.Of(bounds.End)
			if f.source.Topic != topic || len(ends) == 0 {
				continue
			}
			r := f.report()
			if stopped := cmp.Or(r.stopped, e.saver.fault()); stopped != nil {
				return fmt.Errorf("%s is stopped: %w", f.title, stopped)
			}
			if r.Cursor.TopicID != bounds.TopicID || !covers(r.Cursor.Next, ends) || !covers(r.Cursor.Next, f.share.Of(written)) {
				return errNotYet
			}
		}
		return nil
	})
}
