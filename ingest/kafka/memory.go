package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"livecube/ingest/format"
)

const (
	// minPooledReply is the size from which a reply is decoded into reused memory.
	// It would otherwise leave five times its own size in garbage.
	minPooledReply = 4 << 10
	// minLargeReply tells the replies of a catch-up from those of live load, which need far less.
	minLargeReply = fetchBytes / 16
)

// fetchMemory holds the records of one Fetch, and their decompressed bytes.
type fetchMemory struct {
	records []format.Record
	bytes   []byte
	home    spareMemory
}

// spareMemory is what released fetches have left. A sync.Pool would lose much
// of it to the collector, which runs many times a second in a catch-up.
type spareMemory chan *fetchMemory

const maxSpareMemories = 4

// take returns memory for a reply of some size. A tiny one needs none. A spare one of the wrong size is let go.
func (s spareMemory) take(replyBytes int) (m *fetchMemory) {
	select {
	case m = <-s:
	default:
	}
	size := fetchBytes + fetchBytes/4
	switch {
	case replyBytes < minPooledReply:
		return nil
	case replyBytes < minLargeReply:
		size = 2 * minLargeReply
	}
	if m == nil || cap(m.bytes) != size {
		return &fetchMemory{bytes: make([]byte, 0, size), home: s}
	}
	return m
}

// Release lets a later fetch reuse the memory of the records, which must not be read again. It is optional.
func (f Fetch) Release() {
	if m := f.memory; m != nil {
		clear(f.Records) // or they would keep the reply alive
		m.records, m.bytes = f.Records[:0], m.bytes[:0]
		select {
		case m.home <- m:
		default:
		}
	}
}

var errNoRoom = errors.New("the fetch is full")

// inflater decompresses the batches of one reply at a time, and stops once it
// has grown too large. The rest is fetched again.
type inflater struct {
	decompressor kgo.Decompressor
	room         int
	memory       *fetchMemory // may be nil
}

func newInflater() *inflater {
	i := new(inflater)
	i.decompressor = kgo.DefaultDecompressor(i)
	return i
}

func (i *inflater) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if i.room <= 0 {
		return nil, errNoRoom
	}
	out, err := i.decompressor.Decompress(src, codec)
	i.room -= len(out)
	if m := i.memory; m != nil {
		m.bytes = m.bytes[:min(len(m.bytes)+len(out), cap(m.bytes))]
	}
	return out, err
}

// GetDecompressBytes offers what is left of the memory. A batch that needs more gets its own.
func (i *inflater) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	if i.memory == nil {
		return nil
	}
	return i.memory.bytes[len(i.memory.bytes):]
}

func (*inflater) PutDecompressBytes([]byte) {}

// recordArena lends franz-go the records of one partition's reply, which are copied at once.
type recordArena struct{ lent []kgo.Record }

func (a *recordArena) GetRecords(n int) []kgo.Record {
	at := len(a.lent)
	if at+n > cap(a.lent) {
		at, a.lent = 0, make([]kgo.Record, 0, at+n+n/4)
	}
	a.lent = a.lent[:at+n]
	return a.lent[at : at+n : at+n]
}

func (*recordArena) PutRecords([]kgo.Record) {}

func (a *recordArena) reset() {
	clear(a.lent)
	a.lent = a.lent[:0]
}
