package cluster

import (
	"slices"

	"livecube/rollup"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

// With count_new, a slice that has no rows in a feed's window may still have
// its past, which changes another slice's rows. Boards say nothing of such a
// feed, so a source sends notices of its own, and the feed counts as spanning.

// pastWatch is what a source keeps for that.
type pastWatch struct {
	changes rollup.CubeChanges
	lookups lookup.Set
}

// noticePasts tells the publishers of each feed whose past may have changed, and returns how far it has looked.
func (src *source) noticePasts(lookups lookup.Set) api.Position {
	w := src.past
	position := w.changes.Advance()
	regrouped := slices.ContainsFunc(src.cube.Joins, func(j schemas.Join) bool { return lookups[j.Lookup.Name] != w.lookups[j.Lookup.Name] })
	w.lookups = lookups
	var tenants map[value.Value]bool
	known := true
	if src.cube.Tenant != schemas.None {
		tenants, known = w.changes.Touched(src.ctx, src.cube.Tenant, lookups)
	}
	for i, cuboid := range src.cube.Push.Cuboids {
		for window := range src.cube.Push.Windows {
			if slices.Contains(cuboid.Dimensions, src.cube.Tenant) {
				for tenant := range tenants {
					src.noticePast(rollup.FeedID{Cuboid: i, Window: window, Tenant: tenant})
				}
			} else if w.changes.Any() {
				src.noticePast(rollup.FeedID{Cuboid: i, Window: window})
			}
		}
	}
	src.mu.Lock()
	defer src.mu.Unlock()
	if !known { // new sessions survey every feed again
		src.endSessions()
	}
	for _, box := range src.outboxes {
		if box != nil && regrouped {
			box.regrouped = true
			signal(box.news)
		}
	}
	return position
}

func (src *source) noticePast(id rollup.FeedID) {
	src.write(id, func(dst []byte) []byte { return appendFeed(dst, somePast, id) })
}

// hearPast takes a slice's notice that it may have a feed's past, or more of it.
func (g *gathered) hearPast(from int, id rollup.FeedID) {
	f := g.feeds[id]
	if f == nil { // its survey will bring another
		return
	}
	f.pasts = f.pasts.with(from)
	switch {
	case f.state == surveying:
		g.coverage.hold(&f.owed)
	case f.state == spanning:
		g.coverage.hold(&f.owed)
		g.makeDue(f)
	case f.state == single && !f.holders.has(from):
		g.coverage.hold(&f.owed)
		g.survey(f)
	}
}

// hearRegrouped takes a slice's notice that a lookup has changed, by which the pasts that it has may be grouped.
func (g *gathered) hearRegrouped(from int) {
	for id, f := range g.feeds {
		if f.pasts.has(from) {
			g.hearPast(from, id)
		}
	}
}
