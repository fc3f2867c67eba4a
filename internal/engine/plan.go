package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"livecube/ingest/kafka"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// planner works out what a change of definitions does.
type planner struct {
	engine *Engine
	old    *generation
	file   *schemas.File
	parts  []OrderPart // in a cluster, once every slice has planned

	plan    api.ApplyPlan
	recipes map[string]recipe       // for the streams that must be built
	starts  map[string]kafka.Cursor // see OrderPart
}

func (e *Engine) planChange(ctx context.Context, file *schemas.File, parts []OrderPart) (*planner, error) {
	p := &planner{engine: e, old: e.live.Load(), file: file, parts: parts, recipes: map[string]recipe{}, starts: map[string]kafka.Cursor{}}
	for _, def := range file.Streams {
		if err := p.planStream(ctx, def); err != nil {
			return nil, unavailable(err)
		}
	}
	for _, def := range p.old.file.Streams {
		if _, err := file.Stream(def.Name); err != nil {
			p.step("stream", def.Name, api.Drop, "")
			p.lose(p.old.streams[def.Name], "dropping it deletes all that it has stored")
		}
	}
	p.planCubes()
	p.planLookups()
	return p, nil
}

func (p *planner) step(kind, name string, action api.Action, reason string) {
	p.plan.Steps = append(p.plan.Steps, api.PlanStep{Kind: kind, Name: name, Action: action, Reason: reason})
}

// lose notes a loss of history, if the stream has any.
func (p *planner) lose(s *stream, format string, args ...any) {
	if s.report().Read > 0 {
		p.plan.Losses = append(p.plan.Losses, s.title+": "+fmt.Sprintf(format, args...))
	}
}

func (p *planner) planStream(ctx context.Context, def *schemas.Stream) error {
	old := p.old.streams[def.Name]
	if old == nil {
		p.step("stream", def.Name, api.Add, "")
		p.recipes[def.Name] = recipe{}
		return nil
	}
	if shorter(def.KeepDays, old.def.KeepDays) {
		p.lose(old, "its rows are kept for less time")
	}
	reason, moves := readingChange(old.def, def), p.engine.changesSlices(old.def, def)
	if reason == "" && moves {
		reason = "its partitioned_by_key changed"
	}
	if reason == "" && rollup.Layout(old.def) == rollup.Layout(def) {
		p.step("stream", def.Name, api.Keep, "")
		return nil
	}
	if reason == "" {
		return p.planNewCubes(ctx, old)
	}
	start, lacks, err := p.engine.historyInKafka(ctx, old, def.Topic)
	if lacks != "" {
		p.lose(old, "it must be read again, but %s", lacks)
	}
	if moves && def.Topic == old.def.Topic {
		counted := old.report().ledger
		p.starts[def.Name] = kafka.Cursor{TopicID: counted.Cursor.TopicID, Next: counted.Start}
		if err == nil {
			if start, lacks, err = p.engine.startOfNewShare(ctx, def, p.parts); lacks != "" {
				p.plan.Losses = append(p.plan.Losses, old.title+": it must be read again, but "+lacks)
			}
		}
	}
	p.build(old, recipe{start: start}, reason)
	return err
}

// planNewCubes builds from the stored rows, unless they lack something and Kafka lacks nothing.
func (p *planner) planNewCubes(ctx context.Context, old *stream) error {
	reason, expired := "its cubes changed", old.rowsExpired()
	switch {
	case expired:
		reason += ", and some stored rows have expired"
	case old.report().Unfit:
		reason += ", and the records that the old expressions failed on are not stored"
	default:
		p.build(old, recipe{rows: old}, reason)
		return nil
	}
	start, lacks, err := p.engine.historyInKafka(ctx, old, old.def.Topic)
	if lacks == "" {
		p.build(old, recipe{start: start}, reason)
		return err
	}
	if expired {
		p.lose(old, "what is older than its stored rows cannot be rebuilt: %s", lacks)
	}
	p.build(old, recipe{rows: old}, reason+", but "+lacks)
	return nil
}

func (p *planner) build(old *stream, how recipe, reason string) {
	action := api.RebuildFromKafka
	if how.rows != nil {
		action = api.RebuildFromRows
	}
	p.step("stream", old.def.Name, action, reason)
	p.recipes[old.def.Name] = how
}

// shorter compares two keeps, in which 0 is for ever.
func shorter(days, than int) bool { return days > 0 && (than == 0 || days < than) }

// readingChange says why the rows stored under one definition are not those that another would store.
func readingChange(old, next *schemas.Stream) string {
	where := func(s *schemas.Stream) string {
		if s.Where == nil {
			return ""
		}
		return fmt.Sprint(s.Where.SQL, " in ", s.Calendar.Zone, s.Calendar.WeekStart)
	}
	switch {
	case old.Topic != next.Topic:
		return "its topic changed"
	case !sameSource(&old.Source, &next.Source):
		return "its fields, or how they are read, changed"
	case old.Time != next.Time || old.Version != next.Version || old.IgnoreRepeats != next.IgnoreRepeats:
		return "its time, version or repeats changed"
	case where(old) != where(next):
		return "its where changed"
	}
	return ""
}

func sameSource(a, b *schemas.Source) bool {
	sameField := func(a, b schemas.Field) bool {
		return a.Name == b.Name && a.Type == b.Type && a.From == b.From && a.Time.String() == b.Time.String()
	}
	return a.Topic == b.Topic && a.Format == b.Format && a.Table == b.Table && a.Unnest == b.Unnest &&
		filepath.Base(a.Schema) == filepath.Base(b.Schema) && a.Message == b.Message &&
		slices.Equal(a.Key, b.Key) && slices.EqualFunc(a.Fields, b.Fields, sameField)
}

