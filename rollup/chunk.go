package rollup

import (
	"sync"

	"livecube/rollup/aggregate"
	"livecube/rollup/column"
)

// chunkRows keeps a chunk's vectors in the processor's first caches.
const chunkRows = 1024

// chunk is the rows or cells that a scan has in hand, with the memory to work on them.
type chunk struct {
	block   column.Block
	rows    column.Rows
	tenant  int64 // of all the rows, or everyTenant
	periods []period

	periodOf  []int32 // by row, counted from rows.From; unused with one period
	selection []int32
	retracted []int32
	groups    []int32
	vector    column.Vector
	states    []column.Vector

	ofDay, ofRun []retraction
	runs         []*run
	warmer       warmer
}

var chunks = sync.Pool{New: func() any {
	return &chunk{selection: make([]int32, 0, chunkRows), retracted: make([]int32, 0, chunkRows), periodOf: make([]int32, chunkRows)}
}}

func (c *chunk) release() {
	c.block = nil
	clear(c.runs[:cap(c.runs)])
	for i := range c.states {
		c.states[i].Bytes = nil
	}
	chunks.Put(c)
}

// read returns a column of the selected rows, valid until the next read.
func (c *chunk) read(col int) *column.Vector {
	c.block.Read(col, c.rows, &c.vector)
	return &c.vector
}

// keep narrows the selection to the rows that pass, which it asks for by their place in it.
func (c *chunk) keep(passes func(i int) bool) {
	kept := c.selection[:0]
	for i := range c.rows.Len() {
		if passes(i) {
			kept = append(kept, int32(c.rows.At(i)))
		}
	}
	c.rows.Only = kept
}

// keepIDs narrows the selection to the rows whose ids pass.
func (c *chunk) keepIDs(key ids, passes func(id int64) bool) {
	switch {
	case key.each != nil:
		c.keep(func(i int) bool { return passes(key.each[i]) })
	case !passes(key.all):
		c.rows.Only = c.selection[:0]
	}
}

// keepWanted finds each row's period, and drops the rows that are out of range.
func (c *chunk) keepWanted() {
	if len(c.periods) == 1 {
		return
	}
	periods, at, allWanted := c.periods, 0, true
	for i, t := range c.read(timeColumn).Values {
		for t >= periods[at].To {
			at++
		}
		// An hourly cell may be dated before the first event, and so before the first period.
		for at > 0 && t < periods[at].From {
			at--
		}
		c.periodOf[c.rows.At(i)-c.rows.From] = int32(at)
		allWanted = allWanted && periods[at].wanted
	}
	if !allWanted {
		c.keep(func(i int) bool { return c.period(i).wanted })
	}
}

func (c *chunk) period(i int) *period { return &c.periods[c.periodOf[c.rows.At(i)-c.rows.From]] }

// byPeriod gives each row an id that follows from its period.
func (c *chunk) byPeriod(idOf func(*period) int64) ids {
	if len(c.periods) == 1 {
		return ids{all: idOf(&c.periods[0])}
	}
	c.vector.Values = column.Sized(c.vector.Values, c.rows.Len())
	var last *period
	var id int64
	for i := range c.vector.Values {
		if p := c.period(i); p != last {
			last, id = p, idOf(p)
		}
		c.vector.Values[i] = id
	}
	return ids{each: c.vector.Values}
}

// group assigns the selected rows to the groups of their keys.
func (c *chunk) group(keys []key, g grouper) (aggregate.Groups, error) {
	groups := aggregate.Groups{Len: c.rows.Len()}
	for i, k := range keys {
		read, err := k.read(c)
		if err != nil {
			return groups, err
		}
		groups = g[i].split(groups, read, &c.groups)
	}
	return groups, nil
}
