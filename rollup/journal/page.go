package journal

import (
	"encoding/binary"
	"slices"
	"sync"

	"livecube/rollup/batch"
	"livecube/rollup/column"
	"livecube/schemas/value"
)

// Page is an encoded batch: a sequence of parts, each after its length. The
// first is a block of the changes, the second a block of the rows, in which a
// text is its length. The Kafka timestamps follow, and then each field's text
// or instants, all compressed.
type Page struct {
	data   []byte
	rows   int64
	newest int64 // the latest instant that it says anything about
}

// The columns of the block of changes. Offsets are stored as the step from the change before.
const (
	partitionColumn = iota
	offsetColumn
	opColumn
	rowsColumn
	changeColumns
)

type encoder struct {
	compressor
	builder     column.Builder
	vectors     [changeColumns]column.Vector
	data, steps []byte
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// Encode makes a page of a batch.
func (j *Journal) Encode(b *batch.Batch) *Page {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.data = e.data[:0]
	e.addChanges(b, &j.choices.changes)
	e.addRows(b)
	stamps := column.Sized(e.vectors[0].Values, len(b.Changes))
	for i := range stamps {
		stamps[i] = b.Changes[i].Timestamp
	}
	e.addInstants(stamps, &j.choices.stamps)
	for i := range b.Columns {
		if c := &b.Columns[i]; c.Type.IsText() {
			e.addPart(e.compress(c.Text, &j.choices.fields[i]))
		} else if c.Type.Kind == value.Timestamp {
			e.addInstants(c.Words, &j.choices.fields[i])
		}
	}

	page := &Page{data: slices.Clone(e.data), rows: int64(b.Rows())}
	times := b.Columns[j.stream.Time].Words
	for i, change := range b.Changes {
		if first, end := b.RowsOf(i); change.Op == batch.Put {
			page.newest = max(page.newest, slices.Max(times[first:end]))
		} else {
			page.newest = max(page.newest, change.Timestamp*1000)
		}
	}
	return page
}

func (e *encoder) addPart(part []byte) {
	e.data = append(binary.AppendUvarint(e.data, uint64(len(part))), part...)
}

// addInstants writes a unit, and each instant as the step from the one before
// in that unit. Packing would give every event the width of the latest straggler.
func (e *encoder) addInstants(instants []int64, how *choice) {
	unit := int64(column.CommonStep(instants, 0))
	e.steps = binary.AppendVarint(e.steps[:0], unit)
	var previous int64
	for _, instant := range instants {
		instant /= unit
		e.steps, previous = binary.AppendVarint(e.steps, instant-previous), instant
	}
	e.addPart(e.compress(e.steps, how))
}

func decodeInstants(part []byte, instants []int64) error {
	steps, err := decompress(nil, part)
	if err != nil {
		return err
	}
	unit, at := binary.Varint(steps)
	var instant int64
	for i := range instants {
		step, size := binary.Varint(steps[at:])
		instant, at = instant+step, at+size
		instants[i] = instant * unit
	}
	return nil
}

func (e *encoder) addChanges(b *batch.Batch, how *choice) {
	for i := range e.vectors {
		e.vectors[i].Values = column.Sized(e.vectors[i].Values, len(b.Changes))
	}
	var previous batch.Change
	for i, c := range b.Changes {
		e.vectors[partitionColumn].Values[i] = int64(c.Partition)
		e.vectors[offsetColumn].Values[i] = c.Offset - previous.Offset
		e.vectors[opColumn].Values[i] = int64(c.Op)
		e.vectors[rowsColumn].Values[i] = int64(c.End - previous.End)
		previous = c
	}
	e.builder.Start(len(b.Changes), changeColumns)
	for i := range e.vectors {
		e.builder.Add(&e.vectors[i])
	}
	// Steps are nearly all one, and partitions come in stretches: both compress well.
	e.addPart(e.compress(e.builder.Finish(), how))
}

func (e *encoder) addRows(b *batch.Batch) {
	e.builder.Start(b.Rows(), len(b.Columns))
	for i := range b.Columns {
		c := &b.Columns[i]
		v := column.Vector{Values: c.Words, Nulls: c.Nulls}
		if c.Type.IsText() {
			v.Values = column.Sized(e.vectors[0].Values, len(c.Ends))
			var start uint32
			for row, end := range c.Ends {
				v.Values[row], start = int64(end-start), end
			}
		}
		if c.Type.Kind == value.Timestamp {
			v.Values = nil
		}
		e.builder.Add(&v)
	}
	e.addPart(e.builder.Finish())
}

// parts is a page, split up but not decoded.
type parts struct {
	changes []byte
	rows    column.Block
	stamps  []byte
	texts   [][]byte // by field: its text or instants
}

// split finds the parts of a page that has the fields of b. It reuses the memory of texts.
func split(page []byte, b *batch.Batch, texts [][]byte) parts {
	next := func() (part []byte) {
		part, page = cutPart(page)
		return part
	}
	p := parts{changes: next(), rows: next(), stamps: next(), texts: column.Sized(texts, len(b.Columns))}
	for i := range b.Columns {
		if t := b.Columns[i].Type; t.IsText() || t.Kind == value.Timestamp {
			p.texts[i] = next()
		}
	}
	return p
}

func decode(page []byte, b *batch.Batch) error {
	b.Reset()
	p := split(page, b, nil)
	for i := range b.Columns {
		if err := p.decodeColumn(i, &b.Columns[i]); err != nil {
			return err
		}
	}
	return p.decodeChanges(b)
}

// decodeColumn fills an empty column.
func (p *parts) decodeColumn(field int, c *batch.Column) (err error) {
	v := column.Vector{Values: c.Words}
	p.rows.Read(field, column.Rows{To: p.rows.Rows()}, &v)
	c.Nulls = column.Sized(c.Nulls, p.rows.Rows())
	clear(c.Nulls)
	copy(c.Nulls, v.Nulls)
	if !c.Type.IsText() {
		if c.Words = v.Values; c.Type.Kind == value.Timestamp {
			return decodeInstants(p.texts[field], c.Words)
		}
		return nil
	}
	c.Words = v.Values[:0]
	var end uint32
	for _, size := range v.Values {
		end += uint32(size)
		c.Ends = append(c.Ends, end)
	}
	c.Text, err = decompress(c.Text, p.texts[field])
	return err
}

func (p *parts) decodeChanges(b *batch.Batch) error {
	data, err := decompress(nil, p.changes)
	if err != nil {
		return err
	}
	block := column.Block(data)
	stamps := make([]int64, block.Rows())
	if err := decodeInstants(p.stamps, stamps); err != nil {
		return err
	}
	var columns [changeColumns]column.Packed
	for i := range columns {
		columns[i] = block.Column(i)
	}
	var c batch.Change
	for i := range block.Rows() {
		c.Partition = int32(columns[partitionColumn].At(i))
		c.Offset += columns[offsetColumn].At(i)
		c.Timestamp = stamps[i]
		c.Op = batch.Op(columns[opColumn].At(i))
		c.End += int32(columns[rowsColumn].At(i))
		b.Changes = append(b.Changes, c)
	}
	return nil
}