func sameLookup(a, b *schemas.Lookup) bool {
	return a.File == b.File && sameSource(&a.Source, &b.Source)
}

// historyInKafka returns where to read a stream's history again from a topic, and what of it would be missing.
func (e *Engine) historyInKafka(ctx context.Context, s *stream, topic string) (start kafka.Cursor, lacks string, err error) {
	l := s.report().ledger
	if topic != s.def.Topic {
		return start, fmt.Sprintf("topic %s is not the one that it has counted", topic), nil
	}
	if !l.started() {
		return start, "", nil
	}
	bounds, err := s.kafka.Bounds(ctx, topic)
	if errors.Is(err, kafka.ErrNoTopic) || err == nil && bounds.TopicID != l.Cursor.TopicID {
		return start, fmt.Sprintf("the topic %s that it has counted was deleted", topic), nil
	}
	if err != nil {
		return start, "", err
	}
	switch lacks = deletedOffsets(l.Start, bounds.Start); {
	case lacks != "":
	case len(l.Cuts) > 0 || l.Gap != nil:
		lacks = "Kafka has lost some of the records that it has counted"
	case len(s.def.Key) == 0:
		var compacted bool
		if compacted, err = e.kafka.Compacted(ctx, topic); compacted {
			lacks = "its topic is compacted, and may have lost records"
		}
	}
	return startWithin(bounds, l.Start), lacks, err
}

// deletedOffsets words what lies between where counting began and where a topic now starts, or is empty.
func deletedOffsets(counted, earliest api.Position) string {
	var missing []string
	for _, partition := range partitionsOf(earliest) {
		if first := earliest[partition]; first > counted[partition] {
			missing = append(missing, fmt.Sprintf("offsets %d-%d of partition %d", counted[partition], first-1, partition))
		}
	}
	if missing == nil {
		return ""
	}
	return "Kafka no longer has " + strings.Join(missing, ", ")
}

// startWithin returns the nearest place to where counting began that a topic still has.
func startWithin(bounds kafka.Bounds, counted api.Position) kafka.Cursor {
	start := kafka.Cursor{TopicID: bounds.TopicID, Next: api.Position{}}
	for partition, first := range bounds.Start {
		start.Next[partition] = min(max(first, counted[partition]), bounds.End[partition])
	}
	return start
}

func (p *planner) planCubes() {
	for _, cube := range p.file.Cubes {
		at := slices.IndexFunc(p.plan.Steps, func(s api.PlanStep) bool { return s.Name == cube.Stream.Name })
		action := p.plan.Steps[at].Action
		old, err := p.old.file.Cube(cube.Name)
		if err != nil {
			p.step("cube", cube.Name, api.Add, "")
			continue
		}
		if action == api.Add {
			action = api.RebuildFromKafka // it has moved to a new stream
		}
		p.step("cube", cube.Name, action, "")
		if shorter(cube.KeepHourDays, old.KeepHourDays) || shorter(cube.KeepDayDays, old.KeepDayDays) {
			p.lose(p.old.streams[old.Stream.Name], "the cells of cube %s are kept for less time", cube.Name)
		}
	}
	for _, old := range p.old.file.Cubes {
		var groupIDs, subjects []string
		if cube, err := p.file.Cube(old.Name); err == nil {
			groupIDs, subjects = groupIDsOf(cube), subjectsOf(cube)
		} else {
			p.step("cube", old.Name, api.Drop, "")
			if s := p.old.streams[old.Stream.Name]; s.rowsExpired() {
				p.lose(s, "cube %s has cells whose rows have expired", old.Name)
			}
		}
		p.plan.GoneGroupIDs = append(p.plan.GoneGroupIDs, without(groupIDsOf(old), groupIDs)...)
		p.plan.GoneSubjects = append(p.plan.GoneSubjects, without(subjectsOf(old), subjects)...)
	}
}

func groupIDsOf(cube *schemas.Cube) []string {
	return each(cube.Cuboids, func(c schemas.Cuboid) string { return cube.Name + "." + c.ID })
}

func subjectsOf(cube *schemas.Cube) (subjects []string) {
	for _, cuboid := range cube.Push.Cuboids {
		tenant := "~all"
		if slices.Contains(cuboid.Dimensions, cube.Tenant) {
			tenant = "*"
		}
		for _, window := range cube.Push.Windows {
			subjects = append(subjects, strings.Join([]string{"changes", tenant, cube.Name, window.Name, cuboid.ID}, "."))
		}
	}
	return subjects
}

func without(list, unwanted []string) []string {
	return slices.DeleteFunc(list, func(item string) bool { return slices.Contains(unwanted, item) })
}

func (p *planner) planLookups() {
	for _, def := range p.file.Lookups {
		switch old := p.old.lookups[def.Name]; {
		case old == nil:
			p.step("lookup", def.Name, api.Add, "")
		case sameLookup(old.def, def):
			p.step("lookup", def.Name, api.Keep, "")
		default:
			p.step("lookup", def.Name, api.Reload, "its definition changed")
		}
	}
	for _, old := range p.old.file.Lookups {
		if !slices.ContainsFunc(p.file.Lookups, func(def *schemas.Lookup) bool { return def.Name == old.Name }) {
			p.step("lookup", old.Name, api.Drop, "")
		}
	}
}
