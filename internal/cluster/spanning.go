package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"livecube/internal/cadence"
	"livecube/rollup"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

const (
	// A batch of feeds is sized to take about batchTime, so that a costly window holds up no cheap one for long.
	batchTime  = 200 * time.Millisecond
	firstBatch = 16
	maxBatch   = 2048
	// failureRest is the time before a query that failed is asked again.
	failureRest = time.Second
)

// series is the spanning feeds of one cuboid and window. They take turns, one batch at a time.
type series struct {
	queue   []*feed
	size    int
	busy    bool
	failure error // of the last batch
}

// batch is feeds of one series and one zone, which one query answers.
type batch struct {
	feeds []*feed
	turns []uint32
	owed  []*mark
	query api.Query
	span  span
}

func (g *gathered) makeDue(f *feed) {
	if s := &g.series[f.id.Cuboid*len(g.cube.Push.Windows)+f.id.Window]; !f.due {
		f.due, s.queue = true, append(s.queue, f)
	}
}

// askSpanning starts the next batch of each series that has none under way.
func (g *gathered) askSpanning() (failure error) {
	for i := range g.series {
		s := &g.series[i]
		if s.busy || g.absent != 0 {
			failure = cmp.Or(failure, s.failure)
			continue
		}
		b := g.nextBatch(s)
		if s.busy = b != nil; s.busy {
			g.workers.Go(func() { g.askBatch(s, b) })
		}
	}
	return failure
}

func (g *gathered) nextBatch(s *series) *batch {
	s.size = cmp.Or(s.size, firstBatch)
	b, bytes := &batch{}, 0
	s.queue = slices.DeleteFunc(s.queue, func(f *feed) bool {
		if f.state != spanning {
			f.due = false
			return true
		}
		if len(b.feeds) == s.size || bytes > maxOpenedBytes || len(b.feeds) > 0 && f.span.zone != b.span.zone {
			return false
		}
		b.feeds, b.turns, b.owed, b.span = append(b.feeds, f), append(b.turns, f.turn), append(b.owed, f.owed), f.span
		f.due, f.owed, bytes = false, nil, bytes+len(f.id.Tenant.S)
		return true
	})
	if len(b.feeds) == 0 {
		return nil
	}
	id := b.feeds[0].id
	b.query = api.Query{Cube: g.cube.Name, Window: g.cube.Push.Windows[id.Window].Name, Timezone: b.span.zone.String()}
	for _, key := range g.reader.shapes[id.Cuboid].keys {
		b.query.By = append(b.query.By, `"`+key.Name+`"`)
	}
	if g.tenantColumn(id.Cuboid) >= 0 {
		tenants := make([]any, len(b.feeds))
		for i, f := range b.feeds {
			if !f.id.Tenant.IsNull() {
				tenants[i] = f.id.Tenant.Text(time.UTC)
			}
		}
		b.query.Filter = map[string][]any{g.cube.Dimensions[g.cube.Tenant].Name: tenants}
	}
	return b
}

func (g *gathered) tenantColumn(cuboid int) int {
	return slices.Index(g.cube.Push.Cuboids[cuboid].Dimensions, g.cube.Tenant)
}

// askBatch keeps its slot for twice its time, which leaves most of the cores to ingestion and queries.
func (g *gathered) askBatch(s *series, b *batch) {
	node := g.slice.node
	select {
	case node.spanningSlots <- struct{}{}:
	case <-g.ctx.Done():
		return
	}
	start := time.Now()
	answer, err := g.ask(b.query)
	took := time.Since(start)
	g.deliver(func() { g.takeBatch(s, b, answer, err, took) })
	cadence.Pause(g.ctx, min(took, batchTime))
	<-node.spanningSlots
	if err != nil && len(b.feeds) == 1 || isUnavailable(err) {
		cadence.Pause(g.ctx, failureRest)
	} else {
		cadence.Pause(g.ctx, took)
	}
	g.deliver(func() { s.busy = false })
}

// ask gives an answer only under the definitions that the feeds have.
func (g *gathered) ask(q api.Query) (*rollup.Answer, error) {
	answer, err := g.slice.node.Query(g.ctx, q, api.Everything())
	return answer, cmp.Or(g.ref.check(g.slice.node.Version()), err)
}

func isUnavailable(err error) bool {
	shown, ok := errors.AsType[*api.Error](err)
	return ok && shown.Fault == api.Unavailable || errors.Is(err, context.Canceled)
}

func (g *gathered) takeBatch(s *series, b *batch, answer *rollup.Answer, err error, took time.Duration) {
	switch {
	case isUnavailable(err):
	case err != nil || took > 2*batchTime:
		s.size = max(1, len(b.feeds)/2)
	case took < batchTime && len(b.feeds) == s.size:
		s.size = min(maxBatch, 2*s.size)
	}
	if s.failure = nil; err != nil {
		g.requeue(s, b, err)
		return
	}
	rows, column := map[value.Value][][]value.Value{}, g.tenantColumn(b.feeds[0].id.Cuboid)
	for _, row := range answer.Rows {
		var tenant value.Value
		if column >= 0 {
			tenant = row.Values[column]
		}
		rows[tenant] = append(rows[tenant], row.Values)
	}
	window := calendar.Range{From: *answer.From, To: *answer.To}
	for i, f := range b.feeds {
		switch {
		case f.turn != b.turns[i]: // something newer has been published
		case f.span != span{b.span.zone, window}: // a window or a zone is moving, or a survey is under way
			g.owe(f, b.owed[i])
			continue
		default:
			g.pass(f, &rollup.Update{FeedID: f.id, Zone: b.span.zone, Range: window, Whole: true, Rows: rows[f.id.Tenant]})
		}
		g.coverage.release(&b.owed[i])
	}
}

// requeue blames a feed only once it has failed alone.
func (g *gathered) requeue(s *series, b *batch, err error) {
	for i, f := range b.feeds {
		if f.turn != b.turns[i] {
			g.coverage.release(&b.owed[i])
			continue
		}
		if g.owe(f, b.owed[i]); len(b.feeds) == 1 && !isUnavailable(err) {
			f.failure, s.failure = err, err
		}
	}
}

// owe gives a feed back the mark of a change that a batch did not publish.
func (g *gathered) owe(f *feed, older *mark) {
	if older != nil {
		g.coverage.release(&f.owed)
		f.owed = older
	}
	g.makeDue(f)
}
