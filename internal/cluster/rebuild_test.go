package cluster

import (
	"slices"
	"strings"
	"testing"

	"livecube/internal/engine"
	"livecube/schemas/api"
)

func TestApplyReachesEveryNodeAndOneThatJoinsWithTheOldFile(t *testing.T) {
	s := newSite(t)
	a, b := s.pair(salesFile)
	a.expect("40 11110")

	_, err := a.Apply(t.Context(), api.ApplyRequest{Name: "new.yaml", File: edit(salesFile, "sum(amount)", "sum(price)")})
	refused(t, err, api.Invalid, "new.yaml", "price")
	large := doubledFile + strings.Repeat("# "+strings.Repeat("x", 1000)+"\n", 1200) // more than one record or request holds
	plan, err := a.Apply(t.Context(), api.ApplyRequest{File: large, DryRun: true})
	must(t, err)
	equal(t, "the plan", plan, api.ApplyPlan{Steps: []api.PlanStep{
		{Kind: "stream", Name: "orders", Action: api.RebuildFromRows, Reason: "its cubes changed"},
		{Kind: "cube", Name: "sales", Action: api.RebuildFromRows},
	}})
	equal(t, "the rebuild after a dry run", b.Status().Rebuild, nil)

	a.startApply(large)
	equal(t, "the rebuild", b.rebuilt(api.Done), api.Rebuild{ID: 1, Kind: "apply", Streams: []string{"orders"}, State: api.Done, Done: 40, Total: 40})
	got, err := b.answer(totals)
	must(t, err)
	equal(t, "the first answer after it", got, "40 22220")

	late := s.join(salesFile)
	equal(t, "the late node runs the cluster's file", string(late.File().Text) == large, true)
	a.leave()
	b.leave()
	s.broker.Produce("orders", 2, sale(40, 5))
	late.expect("41 22230")
	equal(t, "versions", late.versions(), []int64{1, 1, 1})

	keys, err := late.book.kv.Keys(t.Context())
	must(t, err)
	equal(t, "pieces of orders that are kept", len(slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, "order.") })), 4)
}

func TestARebuildWaitsForEverySliceAndOutlivesItsNode(t *testing.T) {
	s := newSite(t)
	a, b := s.pair(salesFile)
	leaving, staying := byOwner(0, a, b)
	mend := s.holdUpSlice1()
	id := leaving.startApply(channelFile).Rebuild.ID
	staying.awaitBuilt(id, 0, 2)

	s.broker.Produce("orders", 0, sale(40, 5))
	staying.expect("41 11115")
	_, err := staying.Replay(t.Context(), "orders", api.ReplayRequest{From: "earliest"})
	refused(t, err, api.Conflict, "under way")

	leaving.leave()
	staying.awaitBuilt(id, 0, 2)
	s.broker.Produce("orders", 3, sale(41, 5))
	staying.expect("42 11120")
	equal(t, "versions", staying.versions(), []int64{0, 0, 0})
	mend()
	staying.rebuilt(api.Done)
	staying.expect("42 22240")
}

func TestCancelAndFailureChangeNothingAnywhere(t *testing.T) {
	s := newSite(t)
	a, b := s.pair(salesFile)
	refused(t, a.CancelRebuild("orders"), api.Conflict, "no replay or apply")
	mend := s.holdUpSlice1()
	_, err := a.Replay(t.Context(), "orders", api.ReplayRequest{From: "0=5,1=5,2=5,3=5", Fresh: true})
	must(t, err)
	a.awaitBuilt(1, 0, 2)
	refused(t, b.CancelRebuild("refunds"), api.Conflict, "not being replayed")
	must(t, b.CancelRebuild("orders"))
	a.rebuilt(api.Cancelled)
	a.expect("40 11110")

	// Retention takes records that slice 1 still has to read again.
	a.startApply(channelFile)
	a.awaitBuilt(2, 0, 2)
	s.until("slice 1 to have planned", func() bool {
		p, err := progressMethod.ask(t.Context(), a.Node, 1, false)
		return err == nil && p.Rebuild.ID == 2
	})
	s.broker.DeleteRecords("orders", 1, 4)
	mend()
	mentions(t, b.rebuilt(api.Failed).Error, "slice 1", "0-3")
	b.expect("40 11110")
	equal(t, "versions", b.versions(), []int64{0, 0, 0})

	_, err = b.Apply(t.Context(), api.ApplyRequest{File: channelFile})
	refused(t, err, api.Conflict, "--force", "offsets 0-3 of partition 1")
	_, err = b.Apply(t.Context(), api.ApplyRequest{File: channelFile, Force: true})
	must(t, err)
	a.rebuilt(api.Done)
	a.expect("36 22140")
}

// commitEarly leaves the cluster as it is when slice 1 loses its build just as an apply is committed.
func commitEarly(t *testing.T) (s *site, m *member, mend func()) {
	s = newSite(t)
	a, b := s.pair(salesFile)
	leaving, m := byOwner(1, a, b)
	mend = s.holdUpSlice1()
	m.awaitBuilt(m.startApply(channelFile).Rebuild.ID, 0, 2)
	must(t, m.book.amend(t.Context(), func(d *docket) error { return d.advance([]progress{{Built: 1}}) }))
	leaving.leave()
	s.until("the status to tell", func() bool {
		return strings.Contains(m.Status().Rebuild.Error, "slice 1: it is building version 1 again") && slices.Equal(m.versions(), []int64{1, 0, 1})
	})
	equal(t, "ready", m.Status().Ready, false)
	refused(t, m.CancelRebuild("orders"), api.Conflict, "too late")
	_, err := m.answer(totals)
	refused(t, err, api.Unavailable)
	return s, m, mend
}

