package engine

import (
	"context"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// selecting is a confined statement, with the state of its stream at one moment.
type selecting struct {
	reading
	statement *schemas.Select
	warn      func(*rollup.Answer)
}

// Select answers SQL or a request for rows, confined to a grant.
func (e *Engine) Select(ctx context.Context, statement schemas.Statement, grant api.Grant) (*rollup.Answer, error) {
	return e.read(ctx, func(ctx context.Context, room allowance, tries int) (*rollup.Answer, error) {
		s, err := e.beginSelect(statement, grant, room, tries)
		if err != nil {
			return nil, err
		}
		return s.answer(ctx)
	})
}

// ExportSelect is Select for any number of rows, which it hands to write.
func (e *Engine) ExportSelect(ctx context.Context, statement schemas.Statement, grant api.Grant, write func(*rollup.Export) error) error {
	ctx, cancel := withExportTime(ctx, e.config.Limits)
	defer cancel()
	return e.untilAgreed(ctx, func(tries int) error { // they are found at odds before anything is written
		s, err := e.beginSelect(statement, grant, e.exportRoom(), tries)
		if err != nil {
			return err
		}
		return e.exportSelect(ctx, s, write)
	})
}

func (e *Engine) exportSelect(ctx context.Context, s selecting, write func(*rollup.Export) error) error {
	if s.statement.Streams() { // it holds little memory, and goes at its client's pace
		return s.export(ctx, write)
	}
	scratch := &scratchFile{}
	defer scratch.close()
	export, err := e.setAside(ctx, s, scratch)
	if err != nil {
		return err
	}
	return write(export)
}

// setAside holds a slot only while it computes, so that slow clients keep no other download waiting.
func (e *Engine) setAside(ctx context.Context, s selecting, scratch *scratchFile) (*rollup.Export, error) {
	const heldBytes = 1 << 20
	select {
	case e.exportSlots <- struct{}{}:
		defer func() { <-e.exportSlots }()
	case <-ctx.Done():
		s.release()
		return nil, context.Cause(ctx)
	}
	s.env.MaxRows = 0
	answer, err := s.answer(ctx)
	if err != nil {
		return nil, err
	}
	return answer.SetAside(scratch, heldBytes)
}

func (e *Engine) beginSelect(statement schemas.Statement, grant api.Grant, room allowance, tries int) (selecting, error) {
	e.swapping.RLock()
	defer e.swapping.RUnlock()
	g := e.live.Load()
	env := e.queryEnv(g, room)
	s, err := planSelect(g.file, statement, grant, env, e.config.Limits)
	if err != nil {
		return selecting{}, err
	}
	r := reading{generation: g, plan: s.Plan, views: g.viewsOf(s.Plan), env: env}
	if e.config.Slices != nil {
		several := len(s.Reasons) == 0 && len(s.Result.Sets) > 1
		r.gatherFrom(e.config.Slices, question{Statement: new(statement), Grant: grant}, several, tries)
	}
	return selecting{r, s, func(a *rollup.Answer) { e.describe(r, a) }}, nil
}

// Select is as an Engine's. One that reads stored rows needs FilesConfig.Rows.
func (f *Files) Select(ctx context.Context, statement schemas.Statement) (*rollup.Answer, error) {
	ctx, cancel := withQueryTime(ctx, f.config.Limits)
	defer cancel()
	s, err := f.beginSelect(statement)
	if err != nil {
		return nil, err
	}
	return s.answer(ctx)
}

// ExportSelect is as an Engine's.
func (f *Files) ExportSelect(ctx context.Context, statement schemas.Statement, write func(*rollup.Export) error) error {
	ctx, cancel := withExportTime(ctx, f.config.Limits)
	defer cancel()
	s, err := f.beginSelect(statement)
	if err != nil {
		return err
	}
	return s.export(ctx, write)
}

func (f *Files) beginSelect(statement schemas.Statement) (selecting, error) {
	env := rollup.Env{Now: f.config.Now().UnixMicro(), Lookups: f.lookups, MaxRows: f.config.Limits.ReplyRows}
	s, err := planSelect(f.config.File, statement, api.Everything(), env, f.config.Limits)
	if err != nil {
		return selecting{}, err
	}
	warn := func(a *rollup.Answer) { f.addWarnings(s.Plan, a) }
	return selecting{reading{views: sideViews{f.tables[s.Plan.Cube.Stream.Name].View()}, env: env}, s, warn}, nil
}

func (s selecting) answer(ctx context.Context) (*rollup.Answer, error) {
	defer s.release()
	answer, err := s.views[0].Select(ctx, s.statement, s.env)
	if err != nil {
		return nil, queryError(ctx, err)
	}
	s.warn(answer)
	return answer, nil
}

func (s selecting) export(ctx context.Context, write func(*rollup.Export) error) error {
	defer s.release()
	export, err := s.views[0].ExportSelect(ctx, s.statement, s.env)
	if err == nil {
		s.warn(&export.Answer)
		err = write(export)
	}
	if err != nil {
		return queryError(ctx, err)
	}
	return nil
}
