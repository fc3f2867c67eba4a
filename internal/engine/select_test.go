package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"livecube/internal/testenv"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

const shopFile = `
timezone: Asia/Shanghai
tenant: shop
tenant_timezone: shops.zone
streams:
  orders:
    time: at
    key: [id]
    fields: {at: timestamp, id: int, shop_id: string, buyer: string, channel: string, title: string, tags: "string[]", quantity: int, amount: decimal(2)}
lookups:
  shops: {topic: shops, key: id, fields: {id: string, city: string, zone: string}}
cubes:
  sales:
    stream: orders
    where: amount > 0
    joins: {store: {lookup: shops, using: shop_id}}
    dimensions: {shop: shop_id, channel: upper(channel), title: title}
    measures:
      revenue: sum(amount)
      quantity: sum(quantity)
      buyers: count(distinct buyer)
      fresh: count_new(buyer)
      mean: avg(amount)
    cuboids: ["rollup(shop, channel)"]
`

// Order 2 is replaced, and order 6 is outside the cube.
const shopOrders = `{"at":"2026-02-28 23:30","id":1,"shop_id":"a","buyer":"ann","channel":"app","title":"红色连衣裙","tags":["new","red"],"quantity":1,"amount":10}
{"at":"2026-03-01 09:00","id":2,"shop_id":"a","buyer":"bob","channel":"app","title":"old","quantity":9,"amount":99}
{"at":"2026-03-01 09:00","id":2,"shop_id":"a","buyer":"bob","channel":"web","title":"White Heart Holder","tags":["renew"],"quantity":2,"amount":20}
{"at":"2026-03-02 10:00","id":3,"shop_id":"a","buyer":"ann","title":"heart, white","quantity":3,"amount":30.5}
{"at":"2026-03-02 07:00","id":4,"shop_id":"b","buyer":"cy","channel":"app","quantity":4,"amount":40}
{"at":"2026-03-02 11:00","id":5,"shop_id":"b","buyer":"cy","channel":"app","tags":[],"quantity":5,"amount":50}
{"at":"2026-03-02 11:00","id":6,"shop_id":"b","buyer":"di","channel":"app","quantity":6,"amount":0}
`

