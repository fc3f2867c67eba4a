package schemas

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/expr"
	"livecube/schemas/sql"
	"livecube/schemas/value"
)

// Select is a checked SELECT, or a request for rows. It is answered once, by one goroutine.
type Select struct {
	// Plan and Span pick out the events, as far as the cube's runs can. Residual
	// is the other conditions, which read an event row.
	Plan     *Plan
	Span     calendar.Range
	Residual []*expr.Expr

	// Result finishes the answer. Its cube has Keys for dimensions, and the
	// statement's own aggregates after those of Plan's cube. If the statement
	// Lists events, its result row is the event row.
	Result    *Plan
	Lists     bool
	Keys      []Key
	Quantiles map[int]Quantile // by Result.Cube.Aggregates

	// Reasons says why stored rows must be read. With none, cuboids serve.
	Reasons []string
	Pushed  []string // the conditions that Plan and Span stand for
	Explain bool
	Now     int64
	Paged   bool    // the answer says where its next page starts
	Cursor  *Cursor // where this page starts; may be nil

	raw        bool // it reads raw fields
	aggregates []aggregateCall
}

// Streams reports whether the answer is events in the order they are read.
func (s *Select) Streams() bool { return s.Lists && !s.Explain && len(s.Result.Order) == 0 }

// Key is one column of GROUP BY.
type Key struct {
	Expr  *expr.Expr     // over the event row
	Slot  int            // of the key row, if it is just that; otherwise None
	Grain calendar.Grain // if it is a bucket of time
}

// Asking is what planning a Select depends on besides the request.
type Asking struct {
	Limits Limits
	Now    int64
	// Zone is the tenant's, and may be nil. It is known only from a confined
	// plan, so a tenant with a zone of its own is planned for twice.
	Zone *time.Location
}

// selecting is a Select in the making.
type selecting struct {
	*Select
	*naming
	cube      *Cube
	statement *sql.Select
	items     []*sql.Node // respelt
	keyNodes  []*sql.Node // by Keys
	calls     map[*sql.Node]*expr.Expr
}

// Statement is a request that can be planned as a Select: one of the two.
type Statement struct {
	SQL  *api.SQL  `json:"sql,omitzero"`
	Rows *api.Rows `json:"rows,omitzero"`
}

// SQLStatement is a SELECT. A parameter is nil, a string, a bool, a json.Number, a float64 or an int.
func SQLStatement(q api.SQL) Statement { return Statement{SQL: &q} }

// Plan checks a statement.
func (s Statement) Plan(f *File, a Asking) (*Select, error) {
	switch {
	case s.SQL != nil:
		return f.planSQL(*s.SQL, a)
	case s.Rows != nil:
		return f.planRows(*s.Rows, a)
	}
	return nil, invalid("the statement is empty")
}

func (f *File) planSQL(q api.SQL, a Asking) (*Select, error) {
	params, err := literalsOf(q.Params)
	if err != nil {
		return nil, err
	}
	statement, err := sql.ParseSelect(q.SQL, params, a.Limits.sql(), a.Limits.Cuboids)
	if err != nil {
		return nil, inSQL("sql", q.SQL, err)
	}
	name := statement.From.FullName()
	if i := indexFolded(f.Cubes, name); i != None {
		name = f.Cubes[i].Name
	}
	s, err := f.startSelect(api.Query{Cube: name, Timezone: q.Timezone}, statement, a)
	if err != nil {
		return nil, err
	}
	if err := s.planStatement(); err != nil {
		return nil, inSQL("sql", q.SQL, err)
	}
	return s.Select, nil
}

func literalsOf(params []any) ([]sql.Node, error) {
	literals := make([]sql.Node, len(params))
	for i, param := range params {
		switch param := param.(type) {
		case nil:
			literals[i] = sql.Node{Kind: sql.Null}
		case string:
			literals[i] = sql.Node{Kind: sql.String, Text: param}
		case bool:
			literals[i] = sql.Node{Kind: sql.Bool, Text: strconv.FormatBool(param)}
		case json.Number, float64, int, int64:
			literals[i] = sql.Node{Kind: sql.Number, Text: fmt.Sprint(param)}
		default:
			return nil, invalid("parameter %d must be a string, a number, true, false or null", i+1)
		}
	}
	return literals, nil
}

