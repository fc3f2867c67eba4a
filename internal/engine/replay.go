package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"livecube/ingest/kafka"
	"livecube/rollup/batch"
	"livecube/schemas/api"
)

// replayOrder is a replay, with its start worked out.
type replayOrder struct {
	Stream   string       `json:"stream"`
	Fresh    bool         `json:"fresh"`
	TopicID  string       `json:"topic_id"`
	From     api.Position `json:"from"`     // a partition that it lacks is not read again
	Earliest api.Position `json:"earliest"` // that Kafka had
}

// Replay starts to build a stream again, reading its topic from a given place.
// The old table answers until Status shows the rebuild as done. A lookup that
// has a topic can be replayed too, always afresh.
func (e *Engine) Replay(ctx context.Context, name string, request api.ReplayRequest) (api.Rebuild, error) {
	e.admin.Lock()
	defer e.admin.Unlock()
	if err := e.mayChange(); err != nil {
		return api.Rebuild{}, err
	}
	o, err := e.planReplay(ctx, e.live.Load(), name, request)
	if err != nil {
		return api.Rebuild{}, err
	}
	r := e.newRebuild()
	if err := e.startReplay(ctx, r, o); err != nil {
		return api.Rebuild{}, err
	}
	return r.status(), nil
}

// resumeReplay starts over a replay that was under way at the last stop. An
// apply is given up: the file that the engine was opened with is the old one.
func (e *Engine) resumeReplay(stored root) error {
	switch {
	case stored.Order == nil:
		return nil
	case stored.Order.Replay != nil:
		return e.startReplay(e.ctx, &rebuild{id: stored.Rebuild.ID}, stored.Order.Replay)
	}
	outcome := *stored.Rebuild
	outcome.State, outcome.Error = api.Cancelled, "livecube was restarted with the old cube file"
	return e.root.update(func(r *root) { r.Rebuild, r.Order = &outcome, nil })
}

func (e *Engine) startReplay(ctx context.Context, r *rebuild, o *replayOrder) error {
	g := e.live.Load()
	recipes := map[string]recipe{}
	switch old := g.streams[o.Stream]; {
	case old == nil:
		r.reloads = o.Stream
	case o.Fresh:
		recipes[o.Stream] = recipe{start: kafka.Cursor{TopicID: o.TopicID, Next: o.From}}
	default:
		recipes[o.Stream] = recipe{rows: old, replay: o}
	}
	r.kind = "replay"
	return e.startRebuild(ctx, r, g.file, recipes, &order{Replay: o})
}

func (e *Engine) planReplay(ctx context.Context, g *generation, name string, request api.ReplayRequest) (*replayOrder, error) {
	f, err := g.follower(name)
	if err != nil {
		return nil, err
	}
	o := &replayOrder{Stream: name}
	if s := g.streams[name]; s != nil {
		o, err = e.findOffsets(ctx, s, request)
	} else if request.From != "earliest" {
		err = api.Errorf(api.Invalid, "%s can be replayed only from earliest", f.title)
	}
	if errors.Is(err, kafka.ErrNoTopic) {
		return nil, api.Errorf(api.Conflict, "%v", err)
	}
	return o, unavailable(err)
}

// findOffsets refuses a replay that could not be exact. A request speaks of the whole topic, and the order of the stream's share.
func (e *Engine) findOffsets(ctx context.Context, s *stream, request api.ReplayRequest) (*replayOrder, error) {
	bounds, err := e.kafka.Bounds(ctx, s.def.Topic)
	if err != nil {
		return nil, err
	}
	o := &replayOrder{Stream: s.def.Name, Fresh: request.Fresh, TopicID: bounds.TopicID, Earliest: s.share.Of(bounds.Start)}
	switch {
	case request.From == "earliest":
		o.From = bounds.Start
	case strings.Contains(request.From, "="):
		o.From, err = parseOffsets(request, s.def.Topic, bounds)
	default:
		o.From, err = e.offsetsAt(ctx, s, request.From, bounds)
	}
	o.From = s.share.Of(o.From)
	untouched := len(o.From) == 0 && s.report().Gap == nil
	if err != nil || o.Fresh || untouched || !s.rowsExpired() {
		return o, err
	}
	start, lacks, err := e.historyInKafka(ctx, s, s.def.Topic)
	if err != nil {
		return nil, err
	}
	// If all that was counted is read again, no rows are needed.
	if o.Fresh = lacks == "" && len(o.From) == len(start.Next) && covers(start.Next, o.From); !o.Fresh {
		return nil, api.Errorf(api.Conflict, "%s cannot keep what came before %s, since some of its stored rows have expired; --fresh counts from there only", s.title, request.From)
	}
	return o, nil
}