func openText(t testing.TB, cubeFile string, inputs map[string]string) *Files {
	t.Helper()
	config := FilesConfig{Limits: schemas.DefaultLimits(), Rows: true, Now: func() time.Time { return time.Date(2026, 3, 2, 4, 0, 0, 0, time.UTC) }}
	var err error
	if config.File, err = schemas.Parse("cubes.yaml", []byte(cubeFile), ".", config.Limits); err != nil {
		t.Fatal(err)
	}
	for stream, text := range inputs {
		config.Inputs = append(config.Inputs, Input{Stream: stream, Name: stream + ".jsonl", Reader: strings.NewReader(text)})
	}
	f, err := OpenFiles(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func openShops(t testing.TB) *Files {
	return openText(t, shopFile, map[string]string{"orders": shopOrders, "shops": `{"id":"a","city":"Hangzhou"}` + "\n" + `{"id":"b","city":"Leeds","zone":"UTC"}`})
}

func linesOf(a *rollup.Answer) (lines []string) {
	for _, row := range a.Rows {
		var cells []string
		for _, v := range row.Values {
			if v.IsNull() {
				cells = append(cells, "NULL")
			} else {
				cells = append(cells, v.Text(a.Zone))
			}
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	return lines
}

var selects = []struct{ sql, cuboid, want string }{
	{"select revenue, buyers, count(*) from sales", "all", "150.50 3 5"},
	{"SELECT Shop, SUM(Amount), count(distinct s.buyer) FROM Sales s GROUP BY 1 ORDER BY 2 DESC;", "shop", "b 90.00 1|a 60.50 2"},
	{"select shop_id, quantity from sales group by all having sum(quantity) > 6", "shop", "b 9"},
	{"select quantity from sales", "all", "15"},
	{"select id, quantity from sales limit 2 offset 1", "rows", "2 2|3 3"},
	{"select channel, group_id, grouping_id, revenue from sales where shop = 'a' group by rollup(channel) order by channel nulls first, 3", "shop:channel",
		"NULL channel 0 30.50|NULL all 1 60.50|APP channel 0 10.00|WEB channel 0 20.00"},
	{"select date_trunc('month', time) m, date(time) d, revenue from sales group by rollup(m, d) order by m, d", "all",
		"2026-02-01 2026-02-28 10.00|2026-02-01 NULL 10.00|2026-03-01 2026-03-01 20.00|2026-03-01 2026-03-02 120.50|2026-03-01 NULL 140.50|NULL NULL 150.50"},
	{"select date_trunc('week', time), date_trunc('month', time), count(*) from sales group by 1, 2", "rows",
		"2026-02-23 2026-02-01 1|2026-02-23 2026-03-01 1|2026-03-02 2026-03-01 3"},
	{"select date_trunc('day', time) as time, fresh, count_new(buyer) from sales where time >= '2026-03-01' group by time", "all", "2026-03-01 1 1|2026-03-02 1 1"},
	{"select revenue from sales where date(time) = current_date", "all", "120.50"},
	{"select revenue from sales where time between '2026-03-01 09:00' and '2026-03-02 07:00'", "all", "60.00"},
	{"select revenue from sales where at > now() - interval 2 hour and year(time) = 2026", "all", "50.00"},
	{"select revenue from sales where date_trunc('month', time) < '2026-02-15'", "all", "10.00"},
	{"select revenue, count(*) from sales where time < null", "all", "NULL 0"},
	{"select revenue from sales where time < '2026-03-01' or shop = 'b'", "rows", "100.00"},
	{"select date(time), revenue from sales where shop = 'b' group by 1", "shop", "2026-03-01 40.00|2026-03-02 50.00"},
	{"select hour(time), count(distinct date(time)) from sales where shop = 'b' group by rollup(1)", "rows", "3 1|23 1|NULL 2"},
	{"select median(amount), quantile(amount, 0.4), quantile_cont(quantity, 0.625), max(buyer) from sales", "rows", "30.5 20.00 3.5 cy"},
	{"select count_all(buyer, amount < 15, amount > 25) from sales", "rows", "1"},
	{"select store.city, revenue from sales where quantity > 1 group by 1", "rows", "Hangzhou 50.50|Leeds 90.00"},
	{"select (quantity + 1) % 2 odd, count(*) from sales group by (quantity + 1) % 2 order by odd", "rows", "0 3|1 2"},
	{"select distinct shop from sales", "shop", "a|b"},
	{"select channel, fields.channel, _offset from sales where id = 2", "rows", "WEB web 3"},
	{"select * from sales order by amount desc limit 1", "rows", "2026-03-02T11:00:00+08:00 5 b cy app NULL [] 5 50.00 b 0 6"},
	{"select id from sales where match(title, 'white HEART')", "rows", "2|3"},
	{"select count(*) filter (where match_phrase(title, 'white heart')) from sales", "rows", "1"},
	{"select id from sales where match(title, '连衣裙 红色') and contains(tags, 'new')", "rows", "1"},
	{"select count(*) from sales where not contains(tags, 'new')", "rows", "2"},
	{"explain select channel, revenue from sales where shop = 'a' and is_today group by 1", "shop:channel",
		"source cuboid shop:channel|pushed down shop = 'a'|pushed down is_today|grouping set (channel)"},
	{"explain select id from sales where match(title, 'x') and amount > 1 and time < '2026-03-02'", "rows",
		"source stored rows|because it lists events|pushed down match(title, 'x')|pushed down time < '2026-03-02'|checked on each row amount > 1"},
}

func TestSelect(t *testing.T) {
	f := openShops(t)
	for _, c := range selects {
		a, err := f.Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: c.sql}))
		if err != nil {
			t.Errorf("%s: %v", c.sql, err)
		} else if got := strings.Join(linesOf(a), "|"); got != c.want || a.Cuboid != c.cuboid {
			t.Errorf("%s:\ngot  %s from %s\nwant %s from %s", c.sql, got, a.Cuboid, c.want, c.cuboid)
		}
	}
}

var refusedSelects = map[string]string{
	"select * from sales join shops on true":                       "JOIN is not supported",
	"select * from sales, shops":                                   "JOIN is not supported",
	"select revenue from sales union select 1":                     "UNION is not supported",
	"with x as (select 1) select * from x":                         "WITH is not supported",
	"delete from sales":                                            "DELETE is not supported",
	"select * from (select 1)":                                     "a subquery is not supported",
	"select id from sales where id in (select 1)":                  "a subquery is not supported",
	"select id from sales where exists (select 1)":                 "a subquery is not supported",
	"select sum(amount) over () from sales":                        "a window function (OVER) is not supported",
	"select id from sales; select 1":                               "more than one statement is not supported",
	"select distinct revenue, count(*) from sales":                 "DISTINCT with aggregates",
	"select revenu from sales":                                     `did you mean "revenue"`,
	"select 1 from sale":                                           `did you mean "sales"`,
	"select buyer, revenue from sales":                             "character 8: buyer must be in GROUP BY",
	"select sum(revenue) from sales":                               "revenue is a measure",
	"select id from sales where count(*) > 1":                      "WHERE cannot hold the aggregate count",
	"select max(median(amount)) from sales":                        "cannot hold the aggregate median",
	"select shop from sales group by 2":                            "not the number of a column",
	"select grouping(title) from sales group by shop":              "takes columns of GROUP BY",
	"select quantile(amount, 1.5) from sales":                      "from 0 to 1",
	"select median(buyer) from sales":                              "needs a number",
	"select fresh from sales where amount > 1":                     "count_new cannot be computed from stored rows",
	"select id from sales where id = ?":                            "this parameter has no value",
	"select id from sales limit -1":                                "expected",
	"select id from sales where cast(buyer as int) = 1":            "ann",
	"select 1 from sales group by cube(a,b,c,d,e,f,g,h,i,j,k,l,m)": "--max-cuboids",
}

func TestRefusedSelects(t *testing.T) {
	f := openShops(t)
	for sql, want := range refusedSelects {
		_, err := f.Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: sql}))
		if _, forUsers := errors.AsType[*api.Error](err); !forUsers || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", sql, err, want)
		}
	}
}