// startSelect plans the part of a request that is written as in a query.
func (f *File) startSelect(q api.Query, statement *sql.Select, a Asking) (*selecting, error) {
	cube, err := f.Cube(q.Cube)
	if err != nil {
		return nil, err
	}
	p := &Plan{Cube: cube}
	if err := cmp.Or(p.planTime(&q, a.Limits), p.planFilter(&q, a.Limits)); err != nil {
		return nil, err
	}
	shape := &Cube{Name: cube.Name, Stream: cube.Stream, Tenant: None}
	return &selecting{
		Select: &Select{Plan: p, Span: allTime, Result: &Plan{Cube: shape, Limit: None}, Explain: statement.Explain, Now: a.Now},
		naming: newNaming(p, statement.Alias, a.Now, cmp.Or(p.Zone, a.Zone, f.Calendar.Zone)),
		cube:   cube, statement: statement,
	}, nil
}

func (s *selecting) planStatement() error {
	if s.statement.Where != nil {
		if err := s.where(s.statement.Where); err != nil {
			return err
		}
	}
	s.expandItems()
	if s.Result.Offset = s.statement.Offset; s.statement.Limit != nil {
		s.Result.Limit = *s.statement.Limit
	}
	if s.isAggregated() || s.statement.Distinct {
		return s.planGroups()
	}
	return s.planList()
}

// expandItems respells the select list, with * written out.
func (s *selecting) expandItems() {
	var items []sql.Item
	starred := false
	for _, item := range s.statement.Items {
		if item.Expr.Kind != sql.Star {
			items, s.items = append(items, item), append(s.items, s.respell(item.Expr, nil))
			continue
		}
		if starred {
			continue
		}
		starred = true
		for _, c := range s.everyColumn() {
			items, s.items = append(items, sql.Item{Expr: item.Expr, Alias: c.name()}), append(s.items, s.bind(s.asKey(c), item.Expr))
		}
	}
	s.statement.Items = items
}

// everyColumn is the fields, the dimensions of other names, the partition and the offset.
func (s *selecting) everyColumn() []column {
	dimensions := slices.DeleteFunc(slices.Clone(s.keys[1:]), func(c column) bool { return indexOf(s.fields, c.text) != None })
	return slices.Concat(s.fields, dimensions, s.origins())
}

func (s *selecting) origins() []column { return s.others[len(s.others)-len(originNames):] }

// written is a name as the statement has it.
func (s *selecting) written(n *sql.Node) *sql.Node { return cmp.Or(s.bound[n].written, n) }

func (s *selecting) measureOf(n *sql.Node) int {
	if n = s.written(n); n.Kind != sql.Name {
		return None
	}
	return indexFolded(s.cube.Measures, s.bare(n))
}

// isAggregated reads a name that is both a measure and a field as the field,
// unless something else aggregates or there are only measures.
func (s *selecting) isAggregated() bool {
	aggregates := func(n *sql.Node) bool { return expr.IsAggregate(n) || s.measureOf(n) != None && s.written(n) == n }
	q := s.statement
	return q.GroupBy != nil || q.GroupAll || q.Having != nil ||
		slices.ContainsFunc(s.items, func(n *sql.Node) bool { return n.Has(aggregates) }) ||
		slices.ContainsFunc(q.OrderBy, func(o sql.Ordering) bool { return o.Expr.Has(expr.IsAggregate) }) ||
		!q.Distinct && !slices.ContainsFunc(s.items, func(n *sql.Node) bool { return s.measureOf(n) == None })
}

func (s *selecting) planList() error {
	s.Lists, s.raw, s.Reasons = true, true, []string{"it lists events"}
	s.Result.Sets = []GroupingSet{{}}
	orderBy := s.respellOrder()
	err := s.planOutputs(orderBy, func(n *sql.Node, aliases bool) (*expr.Expr, error) {
		scope := s.scope(n, "a list of events")
		scope.Name = func(name *sql.Node) (*expr.Expr, error) {
			if i := s.aliasOf(name); aliases && i != None && s.written(name) == name {
				return s.Result.Selected[i].Expr, nil
			}
			return s.column(name)
		}
		return expr.Compile(n, scope)
	})
	if len(orderBy) > 0 {
		s.Result.Order = append(s.Result.Order, Sort{Expr: expr.Slot(s.cube.OriginSlot()+NumberSlot, value.Type{Kind: value.Int}, "")})
	}
	s.Result.Cube.Dimensions = make([]Dimension, s.cube.KeySlot()+len(s.cube.Dimensions)+len(s.Plan.Flags))
	return err
}

