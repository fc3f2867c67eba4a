package engine

import (
	"cmp"
	"maps"
	"time"

	"livecube/schemas/api"
)

// mirrorPatience keeps out of the log the failures that are usual while a topic or a group is new.
const mirrorPatience = 30 * time.Second

// mirrorOffsets commits each topic's checkpointed position to the consumer
// group, for lag tools. Of streams that share a topic, the slowest shows.
func (e *Engine) mirrorOffsets() {
	var held trouble
	mirrored, worked := map[string]api.Position{}, time.Now()
	for e.config.Group != "" {
		saved := e.saver.saved.next()
		var failure error
		for topic, position := range e.offsetsToMirror() {
			if maps.Equal(position, mirrored[topic]) {
				continue
			}
			err := e.kafka.MirrorOffsets(e.ctx, e.config.Group, topic, position)
			if failure = cmp.Or(failure, err); err == nil {
				mirrored[topic] = position
			}
		}
		if failure == nil {
			worked = time.Now()
		}
		if failure == nil || time.Since(worked) > mirrorPatience && e.ctx.Err() == nil {
			e.note(&held, "mirroring offsets to group "+e.config.Group, failure)
		}
		select {
		case <-saved:
		case <-e.ctx.Done():
			return
		}
	}
}

func (e *Engine) offsetsToMirror() map[string]api.Position {
	g, positions := e.live.Load(), map[string]api.Position{}
	for _, f := range g.followers() {
		topic, saved := f.source.Topic, f.lastSaved().Cursor.Next
		position := e.dutyFor(g.file, topic).Of(saved)
		if _, shared := positions[topic]; !shared && f.share != noPartition {
			positions[topic] = position
		}
		for partition, offset := range positions[topic] {
			if f.share.Has(partition) {
				positions[topic][partition] = min(offset, saved[partition])
			}
		}
	}
	return positions
}