func TestSelectParametersAndNames(t *testing.T) {
	q := api.SQL{SQL: "select id, id, $2 || buyer, -$1 as n from sales where quantity > $1 limit $3", Params: []any{json.Number("3"), "'; --", "1"}}
	a, err := openShops(t).Select(t.Context(), schemas.SQLStatement(q))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(a.Columns, linesOf(a))
	if want := `[{id int} {id_2 int} {'''; --' || buyer string} {n int}] [4 4 '; --cy -3]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// ask plans and answers as an Engine does.
func (f *Files) ask(t testing.TB, statement schemas.Statement, grant api.Grant, env rollup.Env) (*rollup.Answer, error) {
	env.Now, env.Lookups = f.config.Now().UnixMicro(), f.lookups
	s, err := planSelect(f.config.File, statement, grant, env, f.config.Limits)
	if err != nil {
		return nil, err
	}
	return selecting{reading{views: sideViews{f.tables["orders"].View()}, env: env}, s, func(*rollup.Answer) {}}.answer(t.Context())
}

func TestSelectObeysGrants(t *testing.T) {
	f := openShops(t)
	merchant := api.Grant{Role: api.Reader, Tenants: []string{"a"}}
	withRows := api.Grant{Role: api.Reader, Tenants: []string{"a"}, Rows: true}
	measured := api.Grant{Role: api.Reader, Measures: []string{"mean", "buyers"}, Rows: true}
	const forbidden = "403"
	for _, c := range []struct {
		grant     api.Grant
		sql, want string
	}{
		{merchant, "select revenue from sales where shop = 'b' or true", "60.50"},
		{merchant, "select count(*) from sales where shop_id = 'b'", "0"},
		{merchant, "select lower(channel), count(distinct buyer), max(time) is null from sales where channel = 'WEB' group by 1", "web 1 false"},
		{merchant, "select shop from sales", forbidden},
		{merchant, "select revenue from sales where buyer = 'ann'", forbidden},
		{merchant, "select revenue from sales where fields.channel = 'app'", forbidden},
		{merchant, "select revenue from sales group by buyer", forbidden},
		{merchant, "select distinct store.city from sales", forbidden},
		{merchant, "select revenue from sales group by _offset", forbidden},
		{merchant, "select max(buyer) from sales", forbidden},
		{merchant, "select revenue from sales order by median(amount)", forbidden},
		{merchant, "select revenue from sales having count(*) filter (where buyer = 'ann') > 0", forbidden},
		{merchant, "select count_all(shop, buyer = 'ann') from sales", forbidden},
		{merchant, "explain select id from sales", forbidden},
		{withRows, "select id from sales where shop = 'b' or amount > 15", "2|3"},
		{withRows, "select max(amount) from sales", "30.50"},
		{measured, "select mean, avg(amount), count(distinct buyer) from sales", "30.1 30.1 3"},
		{measured, "select revenue from sales", forbidden},
		{measured, "select sum(amount) from sales", forbidden},
		{measured, "select sum(amount + 0) from sales", forbidden},
		{measured, "select count(*) from sales", forbidden},
		{measured, "select mean from sales having revenue > 1", forbidden},
		{measured, "select shop from sales group by shop order by sum(amount)", forbidden},
		{api.Grant{Role: api.Reader, Cubes: []string{"other"}, Rows: true}, "select id from sales", forbidden},
		{api.Grant{Role: api.Writer, Rows: true}, "select id from sales", forbidden},
		{api.Grant{}, "select revenue from sales", forbidden},
	} {
		a, err := f.ask(t, schemas.SQLStatement(api.SQL{SQL: c.sql}), c.grant, rollup.Env{})
		got := fmt.Sprint(err)
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			got = strconv.Itoa(int(refusal.Fault))
		} else if err == nil {
			got = strings.Join(linesOf(a), "|")
		}
		if got != c.want {
			t.Errorf("%s as %+v: got %s (%v), want %s", c.sql, c.grant, got, err, c.want)
		}
	}
}

func TestSelectLimits(t *testing.T) {
	f := openShops(t)
	for _, sql := range []string{"select id from sales", "select id from sales order by id", "select id, median(amount) from sales group by id"} {
		for want, env := range map[string]rollup.Env{"limit of 4 rows": {MaxRows: 4}, "100 B of memory": {MaxBytes: 100}} {
			if _, err := f.ask(t, schemas.SQLStatement(api.SQL{SQL: sql}), api.Everything(), env); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", sql, err, want)
			}
		}
	}
}

func TestComputedTextCountsAsMemory(t *testing.T) {
	f := openShops(t)
	const long = "rpad(buyer, 1000, 'x')"
	for _, sql := range []string{
		"select " + long + " from sales order by id",
		"select id from sales order by " + long,
		"select rpad(shop, 1000, 'x'), revenue from sales group by shop, channel",
		"select count(distinct " + long + ") from sales",
	} {
		statement := schemas.SQLStatement(api.SQL{SQL: sql})
		if _, err := f.ask(t, statement, api.Everything(), rollup.Env{MaxBytes: 3000}); !rollup.NeedsMoreMemory(err) {
			t.Errorf("%s: got %v", sql, err)
		}
		if _, err := f.ask(t, statement, api.Everything(), rollup.Env{MaxBytes: 1 << 20}); err != nil {
			t.Errorf("%s: %v", sql, err)
		}
	}
}

// Samoa had no Friday the 30th of December 2011.
func TestAWeekMayStartOnASkippedDate(t *testing.T) {
	file := strings.Replace(shopFile, "Asia/Shanghai", "Pacific/Apia\nweek_starts: friday", 1)
	f := openText(t, file, map[string]string{"orders": `{"at":"2012-01-02","id":1,"amount":1}`, "shops": `{"id":"a"}`})
	a, err := f.Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: "select date_trunc('week', time), revenue from sales group by 1"}))
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(linesOf(a), " ", a.Cuboid); got != "[2011-12-30 1.00] all" {
		t.Errorf("got %s", got)
	}
}

func TestLongStatements(t *testing.T) {
	f := openShops(t)
	sql := "select revenue, '" + strings.Repeat("红", 100) + "' from sales where channel <> 'WEB'" + strings.Repeat(" and shop <> 'c'", 30) + " and shop <> 'b'"
	a, err := f.Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: sql}))
	if err != nil {
		t.Fatal(err)
	}
	if got := a.Rows[0].Values[0].Text(a.Zone); got != "10.00" || a.Columns[1].Name != "'"+strings.Repeat("红", 42) {
		t.Errorf("got %s, and the columns %v", got, a.Columns)
	}
	for sql, want := range map[string]string{
		"select revenue as " + strings.Repeat("x", 129) + " from sales":                            "limit of 128 bytes",
		"select count() filter (where time > '2026-03-01') from sales":                             "takes 1 argument",
		"select id from sales where title like '" + strings.Repeat("%_", 513) + "'":                "limit of 1024 characters",
		`select id from sales where regexp_like(title, '\pL{999}')`:                                "regular expressions are past the limit",
		"select id from sales where regexp_like(title, 'a' || '{999}')":                            "single quotes",
		"select id" + strings.Repeat(", regexp_extract(title, '(abcd){999}')", 50) + " from sales": "regular expressions are past the limit",
	} {
		if _, err := f.Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: sql, Timezone: "UTC"})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", sql, err, want)
		}
	}
}

func TestRowsCursor(t *testing.T) {
	f, request := openShops(t), api.Rows{Cube: "sales", Window: "today", Fields: []string{"id", "store.city"}, Limit: new(2)}
	first, err := f.Select(t.Context(), schemas.RowsStatement(request))
	if err != nil {
		t.Fatal(err)
	}
	request.Cursor = first.Next
	f.config.Now = func() time.Time { return time.Date(2026, 3, 9, 0, 0, 0, 0, time.UTC) }
	second, err := f.Select(t.Context(), schemas.RowsStatement(request))
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprintf("%q %q %q", linesOf(first), linesOf(second), second.Next); got != `["3 Hangzhou 0 4" "4 Leeds 0 5"] ["5 Leeds 0 6"] ""` {
		t.Errorf("got %s", got)
	}

	rebuilt := openText(t, shopFile, map[string]string{"orders": "\n" + shopOrders})
	if _, err := rebuilt.Select(t.Context(), schemas.RowsStatement(request)); err == nil || !strings.Contains(err.Error(), "start again") {
		t.Errorf("another table's cursor: got %v", err)
	}
	request.Cursor = "nonsense"
	if _, err := f.Select(t.Context(), schemas.RowsStatement(request)); err == nil || !strings.Contains(err.Error(), "next of an earlier page") {
		t.Errorf("a made-up cursor: got %v", err)
	}
}

type hiveCase struct {
	Columns  [][2]string
	Input    [][]any
	Query    string
	Expected [][]string
}

// open declares the columns as dimensions, with Hive's aggregates, or else leaves all to stored rows.
func (c hiveCase) open(t *testing.T, declared bool) *Files {
	var fields, dimensions, events string
	measures := "n: count(*)"
	for _, column := range c.Columns {
		fields += fmt.Sprintf(", %s: %s", column[0], strings.ToLower(column[1]))
		if declared {
			dimensions += fmt.Sprintf("%s: %[1]s, ", column[0])
			measures += fmt.Sprintf(", kinds_%s: count(distinct %[1]s)", column[0])
		}
		if declared && column[1] == "INT" {
			measures += fmt.Sprintf(", mean_%s: avg(%[1]s)", column[0])
		}
	}
	for _, row := range c.Input {
		event := map[string]any{"at": "2026-03-01"}
		for i, v := range row {
			if v != "NULL" {
				event[c.Columns[i][0]] = v
			}
		}
		line, _ := json.Marshal(event)
		events += string(line) + "\n"
	}
	const file = "streams: {s: {time: at, fields: {at: timestamp%s}}}\ncubes: {t1: {stream: s, dimensions: {%s}, measures: {%s}}}"
	return openText(t, fmt.Sprintf(file, fields, dimensions, measures), map[string]string{"s": events})
}

func TestHiveGroupingSets(t *testing.T) {
	data, err := os.ReadFile(testenv.Data(t, "hive-grouping-sets.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		var c hiveCase
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		var want []string
		for _, row := range c.Expected {
			want = append(want, strings.TrimSpace(strings.ReplaceAll(strings.Join(row, " ")+" ", ".0 ", " ")))
		}
		for _, declared := range []bool{true, false} {
			a, err := c.open(t, declared).Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: c.Query}))
			if err != nil {
				t.Fatalf("%s: %v", c.Query, err)
			}
			if got := linesOf(a); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Errorf("%s:\ngot  %q\nwant %q", c.Query, got, want)
			}
		}
	}
}

// FuzzSelect wants an answer or an error for users, and nothing of another tenant.
func FuzzSelect(f *testing.F) {
	for _, c := range selects {
		f.Add(c.sql)
	}
	for sql := range refusedSelects {
		f.Add(sql)
	}
	shops := openShops(f)
	alone := openText(f, shopFile, map[string]string{
		"orders": strings.Join(strings.Split(shopOrders, "\n")[:4], "\n"), "shops": `{"id":"a","city":"Hangzhou"}`,
	})
	f.Fuzz(func(t *testing.T, sql string) {
		outcome := func(files *Files) string {
			a, err := files.ask(t, schemas.SQLStatement(api.SQL{SQL: sql}), api.Grant{Role: api.Reader, Tenants: []string{"a"}, Rows: true}, rollup.Env{})
			if err == nil {
				return fmt.Sprint(linesOf(a))
			}
			if _, forUsers := errors.AsType[*api.Error](err); !forUsers {
				t.Fatal(err)
			}
			return err.Error()
		}
		if got, want := outcome(shops), outcome(alone); got != want {
			t.Fatalf("got %s, but with no other tenant %s", got, want)
		}
	})
}
