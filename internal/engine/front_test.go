package engine_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/internal/engine"
	"livecube/internal/kafkatest"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// cluster is a front and two slices, each with one partition of a topic.
type cluster struct {
	*rig
	slices []*rig

	ended    atomic.Int32 // readings
	mu       sync.Mutex
	requests [][]byte
	replied  int                                           // bytes
	tamper   func(slice int, reply []byte) ([]byte, error) // may be nil
}

func (c *cluster) Count() int { return len(c.slices) }

func (c *cluster) Ask(ctx context.Context, slice int, request []byte) ([]byte, error) {
	reply, err := c.slices[slice].AnswerPart(ctx, request)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !bytes.Contains(request, []byte(`"Need"`)) { // it only ends a reading, some time after the answer
		c.ended.Add(1)
		return reply, err
	}
	if c.requests, c.replied = append(c.requests, request), c.replied+len(reply); c.tamper != nil && err == nil {
		return c.tamper(slice, reply)
	}
	return reply, err
}

// newCluster lets prepare change each engine before it opens. The front is -1.
func newCluster(t *testing.T, file string, prepare func(index int, r *rig)) *cluster {
	t.Parallel()
	c := &cluster{rig: newRig(t, kafkatest.New(t), 2)}
	for i := range 2 {
		slice := *c.rig
		slice.dir, slice.config.Tuning.FS = t.TempDir(), vfs.NewMem()
		slice.config.Share = engine.Share{Index: i, Count: 2}
		c.slices = append(c.slices, &slice)
	}
	c.config.Share, c.config.Slices = engine.Share{Index: -1, Count: 2}, c
	for _, r := range c.all() {
		if prepare != nil {
			prepare(r.config.Share.Index, r)
		}
		r.open(file)
	}
	return c
}

func (c *cluster) all() []*rig { return append([]*rig{c.rig}, c.slices...) }

// give has a slice read some orders.
func (c *cluster) give(slice int32, orders ...string) {
	c.t.Helper()
	c.broker.Produce(c.topic, slice, orders...)
	must(c.t, c.slices[slice].AwaitEnds(c.t.Context()))
}

func (c *cluster) sql(text string) *rollup.Answer {
	c.t.Helper()
	answer, err := c.Select(c.t.Context(), schemas.SQLStatement(api.SQL{SQL: text}), api.Everything())
	must(c.t, err)
	return answer
}

// cost counts the needs that a query puts to slices, and the bytes of their replies.
func (c *cluster) cost(q api.Query) (needs, replied int) {
	c.requests, c.replied = nil, 0
	c.ask(q)
	return len(c.requests), c.replied
}

func sale(shop any, buyer string, amount int64) string {
	if shop == nil {
		return fmt.Sprintf(`{"at":"2026-03-01T10:00:00Z","buyer":%q,"amount":%d}`, buyer, amount)
	}
	return fmt.Sprintf(`{"at":"2026-03-01T10:00:00Z","shop":%q,"buyer":%q,"amount":%d}`, shop, buyer, amount)
}

func salesTo(shop string, from, to int) (sales []string) {
	for buyer := from; buyer < to; buyer++ {
		sales = append(sales, sale(shop, fmt.Sprint("buyer ", buyer), int64(buyer)))
	}
	return sales
}

var byShop = api.Query{Cube: "sales", By: []string{"shop"}}

func TestFrontMergesByValue(t *testing.T) {
	c := newCluster(t, salesFile, nil)
	c.give(0, sale("a", "x", 1), sale("a", "y", 2), sale("b", "x", 4), sale(nil, "x", 8))
	c.give(1, sale("c", "z", 16), sale("a", "w", 32), sale("a", "x", 64), sale(nil, "x", 128))

	answer := c.ask(api.Query{Cube: "sales", By: []string{"rollup(shop)"}})
	equal(t, "rows", rows(answer), "a 4 99 3 shop 0; b 1 4 1 shop 0; c 1 16 1 shop 0; null 2 136 1 shop 0; null 8 255 4 all 1")
	equal(t, "position", answer.Position, map[string]api.Position{"orders": {0: 4, 1: 4}})
	equal(t, "from rows", rows(c.sql("select min(buyer), max(buyer), median(amount), count(distinct amount % 3) from sales")), "w z 12 2")
	equal(t, "explained", c.sql("explain select revenue from sales").Position, answer.Position)
}

