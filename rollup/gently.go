package rollup

import (
	"context"
	"slices"

	"livecube/rollup/turn"
)

// smallRun is the size up to which runs are merged in the breaks of another chore.
const smallRun = 1 << 14

// MaintainGently is Maintain for a table that is being asked. It often calls rest, which
// reports whether it took a break. A long chore may then last seconds, so the breaks also
// merge the small runs that live batches leave meanwhile: every query has to look into each.
func (t *Table) MaintainGently(ctx context.Context, rest func() bool) (worked bool, err error) {
	var long chore
	breaking := turn.WithBreaks(ctx, func() error {
		if !rest() {
			return nil
		}
		return t.mergeSmallRuns(ctx, long.runs)
	})
	chores := t.chores(breaking)
	if len(chores) == 0 {
		return false, nil
	}
	long = chores[0]
	err = t.carryOut(long)
	return err == nil, err
}

// mergeSmallRuns merges the latest small runs of each day that has many, but for some that are taken.
func (t *Table) mergeSmallRuns(ctx context.Context, taken []*run) error {
	for i, days := range t.current().days {
		for _, d := range days {
			runs := d.unsealed()
			first := len(runs)
			for first > 0 && runs[first-1].size() < smallRun && !slices.Contains(taken, runs[first-1]) {
				first--
			}
			runs = runs[first:]
			if from, to := t.mergeable(runs); to-from >= busyFanIn {
				if err := t.carryOut(t.mergeChore(ctx, t.cubes[i], runs[from:], to-from)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