func TestASliceThatLosesItsBuildAfterTheCommitBuildsAgain(t *testing.T) {
	_, m, mend := commitEarly(t)
	mend()
	m.rebuilt(api.Done)
	m.expect("40 22220")
}

func TestForcePassesACommittedOrderThatASliceCannotBuild(t *testing.T) {
	s, m, mend := commitEarly(t)
	s.broker.DeleteRecords("orders", 1, 4)
	mend()
	s.until("a second attempt", func() bool { return strings.Contains(m.Status().Rebuild.Error, "needs --force") })
	_, err := m.Apply(t.Context(), api.ApplyRequest{File: channelFile})
	equal(t, "without force", err, engine.ErrRebuilding)
	_, err = m.Apply(t.Context(), api.ApplyRequest{File: channelFile, Force: true})
	must(t, err)
	m.rebuilt(api.Done)
	m.expect("36 22140")
}

func TestReplayTakesEveryKindOfStartAcrossSlices(t *testing.T) {
	s := newSite(t)
	a, b := s.pair(salesFile)
	for from, want := range map[string]string{"4=0": "has no partition 4", "1=11": "ends at offset 10", "soon": "from must be"} {
		_, err := a.Replay(t.Context(), "orders", api.ReplayRequest{From: from})
		refused(t, err, api.Invalid, want)
	}
	_, err := a.Replay(t.Context(), "orders", api.ReplayRequest{From: "0=0,3=0", Fresh: true})
	refused(t, err, api.Invalid, "each of the 4 partitions")
	_, err = a.Replay(t.Context(), "refunds", api.ReplayRequest{From: "earliest"})
	refused(t, err, api.NotFound, "refunds")

	// Only slice 1 has work: its ten stored rows, and six offsets twice.
	equal(t, "the work", a.replay("orders", "1=4", false).Total, 22)
	a.expect("40 11110")
	b.replay("orders", "0=9,1=8,2=7,3=6", true)
	b.expect("10 4321")
	equal(t, "read", b.Status().Streams["orders"].Read, 10)
	a.replay("orders", "2000-01-01", false)
	a.expect("40 11110")
	b.replay("orders", "2100-01-01", true)
	equal(t, "read", b.Status().Streams["orders"].Read, 0)
	a.replay("orders", "earliest", false)
	a.expect("40 11110")
}

func TestApplyMovesPartitionsBetweenSlicesAndKeepsWhatWasForgotten(t *testing.T) {
	s := newSite(t)
	a, b := s.pair(salesFile)
	a.replay("orders", "0=9,1=8,2=7,3=6", true)
	s.broker.Produce("orders", 2, sale(29, 500)) // in place of an order of 100, once there is a key
	a.expect("11 4821")

	keyedFile := edit(salesFile, "time: at", "time: at\n    key: [id]")
	a.startApply(keyedFile)
	b.rebuilt(api.Done)
	b.expect("10 4721")
	equal(t, "position", b.Status().Streams["orders"].Position, api.Position{0: 10, 1: 10, 2: 11, 3: 10})

	plan := b.startApply(edit(keyedFile, "key: [id]", "key: [id]\n    partitioned_by_key: true"))
	equal(t, "the step", plan.Steps[0], api.PlanStep{Kind: "stream", Name: "orders", Action: api.RebuildFromKafka, Reason: "its partitioned_by_key changed"})
	a.rebuilt(api.Done)
	a.expect("10 4721")
	equal(t, "read", a.Status().Streams["orders"].Read, 11)
}

func TestImportIsLiveWhenItReturns(t *testing.T) {
	s := newSite(t)
	a, b := s.pair(salesFile)
	_, err := a.Import(t.Context(), api.ImportRequest{YAML: `
streams:
  visits: {time: at, fields: {at: timestamp, shop: string}}
cubes:
  visits: {stream: visits, dimensions: {shop: shop}, measures: {visits: count(*)}}
`})
	must(t, err)
	_, err = a.Send(t.Context(), "visits", strings.NewReader(strings.Repeat(`{"at":"2026-03-01T10:00:00Z","shop":"a"}`+"\n", 3)), api.SendOptions{Wait: true})
	must(t, err)
	b.rebuilt(api.Done)
	got, err := b.answer(api.Query{Cube: "visits", Measures: []string{"visits"}})
	must(t, err)
	equal(t, "visits", got, "3")
	b.expect("40 11110")
}

func TestASliceThatGainsPartitionsRefusesWhatKafkaHasDeletedSinceThePlan(t *testing.T) {
	s := newSite(t)
	m := s.join(salesFile)
	m.expect("40 11110")
	order := engine.Order{ID: 1, Text: []byte(edit(salesFile, "time: at", "time: at\n    key: [id]"))}
	for _, held := range m.slices() {
		_, part, err := held.engine.PlanApply(t.Context(), order.Text)
		must(t, err)
		order.Parts = append(order.Parts, part)
	}
	keyed, err := m.parse(order.Text)
	must(t, err)
	home, _ := engine.HomeSlice(keyed.Streams[0], 3)
	s.broker.DeleteRecords("orders", int32(home+1)%3, 4) // of another slice's
	e := m.held[home].Load().engine
	e.Commit(order.ID)
	refused(t, e.CarryOut(t.Context(), order), api.Conflict, "--force", "offsets 0-3")
}