func TestCountNewSeesAPastInAnotherSlice(t *testing.T) {
	c := newCluster(t, edit(salesFile, "lines: count(*)", "fresh: count_new(buyer)"), nil)
	on := func(day, buyer string) string { return edit(sale("a", buyer, 1), "03-01", day) }
	c.give(0, on("01-05", "x"))
	c.give(1, on("02-27", "x"), on("02-27", "y"), on("02-28", "z"))
	q := api.Query{Cube: "sales", Measures: []string{"fresh"}, By: byShop.By, From: "2026-02-01"}
	equal(t, "new buyers", rows(c.ask(q)), "a 2")
	c.give(0, on("02-26", "z"))
	q.Grain = "day"
	equal(t, "by day", rows(c.ask(q)), "2026-02-26 a 1; 2026-02-27 a 1; 2026-02-28 a 0")
}

func TestFrontAddsStatesNotResults(t *testing.T) {
	c := newCluster(t, edit(salesFile, "lines: count(*)", "huge: sum(amount * abs(amount)), rough: sum(cast(amount as float))"), nil)
	const most = 1<<63 - 1
	c.give(0, append(slices.Repeat([]string{sale("a", "x", most)}, 3), sale("a", "x", 3))...)
	c.give(1, slices.Repeat([]string{sale("a", "x", -most)}, 3)...)
	equal(t, "sums", rows(c.ask(api.Query{Cube: "sales", Measures: []string{"huge", "rough"}})), "9 3")
}

func TestFrontAsksForSetsOnlyOfSharedGroups(t *testing.T) {
	c := newCluster(t, salesFile, nil)
	c.give(0, salesTo("a", 0, 2000)...)
	c.give(1, salesTo("b", 0, 2000)...)
	if needs, replied := c.cost(byShop); needs != 2 || replied > 500 {
		t.Fatalf("shops that keep to a slice took %d needs and %d bytes", needs, replied)
	}
	c.give(0, salesTo("c", 0, 3)...)
	c.give(1, salesTo("c", 2, 5)...)
	if needs, replied := c.cost(byShop); needs != 4 || replied > 1000 {
		t.Fatalf("one small shop in both slices took %d needs and %d bytes", needs, replied)
	}
	equal(t, "buyers", rows(c.ask(api.Query{Cube: "sales", By: byShop.By, Measures: []string{"buyers"}})), "a 2000; b 2000; c 5")
}

func TestSlicesObeyTheGrant(t *testing.T) {
	c := newCluster(t, salesFile, nil)
	c.give(0, sale("a", "x", 1), sale("b", "x", 2), sale(nil, "x", 4))
	c.give(1, sale("a", "y", 8), sale("\ufffd", "y", 16))
	for want, grant := range map[string]api.Grant{
		"2 9 2":    {Role: api.Reader, Tenants: []string{"a"}},
		"0 null 0": {Role: api.Reader, Tenants: []string{}},
		"1 4 1":    {Role: api.Reader, Tenants: []string{}, NullTenant: true},
		"1 2 1":    {Role: api.Reader, Tenants: []string{"b", "\xff"}},
	} {
		answer, err := c.Query(t.Context(), totals, grant)
		must(t, err)
		equal(t, fmt.Sprintf("for %+v", grant), rows(answer), want)
	}
}

func TestFrontListsEverySlicesRows(t *testing.T) {
	c := newCluster(t, salesFile, func(_ int, r *rig) { r.config.Limits.ReplyRows = 5 })
	c.give(0, sale("a", "p", 5), sale("a", "q", 1), sale("a", "r", 3))
	c.give(1, sale("a", "s", 6), sale("a", "t", 1), sale("a", "u", 4))
	for clauses, want := range map[string]string{
		"order by amount desc limit 3":          "s; p; u",
		"order by amount limit 4 offset 1":      "t; r; u; p",
		"order by shop offset 2":                "q; t; r; u",
		"limit 2 offset 2":                      "r; s",
		"where amount < 4":                      "q; r; t",
		"order by amount limit 0":               "",
		"limit 9223372036854775807 offset 4":    "t; u",
		"offset 9223372036854775807":            "",
		"where amount > 5 order by amount desc": "s",
	} {
		equal(t, clauses, rows(c.sql("select buyer from sales "+clauses)), want)
	}
	for _, clauses := range []string{"", "order by amount"} {
		_, err := c.Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: "select buyer from sales " + clauses}), api.Everything())
		refused(t, err, api.Unanswerable, "limit of 5 rows")
	}
	cursor := schemas.Cursor{Slice: 2, Now: noon.UnixMicro()}.String()
	_, err := c.Select(t.Context(), schemas.RowsStatement(api.Rows{Cube: "sales", Cursor: cursor}), api.Everything())
	refused(t, err, api.Invalid, "cursor")
}

