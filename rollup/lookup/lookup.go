// Package lookup holds dimension tables in memory. A Table never changes, so
// any goroutine may read one while another derives the next.
package lookup

import (
	"hash/maphash"
	"iter"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"livecube/rollup/batch"
	"livecube/schemas"
	"livecube/schemas/value"
)

// shardCount bounds what one changed row copies: a thousandth of the table.
const shardCount = 1024

// Set is the current tables, by lookup name. It is never changed once shared,
// and a table that has changed is a different pointer.
type Set map[string]*Table

// Table is one state of a lookup. A nil Table has no rows.
type Table struct {
	def    *schemas.Lookup
	seed   maphash.Seed
	shards [shardCount]map[string]entry
	rows   int
	sum    uint64 // of the rows' hashes
}

// entry is a key's latest record. A delete stays, with no row, so that an
// earlier record in another partition can't bring the key back.
type entry struct {
	row       []value.Value
	timestamp int64
	partition int32
}

// outlives reports whether e is later than a record that was read after it.
func (e entry) outlives(next batch.Origin) bool {
	if e.partition == next.Partition {
		return false
	}
	return e.timestamp > next.Timestamp || e.timestamp == next.Timestamp && e.partition > next.Partition
}

// New returns an empty table.
func New(def *schemas.Lookup) *Table { return &Table{def: def, seed: maphash.MakeSeed()} }

// With returns the table after a batch's changes, and all of the batch's
// rejects. If no change applies, that table is t itself.
func (t *Table) With(b *batch.Batch) (*Table, []batch.Reject) {
	next, rejects := *t, slices.Clone(b.Rejects)
	var copied [shardCount]bool
	var key []byte
	flaws := b.Flaws
	for i, change := range b.Changes {
		row, _ := b.RowsOf(i)
		for len(flaws) > 0 && flaws[0].Change < i {
			flaws = flaws[1:]
		}
		if len(flaws) > 0 && flaws[0].Change == i {
			rejects = append(rejects, t.reject(change, flaws[0].Field, flaws[0].Reason))
			continue
		}
		if null := slices.IndexFunc(t.def.Key, func(field int) bool { return b.Columns[field].Nulls[row] }); null >= 0 {
			rejects = append(rejects, t.reject(change, t.def.Key[null], "a key field is null"))
			continue
		}
		key = b.AppendKey(key[:0], row)
		shard := t.shardOf(key)
		old, known := next.shards[shard][string(key)]
		if known && old.outlives(change.Origin) {
			continue
		}
		if !copied[shard] {
			next.shards[shard], copied[shard] = make(map[string]entry, len(t.shards[shard])+1), true
			maps.Copy(next.shards[shard], t.shards[shard])
		}
		latest := entry{timestamp: change.Timestamp, partition: change.Partition}
		if change.Op == batch.Put {
			latest.row = valuesOf(b, row)
			next.rows, next.sum = next.rows+1, next.sum+hashOf(latest.row)
		}
		if old.row != nil {
			next.rows, next.sum = next.rows-1, next.sum-hashOf(old.row)
		}
		next.shards[shard][string(key)] = latest
	}
	if !slices.Contains(copied[:], true) {
		return t, rejects
	}
	return &next, rejects
}

func (t *Table) reject(change batch.Change, field int, reason string) batch.Reject {
	return batch.Reject{Origin: change.Origin, Field: t.def.Fields[field].Name, Reason: reason}
}

func (t *Table) shardOf(key []byte) uint64 { return maphash.Bytes(t.seed, key) % shardCount }

func valuesOf(b *batch.Batch, row int) []value.Value {
	values := make([]value.Value, len(b.Columns))
	for i := range values {
		values[i] = b.Columns[i].Value(row)
	}
	return values
}

func hashOf(row []value.Value) uint64 {
	data := make([]byte, 0, 256)
	for _, v := range row {
		data = value.AppendBinary(data, v)
	}
	return xxhash.Sum64(data)
}

// Fingerprint is equal for tables with the same rows, in any process and whatever their history.
func (t *Table) Fingerprint() uint64 {
	if t == nil {
		return 0
	}
	return t.sum
}

// Row returns the fields of the row with a key in the form of batch.AppendKey,
// or nil. The caller must not change them.
func (t *Table) Row(key []byte) []value.Value {
	if t == nil {
		return nil
	}
	return t.shards[t.shardOf(key)][string(key)].row
}

// Len counts the rows.
func (t *Table) Len() int {
	if t == nil {
		return 0
	}
	return t.rows
}

// All yields each key and its row, in no order.
func (t *Table) All() iter.Seq2[string, []value.Value] {
	return func(yield func(string, []value.Value) bool) {
		if t == nil {
			return
		}
		for i := range t.shards {
			for key, e := range t.shards[i] {
				if e.row != nil && !yield(key, e.row) {
					return
				}
			}
		}
	}
}
