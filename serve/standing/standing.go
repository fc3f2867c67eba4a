// Package standing keeps the answers to queries current, for watches and for
// named feeds. A standing query is asked again, whole, when something that it
// depends on has changed; package feed then finds what is new in the answer.
// It only reads the engine, so nothing here can hold up ingestion.
package standing

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/serve/wire"
)

// Backend is the engine, as standing queries see it.
type Backend interface {
	Query(ctx context.Context, q api.Query, grant api.Grant) (*rollup.Answer, error)
	// Basis checks a query as Query does, and says what its answer depends on.
	Basis(q api.Query, grant api.Grant) (rollup.Basis, error)
	// Changes starts following every cube. The caller closes what it gets.
	Changes() rollup.ChangeSet
	Env() rollup.Env
	Behind() bool
}

const (
	// lookInterval is how often changes are looked for.
	lookInterval = 50 * time.Millisecond
	// A query is asked again no sooner than leastRest after the last time, and
	// rests restFactor times as long as it took.
	leastRest  = 200 * time.Millisecond
	restFactor = 4
	// compareStep is how far the end of a compared range may trail the clock.
	compareStep = 10 * time.Second
)

func restAfter(took time.Duration) time.Duration { return max(leastRest-took, restFactor*took) }

// ask is Backend.Query on a goroutine that net/http does not guard: one bad query must not stop the server.
func ask(ctx context.Context, b Backend, q api.Query, grant api.Grant) (answer *rollup.Answer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the query failed inside livecube: %v", cause)
		}
	}()
	return b.Query(ctx, q, grant)
}

// keysOf names the columns that identify a row of the answer.
func keysOf(b rollup.Basis) (keys []string) {
	p := b.Plans[0]
	if p.Grain != calendar.NoGrain {
		keys = append(keys, "time")
	}
	for _, slot := range p.Grouped {
		keys = append(keys, p.KeyName(slot))
	}
	if len(p.Sets) > 1 {
		keys = append(keys, "group_id")
	}
	return keys
}

// membersOf renders what each message says about the query. Those of several
// cubes or grouping sets, or of no window, are null.
func membersOf(b rollup.Basis) (members []byte) {
	add := func(name, text string) {
		if members = append(members, name...); text == "" {
			members = append(members, "null"...)
		} else {
			members = wire.AppendString(members, text)
		}
	}
	var cube, window, groupID string
	p := b.Plans[0]
	if !slices.ContainsFunc(b.Plans, func(other *schemas.Plan) bool { return other.Cube != p.Cube }) {
		cube = p.Cube.Name
	}
	if p.Window != nil {
		window = p.Window.Name
	}
	if len(p.Sets) == 1 {
		groupID = p.Sets[0].GroupID
	}
	add(`,"cube":`, cube)
	add(`,"window":`, window)
	add(`,"group_id":`, groupID)
	return members
}

var always = calendar.Range{From: math.MinInt64, To: math.MaxInt64}

// lifeOf returns the stretch of the clock in which an answer stands, if nothing else changes.
func lifeOf(b rollup.Basis, a *rollup.Answer) calendar.Range {
	life, p := always, b.Plans[0]
	narrow := func(r calendar.Range) { life.From, life.To = max(life.From, r.From), min(life.To, r.To) }
	cal := calendar.Calendar{Zone: a.Zone, WeekStart: p.Cube.Stream.Calendar.WeekStart}
	if p.Window != nil {
		narrow(cal.Bucket(p.Window.Grain, a.Now))
	}
	for _, flag := range p.Flags {
		narrow(cal.Bucket(flag.Grain, a.Now))
	}
	if p.Compare != calendar.NoShift {
		narrow(calendar.Range{From: a.Now, To: a.Now + compareStep.Microseconds()})
	}
	return life
}

func within(r calendar.Range, now int64) bool { return r.From <= now && now < r.To }