func cramped(index int, r *rig) {
	if index < 0 {
		r.config.Memory = 1 << 20
	}
}

func TestDownloadIsOfOneMomentOfEachSlice(t *testing.T) {
	c := newCluster(t, salesFile, cramped)
	c.give(0, salesTo("a", 0, 3000)...)
	c.give(1, salesTo("a", 3000, 6000)...)
	var next int64
	statement := schemas.SQLStatement(api.SQL{SQL: "select amount, buyer from sales"})
	must(t, c.ExportSelect(t.Context(), statement, api.Everything(), func(export *rollup.Export) error {
		c.give(0, sale("a", "late", -1))
		c.give(1, sale("a", "late", -1))
		for row, err := range export.All {
			must(t, err)
			equal(t, "amount", row.Values[0].Word(), next)
			next++
		}
		return nil
	}))
	equal(t, "rows", next, 6000)

	last := c.requests[len(c.requests)-1]
	mentions(t, string(last), `"Cursor"`)
	c.until("the readings' end", func() bool { return c.ended.Load() == 2 })
	_, err := c.slices[1].AnswerPart(t.Context(), last)
	refused(t, err, api.Unavailable, "ask again")
}

func TestFrontMergesWithinItsMemory(t *testing.T) {
	c := newCluster(t, salesFile, cramped)
	c.give(0, salesTo("a", 0, 8000)...)
	c.give(1, salesTo("a", 4000, 12000)...)
	equal(t, "buyers", rows(c.ask(api.Query{Cube: "sales", Measures: []string{"buyers"}})), "12000")
	_, err := c.Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: "select median(amount) from sales"}), api.Everything())
	refused(t, err, api.Unanswerable, "128 KiB of memory")
}

func TestFrontAsksCrampedSlicesInPieces(t *testing.T) {
	c := newCluster(t, salesFile, func(index int, r *rig) {
		if index == 1 {
			r.config.Memory = 1 << 20
		}
	})
	var sales []string
	for shop := range 5000 {
		sales = append(sales, sale(fmt.Sprint(shop), "x", int64(shop)))
	}
	c.give(0, sales[4998:]...)
	c.give(1, sales...)
	top := api.Query{Cube: "sales", By: byShop.By, Order: []string{"-revenue"}, Limit: new(3)}
	equal(t, "the top shops", rows(c.ask(top)), "4999 2 9998 1; 4998 2 9996 1; 4997 1 4997 1")
	mentions(t, string(c.requests[len(c.requests)-1]), `"Piece"`)
}

func TestFrontFailsWithAnySlice(t *testing.T) {
	c := newCluster(t, salesFile, nil)
	c.give(0, sale("a", "x", 1))
	c.tamper = func(slice int, reply []byte) ([]byte, error) {
		if slice == 1 {
			return nil, api.Errorf(api.Unavailable, "slice 1 has no owner")
		}
		return reply, nil
	}
	_, err := c.Query(t.Context(), totals, api.Everything())
	refused(t, err, api.Unavailable, "no owner")
	_, err = c.Export(t.Context(), byShop, api.Everything())
	refused(t, err, api.Unavailable, "no owner")
	_, err = c.Select(t.Context(), schemas.RowsStatement(api.Rows{Cube: "sales", Limit: new(1)}), api.Everything())
	refused(t, err, api.Unavailable, "no owner")

	_, err = c.slices[0].AnswerPart(t.Context(), append([]byte{0}, c.requests[0][1:]...))
	refused(t, err, api.Unavailable, "releases")
}

