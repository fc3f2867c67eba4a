package rollup

import (
	"encoding/binary"
	"errors"

	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/value"
)

// A part is varints and values in their binary form. Nothing in it names its
// shape: the slice and the front have the same plan, and so agree on that.

var errDamagedPart = errors.New("a slice's part of the answer is damaged")

func appendCount(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendBytes(dst, b []byte) []byte { return append(appendCount(dst, len(b)), b...) }

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

func appendValues(dst []byte, values []value.Value) []byte {
	for _, v := range values {
		dst = value.AppendBinary(dst, v)
	}
	return dst
}

func appendCursor(dst []byte, c schemas.Cursor) []byte {
	return appendNumbers(dst, c.Row, c.Partition, c.Offset)
}

// appendVector leaves the number of values to the caller.
func appendVector(dst []byte, v *column.Vector) []byte {
	dst = appendNumbers(dst, v.Values...)
	dst = appendNumbers(appendCount(dst, len(v.Excess)), v.Excess...)
	dst = appendCount(dst, len(v.Nulls))
	for _, null := range v.Nulls {
		dst = appendNumbers(dst, value.OfBool(null).Word())
	}
	return dst
}

// partReader reads a part, whatever its bytes. Once they are damaged, it gives only zeros.
type partReader struct {
	rest    []byte
	damaged bool
}

func (r *partReader) fail() { r.rest, r.damaged = nil, true }

func (r *partReader) end() error {
	if r.damaged || len(r.rest) > 0 {
		return errDamagedPart
	}
	return nil
}

// count reads a number from zero to most.
func (r *partReader) count(most int) int {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > uint64(most) {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

func (r *partReader) number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// bytes reads a length, and then that many.
func (r *partReader) bytes() []byte { return r.take(r.count(len(r.rest))) }

func (r *partReader) take(n int) (b []byte) {
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}

func (r *partReader) value() (v value.Value) {
	var ok bool
	if v, r.rest, ok = value.ReadBinary(r.rest); !ok {
		r.fail()
	}
	return v
}

func (r *partReader) values(dst []value.Value) {
	for i := range dst {
		dst[i] = r.value()
	}
}

func (r *partReader) cursor() schemas.Cursor {
	return schemas.Cursor{Row: r.number(), Partition: r.number(), Offset: r.number()}
}

func (r *partReader) vector(n int, v *column.Vector) {
	v.Reset()
	for range n {
		v.Values = append(v.Values, r.number())
	}
	for range r.allOrNone(n) {
		v.Excess = append(v.Excess, r.number())
	}
	for range r.allOrNone(n) {
		v.Nulls = append(v.Nulls, r.number() != 0)
	}
}

func (r *partReader) allOrNone(n int) int {
	if got := r.count(n); got == 0 || got == n {
		return got
	}
	r.fail()
	return 0
}
