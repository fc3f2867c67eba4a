package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"livecube/ingest/kafka"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/state"
)

// Share is an engine's place in a cluster: slice Index of Count. The zero Share is a lone
// server's. Index -1 is a front's, which reads lookups and no partition of any stream.
type Share = kafka.Share

var (
	everyPartition, noPartition = Share{}, Share{Index: -1}

	shareKey = []byte("share")
)

// HomeSlice returns the one slice of count that reads a stream, unless they all share it. The
// versions of a key must meet in one table, and may be in any partition unless the file says otherwise.
func HomeSlice(def *schemas.Stream, count int) (slice int, alone bool) {
	if count > 1 && (len(def.Key) == 0 || def.PartitionedByKey) {
		return 0, false
	}
	return int(crc32.ChecksumIEEE([]byte(def.Topic)) % uint32(max(1, count))), true
}

// shareOf returns the partitions of a stream's topic that this engine reads. If two
// definitions of a stream differ in it, what was stored under one is of no use to the other.
func (e *Engine) shareOf(def *schemas.Stream) Share {
	own := e.config.Share
	switch home, alone := HomeSlice(def, own.Count); {
	case !alone && own.Index >= 0:
		return own
	case home == own.Index:
		return everyPartition
	}
	return noPartition
}

// dutyFor returns the partitions of a topic whose offsets this engine mirrors: each has one slice that does.
func (e *Engine) dutyFor(file *schemas.File, topic string) Share {
	streams := streamsOn(file, topic)
	shared := func(def *schemas.Stream) bool { return e.shareOf(def) == e.config.Share }
	if len(streams) == 0 || slices.ContainsFunc(streams, shared) {
		return e.config.Share
	}
	return e.shareOf(streams[0])
}

// checkShare binds a new directory to the engine's share, and refuses one that was filled under another.
func (e *Engine) checkShare() error {
	space, own := e.db.Space(rootSpace), e.config.Share
	var stored Share
	if _, err := getJSON(space, shareKey, &stored); err != nil || stored == own {
		return err
	}
	running, err := space.Get(rootKey)
	if err != nil {
		return err
	}
	if running == nil && stored == everyPartition {
		return e.db.Commit(state.Change{Space: space, Writes: []rollup.Write{putJSON(shareKey, own)}})
	}
	return fmt.Errorf("%s holds the data of %s, and would give wrong numbers as that of %s; use another --data", e.config.Dir, holder(stored), holder(own))
}

func holder(share Share) string {
	switch {
	case share.Index < 0:
		return "a cluster's front"
	case share.Count == 0:
		return "a lone server"
	}
	return fmt.Sprintf("slice %d of a cluster of %d", share.Index, share.Count)
}

// AwaitEnds returns once every stream, and every lookup that has a topic, shows
// what Kafka has of it at the call, or is stopped, or has no topic.
func (e *Engine) AwaitEnds(ctx context.Context) error {
	ends := map[*follower]kafka.Bounds{}
	return e.await(ctx, func() (err error) {
		for _, f := range e.live.Load().followers() {
			if !f.reachedEnds(ctx, ends) {
				err = errNotYet
			}
		}
		return err
	})
}

// reachedEnds asks Kafka for the follower's ends unless they are noted, and reports whether there is no more to wait for.
func (f *follower) reachedEnds(ctx context.Context, ends map[*follower]kafka.Bounds) bool {
	r := f.report()
	if r.stopped != nil || r.deleted || f.engine.saver.fault() != nil {
		return true
	}
	if needed := f.unloadedLookup(); needed != nil && needed.report().stopped != nil {
		return true
	}
	bounds, noted := ends[f]
	if !noted || r.started() && r.Cursor.TopicID != bounds.TopicID {
		var err error
		if bounds, err = f.kafka.Bounds(ctx, f.source.Topic); err != nil {
			return errors.Is(err, kafka.ErrNoTopic)
		}
		ends[f] = bounds
	}
	return r.Cursor.TopicID == bounds.TopicID && covers(r.Cursor.Next, bounds.End)
}