func parseOffsets(request api.ReplayRequest, topic string, bounds kafka.Bounds) (api.Position, error) {
	from := api.Position{}
	for pair := range strings.SplitSeq(request.From, ",") {
		left, right, _ := strings.Cut(pair, "=")
		number, badPartition := strconv.ParseUint(strings.TrimSpace(left), 10, 31)
		wanted, badOffset := strconv.ParseUint(strings.TrimSpace(right), 10, 63)
		partition, offset := int32(number), int64(wanted)
		start, exists := bounds.Start[partition]
		_, repeated := from[partition]
		switch {
		case badPartition != nil || badOffset != nil:
			return nil, api.Errorf(api.Invalid, "from: %.40q is not partition=offset", pair)
		case !exists:
			return nil, api.Errorf(api.Invalid, "from: topic %s has no partition %d", topic, partition)
		case repeated:
			return nil, api.Errorf(api.Invalid, "from: partition %d is named twice", partition)
		case offset < start:
			return nil, api.Errorf(api.Conflict, "Kafka no longer has offsets %d-%d of partition %d of topic %s", offset, start-1, partition, topic)
		case offset > bounds.End[partition]:
			return nil, api.Errorf(api.Invalid, "from: partition %d of topic %s ends at offset %d, before %d", partition, topic, bounds.End[partition], offset)
		}
		from[partition] = offset
	}
	if request.Fresh && len(from) < len(bounds.Start) {
		return nil, api.Errorf(api.Invalid, "from: a fresh replay needs an offset for each of the %d partitions of topic %s", len(bounds.Start), topic)
	}
	return from, nil
}

func (e *Engine) offsetsAt(ctx context.Context, s *stream, text string, bounds kafka.Bounds) (api.Position, error) {
	micros, err := s.def.Calendar.ParseInstant(text)
	if err != nil {
		return nil, api.Errorf(api.Invalid, "from must be earliest, a time, or partition=offset pairs: %v", err)
	}
	from, err := s.kafka.OffsetsAt(ctx, s.def.Topic, time.UnixMicro(micros))
	if err != nil {
		return nil, err
	}
	// Where the time leads to the first record left, only the stored rows tell whether later ones were deleted.
	l := s.report().ledger
	doubtful := func(partition int32) bool {
		return from[partition] == bounds.Start[partition] && from[partition] > l.Start[partition]
	}
	if l.Cursor.TopicID != bounds.TopicID || !slices.ContainsFunc(partitionsOf(from), doubtful) {
		return from, nil
	}
	if err := e.saver.saveAll(ctx); err != nil {
		return nil, err
	}
	view := s.table.View()
	defer view.Release()
	return from, view.Journal(ctx, func(b *batch.Batch) error {
		for _, c := range b.Changes {
			if c.Timestamp*1000 >= micros && doubtful(c.Partition) && l.withEra(c.Partition, 0) <= c.Offset && c.Offset < l.withEra(c.Partition, from[c.Partition]) {
				return api.Errorf(api.Conflict, "Kafka no longer has all the records since %s: partition %d of topic %s now starts at offset %d", text, c.Partition, s.def.Topic, from[c.Partition])
			}
		}
		return nil
	})
}

func partitionsOf(position api.Position) []int32 { return slices.Sorted(maps.Keys(position)) }
