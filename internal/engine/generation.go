package engine

import (
	"context"
	"slices"
	"sync/atomic"

	"livecube/ingest/format"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// generation is a cube file and what runs it. It does not change once live.
type generation struct {
	file    *schemas.File
	version int64 // the id of the replay or apply that made it; 0 at first
	streams map[string]*stream
	lookups map[string]*lookupTable
	stale   chan struct{} // closed just before the next generation is live

	zones atomic.Pointer[zoneCheck]
}

func newGeneration(file *schemas.File, version int64) *generation {
	return &generation{file: file, version: version, streams: map[string]*stream{}, lookups: map[string]*lookupTable{}, stale: make(chan struct{})}
}

// openGeneration opens what is stored, and starts nothing.
func (e *Engine) openGeneration(ctx context.Context, file *schemas.File, spaces map[string]string) (g *generation, err error) {
	g = newGeneration(file, e.root.get().Version)
	for _, def := range file.Lookups {
		if g.lookups[def.Name], err = e.openLookup(ctx, def, spaces[lookupTitle(def.Name)]); err != nil {
			return nil, err
		}
	}
	for _, def := range file.Streams {
		s, err := e.openStream(def, spaces[streamTitle(def.Name)])
		if err != nil {
			return nil, err
		}
		// Feeds cannot carry a warning, so events wait until their lookups have been read once.
		for _, needed := range lookupsOfStream(def) {
			if f := g.lookups[needed.Name].follower; f != nil {
				s.needs = append(s.needs, f)
			}
		}
		g.streams[def.Name] = s
	}
	return g, nil
}

// followers lists those of the streams, and then those of the lookups that have a topic.
func (g *generation) followers() []*follower {
	all := each(g.file.Streams, func(def *schemas.Stream) *follower { return g.streams[def.Name].follower })
	for _, def := range g.file.Lookups {
		if f := g.lookups[def.Name].follower; f != nil {
			all = append(all, f)
		}
	}
	return all
}

// follower finds a stream, or else a lookup that has a topic.
func (g *generation) follower(name string) (*follower, error) {
	if s := g.streams[name]; s != nil {
		return s.follower, nil
	}
	if l := g.lookups[name]; l != nil && l.follower != nil {
		return l.follower, nil
	}
	_, err := g.file.Stream(name)
	return nil, err
}

func (g *generation) lookupSet() lookup.Set {
	set := make(lookup.Set, len(g.lookups))
	for name, l := range g.lookups {
		set[name] = l.rows.Load()
	}
	return set
}

// missingLookupFile returns the error of a lookup file that has never been read.
func (g *generation) missingLookupFile() error {
	for _, def := range g.file.Lookups {
		if l := g.lookups[def.Name]; l.rows.Load() == nil {
			return l.fileTrouble.get()
		}
	}
	return nil
}

// checkFile finds what is wrong with a cube file under this configuration.
func (e *Engine) checkFile(file *schemas.File) error {
	for _, source := range topicSources(file) {
		if source.Topic == e.config.DeadLetterTopic {
			return api.Errorf(api.Invalid, "%s reads topic %s, which is the dead-letter topic", source.Name, source.Topic)
		}
		if _, err := format.New(source, e.config.formatOptions()); err != nil {
			return api.Errorf(api.Invalid, "%v", err)
		}
	}
	return nil
}

func (e *Engine) createTopics(ctx context.Context, file *schemas.File) error {
	if !e.config.CreateTopics {
		return nil
	}
	for _, source := range topicSources(file) {
		if err := e.createTopic(ctx, file, source.Topic); err != nil {
			return err
		}
	}
	return nil
}

// createTopic compacts a topic that only lookups read.
func (e *Engine) createTopic(ctx context.Context, file *schemas.File, topic string) error {
	return e.kafka.CreateTopic(ctx, topic, 0, len(streamsOn(file, topic)) == 0)
}

func topicSources(file *schemas.File) []*schemas.Source {
	sources := each(file.Streams, func(def *schemas.Stream) *schemas.Source { return &def.Source })
	for _, def := range file.Lookups {
		if def.Topic != "" {
			sources = append(sources, &def.Source)
		}
	}
	return sources
}

func streamsOn(file *schemas.File, topic string) []*schemas.Stream {
	return slices.DeleteFunc(slices.Clone(file.Streams), func(def *schemas.Stream) bool { return def.Topic != topic })
}

// lookupsOfStream lists the lookups that any of a stream's cubes reads.
func lookupsOfStream(def *schemas.Stream) (lookups []*schemas.Lookup) {
	for _, cube := range def.Cubes {
		for _, join := range cube.Joins {
			lookups = appendNew(lookups, join.Lookup)
		}
		if cube.TenantZone != nil {
			lookups = appendNew(lookups, cube.TenantZone.Lookup)
		}
	}
	return lookups
}

// lookupsOfPlan lists the lookups that can change a query's answer.
func lookupsOfPlan(plan *schemas.Plan) (lookups []*schemas.Lookup) {
	cube := plan.Cube
	if len(cube.Joins) == 0 && cube.TenantZone == nil {
		return nil
	}
	slots := slices.Clone(plan.Grouped)
	for _, filter := range plan.Filters {
		slots = append(slots, filter.Slot)
		if filter.Slot == cube.Tenant && cube.TenantZone != nil && plan.Zone == nil {
			lookups = appendNew(lookups, cube.TenantZone.Lookup)
		}
	}
	for _, condition := range plan.Conditions {
		slots = append(slots, condition.Slots...)
	}
	for _, join := range plan.Joins {
		lookups = appendNew(lookups, cube.Joins[join].Lookup)
	}
	for _, slot := range slots {
		if slot < len(cube.Dimensions) {
			for _, join := range cube.Dimensions[slot].Joins {
				lookups = appendNew(lookups, cube.Joins[join].Lookup)
			}
		}
	}
	return lookups
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
