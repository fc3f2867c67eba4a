package schemas

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

const small = `streams:
  s:
    time: t
    fields: {t: timestamp, a: string, n: int}
lookups:
  l: {topic: l, key: id, fields: {id: int, name: string}}
cubes:
  c:
    stream: s
    dimensions:
      a: a
    measures:
      m: count(*)
`

// Each case replaces a piece of the small file, and must give just one mistake, at the ^.
var mistakes = [][3]string{
	{"streams:", "^timezon: UTC\nstreams:", `unknown key "timezon"; did you mean "timezone"?`},
	{"streams:", "^metric: {}\nstreams:", `unknown key "metric"`},
	{"streams:", "timezone: ^Mars/Olympus\nstreams:", "unknown time zone"},
	{"streams:", "week_starts: ^mondy\nstreams:", `did you mean "monday"`},
	{"streams:", "tenant: ^aa\nstreams:", `did you mean "a"`},
	{"streams:", "tenant_timezone: ^l.name\nstreams:", "needs `tenant`"},
	{"streams:", "tenant: a\ntenant_timezone: l.^nam\nstreams:", `did you mean "name"`},
	{"      a: a\n    measures:\n      m: count(*)\n", "      a: ^a\n    measures: {m: count(*)}\ntenant: a\ntenant_timezone: l.name", "of type int"},
	{"time: t", "time: t\n    ^time: t", "not valid YAML"},
	{"m: count(*)\n", "m: count(*)\n^---\ncubes: {}", "one YAML document"},

	{"  s:\n    time: t", "  ^s:", "stream s needs `time`"},
	{"time: t", "time: ^a", "must name a timestamp"},
	{"time: t", "time: ^[t]", "expected one value"},
	{"time: t", "time: t\n    format: ^debezum", `did you mean "debezium"`},
	{"  s:", "  ^s:\n    format: canal", "needs `key`"},
	{"time: t", "time: t\n    table: ^x", "needs a CDC format"},
	{"time: t", "time: t\n    schema: ^x.avsc", "needs the format avro or protobuf"},
	{"time: t", "time: t\n    topic: ^my topic", "cannot name a Kafka topic"},
	{"time: t", "time: t\n    version: ^n", "needs `key`"},
	{"time: t", "time: t\n    partitioned_by_key: ^true", "needs `key`"},
	{"time: t", "time: t\n    key: [a, ^a]", "twice"},
	{"time: t", "time: t\n    key: a\n    version: ^n\n    repeats: ignore", "cannot go with"},
	{"time: t", "time: t\n    key: ^a\n    unnest: a", "line item"},
	{"time: t", "time: t\n    keep: ^400", "number of days"},
	{"time: t", "time: t\n    where: ^n", "expected a bool"},
	{"a: string", "a: ^strng", `did you mean "string"`},
	{"a: string", "a: ^decimal(30,20)", "more than 18 decimal places"},
	{"a: string", "a: ^date", "use timestamp"},
	{"a: string", "^a: {from: x}", "needs `type`"},
	{"a: string", "a: {type: string, unit: ^ms}", "only to a timestamp"},
	{"a: string", "a: {type: timestamp, unit: ^days}", "unknown unit"},
	{"a: string", "a: {type: int, from: ^$kafka.ofset}", `did you mean "$kafka.offset"`},
	{"a: string", "a: string, ^b-c: int", "cannot be a name"},
	{"l: {topic: l,", "^l: {topic: l, file: l.csv,", "either `file` or `topic`"},
	{"l: {topic: l, key: id,", "^l: {topic: l,", "needs `key`"},

	{"stream: s", "stream: ^ss", `did you mean "s"`},
	{"stream: s", "stream: s\n    where: n > 0 and ^l.name = 'x'", "only the stream's own fields"},
	{"stream: s", "stream: s\n    joins: {j: {lookup: l, using: ^a}}", "key l.id is of type int"},
	{"stream: s", "stream: s\n    joins: {j: {lookup: l, using: ^[n, n]}}", "1, not 2"},
	{"stream: s", "stream: s\n    joins: {j: {lookup: l, using: k.id}, k: {lookup: l, using: ^j.id}}", "j -> k -> j"},
	{"      a: a", "      a: ^j.nme\n    joins: {j: {lookup: l, using: n}}", `did you mean "name"`},
	{"      a: a", "      a: j.name\n    joins: {j: {lookup: ^ll, using: n}}", `did you mean "l"`},
	{"      a: a\n    measures:\n      m: count(*)\n", "      a: ^j.name\n    joins: {j: {lookup: l, using: n}}\n    measures: {m: count(*)}\ntenant: a", "the tenant"},
	{"      a: a", "      a: ^max(a)", "belong in a cube's measures"},
	{"      a: a", "      ^time: a", "reserved"},
	{"      a: a", "      ^is_last_3_days: a", "reserved"},
	{"      a: a", "      ^a:", "needs `sql`"},
	{"m: count(*)", "^m_previous: count(*)", "reserved"},
	{"m: count(*)", "^a: count(*)", "both a dimension and a measure"},
	{"m: count(*)", "m: ^*count", "no anchor"},
	{"m: count(*)", "m: ^\"1 +\tcount(*)\"", `write a tab as \t`},
	{"m: count(*)", "m: sum(^a)", "need a number"},
	{"m: count(*)", "m: ^sum(distinct n)", "only in count"},
	{"m: count(*)", "m: sum(^count(*))", "cannot hold the aggregate"},
	{"m: count(*)", "m: ^count_old(a)", "unknown function"},
	{"m: count(*)", "n: ^n + 1", "must be inside an aggregate"},
	{"m: count(*)", "m: x + 1\n      x: 2 * ^m\n      y: x", "m -> x -> m"},
	{"m: count(*)", "m: count(*)\n    cuboids:\n      - a\n      - rollup(a, ^is_tody)", `did you mean "is_today"`},
	{"m: count(*)", "m: count(*)\n    push: {windows: [today, ^this_wek]}", `did you mean "this_week"`},
	{"m: count(*)", "m: count(*)\n    keep: {hour: ^9d, day: 8d}", "longer than days"},
	{"m: count(*)", "m: count(*)\n    keep: ^9d", "for each grain"},

	{"m: count(*)", "m: ^count_new(*)", "needs a value to count"},
	{"m: count(*)", "m: ^count_new(a, n > 1)", "takes 1 argument"},
	{"m: count(*)", "m: ^count_all(a)", "the conditions that it must meet"},
	{"m: count(*)", "m: count_all(a, n > 1, ^n)", "expected a bool"},
	{"m: count(*)", "m: count(*)\nmetrics: {x: 2 * ^m}", "as in c.m"},
	{"m: count(*)", "m: count(*)\nmetrics: {x: 2 * ^c.mm}", `did you mean "c.m"`},
	{"m: count(*)", "m: count(*)\nmetrics: {x: c.m + y, y: 2 * ^x}", "depends on itself"},
	{"m: count(*)", "m: count(*)\nmetrics: {^x: 1 + 2}", "uses no measure"},
	{"m: count(*)", "m: count(*)\nmetrics: {^a: c.m}", "both a dimension and a metric"},
	{"m: count(*)", "m: count(*)\nmetrics: {^x_previous: c.m}", "reserved"},
	{"m: count(*)", "m: count(*)\nmetrics: {x: ^sum(c.m)}", "cannot hold the aggregate"},
	{"m: count(*)", "m: count(*)\nfeeds: {^f: {query: {cube: c}}}", "needs `per`"},
	{"m: count(*)", "m: count(*)\nfeeds: {f: {per: ^n, query: {cube: c}}}", `unknown dimension "n"`},
	{"m: count(*)", "m: count(*)\nfeeds: {f: {per: a, query: ^{cube: c, window: tody}}}", `did you mean "today"`},
	{"m: count(*)", "m: count(*)\nfeeds: {f: {per: a, query: {cube: c, ^grian: day}}}", `did you mean "grain"`},
	{"m: count(*)", "m: count(*)\nfeeds: {f: {per: a, query: {cube: c, limit: ^ten}}}", "not a whole number"},

	// The place inside SQL, in each of YAML's ways to write it.
	{"m: count(*)", "m:   count(*) + sum(^nn)   # note", `unknown field "nn"`},
	{"m: count(*)", "m: count(*) +^", "the SQL ends"},
	{"m: count(*)", `m: "count(\"a\") filter (where a = '华东' and ^nn)"`, `unknown field "nn"`},
	{"m: count(*)", "m: 'count(*) filter (where a = ''x'' or ^nn)'", `unknown field "nn"`},
	{"m: count(*)", "m: count(*)\n        + sum(^nn)", `unknown field "nn"`},
	{"m: count(*)", "m: |\n        count(*)\n\n          + sum(^nn)", `unknown field "nn"`},
	{"m: count(*)", "m: >-  # count\n        count(*)\n        + sum(^nn)", `unknown field "nn"`},
	{"m: count(*)", "m: {title: 销售额, sql: round(sum(n), ^nn)}", `unknown measure "nn"`},
}

