package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"strconv"
	"sync/atomic"

	"livecube/ingest/format"
	"livecube/ingest/kafka"
	"livecube/rollup"
	"livecube/schemas/api"
	"livecube/state"
)

// deliveryBytes is about how much of the outbox is written to Kafka at a time.
const deliveryBytes = 4 << 20

// deadLetter is a rejected record as it was, with headers that say where it was and why.
type deadLetter = kafka.Message

// outbox holds dead letters from the checkpoint that counts them until Kafka
// has them. So none is lost, and a topic that takes none holds up no stream.
type outbox struct {
	engine  *Engine
	space   *state.Space
	next    uint64 // the number of the next letter
	waiting atomic.Int64
	trouble trouble
}

func openOutbox(e *Engine) (*outbox, error) {
	o := &outbox{engine: e, space: e.db.Space(outboxSpace)}
	return o, o.space.Scan(nil, nil, func(key, _ []byte) error {
		o.next = binary.BigEndian.Uint64(key) + 1
		o.waiting.Add(1)
		return nil
	})
}

// addDeadLetter keeps a letter for the next checkpoint. The caller holds folding.
func (f *follower) addDeadLetter(reject api.Reject, record format.Record) {
	if f.engine.config.DeadLetterTopic == "" {
		return
	}
	if _, isLookup := f.sink.(*lookupTable); isLookup && !f.engine.config.Share.Has(reject.Partition) {
		return // every slice reads it, and another tells
	}
	_, offset := splitEra(reject.Offset)
	f.letters = append(f.letters, deadLetter{Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value), Headers: []kafka.Header{
		header("stream", reject.Stream),
		header("topic", f.source.Topic),
		header("partition", strconv.Itoa(int(reject.Partition))),
		header("offset", strconv.FormatInt(offset, 10)),
		header("field", reject.Field),
		header("reason", reject.Reason),
	}})
	const headerBytes = 500
	f.backlog.Add(int64(len(record.Key) + len(record.Value) + headerBytes))
}

func header(name, text string) kafka.Header {
	return kafka.Header{Key: "livecube-" + name, Value: []byte(text)}
}

// post returns the change that stores letters, and a function to call once it is committed.
func (o *outbox) post(letters []deadLetter) (state.Change, func()) {
	writes := each(letters, func(letter deadLetter) rollup.Write {
		o.next++
		return putJSON(binary.BigEndian.AppendUint64(nil, o.next-1), letter)
	})
	return state.Change{Space: o.space, Writes: writes}, func() { o.waiting.Add(int64(len(writes))) }
}

func (o *outbox) run() {
	e := o.engine
	for e.config.DeadLetterTopic != "" && e.ctx.Err() == nil {
		saved := e.saver.saved.next()
		// What could not be crossed off would be delivered again and again.
		if o.waiting.Load() > 0 && e.saver.fault() == nil {
			err := o.deliver()
			if e.ctx.Err() == nil {
				e.note(&o.trouble, "the dead-letter topic", err)
			}
			if err == nil {
				continue
			}
		}
		select {
		case <-saved:
		case <-e.ctx.Done():
		}
	}
}

// deliver writes the oldest letters to Kafka, then crosses them off.
func (o *outbox) deliver() error {
	var letters []deadLetter
	var deletes []rollup.Write
	size, enough := 0, errors.New("enough")
	err := o.space.Scan(nil, nil, func(key, data []byte) error {
		if size += len(data); size > deliveryBytes && len(letters) > 0 {
			return enough
		}
		letters, deletes = append(letters, deadLetter{}), append(deletes, rollup.Write{Key: bytes.Clone(key)})
		return decodeJSON(key, data, &letters[len(letters)-1])
	})
	if err != nil && !errors.Is(err, enough) {
		return err
	}
	e := o.engine
	ctx, cancel := context.WithTimeout(e.ctx, produceTimeout)
	defer cancel()
	if err := e.kafka.CreateTopic(ctx, e.config.DeadLetterTopic, 0, false); err != nil {
		return err
	}
	if err := o.produce(ctx, letters); err != nil {
		return err
	}
	if err := e.db.Commit(state.Change{Space: o.space, Writes: deletes}); err != nil {
		return err
	}
	o.waiting.Add(-int64(len(letters)))
	return nil
}

// produce writes large letters one at a time, and cuts short any that the topic will not take whole.
func (o *outbox) produce(ctx context.Context, letters []deadLetter) error {
	const large, cutBytes = 256 << 10, 1 << 10
	write := func(letters ...deadLetter) error {
		_, err := o.engine.kafka.Produce(ctx, o.engine.config.DeadLetterTopic, letters)
		return err
	}
	var small []deadLetter
	for _, letter := range letters {
		if len(letter.Key)+len(letter.Value) < large {
			small = append(small, letter)
			continue
		}
		err := write(letter)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Fault == api.TooLarge {
			letter.Headers = append(letter.Headers, header("cut-from", strconv.Itoa(len(letter.Value))))
			letter.Key, letter.Value = letter.Key[:min(len(letter.Key), cutBytes)], letter.Value[:min(len(letter.Value), cutBytes)]
			err = write(letter)
		}
		if err != nil {
			return err
		}
	}
	return write(small...)
}

func (o *outbox) status() *api.DeadLetterStatus {
	if o.engine.config.DeadLetterTopic == "" {
		return nil
	}
	return &api.DeadLetterStatus{Topic: o.engine.config.DeadLetterTopic, Waiting: max(0, o.waiting.Load()), Error: message(o.trouble.get())}
}
