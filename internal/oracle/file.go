package oracle

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// File is a cube file and its meaning.
type File struct {
	Text  string
	Cubes []*Cube

	calendar
	where       expression // the stream's
	hasTenant   bool
	tenantZones bool
}

// Cube is one cube of a File.
type Cube struct {
	Name string

	where      expression
	dimensions []dimension
	measures   []measure
	cuboids    []grouping
}

// grouping is a GROUP BY clause and the sets that it stands for.
type grouping struct {
	sql     string
	columns []string // in order of first mention
	sets    [][]string
}

// Redefine replaces File with another over the same records. Some keep a cube,
// and some keep the calendar and the stream's where.
func (w *World) Redefine() {
	f := &File{
		calendar:  calendar{zones()[w.someZone()], pick(w, time.Monday, time.Sunday, time.Friday)},
		hasTenant: !w.oneIn(4),
		where:     pick(w, expression{}, expression{}, dated, notCancelled, notReturned),
	}
	f.tenantZones = f.hasTenant && w.oneIn(2)
	if w.File != nil && !w.oneIn(3) {
		f.calendar, f.where = w.File.calendar, w.File.where
	}
	f.Cubes = []*Cube{w.someCube("sales", true)}
	if w.File != nil && w.oneIn(3) {
		f.Cubes[0] = w.File.Cubes[0]
	}
	if w.oneIn(3) {
		f.Cubes = append(f.Cubes, w.someCube("extra", w.oneIn(2)))
		for _, d := range some(w, f.Cubes[0].dimensions, 0, 2) { // something to join on
			if !f.Cubes[1].has(d.name) {
				f.Cubes[1].dimensions = append(f.Cubes[1].dimensions, d)
			}
		}
	}
	f.Text = w.header(f) + "cubes:\n"
	for _, cube := range f.Cubes {
		f.Text += w.cubeText(cube)
	}
	f.Text += "metrics:\n"
	for _, m := range f.metrics() {
		f.Text += fmt.Sprintf("  %s: %q\n", m.name, m.sql)
	}
	w.File = f
}

func (w *World) someCube(name string, byShop bool) *Cube {
	c := &Cube{Name: name, dimensions: some(w, dimensions, 1, 4), measures: w.someMeasures()}
	if byShop {
		c.dimensions = slices.Insert(c.dimensions, w.random.IntN(len(c.dimensions)+1), tenant)
	}
	if w.oneIn(3) {
		c.where = pick(w, conditions...)
	}
	for range w.random.IntN(4) {
		c.cuboids = append(c.cuboids, w.someGrouping(w.someColumns(c, 3)))
	}
	return c
}

// someColumns draws dimensions, with a liking for the tenant, and at times a flag.
func (w *World) someColumns(c *Cube, most int) []string {
	var columns []string
	for _, d := range some(w, c.dimensions, 0, most) {
		columns = append(columns, d.name)
	}
	if c.has(tenant.name) && !slices.Contains(columns, tenant.name) && w.oneIn(3) {
		columns = append(columns, tenant.name)
	}
	if w.oneIn(5) {
		columns = append(columns, "is_"+pick(w, windows...))
	}
	return columns
}

func (c *Cube) has(name string) bool {
	return slices.ContainsFunc(c.dimensions, func(d dimension) bool { return d.name == name })
}

func (w *World) someGrouping(columns []string) grouping {
	list := func(columns []string) string { return strings.Join(columns, ", ") }
	g := grouping{sql: list(columns), columns: columns, sets: [][]string{columns}}
	if len(columns) == 0 {
		g.sql = "()"
		return g
	}
	first, rest := columns[0], columns[1:]
	switch style := w.random.IntN(8); {
	case style == 0:
		g.sql = pick(w, "rollup("+g.sql+")", g.sql+" with rollup")
		for n := range columns {
			g.sets = append(g.sets, columns[:n])
		}
	case style == 1 && len(columns) <= 3:
		g.sql, g.sets = pick(w, "cube("+g.sql+")", g.sql+" with cube"), [][]string{nil}
		for _, column := range columns {
			for _, set := range g.sets {
				g.sets = append(g.sets, append(slices.Clone(set), column))
			}
		}
	case style == 2 && len(rest) > 0:
		g.sql, g.sets = fmt.Sprintf("grouping sets ((%s), (%s), ())", first, list(rest)), [][]string{{first}, rest, nil}
	case style == 3 && len(rest) > 0:
		g.sql, g.sets = fmt.Sprintf("%s, rollup((%s))", first, list(rest)), [][]string{columns, {first}}
	}
	return g
}

