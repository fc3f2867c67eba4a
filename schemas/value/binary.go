package value

import "encoding/binary"

// maxKeyBytes is the longest key of a value that is not text: 128 bits, seven to a byte.
const maxKeyBytes = 19

// AppendBinary appends a value of any type, in a form that says its type and where it ends.
// Two values give the same bytes exactly when they are ==.
func AppendBinary(dst []byte, v Value) []byte {
	switch dst = append(dst, byte(v.Kind)); v.Kind {
	case Null:
		return dst
	case Decimal:
		dst = append(dst, v.Scale)
	}
	return AppendTuple(dst, v)
}

// ReadBinary reads what AppendBinary wrote, and returns the bytes that follow.
// It checks what it reads, and reports false if that is no value.
func ReadBinary(b []byte) (v Value, rest []byte, ok bool) {
	if len(b) == 0 || Kind(b[0]) > Strings {
		return v, nil, false
	}
	t, b := Type{Kind: Kind(b[0])}, b[1:]
	if t.Kind == Null {
		return v, b, true
	}
	if t.Kind == Decimal && len(b) > 0 {
		t.Scale, b = b[0], b[1:]
	}
	size, start := binary.Uvarint(b)
	if size == 0 || size-1 > uint64(len(b)-start) || !t.IsText() && size-1 > maxKeyBytes || t.Scale > MaxPrecision {
		return v, nil, false
	}
	v, rest = ReadTuple(t, b)
	return v, rest, true
}