func TestMistakes(t *testing.T) {
	for _, c := range mistakes {
		before, after, _ := strings.Cut(strings.Replace(small, c[0], c[1], 1), "^")
		lastLine := before[strings.LastIndex(before, "\n")+1:]
		place := fmt.Sprintf("cube.yaml:%d:%d: ", strings.Count(before, "\n")+1, utf8.RuneCountInString(lastLine)+1)
		for _, text := range []string{before + after, "\ufeff" + strings.ReplaceAll(before+after, "\n", "\r\n")} {
			got := mistakesIn(text)
			if !strings.HasPrefix(got, place) || !strings.Contains(got, c[2]) || strings.Contains(got, "\n") {
				t.Errorf("%q\ngot  %s\nwant %s%s", c[1], got, place, c[2])
				break
			}
		}
	}
}

func mistakesIn(text string) string {
	_, err := Parse("cube.yaml", []byte(text), "", DefaultLimits())
	return fmt.Sprint(err)
}

func TestAllMistakesAreReportedInOrder(t *testing.T) {
	text := strings.NewReplacer("n: int", "n: integr", "count(*)", "sum(n) + x", "time: t", "time: tt").Replace(small)
	expect(t, `cube.yaml:3:11: unknown field "tt"; did you mean "t"?
cube.yaml:4:42: unknown type "integr"; did you mean "int"?
cube.yaml:13:19: unknown measure "x"; expected one of m`, mistakesIn(text))
}

func repeat(n int, format string) (text string) {
	for i := range n {
		text += strings.NewReplacer("#", fmt.Sprint(i+1), "@", fmt.Sprint(i)).Replace(format)
	}
	return text
}

func TestFilesPastLimits(t *testing.T) {
	withDimensions := func(n int) string { return strings.Replace(small, "      a: a\n", repeat(n, "      d#: a\n"), 1) }
	for want, text := range map[string]string{
		"no `streams`":                  "# nothing\n",
		"not UTF-8":                     small + "# \xff\n",
		"65 dimensions, past the limit": withDimensions(65),
		"than the limit of 4096":        withDimensions(64) + "    cuboids: cube(d64" + repeat(63, ", d#") + ")",
		"past the limit of 4096":        withDimensions(13) + "    cuboids: [d13, cube(d12" + repeat(11, ", d#") + ")]",
		"limit of 64 levels":            "streams: " + strings.Repeat("[", 10_000),
		"limit of 200000 steps":         small + "      m0: count(*)\n" + repeat(80, "      m#: m@ + m@\n"),
	} {
		if got := mistakesIn(text); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
