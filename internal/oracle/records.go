package oracle

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/big"
	"strings"
	"time"
)

// Record is what Kafka holds. A nil Value is a tombstone.
type Record struct {
	Topic      string
	Partition  int32
	Offset     int64 // not set for a lookup's record
	Timestamp  int64 // in milliseconds
	Key, Value []byte
}

// event is a record of the stream and what it says.
type event struct {
	Record
	head       Row   // the fields that are not an item's
	rows       []Row // one for each item
	deletes    bool
	unreadable bool // as a whole
	tooLate    bool
	flawed     bool // in a field that no where reads
}

// Records returns the stream's records in one partition, from an offset on.
func (w *World) Records(partition int32, from int64) []Record {
	var records []Record
	for _, e := range w.log[partition][from:] {
		records = append(records, e.Record)
	}
	return records
}

// Produce adds one record to the stream.
func (w *World) Produce() Record {
	s := w.shape
	order := w.random.IntN(w.People)
	e := &event{head: w.someHead(order)}
	e.Topic, e.Partition = Stream, int32(w.random.IntN(w.Partitions))
	w.stamp += w.random.Int64N(2)
	e.Timestamp = w.stamp
	if s.key != nil && !s.roamingKeys {
		// Within a partition only offsets count, so timestamps may be in any order.
		e.Partition, e.Timestamp = int32(order%w.Partitions), w.stamp-w.random.Int64N(50)
	}
	if s.byShop {
		e.Partition = int32(crc32.ChecksumIEEE([]byte(Identity(e.head["shop_id"]))) % uint32(w.Partitions))
	}
	e.Offset = int64(len(w.log[e.Partition]))
	if s.key != nil {
		e.Key = keyJSON(e.head, s.key)
	}
	// Some deletes depend on what came before them, which only one partition can say.
	anyDelete := s.key != nil && (!s.roamingKeys || !s.versioned && !s.ignoreRepeats)
	switch {
	case anyDelete && w.oneIn(10):
		e.deletes, e.head["revision"] = true, nil
	case s.debezium && (anyDelete || s.versioned && e.head["revision"] != nil) && w.oneIn(8):
		e.deletes = true
		e.Value = must(json.Marshal(Row{"op": "d", "before": w.rowJSON(e.head), "after": nil}))
	default:
		w.fill(e)
	}
	w.log[e.Partition] = append(w.log[e.Partition], e)
	return e.Record
}

// fill gives an event its items and its value, and spoils a few.
func (w *World) fill(e *event) {
	items := 1
	if w.shape.unnest {
		items = w.random.IntN(4)
	}
	switch fault := w.random.IntN(100); {
	case items == 0:
	case fault == 0:
		e.head["placed_at"] = nil
	case fault == 1:
		e.head["placed_at"] = pick(w, earliest.Add(-time.Microsecond), latest)
	case fault == 2:
		e.flawed = true
	case fault == 3:
		e.unreadable = true
	}
	body, itemsJSON := w.rowJSON(e.head), []Row{}
	for range items {
		item := w.someItem()
		itemsJSON = append(itemsJSON, w.rowJSON(item))
		maps.Copy(item, e.head)
		e.rows = append(e.rows, item)
	}
	if w.shape.unnest {
		body["items"] = itemsJSON
	} else {
		maps.Copy(body, itemsJSON[0])
	}
	if e.flawed {
		body["weight"] = "heavy"
	}
	if w.shape.debezium {
		body = Row{"op": pick(w, "c", "u", "r"), "before": nil, "after": body}
	}
	e.Value = must(json.Marshal(body))
	if e.unreadable {
		e.Value = e.Value[:w.random.IntN(len(e.Value))]
	}
}

// rowJSON leaves some nulls out.
func (w *World) rowJSON(row Row) Row {
	omitNulls, object := w.oneIn(2), Row{}
	for name, v := range row {
		if v != nil || !omitNulls {
			object[name] = toJSON(v)
		}
	}
	return object
}

func keyJSON(row Row, key []string) []byte {
	object := Row{}
	for _, name := range key {
		object[name] = toJSON(row[name])
	}
	return must(json.Marshal(object))
}

