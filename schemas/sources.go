package schemas

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/sql"
	"livecube/schemas/value"
)

var (
	formatNames = []string{string(JSON), string(Avro), string(Protobuf), string(Debezium), string(Canal), string(Maxwell)}
	typeNames   = []string{"string", "int", "float", "decimal(2)", "bool", "timestamp", "string[]"}
	kafkaPaths  = []string{"$kafka.timestamp", "$kafka.partition", "$kafka.offset"}
	sourceKeys  = []string{"topic", "format", "table", "schema", "message", "key", "fields", "decimal_mark", "date_order"}
	fileKeys    = []string{"encoding", "sheet", "header_line"}

	kafkaTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
)

// IsCDC reports whether the format's records are changes to a database's rows.
func (f Format) IsCDC() bool { return f == Debezium || f == Canal || f == Maxwell }

func (r *reader) stream(e entry) *Stream {
	set := r.settings(e.value, slices.Concat(sourceKeys, []string{"time", "version", "repeats", "partitioned_by_key", "where", "keep", "unnest"})...)
	r.require(e, "stream", set, "time")
	s := &Stream{Source: r.source(e, "stream", set), Calendar: r.file.Calendar, KeepDays: r.days(set["keep"])}
	s.Topic = r.topic(cmp.Or(set["topic"], e.key))
	s.Unnest = r.text(set["unnest"])
	if s.Time = r.choice(set["time"], "field", namesOf(s.Fields)); s.Time != None && !fits(s.Fields[s.Time].Type, value.Timestamp) {
		r.report(set["time"].position, "`time` must name a timestamp, and %s is of type %s", s.Fields[s.Time].Name, s.Fields[s.Time].Type)
	}
	r.keying(e, s, set)
	s.Where = r.condition(set["where"], r.eventScope(s, "a stream's `where`", nil))
	return s
}

// keying reads how a record replaces those before it.
func (r *reader) keying(e entry, s *Stream, set settings) {
	s.Version = r.choice(set["version"], "field", namesOf(s.Fields))
	s.IgnoreRepeats = r.choice(set["repeats"], "value", []string{"replace", "ignore"}) == 1
	s.PartitionedByKey = r.choice(set["partitioned_by_key"], "value", []string{"false", "true"}) == 1
	switch {
	case len(itemsOf(set["key"])) == 0 && s.Format.IsCDC():
		r.report(e.key.position, "stream %s needs `key`, since its format is %s", s.Name, s.Format)
	case len(itemsOf(set["key"])) == 0:
		r.forbid(set, "needs `key`", "version", "repeats", "partitioned_by_key")
	case s.IgnoreRepeats:
		r.forbid(set, "cannot go with `repeats: ignore`, which keeps the first record", "version")
	}
	if s.Version != None && !fits(s.Fields[s.Version].Type, value.Int, value.Decimal, value.Float, value.Timestamp, value.String) {
		r.report(set["version"].position, "`version` must name a number, a timestamp or a string")
	}
	for _, n := range append(slices.Clone(itemsOf(set["key"])), itemsOf(set["version"])...) {
		if i := indexOf(s.Fields, n.text); i != None && s.Unnest != "" && strings.HasPrefix(s.Fields[i].From+".", s.Unnest+".") {
			r.report(n.position, "%s is read from a line item, but `key` and `version` belong to the whole record", n.text)
		}
	}
}

func (r *reader) lookup(e entry) *Lookup {
	set := r.settings(e.value, slices.Concat([]string{"file"}, sourceKeys, fileKeys)...)
	l := &Lookup{Source: r.source(e, "lookup", set), File: r.path(set["file"])}
	if len(itemsOf(set["key"])) == 0 {
		r.report(e.key.position, "lookup %s needs `key`", l.Name)
	}
	switch {
	case (l.File == "") == (set["topic"] == nil):
		r.report(e.key.position, "lookup %s needs either `file` or `topic`", l.Name)
	case l.File == "":
		l.Topic = r.topic(set["topic"])
		r.forbid(set, "needs `file`", fileKeys...)
	case l.Format == Avro || l.Format == Protobuf:
		r.report(set["format"].position, "a lookup's file is CSV or JSON Lines; %s needs `topic`", l.Format)
	}
	return l
}

