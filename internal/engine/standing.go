package engine

import (
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// Basis checks a query as Query does, and says what its answer depends on.
func (e *Engine) Basis(q api.Query, grant api.Grant) (rollup.Basis, error) {
	e.swapping.RLock()
	defer e.swapping.RUnlock()
	plan, err := e.plan(e.live.Load(), q, grant)
	if err != nil {
		return rollup.Basis{}, err
	}
	basis := rollup.Basis{Plans: plan.Sides()}
	for _, side := range basis.Plans {
		for _, def := range lookupsOfPlan(side) {
			basis.Lookups = appendNew(basis.Lookups, def.Name)
		}
	}
	return basis, nil
}

// Changes starts following every cube. The caller must close them once they
// are stale: until then, the tables that they read are kept.
func (e *Engine) Changes() rollup.ChangeSet {
	e.swapping.RLock()
	defer e.swapping.RUnlock()
	g := e.live.Load()
	return rollup.ChangeSet{
		File: g.file, Version: g.version, Stale: g.stale,
		Cubes:    each(g.file.Cubes, func(cube *schemas.Cube) rollup.CubeChanges { return g.streams[cube.Stream.Name].table.Changes(cube) }),
		Warnings: func(cube *schemas.Cube) []string { return e.warnings(g, widestPlan(cube)) },
	}
}

// widestPlan reads every lookup that any query of a cube can.
func widestPlan(cube *schemas.Cube) *schemas.Plan {
	plan := &schemas.Plan{Cube: cube}
	for slot := range cube.Dimensions {
		plan.Filters = append(plan.Filters, schemas.Filter{Slot: slot})
	}
	return plan
}
