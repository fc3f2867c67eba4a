package simulation

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"livecube/rollup"
	"livecube/schemas"
)

type scratch struct{ bytes.Buffer }

func (s *scratch) ReadAt(p []byte, at int64) (int, error) {
	return bytes.NewReader(s.Bytes()).ReadAt(p, at)
}

// queryInPieces answers as a download does, with so little memory that a piece has about ten rows.
func queryInPieces(ctx context.Context, view *rollup.View, plan *schemas.Plan, env rollup.Env) (*rollup.Answer, error) {
	tight := env
	tight.MaxBytes = 32 << 10
	export, err := rollup.QueryInPieces(ctx, plan, slices.Repeat([]*rollup.View{view}, len(plan.Sides())), tight, &scratch{})
	if isRefusal(err) && strings.Contains(err.Error(), "memory") { // one group may be more than that
		return view.Query(ctx, plan, env)
	} else if err != nil {
		return nil, err
	}
	return collect(export)
}

func collect(export *rollup.Export) (*rollup.Answer, error) {
	for row, err := range export.All {
		if err != nil {
			return nil, err
		}
		export.Rows = append(export.Rows, rollup.Row{Values: slices.Clone(row.Values), RolledUp: row.RolledUp})
	}
	return &export.Answer, nil
}

// queryTightly answers as the last attempt at a query does, with cells that outgrow its memory.
func queryTightly(ctx context.Context, view *rollup.View, plan *schemas.Plan, env rollup.Env) (*rollup.Answer, error) {
	env.InPieces = true
	for env.MaxBytes = 2 << 10; ; env.MaxBytes *= 2 {
		if answer, err := view.Query(ctx, plan, env); !rollup.NeedsMoreMemory(err) {
			return answer, err
		}
	}
}