func (w *World) someHead(order int) Row {
	return Row{
		"placed_at":  w.someTime(),
		"order_id":   whole(order - 3),
		"till":       pick(w, "", "a"),
		"revision":   w.orNull(whole(w.random.IntN(5) + len(w.log[0])/20 - 1)),
		"shop_id":    w.orNull(w.someShop()),
		"buyer_id":   w.orNull(w.someInt(w.People)),
		"buyer_city": w.orNull(w.someCity()),
		"visitor":    w.orNull(w.someText("v", w.People)),
		"status":     w.orNull(pick(w, "new", "paid", "paid", "cancelled")),
		"paid":       w.orNull(!w.oneIn(3)),
		"due_at":     w.orNull(w.edgeTime().Add(time.Duration(w.random.IntN(4)-2) * 7 * time.Hour)),
		"tags":       w.orNull(pick(w, []string{}, []string{"a,b"}, []string{"a", "b"}, []string{"b", "a"})),
		// Quarters add up exactly in any order; tenths and the odd giant don't.
		"weight": w.orNull(float64(w.random.IntN(4*w.shape.variety)-4) / 4),
		"joules": w.orNull(rarely(w, float64(w.random.IntN(1000))/10, 1e18, 3e100)),
	}
}

func (w *World) someItem() Row {
	cents := w.random.Int64N(int64(w.shape.variety)+2)*245 - 235
	return Row{
		"goods_id": w.orNull(w.someGoods()),
		"quantity": w.orNull(w.someInt(4)),
		"amount":   w.orNull(big.NewRat(rarely(w, cents, 1<<53+1, -1<<50), 100)),
	}
}

func (w *World) someTime() time.Time {
	t := w.Now.Add(-w.within(pick(w, time.Minute, 3*time.Hour, 2*day, 2*day, 40*day)))
	switch w.random.IntN(12) {
	case 0:
		t = w.Now.Add(w.within(2 * day))
	case 1:
		t = w.edgeTime().Add(w.within(4*time.Hour) - 2*time.Hour)
	case 2:
		t = t.Truncate(tick).Add(-pick(w, 0, time.Microsecond))
	case 3:
		zone := pick(w, w.File.zone, zones()[w.someZone()])
		t = startOfDay(dateOf(t, zone), zone).Add(-pick(w, 0, time.Microsecond))
	}
	if w.shape.outliers {
		return rarely(w, t, earliest, latest.Add(-time.Microsecond), t.AddDate(-1, 0, 0))
	}
	return t
}

func (w *World) someShop() any {
	if w.shape.numberedShops {
		return w.someInt(min(w.shape.variety, 6))
	}
	return w.someText("s", min(w.shape.variety, 6))
}

func (w *World) someGoods() string { return w.someText("g", w.shape.variety) }

func (w *World) someCity() string { return pick(w, "oslo", "lima", "pune") }

func (w *World) someInt(variety int) *big.Rat {
	return big.NewRat(rarely(w, int64(w.random.IntN(variety)), -1, 1<<32+1, 1<<53+1, 1<<62, math.MaxInt64, math.MinInt64), 1)
}

func (w *World) someText(prefix string, variety int) string {
	return rarely(w, fmt.Sprint(prefix, w.random.IntN(variety)), "", "all", "it's", "华东", "a\x00", strings.Repeat("x", 200))
}

func (w *World) orNull(v any) any {
	if w.oneIn(12) {
		return nil
	}
	return v
}

func rarely[T any](w *World, usual T, odd ...T) T {
	if w.oneIn(20) {
		return pick(w, odd...)
	}
	return usual
}

// Lookups names the lookups of every world, and their topics, of one partition each.
var Lookups = []string{"shops", "cities", "listings"}

// ChangeLookup adds, changes or deletes one row of a lookup, with effect at once.
func (w *World) ChangeLookup() Record {
	name := pick(w, Lookups...)
	var row Row
	var key []string
	switch name {
	case "shops":
		zone := w.orNull(rarely(w, w.someZone(), "Mars/Olympus", ""))
		row, key = Row{"id": w.someShop(), "city": w.orNull(w.someCity()), "zone": zone, "size": w.orNull(w.someInt(2))}, []string{"id"}
	case "cities":
		row, key = Row{"code": w.someCity(), "region": w.orNull(pick(w, "north", "south", "paid"))}, []string{"code"}
	default:
		row, key = Row{"seller": w.someShop(), "item": w.someGoods(), "tier": pick(w, "gold", "plain")}, []string{"seller", "item"}
	}
	record := Record{Topic: name, Timestamp: w.stamp, Key: keyJSON(row, key)}
	if w.lookups[name] == nil {
		w.lookups[name] = map[string]Row{}
	}
	if w.oneIn(6) {
		delete(w.lookups[name], row.identity(key))
	} else {
		w.lookups[name][row.identity(key)], record.Value = row, must(json.Marshal(w.rowJSON(row)))
	}
	return record
}
