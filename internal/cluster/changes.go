package cluster

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	"livecube/rollup"
	"livecube/rollup/lookup"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// Changes follows every cube on every slice, for watches and named feeds.
func (n *Node) Changes() rollup.ChangeSet {
	set := n.Engine.Changes()
	for i, front := range set.Cubes {
		front.Close()
		set.Cubes[i] = &changes{node: n, look: look{Ref: cubeRef{set.Version, i}, Session: rand.Uint64()}}
	}
	return set
}

// changes is a rollup.CubeChanges that keeps a session on each slice.
type changes struct {
	node     *Node
	look     look // for the dimensions that it has been asked about
	position api.Position

	changed, unknown bool
	touched          map[int]map[value.Value]bool
}

// Close leaves the sessions to run out.
func (c *changes) Close() {}

func (c *changes) Any() bool { return c.changed }

func (c *changes) Advance() api.Position {
	c.look.Number++
	sights, errs := lookMethod.askAll(c.node.ctx, c.node, c.look)
	position := api.Position{}
	maps.Copy(position, c.position)
	c.changed, c.unknown, c.touched = false, false, map[int]map[value.Value]bool{}
	for _, dimension := range c.look.Dimensions {
		c.touched[dimension] = map[value.Value]bool{}
	}
	for slice, seen := range sights {
		c.unknown = c.unknown || seen.Unknown || errs[slice] != nil
		c.changed = c.changed || seen.Changed || c.unknown
		maps.Copy(position, seen.Position)
		for dimension, values := range seen.Touched {
			include(c.touched[dimension], values)
		}
	}
	c.position = position
	return position
}

func include(set map[value.Value]bool, values []value.Value) {
	for _, v := range values {
		set[v] = true
	}
}

// Touched cannot know about a dimension the first time that it is asked.
func (c *changes) Touched(_ context.Context, dimension int, _ lookup.Set) (map[value.Value]bool, bool) {
	if !slices.Contains(c.look.Dimensions, dimension) {
		c.look.Dimensions = append(c.look.Dimensions, dimension)
	}
	values, asked := c.touched[dimension]
	return values, !c.changed || asked && !c.unknown
}

func (c *changes) Values(ctx context.Context, dimension int, span calendar.Range, _ lookup.Set) (map[value.Value]bool, error) {
	found, errs := valuesMethod.askAll(ctx, c.node, valueSearch{c.look.Ref, dimension, span})
	values := map[value.Value]bool{}
	for _, some := range found {
		include(values, some)
	}
	return values, cmp.Or(errs...)
}
