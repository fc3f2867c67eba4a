package schemas

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"

	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/sql"
)

// Cursor names the first row of a page.
type Cursor struct {
	Slice int64 // in a cluster, whose lists go through the slices in turn
	Row   int64
	// Partition and Offset show whether a rebuild has given the number to another row.
	Partition, Offset int64
	Now               int64 // of the first page, so that a window stays where it was
}

func (c Cursor) String() string {
	data, _ := binary.Append(nil, binary.BigEndian, c) // fails only on a type with no fixed size
	return base64.RawURLEncoding.EncodeToString(data)
}

func parseCursor(text string) (*Cursor, error) {
	c := new(Cursor)
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, c)
	}
	if err != nil || c.String() != text || c.Slice < 0 || c.Row < 0 || c.Now < calendar.MinEventTime || c.Now >= calendar.MaxEventTime {
		return nil, invalid("the cursor must be the next of an earlier page")
	}
	return c, nil
}

// RowsStatement is a request for the events behind a cell. Without a limit it takes them all.
func RowsStatement(r api.Rows) Statement { return Statement{Rows: &r} }

func (f *File) planRows(r api.Rows, a Asking) (_ *Select, err error) {
	var cursor *Cursor
	if r.Cursor != "" {
		if cursor, err = parseCursor(r.Cursor); err != nil {
			return nil, err
		}
		a.Now = cursor.Now
	}
	q := api.Query{Cube: r.Cube, Filter: r.Filter, Window: r.Window, From: r.From, To: r.To, Timezone: r.Timezone}
	s, err := f.startSelect(q, new(sql.Select), a)
	if err != nil {
		return nil, err
	}
	s.Paged, s.Cursor = true, cursor
	if r.Limit != nil {
		if s.Result.Limit = *r.Limit; *r.Limit < 1 {
			return nil, invalid("limit must be 1 or more")
		}
	}
	if strings.TrimSpace(r.Where) != "" {
		condition, err := sql.ParseExpr(r.Where, a.Limits.sql())
		if err == nil {
			err = s.where(condition)
		}
		if err != nil {
			return nil, inSQL("where", r.Where, err)
		}
	}
	if err := s.listFields(r.Fields); err != nil {
		return nil, invalid("fields: %v", err)
	}
	return s.Select, s.planList()
}

func (s *selecting) listFields(names []string) error {
	var columns []column
	if len(names) == 0 {
		columns = s.everyColumn()
	}
	for _, name := range slices.Concat(names, originNames) {
		node := &sql.Node{Kind: sql.Name, Text: name}
		if qualifier, text, isQualified := strings.Cut(name, "."); isQualified {
			node.Qualifier, node.Text = qualifier, text
		}
		c, found := s.find(node, true)
		if !found {
			_, err := s.column(node)
			return err
		}
		if !slices.Contains(columns, c) {
			columns = append(columns, c)
		}
	}
	for _, c := range columns {
		node := s.bind(c, &sql.Node{Kind: sql.Name})
		s.items, s.statement.Items = append(s.items, node), append(s.statement.Items, sql.Item{Expr: node, Alias: c.name()})
	}
	return nil
}
