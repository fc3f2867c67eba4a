// Package schemas reads and checks the cube file and the queries asked of it.
// What it returns is immutable and safe for concurrent use.
package schemas

import (
	"time"

	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/expr"
	"livecube/schemas/value"
)

// None stands for an index that is not set.
const None = -1

// File is a checked cube file. Lists keep the file's order.
type File struct {
	Text       []byte // as written
	Dir        string // what relative paths in it start from
	Path       string // where Load read it; empty otherwise
	Calendar   calendar.Calendar
	Tenant     string        // the dimension that scopes subjects; may be empty
	TenantZone *LookupColumn // each tenant's time zone; may be nil
	Streams    []*Stream
	Lookups    []*Lookup
	Cubes      []*Cube
	Metrics    []*Metric
	Feeds      []NamedFeed
}

// Format is the encoding of a topic's records.
type Format string

// The formats.
const (
	JSON     Format = "json"
	Avro     Format = "avro"
	Protobuf Format = "protobuf"
	Debezium Format = "debezium"
	Canal    Format = "canal"
	Maxwell  Format = "maxwell"
)

// Source says how records become typed rows, for a stream or a lookup.
type Source struct {
	Name    string
	Topic   string // empty for a lookup that is read from a file
	Format  Format
	Table   string      // the one table to take from a CDC topic; may be empty
	Schema  string      // path of a local Avro or Protobuf schema; empty means the registry
	Message string      // the Protobuf message in Schema; empty means its first
	Unnest  string      // path of the array that holds line items; may be empty
	Dialect api.Dialect // how its files are written
	Fields  []Field
	Key     []int // into Fields; empty on an append-only stream
}

// Field is one typed column of a Source.
type Field struct {
	Name string
	Type value.Type
	From string              // a dotted path or a column title; Name unless the file says otherwise
	Time calendar.TimeFormat // how to read a timestamp
}

// Stream is a source of events. Its expressions read a row of its Fields.
type Stream struct {
	Source
	Calendar      calendar.Calendar // the file's
	Time          int               // the field that dates an event
	Version       int               // the field whose greater value wins, or None
	IgnoreRepeats bool
	Where         *expr.Expr // may be nil
	KeepDays      int        // how long rows are stored; 0 is for ever
	Cubes         []*Cube

	// PartitionedByKey promises that each key keeps to one partition, so that a cluster may divide the stream.
	PartitionedByKey bool
}

// Lookup is a dimension table.
type Lookup struct {
	Source
	File string // resolved path; empty when it is read from Topic
}

// LookupColumn names one column of a lookup.
type LookupColumn struct {
	Lookup *Lookup
	Field  int
}

// Cube is a set of dimensions and measures over one stream.
type Cube struct {
	Name         string
	Stream       *Stream
	Where        *expr.Expr // may be nil
	Joins        []Join     // each after those that it depends on
	Dimensions   []Dimension
	Tenant       int           // into Dimensions, or None; never a joined one
	TenantZone   *LookupColumn // the file's, if the cube has the tenant; keyed by the tenant's type
	Aggregates   []Aggregate   // each once, however many measures use it
	Measures     []Measure
	Cuboids      []Cuboid
	Push         Push
	KeepHourDays int // how long hourly cells outlive events; 0 is for ever
	KeepDayDays  int // the same for daily cells

	gathered map[string]int // into Aggregates, by canonical SQL
}

// Join is a left join with a lookup. A joined row holds the stream's fields
// and then, for each join, its lookup's fields.
type Join struct {
	Name      string
	Lookup    *Lookup
	Using     []*expr.Expr // over the joined row; each has the type of its key field
	FirstSlot int          // where the lookup's fields start in the joined row
}

// Notes is what a cube file says about a dimension or measure for people.
type Notes struct {
	SQL         string // as written
	Title       string
	Description string
	Unit        string
	Owner       string
}

// Dimension is something to group and filter by.
type Dimension struct {
	Name string
	Notes
	Expr   *expr.Expr // over the joined row
	Joins  []int      // the joins it needs, chains included, ascending; empty if none
	Fields []int      // the stream's fields it needs, join keys included, ascending
}

// AggregateFunc is a function that folds events. The checker rewrites avg as
// a sum over a count.
type AggregateFunc string

// The aggregate functions.
const (
	Count         AggregateFunc = "count"
	CountDistinct AggregateFunc = "count distinct"
	Sum           AggregateFunc = "sum"
	Min           AggregateFunc = "min"
	Max           AggregateFunc = "max"
	CountNew      AggregateFunc = "count_new" // the values of its one part that are not in that part's past
	CountAll      AggregateFunc = "count_all" // the values that all its parts have
)

// Aggregate is one fold over a stream's events.
type Aggregate struct {
	Func   AggregateFunc
	Arg    *expr.Expr // nil for count(*)
	Filter *expr.Expr // may be nil
	Type   value.Type // of the result
	// Parts is the distinct counts, in Cube.Aggregates, whose sets give a CountNew or CountAll. Those have no Arg or Filter.
	Parts []int
}

// Measure is an expression whose slots are its cube's Aggregates.
type Measure struct {
	Name string
	Notes
	Expr *expr.Expr
}

// Cuboid is one combination of dimensions and flags.
type Cuboid struct {
	ID         string            // its group_id
	Dimensions []int             // ascending
	Flags      []calendar.Window // by name
}

// Push lists the feeds of a cube: every cuboid in every window.
type Push struct {
	Cuboids []Cuboid
	Windows []calendar.Window
}

// Plan is a checked query.
//
// Its conditions read a key row: the cube's dimensions and then Flags. Having
// and Order read a result row: the cube's aggregates, the key row, the start of
// the time bucket, group_id, grouping_id, and the aggregates of any other
// Sides. A comparison adds a second such row, with the previous aggregates.
type Plan struct {
	Cube     *Cube
	Measures []int // into Cube.Measures, in the answer's order
	// Selected, unless it is nil, is the answer's measures in place of those.
	Selected  []Measure
	FirstSlot int // of the cube's aggregates in the result row

	Flags   []calendar.Window // every flag that the query names
	Grouped []int             // key slots, in the order that grouping_id counts them
	Sets    []GroupingSet     // at least one

	Filters    []Filter     // from filter, and from top-level = and IN of where
	Conditions []*expr.Expr // the other conjuncts of where
	Joins      []int        // those that a Select reads from stored rows

	Window   *calendar.Window // may be nil
	From, To string           // valid for Calendar.ParseInstant, or empty
	Grain    calendar.Grain   // calendar.NoGrain if none
	Zone     *time.Location   // nil unless the query names one
	Fill     bool
	Compare  calendar.Shift

	Having *expr.Expr // may be nil
	Order  []Sort
	Offset int
	Limit  int // or None

	file      *File
	namesCube bool     // the query has a `cube`, so bare names may be that one's measures
	others    []*Plan  // the Sides after this one
	Limited   bool     // Confine was given a grant that may not see everything
	Granted   []Filter // the filters that the grant set, as it set them

	asked asked // for Confine
}

// GroupingSet is one set of columns that a query groups by.
type GroupingSet struct {
	Slots      []int // a subset of Plan.Grouped
	GroupID    string
	GroupingID uint64
}

// Filter keeps the events whose key slot has one of the values.
type Filter struct {
	Slot   int
	Values []value.Value // of the slot's type, or null, each once; none matches nothing
}

// Sort is one term of a query's order. Nulls go last either way.
type Sort struct {
	Expr       *expr.Expr
	Descending bool
}
