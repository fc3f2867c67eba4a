package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"livecube/internal/oracle"
	"livecube/rollup"
	"livecube/schemas"
)

// TestSelect asks in SQL, and for the events behind each answer, between random steps.
func TestSelect(t *testing.T) {
	forSeeds(t, 60, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		if random.IntN(3) == 0 {
			w.Retain()
		}
		cacheBytes, options := someOptions(random)
		s := startTable(t, w, random, cacheBytes, options)
		ask := func() { s.someSelect()() }
		hold := func() {
			s.releaseView()
			s.held = s.someSelect()
		}
		steps := []func(){
			s.fold, s.fold, s.fold, s.fold, s.fold, ask, ask, ask, ask, ask, s.checkpoint, s.checkpoint, s.checkpoint,
			s.maintain, s.expire, s.expire, s.settle, s.crash, hold, w.MoveClock, func() { s.changeLookups(3) },
		}
		for range 80 {
			pick(random, steps...)()
		}
		s.releaseView()
	})
}

// TestCrowdedSelect has enough rows for many chunks, and for batches that are journal pages of their own.
func TestCrowdedSelect(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, w *oracle.World, random *rand.Rand) {
		w.People = 20000
		s := startTable(t, w, random, 1<<20, rollup.Options{})
		for _, step := range []func(){s.checkpoint, s.settle} {
			s.foldAbout(4000)
			step()
			s.foldAbout(100)
			s.someSelect()()
			s.someSelect()()
		}
	})
}

func (s *tableRun) answerSelect(view *rollup.View, statement schemas.Statement, env rollup.Env) (*schemas.Select, *rollup.Answer, error) {
	plan, err := rollup.PlanSelect(s.rig.File, statement, schemas.DefaultLimits(), env, func(*schemas.Select) error { return nil })
	if err != nil {
		return nil, nil, err
	}
	answer, err := view.Select(s.t.Context(), plan, env)
	return plan, answer, err
}

func plainRows(a *rollup.Answer) (rows []oracle.Row) {
	for _, row := range a.Rows {
		rows = append(rows, plainRow(a.Columns, row))
	}
	return rows
}

// someSelect takes a view and invents a statement. What it returns asks the view, and releases it.
func (s *tableRun) someSelect() func() {
	want, view, env, keep := s.world.At(s.read).Select(false), s.rig.Table.View(), s.env(), s.keep
	return func() {
		defer view.Release()
		for range s.random.IntN(3) { // so that its cells may be kept
			_, _, _ = s.answerSelect(view, schemas.SQLStatement(want.SQL), env)
		}
		plan, got, err := s.answerSelect(view, schemas.SQLStatement(want.SQL), env)
		if !keep.excuses(want.Answer, got, err) {
			if err == nil {
				err = want.Check(plainRows(got))
			}
			if err == nil && (got.Zone.String() != want.Answer.Zone || want.Declared && len(plan.Reasons) > 0) {
				err = fmt.Errorf("in %s, want %s; read rows because %q", got.Zone, want.Answer.Zone, plan.Reasons)
			}
			if err != nil {
				s.t.Fatalf("%+v: %v", want.SQL, err)
			}
		}
		ask := func(statement schemas.Statement) (*rollup.Answer, error) {
			_, page, err := s.answerSelect(view, statement, env)
			return page, err
		}
		if err := checkRows(ask, want, new(1+s.random.IntN(len(want.Events)+1)), keep); err != nil {
			s.t.Fatalf("%+v: %v", want.Rows, err)
		}
	}
}

// checkRows goes through the events behind a statement, in pages if there is a limit.
func checkRows(ask func(schemas.Statement) (*rollup.Answer, error), want *oracle.Select, limit *int, keep retention) error {
	request := want.Rows
	request.Limit = limit
	var got []oracle.Row
	var columns []rollup.Column
	for more := true; more; more = request.Cursor != "" {
		page, err := ask(schemas.RowsStatement(request))
		if err != nil {
			return err
		}
		if len(page.Warnings) > 0 && want.Answer.From.Before(keep.rows) {
			return nil
		}
		if limit != nil && (len(page.Rows) > *limit || page.Next != "" && len(page.Rows) < *limit) {
			return fmt.Errorf("a page has %d rows, and next is %q", len(page.Rows), page.Next)
		}
		got, columns, request.Cursor = append(got, plainRows(page)...), page.Columns, page.Next
	}
	identities := func(rows []oracle.Row) (all []string) {
		for _, row := range rows {
			var values []any
			for _, c := range columns[:len(columns)-2] {
				values = append(values, row[c.Name])
			}
			all = append(all, oracle.Identity(values...))
		}
		slices.Sort(all)
		return all
	}
	if got, want := identities(got), identities(want.Events); !slices.Equal(got, want) {
		return fmt.Errorf("got %d events, want %d\ngot:  %.2000s\nwant: %.2000s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}
