package rollup

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// Ticks after which a run counts as rested, and as rested long enough to
	// summarise even though its day is busy.
	shortRest = 2
	longRest  = 10
	// settledRest is the ticks after which a day is not expected to change much more.
	settledRest = 3600

	// A busy day merges this many runs at once, so that a row is rewritten few times.
	busyFanIn = 8
	// A day is calm when less than this fraction of it is not rested.
	calmFraction = 16
	// Runs under this size are all alike to merging, since their fixed cost dominates.
	tinyRun = 256
	// A day is rewritten without its retracted rows when they reach this fraction of it.
	calmPurgeFraction = 16
	busyPurgeFraction = 2
)

// Tick tells the table that about a second has passed.
func (t *Table) Tick() { t.ticks.Add(1) }

// chore is a piece of maintenance. Those of higher rank go first.
type chore struct {
	rank int
	runs []*run // all that it may replace
	do   func() (replacement, error)
}

const (
	settleRank = 1 + iota // last, so that one day is summarised again before the next loses its summaries
	summariseRank
	purgeRank
	mergeRank // plus the number of runs
)

// Maintain does the most pressing merge or summary, and reports whether there
// was any. Given more cores, it does the merges of that many days side by side.
// One goroutine calls it and Expire, beside folds and queries.
func (t *Table) Maintain(ctx context.Context, cores int) (worked bool, err error) {
	chores := t.chores(ctx)
	var work errgroup.Group
	for i, c := range chores {
		if i > 0 && (i >= cores || c.rank < mergeRank) {
			break
		}
		work.Go(func() error { return t.carryOut(c) })
	}
	err = work.Wait()
	return len(chores) > 0 && err == nil, err
}

// chores lists each day's most pressing one, in order of rank.
func (t *Table) chores(ctx context.Context) (chores []chore) {
	for i, days := range t.current().days {
		for _, d := range slices.Backward(days) {
			if c := t.choreOf(ctx, t.cubes[i], d); c.rank > 0 {
				chores = append(chores, c)
			}
		}
	}
	slices.SortStableFunc(chores, func(a, b chore) int { return b.rank - a.rank })
	return chores
}

func (t *Table) carryOut(c chore) error {
	swap, err := c.do()
	if err == nil {
		t.publish(swap, nil)
	}
	return err
}

// mergeChore merges the first n of runs, which go on to the end of their day.
func (t *Table) mergeChore(ctx context.Context, c *cubeLayout, runs []*run, n int) chore {
	return chore{mergeRank + n, runs, func() (replacement, error) { return t.merge(ctx, c, runs, n) }}
}

func (t *Table) choreOf(ctx context.Context, c *cubeLayout, d *day) chore {
	runs, now := d.unsealed(), t.ticks.Load()
	var size, fresh, retractions, rested int
	for _, r := range runs {
		size, retractions = size+r.size(), retractions+r.Retractions.Len
		if now-r.born < shortRest {
			fresh += r.size()
		} else {
			rested++
		}
	}
	calm := fresh*calmFraction < size

	from, to := t.mergeable(runs)
	if to-from < busyFanIn {
		if from, to = 0, 0; calm {
			from, to = t.mergeable(runs[:rested])
		}
	}
	if to-from > 1 {
		return t.mergeChore(ctx, c, runs[from:], to-from)
	}
	if rested == len(runs) {
		if gather := t.gatherChore(ctx, c, runs, now); gather.rank > 0 {
			return gather
		}
	}

	if rows := size - retractions; retractions > 0 && (retractions*busyPurgeFraction >= rows || calm && retractions*calmPurgeFraction >= rows) {
		return chore{purgeRank, runs, func() (replacement, error) { return t.purge(ctx, c, runs) }}
	}

	for _, r := range runs {
		if t.wantsSummaries(c, r, now-r.born >= longRest || calm && now-r.born >= shortRest) {
			return chore{summariseRank, []*run{r}, func() (replacement, error) {
				summarised, err := t.summarise(ctx, c, r)
				return replacement{old: []*run{r}, new: []*run{summarised}}, err
			}}
		}
	}
	return chore{}
}

// gatherChore makes the last runs of a rested day one, whatever their sizes, as far as they fit a run,
// since a small tenant's query pays for each run and hardly for its rows. That rewrites the first of
// them, so it is done before that is summarised, or else only for several runs after a long quiet.
func (t *Table) gatherChore(ctx context.Context, c *cubeLayout, runs []*run, now int64) chore {
	from := len(runs)
	for total := 0; from > 0 && total+runs[from-1].size() <= t.options.RunRows; from-- {
		total += runs[from-1].size()
	}
	runs = runs[from:]
	if len(runs) > 2 && now-runs[len(runs)-1].born >= settledRest {
		gather := t.mergeChore(ctx, c, runs, len(runs))
		gather.rank = settleRank
		return gather
	}
	for ; len(runs) > 1; runs = runs[1:] {
		if t.wantsSummaries(c, runs[0], true) {
			return t.mergeChore(ctx, c, runs, len(runs))
		}
	}
	return chore{}
}

// mergeable finds the longest stretch of runs in which none is more than twice
// the size of all that follow it. Merging those keeps a day's runs logarithmic in number.
func (t *Table) mergeable(runs []*run) (from, to int) {
	for end := len(runs); end > to-from; end-- {
		start, total := end-1, runs[end-1].size()
		for ; start > 0; start-- {
			size := runs[start-1].size()
			if size > max(2*total, tinyRun) || total+size > t.options.RunRows {
				break
			}
			total += size
		}
		if end-start > to-from {
			from, to = start, end
		}
	}
	return from, to
}
