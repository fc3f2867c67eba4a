package cluster

import "time"

// forsakenAfter is well past the time in which Kafka gives away a silent node's slices.
var forsakenAfter = 30 * time.Second

// vigil notices that nobody owns a slice which Kafka assigns to another
// node. That one may be cut off from NATS alone, or be unable to download it.
type vigil struct {
	node  *Node
	index int

	revision      uint64    // of the slice's record, which an owner writes every second
	since, looked time.Time // since is zero after a failure, as an owner cannot write while JetStream is away
}

// isForsaken is cheap to ask often.
func (v *vigil) isForsaken() bool {
	const looks = 6
	if time.Since(v.looked) < forsakenAfter/looks {
		return false
	}
	revision, err := v.node.vault.Revision(v.node.ctx, v.index)
	v.looked = time.Now()
	switch {
	case err != nil:
		v.since = time.Time{}
	case revision != v.revision || v.since.IsZero():
		v.revision, v.since = revision, v.looked
	default:
		return v.looked.Sub(v.since) >= forsakenAfter
	}
	return false
}