func (w *World) header(f *File) string {
	var text strings.Builder
	line := func(wanted bool, format string, args ...any) {
		if wanted {
			fmt.Fprintf(&text, format+"\n", args...)
		}
	}
	s, shopType, item := w.shape, "string", ""
	if s.numberedShops {
		shopType = "int"
	}
	if s.unnest {
		item = "items."
	}
	line(true, "timezone: %s\nweek_starts: %s", f.zone, strings.ToLower(f.weekStart.String()))
	line(f.hasTenant, "tenant: %s", tenant.name)
	line(f.tenantZones, "tenant_timezone: shops.zone")
	line(true, "streams:\n  %s:\n    time: placed_at", Stream)
	line(s.debezium, "    format: debezium")
	line(s.key != nil, "    key: [%s]", strings.Join(s.key, ", "))
	line(s.key != nil && s.shared && !s.roamingKeys, "    partitioned_by_key: true")
	line(s.versioned, "    version: revision")
	line(s.ignoreRepeats, "    repeats: ignore")
	line(w.KeepRows > 0, "    keep: %dd", w.KeepRows)
	line(s.unnest, "    unnest: items")
	line(f.where.sql != "", "    where: %q", f.where.sql)
	line(true, `    fields:
      placed_at: timestamp
      order_id: int
      till: string
      revision: int
      shop_id: %[1]s
      buyer_id: int
      buyer_city: string
      visitor: string
      status: string
      paid: bool
      due_at: timestamp
      tags: "string[]"
      weight: float
      joules: float
      goods_id: {type: string, from: %[2]sgoods_id}
      quantity: {type: int, from: %[2]squantity}
      amount: {type: decimal(2), from: %[2]samount}
lookups:
  shops: {topic: shops, key: id, fields: {id: %[1]s, city: string, zone: string, size: int}}
  cities: {topic: cities, key: code, fields: {code: string, region: string}}
  listings: {topic: listings, key: [seller, item], fields: {seller: %[1]s, item: string, tier: string}}`, shopType, item)
	return text.String()
}

func (w *World) cubeText(c *Cube) string {
	var text strings.Builder
	fmt.Fprintf(&text, "  %s:\n    stream: %s\n", c.Name, Stream)
	if c.where.sql != "" {
		fmt.Fprintf(&text, "    where: %q\n", c.where.sql)
	}
	text.WriteString("    joins:\n")
	for _, j := range joins {
		fmt.Fprintf(&text, "      %s: {lookup: %s, using: [%s]}\n", j.name, j.lookup, strings.Join(j.using, ", "))
	}
	text.WriteString("    dimensions:\n")
	for _, d := range c.dimensions {
		fmt.Fprintf(&text, "      %s: %q\n", d.name, d.sql)
	}
	text.WriteString("    measures:\n")
	for _, m := range c.measures {
		fmt.Fprintf(&text, "      %s: %q\n", m.name, m.sql)
	}
	if len(c.cuboids) > 0 {
		text.WriteString("    cuboids:\n")
	}
	for _, g := range c.cuboids {
		fmt.Fprintf(&text, "      - %q\n", g.sql)
	}
	if w.KeepDays > 0 {
		fmt.Fprintf(&text, "    keep: {hour: %dd, day: %dd}\n", pick(w, w.KeepRows, w.KeepDays), w.KeepDays)
	}
	if !w.oneIn(5) {
		pushed := w.someGrouping(w.someColumns(c, 1))
		fmt.Fprintf(&text, "    push:\n      cuboids: [%q]\n      windows: [%s]\n", pushed.sql, strings.Join(some(w, windows, 1, 3), ", "))
	}
	return text.String()
}
