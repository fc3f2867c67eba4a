package rollup

import (
	"time"

	"livecube/rollup/lookup"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

// Env is what an answer depends on besides the table.
type Env struct {
	Now     int64
	Lookups lookup.Set
	// MaxRows and MaxBytes limit an answer and the memory to compute it. Zero is no limit.
	MaxRows  int
	MaxBytes int64
	// InPieces has a query whose cells outgrow MaxBytes go through its groups a part at a time, with a scan for each.
	InPieces bool
	// Slices, on a cluster's front, is read in place of the views.
	Slices Slices
}

// Answer is the result of a query.
type Answer struct {
	// Columns is the time, the grouped columns and the measures, and then, with
	// several grouping sets, group_id and grouping_id.
	Columns  []Column
	Rows     []Row
	Now      int64
	Zone     *time.Location
	From, To *int64          // nil for an open end
	Previous *calendar.Range // what it is compared with; may be nil
	Cuboid   string          // the smallest declared one that covers the query, or "rows"; a list if the cubes differ in it
	Position map[string]api.Position
	Warnings []string
	Next     string // the cursor of the next page of rows, if there is one
}

// Column names and types one column of an answer or a feed.
type Column struct {
	Name string
	Type value.Type
}

// Row is one row of an answer.
type Row struct {
	Values []value.Value
	// RolledUp is nil, or says for each column whether the row's grouping set leaves it out.
	RolledUp []bool
}
