package standing

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

const (
	// A named feed rests twice as long as a pass took, within these bounds.
	leastPassRest = 100 * time.Millisecond
	mostPassRest  = 5 * time.Second
	// behindRest is the time between passes while ingestion catches up.
	behindRest = 10 * time.Second
	// retryRest is the time before a value that failed is tried again.
	retryRest = time.Second
	// Values are searched for once a day, over a range that holds the window in any zone until then.
	searchLife   = 24 * time.Hour
	searchMargin = 48 * time.Hour
	// requestBacklog is how many requests may wait. More are dropped, and their subscribers ask again.
	requestBacklog = 4096
)

// Named is a named feed: one query, standing once for each value of a dimension.
type Named struct {
	schemas.NamedFeed // its Query is grouped by Per
	Keys              []string
	Members           []byte // what each message says about the query

	backend  Backend
	mine     func(value.Value) bool
	basis    rollup.Basis
	grant    api.Grant     // limited, so that warnings say nothing of other tenants' records
	allowed  []value.Value // the only values that the query lets through, if it is filtered
	filtered bool
	requests chan Request

	// Only Run touches these.
	values     map[value.Value]*standingValue
	searchLife calendar.Range
	results    chan<- Result
}

type standingValue struct {
	life    calendar.Range // empty while it is due
	hadRows bool
	failed  time.Time
}

// Request asks for the answer for a value that may have none yet.
type Request struct {
	Value   value.Value
	Unknown bool // the value is none that any event has
	Reply   string
	Grant   api.Grant // of the asker, whom NATS has let through; it only words errors
}

// Result is a value's answer or failure, or else says how far all the answers so far go.
type Result struct {
	Feed    *Named
	Request // Reply is empty if nobody asked
	Answer  *rollup.Answer
	Err     error
	Covered map[string]api.Position
}

// NewNamed readies a feed of the running file, for the values that are its caller's to publish.
func NewNamed(backend Backend, def schemas.NamedFeed, mine func(value.Value) bool) (*Named, error) {
	n := &Named{NamedFeed: def, backend: backend, mine: mine, requests: make(chan Request, requestBacklog), values: map[value.Value]*standingValue{}}
	declared, err := backend.Basis(def.Query, api.Everything())
	if err != nil {
		return nil, err
	}
	plan := declared.Plans[0]
	if at := slices.IndexFunc(plan.Filters, func(f schemas.Filter) bool { return plan.KeyName(f.Slot) == def.Per }); at >= 0 {
		n.allowed, n.filtered = plan.Filters[at].Values, true
	}
	n.Query.By = []string{groupingWith(def.Per, plan)}
	if n.basis, err = backend.Basis(n.queryOf(), api.Everything()); err != nil {
		return nil, err
	}
	n.grant.Role = api.Reader
	for _, cube := range n.Cubes() {
		n.grant.Cubes = append(n.grant.Cubes, cube.Name)
	}
	n.Keys, n.Members = keysOf(n.basis), membersOf(n.basis)
	return n, nil
}

// groupingWith adds a dimension to each of a plan's grouping sets, so that a value with no events has no rows.
func groupingWith(per string, p *schemas.Plan) string {
	list := func(slots []int) string {
		var names []string
		for _, slot := range slots {
			names = append(names, p.KeyName(slot))
		}
		if !slices.Contains(names, per) {
			names = slices.Insert(names, 0, per)
		}
		return `"` + strings.Join(names, `", "`) + `"`
	}
	var sets []string
	for _, set := range p.Sets {
		if text := "(" + list(set.Slots) + ")"; !slices.Contains(sets, text) {
			sets = append(sets, text)
		}
	}
	return list(p.Grouped) + " grouping sets (" + strings.Join(sets, ", ") + ")"
}

func (n *Named) queryOf(values ...value.Value) api.Query {
	q, wanted := n.Query, []any{}
	for _, v := range values {
		switch {
		case n.filtered && !slices.Contains(n.allowed, v):
		case v.IsNull():
			wanted = append(wanted, nil)
		default:
			wanted = append(wanted, v.Text(time.UTC))
		}
	}
	q.Filter = map[string][]any{}
	maps.Copy(q.Filter, n.Query.Filter)
	q.Filter[n.Per] = wanted
	return q
}

// Cubes lists those that the feed reads.
func (n *Named) Cubes() (cubes []*schemas.Cube) {
	for _, p := range n.basis.Plans {
		cubes = append(cubes, p.Cube)
	}
	return cubes
}

// Slot is where one of the feed's cubes has the dimension Per.
func (n *Named) Slot(cube *schemas.Cube) int {
	return slices.IndexFunc(cube.Dimensions, func(d schemas.Dimension) bool { return d.Name == n.Per })
}