// source reads what streams and lookups have in common.
func (r *reader) source(e entry, what string, set settings) Source {
	s := Source{
		Name: e.key.text, Format: JSON,
		Table: r.text(set["table"]), Schema: r.path(set["schema"]), Message: r.text(set["message"]),
		Dialect: r.dialect(set),
	}
	if format := r.choice(set["format"], "format", formatNames); format != None {
		s.Format = Format(formatNames[format])
	}
	known := set["format"] == nil || set["format"].text == string(s.Format)
	if known && !s.Format.IsCDC() {
		r.forbid(set, "needs a CDC format: debezium, canal or maxwell", "table")
	}
	if known && s.Format != Avro && s.Format != Protobuf {
		r.forbid(set, "needs the format avro or protobuf", "schema")
	}
	if known && (s.Format != Protobuf || s.Schema == "") {
		r.forbid(set, "needs the format protobuf and a `schema`", "message")
	}
	for _, field := range r.named(set["fields"]) {
		s.Fields = append(s.Fields, r.field(field))
	}
	if len(s.Fields) == 0 {
		r.report(e.key.position, "%s %s needs `fields`", what, s.Name)
	}
	for _, n := range itemsOf(set["key"]) {
		if field := r.choice(n, "field", namesOf(s.Fields)); slices.Contains(s.Key, field) {
			r.report(n.position, "%s is in the key twice", n.text)
		} else if field != None {
			s.Key = append(s.Key, field)
		}
	}
	return s
}

func (r *reader) dialect(set settings) api.Dialect {
	d := api.Dialect{Encoding: r.text(set["encoding"]), Sheet: r.text(set["sheet"])}
	if marks := []string{api.Point, api.Comma}; r.choice(set["decimal_mark"], "decimal mark", marks) != None {
		d.DecimalMark = set["decimal_mark"].text
	}
	if orders := []string{api.DayFirst, api.MonthFirst}; r.choice(set["date_order"], "date order", orders) != None {
		d.DateOrder = set["date_order"].text
	}
	if n := set["header_line"]; r.isText(n) {
		if d.HeaderLine, _ = strconv.Atoi(n.text); d.HeaderLine < 1 {
			r.report(n.position, "%s is not the number of a line", sql.Quote(n.text))
		}
	}
	return d
}

func (r *reader) topic(n *node) string {
	if r.isText(n) && (!kafkaTopic.MatchString(n.text) || n.text == "." || n.text == "..") {
		r.report(n.position, "%s cannot name a Kafka topic: `topic` takes up to 249 of A-Z, a-z, 0-9, dot, _ and -", sql.Quote(n.text))
	}
	return n.text
}

func (r *reader) field(e entry) Field {
	set := r.shorthand(e, "field", "type", "from", "timezone", "format", "unit")
	f := Field{Name: e.key.text, From: cmp.Or(r.text(set["from"]), e.key.text), Type: r.fieldType(set["type"])}
	if strings.HasPrefix(f.From, "$kafka.") {
		r.choice(set["from"], "path", kafkaPaths)
	}
	if !fits(f.Type, value.Timestamp) {
		r.forbid(set, "applies only to a timestamp", "timezone", "format", "unit")
		return f
	}
	var err error
	f.Time, err = calendar.NewTimeFormat(r.zone(set["timezone"], r.file.Calendar.Zone), r.text(set["format"]), r.text(set["unit"]))
	if err != nil {
		r.report(cmp.Or(set["unit"], set["format"]).position, "%v", err)
	}
	return f
}

func (r *reader) fieldType(n *node) value.Type {
	if !r.isText(n) {
		return value.Type{}
	}
	t, err := value.ParseType(n.text)
	switch {
	case t.Kind == value.Date:
		r.report(n.position, "a field cannot be a date: use timestamp, which reads a bare date too")
	case err != nil && strings.HasPrefix(n.text, "decimal("):
		r.report(n.position, "%v", err)
	case err != nil:
		r.report(n.position, "%s", sql.Unknown("type", n.text, typeNames))
	default:
		return t
	}
	return value.Type{}
}
