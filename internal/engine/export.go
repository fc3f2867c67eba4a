package engine

import (
	"context"
	"os"

	"livecube/ingest/files"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

const (
	// exportsAtOnce bounds the memory and the cores that computing downloads takes. Sending them is not limited.
	exportsAtOnce = 2
	// exportTimes is how many queries' time a download may take to compute.
	exportTimes = 20
)

// Export is Query for any number of rows. They are all of one moment. The
// caller must range over them, which frees their temporary file.
func (e *Engine) Export(ctx context.Context, q api.Query, grant api.Grant) (*rollup.Export, error) {
	if _, err := e.Basis(q, grant); err != nil { // a mistake need not wait for a slot
		return nil, err
	}
	select {
	case e.exportSlots <- struct{}{}:
		defer func() { <-e.exportSlots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	var x *rollup.Export
	err := e.untilAgreed(ctx, func(tries int) error {
		r, err := e.beginReading(q, grant, e.exportRoom(), tries)
		if err != nil {
			return err
		}
		defer r.release()
		if x, err = export(ctx, r.plan, r.views, r.env, e.config.Limits); err == nil {
			e.describe(r, &x.Answer)
		}
		return err
	})
	return x, err
}

// Export is as an Engine's.
func (f *Files) Export(ctx context.Context, q api.Query) (*rollup.Export, error) {
	plan, err := f.config.File.Plan(q, f.config.Limits)
	if err != nil {
		return nil, err
	}
	views := viewsOf(plan, func(stream string) *rollup.Table { return f.tables[stream] })
	defer views.release()
	env := rollup.Env{Now: f.config.Now().UnixMicro(), Lookups: f.lookups, MaxBytes: defaultMemory}
	x, err := export(ctx, plan, views, env, f.config.Limits)
	if err == nil {
		f.addWarnings(plan, &x.Answer)
	}
	return x, err
}

func withExportTime(ctx context.Context, limits schemas.Limits) (context.Context, context.CancelFunc) {
	limit := exportTimes * limits.QueryTime
	return context.WithTimeoutCause(ctx, limit,
		api.Errorf(api.Unanswerable, "the download ran past its time limit of %s (%d times --max-query-time)", limit, exportTimes))
}

func export(ctx context.Context, plan *schemas.Plan, views sideViews, env rollup.Env, limits schemas.Limits) (*rollup.Export, error) {
	ctx, cancel := withExportTime(ctx, limits)
	defer cancel()
	scratch := &scratchFile{}
	x, err := rollup.QueryInPieces(ctx, plan, views, env, scratch)
	if err != nil {
		scratch.close()
		return nil, queryError(ctx, err)
	}
	rows := x.All
	x.All = func(yield func(rollup.Row, error) bool) {
		defer scratch.close()
		rows(yield)
	}
	return x, nil
}

// scratchFile is made when first written to.
type scratchFile struct{ *os.File }

func (s *scratchFile) Write(p []byte) (n int, err error) {
	if s.File == nil {
		if s.File, err = files.Scratch(); err != nil {
			return 0, err
		}
	}
	return s.File.Write(p)
}

func (s *scratchFile) close() {
	if s.File != nil {
		s.Close()
	}
}