// Ask has Run send a Result for a request, unless too many are waiting.
func (n *Named) Ask(r Request) {
	select {
	case n.requests <- r:
	default:
	}
}

// Run sends results until ctx ends or the cubes are rebuilt. It works in
// passes: each answers every value that changes concern, and then says what it covered.
func (n *Named) Run(ctx context.Context, results chan<- Result) {
	n.results = results
	t := newTracker(n.backend)
	defer t.close()
	for ctx.Err() == nil && t.follows(n.basis) && t.look() {
		start := time.Now()
		if n.pass(ctx, t) {
			n.send(ctx, Result{Covered: t.positions})
		}
		n.rest(ctx, min(max(leastPassRest, 2*time.Since(start)), mostPassRest))
		for time.Since(start) < behindRest && n.backend.Behind() && ctx.Err() == nil {
			n.rest(ctx, leastPassRest)
		}
	}
}

func (n *Named) rest(ctx context.Context, d time.Duration) {
	for over := time.After(d); ; {
		select {
		case r := <-n.requests:
			n.answer(ctx, r)
		case <-over:
			return
		case <-ctx.Done():
			return
		}
	}
}

// pass reports whether every value is now up to date.
func (n *Named) pass(ctx context.Context, t *tracker) (complete bool) {
	if err := n.findDue(ctx, t); err != nil {
		n.searchLife = calendar.Range{}
		n.send(ctx, Result{Err: err, Request: Request{Unknown: true}})
		n.rest(ctx, retryRest)
		return false
	}
	complete = true
	for v, s := range n.values {
		if ctx.Err() != nil {
			return false
		}
		if within(s.life, t.env.Now) {
			continue
		}
		if len(n.requests) > 0 {
			n.answer(ctx, <-n.requests)
		}
		if time.Since(s.failed) < retryRest || !n.answer(ctx, Request{Value: v}) {
			complete = false
		}
	}
	return complete
}

// findDue marks the values whose events changed. After a change to a lookup, that may be any.
func (n *Named) findDue(ctx context.Context, t *tracker) error {
	all := t.upsets(n.basis) || n.searchLife == calendar.Range{}
	for _, cube := range n.Cubes() {
		found := t.touchedOf(ctx, cube, n.Slot(cube))
		all = all || found.all
		for v := range found.values {
			if n.mine(v) {
				n.valueOf(v).life = calendar.Range{}
			}
		}
	}
	if all {
		for _, s := range n.values {
			s.life = calendar.Range{}
		}
	} else if within(n.searchLife, t.env.Now) {
		return nil
	}
	maps.DeleteFunc(n.values, func(_ value.Value, s *standingValue) bool { return !s.hadRows })
	for _, cube := range n.Cubes() {
		values, err := t.cubes[cube].Values(ctx, n.Slot(cube), n.searchSpan(t.env.Now), t.env.Lookups)
		if err != nil {
			return err
		}
		for v := range values {
			if n.mine(v) {
				n.valueOf(v)
			}
		}
	}
	n.searchLife = calendar.Range{From: t.env.Now, To: t.env.Now + searchLife.Microseconds()}
	return nil
}

func (n *Named) searchSpan(now int64) calendar.Range {
	p, span, margin := n.basis.Plans[0], always, searchMargin.Microseconds()
	if p.Window == nil {
		return span
	}
	cal := p.Cube.Stream.Calendar
	span.To = cal.Range(*p.Window, now+searchLife.Microseconds()+margin).To + margin
	if p.Compare == calendar.NoShift {
		span.From = cal.Range(*p.Window, now-margin).From - margin
	}
	return span
}

// valueOf finds a value. A new one is due.
func (n *Named) valueOf(v value.Value) *standingValue {
	if n.values[v] == nil {
		n.values[v] = &standingValue{}
	}
	return n.values[v]
}

func (n *Named) answer(ctx context.Context, r Request) (ok bool) {
	q := n.queryOf(r.Value)
	if r.Unknown {
		q = n.queryOf()
	}
	answer, err := ask(ctx, n.backend, q, n.grant)
	// Anyone can ask about any value, so one without rows is not remembered for that.
	if hasRows := err == nil && len(answer.Rows) > 0; hasRows || !r.Unknown && n.values[r.Value] != nil {
		if s := n.valueOf(r.Value); err == nil {
			*s = standingValue{life: lifeOf(n.basis, answer), hadRows: s.hadRows || hasRows}
		} else {
			s.life, s.failed = calendar.Range{}, time.Now()
		}
	}
	n.send(ctx, Result{Request: r, Answer: answer, Err: err})
	return err == nil
}

func (n *Named) send(ctx context.Context, r Result) {
	r.Feed = n
	select {
	case n.results <- r:
	case <-ctx.Done():
	}
}