func TestFrontRefusesDamagedReplies(t *testing.T) {
	c := newCluster(t, edit(salesFile, "lines: count(*)", "first: min(buyer), fresh: count_new(buyer)"), nil)
	c.give(0, sale("a", "x", 1), sale("b", "y", 2))
	c.give(1, sale("a", "y", 4))
	for _, text := range []string{
		"select date_trunc('day', time), shop, first, fresh, revenue from sales group by 1, 2",
		"select shop, median(amount), count(distinct upper(buyer)) from sales group by 1",
		"select buyer from sales", "select buyer from sales order by amount",
	} {
		// With a checksum that fits, what is read may be any answer, but must not be a panic.
		for _, checksummed := range []bool{false, true} {
			for at, damaged := 0, true; damaged; at++ {
				damaged, c.tamper = false, func(_ int, reply []byte) ([]byte, error) {
					if end := len(reply) - 4; at/2 < end && bytes.Contains(reply, []byte("Position")) == (at%2 == 0) {
						if reply[at/2] ^= byte(1 + 37*at%255); checksummed {
							binary.LittleEndian.PutUint32(reply[end:], crc32.Checksum(reply[:end], crc32.MakeTable(crc32.Castagnoli)))
						}
						damaged = true
					}
					return reply, nil
				}
				_, err := c.Select(t.Context(), schemas.SQLStatement(api.SQL{SQL: text}), api.Everything())
				if damaged && !checksummed {
					refused(t, err, api.Unavailable, "damaged")
				}
				damaged = damaged || at%2 == 1
			}
		}
	}
}

func TestFrontNeverMergesOtherVersions(t *testing.T) {
	c := newCluster(t, salesFile, nil)
	c.give(0, sale("a", "x", 1))
	c.give(1, sale("a", "y", 2))
	doubled := edit(salesFile, "revenue: sum(amount)", "revenue: sum(2 * amount)")
	c.slices[0].apply(doubled, false)
	_, err := c.Query(t.Context(), totals, api.Everything())
	refused(t, err, api.Unavailable, "slice 0", "another version")

	c.apply(doubled, false)
	var swap sync.Once
	c.tamper = func(_ int, reply []byte) ([]byte, error) {
		if bytes.Contains(reply, []byte("another version")) {
			swap.Do(func() { c.slices[1].apply(doubled, false) })
		}
		return reply, nil
	}
	equal(t, "after a second try", rows(c.ask(totals)), "2 6 2")
}

func TestFrontSaysWhenLookupsDiffer(t *testing.T) {
	file := edit(joinedFile, "  cities: {topic: $topic-cities, key: code, fields: {code: string, region: string}}\n", "",
		"      town: {lookup: cities, using: store.city}\n", "", ", region: town.region", "")
	c := newCluster(t, file, func(index int, r *rig) {
		if r.writeShops("id,city,zone\na,Oslo,UTC\nb,Rome,UTC\n"); index == 1 {
			r.writeShops("id,city,zone\na,Bern,UTC\nb,Rome,Asia/Tokyo\n")
		}
	})
	c.give(0, sale("a", "x", 1))
	c.give(1, sale("a", "y", 2))
	mentions(t, c.warnings(revenueBy("city")), "different rows of a lookup")
	equal(t, "warnings with no join", c.warnings(api.Query{Cube: "sales", Filter: map[string][]any{"shop": {"a"}}}), "")
	_, err := c.Query(t.Context(), api.Query{Cube: "sales", Filter: map[string][]any{"shop": {"b"}}}, api.Everything())
	refused(t, err, api.Unavailable, "slice 1", "time zone")

	c.slices[1].writeShops("id,city,zone\nb,Rome,UTC\na,Oslo,UTC\n")
	c.until("the same rows", func() bool { return c.warnings(revenueBy("city")) == "" })
	equal(t, "revenue", rows(c.ask(revenueBy("city"))), "Oslo 3")
}

func TestFrontNamesTheSliceOfAWarning(t *testing.T) {
	c := newCluster(t, edit(keyedFile, "key: [id]", "key: [id]\n    partitioned_by_key: true"), nil)
	c.give(0, order(1, "a", `"many"`))
	c.give(1, order(2, "a", `"many"`))
	warnings := strings.Split(c.warnings(totals), "\n")
	equal(t, "warnings", len(warnings), 2)
	for slice, warning := range warnings {
		mentions(t, warning, fmt.Sprintf("slice %d: ", slice), "rejected 1 of")
	}
}
