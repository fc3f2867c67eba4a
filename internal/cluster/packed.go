package cluster

import (
	"encoding/binary"

	"livecube/schemas/api"
	"livecube/schemas/value"
)

// packed is a message with a form of its own. Every publisher pulls from every slice
// in each round, and gob would spend more on a pull's types than on all that it brings.
// Nodes of two releases may meet, so a change to a form needs new names for the methods that carry it.
type packed interface {
	pack() []byte
	unpack(*reader)
}

func (l *line) pack() []byte {
	return appendNumbers(nil, l.Ref.Version, int64(l.Ref.Cube), int64(l.Publisher), int64(l.Session))
}

func (l *line) unpack(r *reader) {
	*l = line{cubeRef{r.number(), int(r.number())}, int(r.number()), uint64(r.number())}
}

func (p *pulled) pack() []byte {
	data := appendNumbers(nil, int64(len(p.Position)))
	for partition, offset := range p.Position {
		data = appendNumbers(data, int64(partition), offset)
	}
	data = value.AppendBinary(value.AppendBinary(data, value.OfString(p.Failure)), value.OfBool(p.Regrouped))
	return append(data, p.Updates...)
}

func (p *pulled) unpack(r *reader) {
	p.Position = api.Position{}
	for range r.below(len(r.rest)) {
		partition := int32(r.number())
		p.Position[partition] = r.number()
	}
	p.Failure, p.Regrouped = r.value().S, r.value() == value.OfBool(true)
	p.Updates = r.rest
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

// reader takes numbers and values from another node's message. They mean nothing once it is damaged.
type reader struct {
	rest    []byte
	damaged bool
}

func (r *reader) number() int64 {
	n, size := binary.Varint(r.rest)
	r.rest, r.damaged = r.rest[max(size, 0):], r.damaged || size <= 0
	return n
}

func (r *reader) below(limit int) int {
	n := r.number()
	if n < 0 || n >= int64(limit) {
		n, r.damaged = 0, true
	}
	return int(n)
}

func (r *reader) value() (v value.Value) {
	v, rest, ok := value.ReadBinary(r.rest)
	r.rest, r.damaged = rest, r.damaged || !ok
	return v
}
