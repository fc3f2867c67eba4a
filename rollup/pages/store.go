// Package pages keeps immutable byte pages in memory for as long as a shared
// budget allows, and reads them back from a Store when they are needed again.
package pages

import "encoding/binary"

// Store is one table's key space in durable storage. It is safe for concurrent use.
type Store interface {
	// Get returns bytes that the caller owns, or nil if the key is absent.
	Get(key []byte) ([]byte, error)
	// Scan visits the keys in [from, to) in ascending order, as they stood at
	// one moment. The bytes are valid only during the call.
	Scan(from, to []byte, visit func(key, value []byte) error) error
}

// Write sets a key, or deletes it when Value is nil.
type Write struct {
	Key, Value []byte
	Frees      int64 // about the size of the value that a delete removes; may be left zero
}

// Kind is the first byte of a key, and says what is stored under it.
type Kind byte

// Every kind of key in a table.
const (
	Manifest     Kind = 'm'
	RunRecord    Kind = 'r'
	Block        Kind = 'b'
	Values       Kind = 'v'
	LastValues   Kind = 't'
	ValueIndex   Kind = 'i'
	KeyEntries   Kind = 'k'
	Journal      Kind = 'j'
	JournalByAge Kind = 'a'
)

// Key joins the kind and the numbers so that keys sort as the numbers do.
func (k Kind) Key(numbers ...uint64) []byte {
	key := append(make([]byte, 0, 1+8*len(numbers)), byte(k))
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// End is the first key past all those of the kind.
func (k Kind) End() []byte { return []byte{byte(k) + 1} }

// Number reads the i-th number of a key.
func Number(key []byte, i int) uint64 { return binary.BigEndian.Uint64(key[1+8*i:]) }

// Series is keys that are mostly written in ascending order: those of a kind, and of one dictionary if it has several.
type Series struct {
	kind       Kind
	dictionary uint32
}

func (k Kind) isByDictionary() bool { return k == Values || k == ValueIndex }

// SeriesOf takes any key, and is of use only for a table's.
func SeriesOf(key []byte) (s Series) {
	if len(key) > 0 {
		s.kind = Kind(key[0])
	}
	if s.kind.isByDictionary() && len(key) > 8 {
		s.dictionary = uint32(Number(key, 0) >> 32)
	}
	return s
}

// Keys returns the range [from, to) of the series.
func (s Series) Keys() (from, to []byte) {
	if first := uint64(s.dictionary) << 32; s.kind.isByDictionary() {
		return s.kind.Key(first), s.kind.Key(first + 1<<32)
	}
	return s.kind.Key(), s.kind.End()
}
