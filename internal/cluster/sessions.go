package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"livecube/rollup"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

const (
	// sessionLife outlasts the longest rest between looks. A session keeps replaced pages on disk.
	sessionLife = 15 * time.Second
	// warningInterval is how often warnings are looked at. Some count rejects, and so may never stand still.
	warningInterval = 2 * time.Second
)

// look asks what has changed in a slice's cube since the session's last one.
type look struct {
	Ref        cubeRef
	Session    uint64
	Number     uint64 // shows a look that came too late for its asker to hear the answer
	Dimensions []int
}

type sight struct {
	Position api.Position
	Changed  bool
	Unknown  bool // any answer may have changed
	Touched  map[int][]value.Value
}

type valueSearch struct {
	Ref       cubeRef
	Dimension int
	Span      calendar.Range
}

var (
	lookMethod   = newMethod("look", (*slice).look)
	valuesMethod = newMethod("values", (*slice).values)
)

// sessions is a slice's side of other nodes' changes.
type sessions struct {
	sync.Mutex
	of map[uint64]*session
}

type session struct {
	sync.Mutex
	changes rollup.CubeChanges // nil once it has ended
	set     rollup.ChangeSet
	cube    *schemas.Cube
	life    *time.Timer
	number  uint64 // of the last look

	lookups  lookup.Set // nil before the first look
	warnings []string
	warned   time.Time
}

// follow starts following one cube. The caller closes its changes.
func (s *slice) follow(ref cubeRef) (*session, error) {
	if err := s.mayAnswer(); err != nil {
		return nil, err
	}
	set := s.engine.Changes()
	err := ref.check(set.Version)
	for i, changes := range set.Cubes {
		if i != ref.Cube || err != nil {
			changes.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	return &session{changes: set.Cubes[ref.Cube], set: set, cube: set.File.Cubes[ref.Cube]}, nil
}

func (s *slice) session(l look) (*session, error) {
	s.sessions.Lock()
	defer s.sessions.Unlock()
	if found := s.sessions.of[l.Session]; found != nil {
		return found, nil
	}
	x, err := s.follow(l.Ref)
	if err != nil {
		return nil, err
	}
	if s.sessions.of == nil {
		s.sessions.of = map[uint64]*session{}
	}
	s.sessions.of[l.Session], x.life = x, time.NewTimer(sessionLife)
	s.workers.Go(func() {
		select {
		case <-x.life.C:
		case <-x.set.Stale:
		case <-s.ctx.Done():
		}
		s.sessions.Lock()
		delete(s.sessions.of, l.Session)
		s.sessions.Unlock()
		x.Lock()
		defer x.Unlock()
		x.changes.Close()
		x.changes = nil
	})
	return x, nil
}

// lookups returns those that suit a session.
func (s *slice) lookups(x *session) (lookup.Set, error) {
	lookups := s.engine.Env().Lookups
	select {
	case <-x.set.Stale:
		return nil, errNoSession
	default:
		return lookups, nil
	}
}

func (s *slice) look(ctx context.Context, l look) (sight, error) {
	x, err := s.session(l)
	if err != nil {
		return sight{}, err
	}
	x.Lock()
	defer x.Unlock()
	lookups, err := s.lookups(x)
	if err != nil || x.changes == nil {
		return sight{}, errNoSession
	}
	x.life.Reset(sessionLife)
	seen := sight{Position: x.changes.Advance(), Changed: x.changes.Any(), Touched: map[int][]value.Value{}}
	seen.Unknown, x.number = x.isUpset(lookups) || l.Number != x.number+1, l.Number
	for _, dimension := range l.Dimensions {
		values, known := x.changes.Touched(ctx, dimension, lookups)
		seen.Touched[dimension], seen.Unknown = slices.Collect(maps.Keys(values)), seen.Unknown || !known
	}
	return seen, nil
}

// isUpset reports a new session, and a change to the slice's warnings or to its
// copy of a lookup, which the asker's own copy may have had before.
func (x *session) isUpset(lookups lookup.Set) bool {
	before := x.lookups
	x.lookups = lookups
	changed := func(def *schemas.Lookup) bool { return before[def.Name] != lookups[def.Name] }
	upset := before == nil || x.cube.TenantZone != nil && changed(x.cube.TenantZone.Lookup) ||
		slices.ContainsFunc(x.cube.Joins, func(j schemas.Join) bool { return changed(j.Lookup) })
	if time.Since(x.warned) >= warningInterval {
		warnings := x.set.Warnings(x.cube)
		x.warnings, x.warned, upset = warnings, time.Now(), upset || !slices.Equal(warnings, x.warnings)
	}
	return upset
}

func (s *slice) values(ctx context.Context, search valueSearch) ([]value.Value, error) {
	x, err := s.follow(search.Ref)
	if err != nil {
		return nil, err
	}
	defer x.changes.Close()
	lookups, err := s.lookups(x)
	if err != nil {
		return nil, err
	}
	values, err := x.changes.Values(ctx, search.Dimension, search.Span, lookups)
	return slices.Collect(maps.Keys(values)), err
}
