package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/state"
)

// Query answers a query, confined to a grant.
func (e *Engine) Query(ctx context.Context, q api.Query, grant api.Grant) (*rollup.Answer, error) {
	return e.read(ctx, func(ctx context.Context, room allowance, tries int) (*rollup.Answer, error) {
		r, err := e.beginReading(q, grant, room, tries)
		if err != nil {
			return nil, err
		}
		defer r.release()
		answer, err := rollup.Query(ctx, r.plan, r.views, r.env)
		if err != nil {
			return nil, queryError(ctx, err)
		}
		e.describe(r, answer)
		return answer, nil
	})
}

// read answers within the budget, and on a front from slices that agree.
func (e *Engine) read(ctx context.Context, try func(ctx context.Context, room allowance, tries int) (*rollup.Answer, error)) (answer *rollup.Answer, err error) {
	err = e.untilAgreed(ctx, func(tries int) error {
		answer, err = e.withinBudget(ctx, func(ctx context.Context, room allowance) (*rollup.Answer, error) { return try(ctx, room, tries) })
		return err
	})
	return answer, err
}

// reading is a confined plan, with the state of its streams at one moment.
type reading struct {
	generation *generation
	plan       *schemas.Plan
	views      sideViews
	env        rollup.Env
	slices     *gathering // nil but on a front
}

// beginReading plans a query and takes its views. Release it when done.
func (e *Engine) beginReading(q api.Query, grant api.Grant, room allowance, tries int) (reading, error) {
	e.swapping.RLock()
	defer e.swapping.RUnlock()
	g := e.live.Load()
	plan, err := e.plan(g, q, grant)
	if err != nil {
		return reading{}, err
	}
	r := reading{generation: g, plan: plan, views: g.viewsOf(plan), env: e.queryEnv(g, room)}
	if e.config.Slices != nil {
		several := len(r.views)*len(plan.Sets) > 1 || plan.Compare != calendar.NoShift
		r.gatherFrom(e.config.Slices, question{Query: new(q), Grant: grant}, several, tries)
	}
	return r, nil
}

func (r reading) release() {
	r.views.release()
	if r.slices != nil {
		r.slices.close()
	}
}

func (e *Engine) queryEnv(g *generation, room allowance) rollup.Env {
	return rollup.Env{
		Now:      e.config.Now().UnixMicro(),
		Lookups:  g.lookupSet(),
		MaxRows:  e.config.Limits.ReplyRows,
		MaxBytes: room.bytes,
		InPieces: room.last,
	}
}

func queryError(ctx context.Context, err error) error {
	if errors.Is(err, state.ErrIO) || errors.Is(err, state.ErrDamaged) || errors.Is(err, state.ErrClosed) {
		return unavailable(err)
	}
	return causeOf(ctx, err)
}

// describe adds what the tables cannot say of an answer.
func (e *Engine) describe(r reading, answer *rollup.Answer) {
	if r.slices != nil {
		r.slices.describe(answer)
		return
	}
	for _, side := range r.plan.Sides() {
		for _, warning := range e.warnings(r.generation, side) {
			answer.Warnings = appendNew(answer.Warnings, warning)
		}
	}
}

// sideViews has a view for each side of a plan. Cubes of one stream share theirs, and so its position.
type sideViews []*rollup.View

func viewsOf(plan *schemas.Plan, tableOf func(stream string) *rollup.Table) (views sideViews) {
	sides := plan.Sides()
	for i, side := range sides {
		stream := side.Cube.Stream
		if same := slices.IndexFunc(sides[:i], func(other *schemas.Plan) bool { return other.Cube.Stream == stream }); same >= 0 {
			views = append(views, views[same])
		} else {
			views = append(views, tableOf(stream.Name).View())
		}
	}
	return views
}

func (g *generation) viewsOf(plan *schemas.Plan) sideViews {
	return viewsOf(plan, func(stream string) *rollup.Table { return g.streams[stream].table })
}

func (views sideViews) release() {
	for i, view := range views {
		if slices.Index(views, view) == i {
			view.Release()
		}
	}
}

// warnings says why one side of an answer may not be what its asker expects.
func (e *Engine) warnings(g *generation, plan *schemas.Plan) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	warnIfStopped := func(f *follower, r report) {
		if r.stopped != nil {
			warn("%s is stopped: %v", f.title, r.stopped)
		} else if r.deleted {
			warn("%s gets nothing new: %v", f.title, r.waiting)
		}
	}
	if fault := e.saver.fault(); fault != nil {
		warn("ingestion is stopped: %v", fault)
	}
	s := g.streams[plan.Cube.Stream.Name]
	r := s.report()
	warnIfStopped(s.follower, r)
	if len(s.def.Key) > 0 && r.Rejected > 0 {
		warn("%s has rejected %d of its records; where one was an update or a delete, the old row is still counted (see `livecube rejects`)", s.title, r.Rejected)
	}
	if needed := s.unloadedLookup(); needed != nil {
		warn("%s counts nothing until %s has been read", s.title, needed.title)
	}
	if share := e.config.Share; share.Count > 1 { // those are one slice's, whereas each has all of every lookup
		for i, warning := range warnings {
			warnings[i] = fmt.Sprintf("slice %d: %s", share.Index, warning)
		}
	}
	for _, def := range lookupsOfPlan(plan) {
		l := g.lookups[def.Name]
		if l.follower == nil {
			if err := l.fileTrouble.get(); err != nil {
				warn("lookup %s keeps its old rows, as its file cannot be read: %v", def.Name, err)
			}
			continue
		}
		r := l.follower.report()
		warnIfStopped(l.follower, r)
		if !r.started() && r.waiting != nil {
			warn("%s has no rows: %v", l.follower.title, r.waiting)
		}
		if r.Rejected > 0 {
			warn("%s has rejected %d of its records, so rows may be missing or out of date (see `livecube rejects`)", l.follower.title, r.Rejected)
		}
	}
	if plan.Limited && len(warnings) > 0 { // the counts and causes are about every tenant's records
		warnings = []string{"these figures may be incomplete or out of date; an admin can see why"}
	}
	if zone := g.invalidZoneOf(plan); zone != "" {
		warn("the tenant's time zone %.80q is not an IANA zone, so %s is used", zone, g.file.Calendar.Zone)
	}
	return warnings
}

func withQueryTime(ctx context.Context, limits schemas.Limits) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limits.QueryTime, &api.Error{
		Fault:   api.Unanswerable,
		Message: "the query ran past the query time limit of " + limits.QueryTime.String() + " (--max-query-time)",
	})
}

// causeOf replaces the error of cancelled work by the reason for cancelling it.
func causeOf(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
