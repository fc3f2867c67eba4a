package kafka

import (
	"maps"

	"livecube/schemas/api"
)

// Share is the partitions whose number leaves Index when divided by Count.
// The zero Share is every partition, and one with a negative Index is none.
type Share struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Has reports whether a partition is in the share.
func (s Share) Has(partition int32) bool {
	return s.Index >= 0 && (s.Count == 0 || int(partition)%s.Count == s.Index)
}

// Of returns the part of a position that is in the share.
func (s Share) Of(position api.Position) api.Position {
	part := maps.Clone(position)
	maps.DeleteFunc(part, func(partition int32, _ int64) bool { return !s.Has(partition) })
	return part
}

// Reading returns a client on the same connections, to whose Consume, Bounds and OffsetsAt a
// topic has only the partitions of a share. It writes to them all, and needs no Close.
func (c *Client) Reading(share Share) *Client {
	reader := *c
	reader.share = share
	return &reader
}

// only leaves out the partitions that are not in a share.
func (l *layout) only(share Share) {
	maps.DeleteFunc(l.leaders, func(partition int32, _ leader) bool { return !share.Has(partition) })
}