func (s *selecting) respellOrder() []sql.Ordering {
	orderBy := slices.Clone(s.statement.OrderBy)
	for i := range orderBy {
		orderBy[i].Expr = s.respell(orderBy[i].Expr, nil)
	}
	return orderBy
}

// aliasOf finds the item that a name is the alias of.
func (s *selecting) aliasOf(n *sql.Node) int {
	if n = s.written(n); n.Kind != sql.Name || n.Qualifier != "" {
		return None
	}
	if i := slices.IndexFunc(s.statement.Items, func(item sql.Item) bool { return item.Alias == n.Text }); i != None {
		return i
	}
	return slices.IndexFunc(s.statement.Items, func(item sql.Item) bool { return strings.EqualFold(item.Alias, n.Text) })
}

// ordinal finds the item that a number names.
func (s *selecting) ordinal(n *sql.Node) (int, error) {
	i, err := strconv.Atoi(n.Text)
	if err != nil || i < 1 || i > len(s.items) {
		return None, sql.Errorf(n.Pos, "%s is not the number of a column: there are %d", sql.Quote(n.Text), len(s.items))
	}
	return i - 1, nil
}

// planOutputs compiles the select list, and then the order, which may use its aliases.
func (s *selecting) planOutputs(orderBy []sql.Ordering, compile func(n *sql.Node, aliases bool) (*expr.Expr, error)) error {
	taken := map[string]bool{}
	for i, item := range s.statement.Items {
		e, err := compile(s.items[i], false)
		if err != nil {
			return err
		}
		name := item.Alias
		if name == "" && item.Expr.Kind == sql.Name {
			name = s.bare(item.Expr)
		} else if name == "" {
			name = item.Expr.String()
			name = strings.ToValidUTF8(name[:min(len(name), sql.MaxNameBytes)], "")
		}
		// A row of the reply is an object, so no two columns can share a name.
		unique := name
		for n := 2; taken[unique]; n++ {
			unique = name + "_" + strconv.Itoa(n)
		}
		taken[unique], s.Result.Selected = true, append(s.Result.Selected, Measure{Name: unique, Expr: e})
	}
	for _, term := range orderBy {
		var e *expr.Expr
		var err error
		i := s.aliasOf(term.Expr)
		if term.Expr.Kind == sql.Number {
			i, err = s.ordinal(term.Expr)
		} else if i == None {
			e, err = compile(term.Expr, true)
		}
		if err != nil {
			return err
		}
		if i != None {
			e = s.Result.Selected[i].Expr
		}
		if term.NullsFirst {
			s.Result.Order = append(s.Result.Order, Sort{Expr: isPresent(e)})
		}
		s.Result.Order = append(s.Result.Order, Sort{Expr: e, Descending: term.Descending})
	}
	return nil
}

func isPresent(e *expr.Expr) *expr.Expr {
	return &expr.Expr{Type: value.Type{Kind: value.Bool}, Slots: e.Slots, Eval: func(row []value.Value) (value.Value, error) {
		v, err := e.Eval(row)
		return value.OfBool(!v.IsNull()), err
	}}
}

// needRows notes that an expression over the event row has to be computed from stored rows.
func (s *selecting) needRows(reason string, expressions ...*expr.Expr) {
	s.Reasons = append(s.Reasons, reason)
	for _, e := range expressions {
		s.raw = s.raw || e != nil && slices.ContainsFunc(e.Slots, s.isRaw)
	}
}

// Confine limits a statement to what a grant may read.
func (s *Select) Confine(g api.Grant) error {
	c := s.Plan.Cube
	if err := s.Plan.Confine(g); err != nil {
		return err
	}
	if !c.Admits(g) {
		return forbidden("the token may read no measure of cube %s", c.Name)
	}
	for _, call := range s.aggregates {
		allowed := func(m Measure) bool { return call.is(m) && g.AllowsMeasure(c.Name, m.Name) }
		if g.Measures != nil && !slices.ContainsFunc(c.Measures, allowed) {
			return forbidden("the token may read only some measures of cube %s, and %s is not one of them", c.Name, sql.Quote(call.text))
		}
	}
	if s.raw {
		return g.NeedRows()
	}
	return nil
}
