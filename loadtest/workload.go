package main

import (
	"fmt"
	"strings"
	"time"
)

const (
	partitions = 6
	stream     = "events"
	cube       = "sales"
	day        = 24 * time.Hour
)

// now is where history ends and the server's clock starts: late in a month, and far from midnight.
var (
	now   = time.Date(2025, 3, 28, 14, 0, 0, 0, time.UTC)
	today = now.Truncate(day)
)

// workload is the shape of the generated history.
type workload struct {
	name                 string
	seed                 uint64
	events, days         int
	shops, goods, people int

	visits      bool // page views in sessions, instead of orders
	keyed       bool // a fifth of the records change or cancel an earlier order
	countOrders bool // the cube counts distinct order ids too
	reusable    bool // so slow to fill that a topic with a little live load is used again
	wide        bool // sixteen more dimensions
	unkeyed     bool // records have no Kafka key, so a shop's go to every partition
	everyShop   bool // the shops take turns, instead of following Zipf's law
}

var variants = map[string]func(*workload){
	"orders": func(*workload) {},
	"visits": func(w *workload) { w.visits, w.events, w.people = true, 20_000_000, 5_000_000 },
	"keyed":  func(w *workload) { w.keyed, w.countOrders = true, true },
	"dense":  func(w *workload) { w.shops, w.goods, w.people = 10, 10, 5_000 },
	"wide":   func(w *workload) { w.wide = true },
	"10x":    func(w *workload) { w.events, w.days, w.reusable = 50_000_000, 350, true },
	"shops":  func(w *workload) { w.shops, w.events, w.everyShop = 100_000, 1_000_000, true },
}

// newWorkload makes a variant. With events at 0 it has its usual size.
func newWorkload(variant string, events int, seed uint64) workload {
	w := workload{name: variant, seed: seed, events: 5_000_000, days: 35, shops: 10_000, goods: 200, people: 2_000_000}
	variants[variant](&w)
	if events > 0 {
		w.events = events
	}
	return w
}

func (w workload) topic() string { return fmt.Sprintf("loadtest-%s-%d-%d", w.name, w.events, w.seed) }

func (w workload) timeField() string {
	if w.visits {
		return "seen_at"
	}
	return "placed_at"
}

func (w workload) personField() string {
	if w.visits {
		return "visitor_id"
	}
	return "buyer_id"
}

// extra is a dimension of the wide variant.
type extra struct {
	name   string
	values int
}

var extras = func() (all []extra) {
	for _, values := range []int{2, 5, 30, 1000} {
		for _, letter := range "abcd" {
			all = append(all, extra{fmt.Sprintf("d%d%c", values, letter), values})
		}
	}
	return all
}()

func (w workload) cubeFile() string {
	fields := []string{w.timeField() + ": timestamp", "shop_id: string", "goods_id: string", "sku_id: string", "channel: string", w.personField() + ": string"}
	dimensions := []string{"shop: shop_id", "goods: goods_id", "sku: sku_id", "channel: channel"}
	measures := []string{"events: count(*)", "people: count(distinct " + w.personField() + ")"}
	cuboids := []string{`"rollup(shop, goods, sku), cube(channel)"`}
	var key, where string
	if !w.visits {
		fields = append(fields, "order_id: string", "quantity: int", "amount: decimal(2)", "status: string")
		measures = append(measures, "revenue: sum(amount)")
	}
	if w.keyed {
		key, where = "\n    key: [order_id]", "\n    where: status <> 'cancelled'"
	}
	if w.countOrders {
		measures = append(measures, "orders: count(distinct order_id)")
	}
	if w.wide {
		for _, e := range extras {
			fields, dimensions = append(fields, e.name+": string"), append(dimensions, e.name+": "+e.name)
		}
		cuboids = []string{ // 64 cuboids each
			`"rollup(shop, goods, sku), cube(channel, d2a, d5a, d30a)"`,
			`"shop, cube(d2b, d2c, d5b, d5c, d30b, d1000a)"`,
			`"shop, cube((d2d, d5d), d30c, d30d, d1000b, d1000c, d1000d)"`,
		}
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	return fmt.Sprintf(`tenant: shop
streams:
  %[1]s:
    topic: %[2]s
    time: %[3]s%[4]s
    fields: {%[5]s}
cubes:
  %[6]s:
    stream: %[1]s%[7]s
    dimensions: {%[8]s}
    measures: {%[9]s}
    cuboids: [%[10]s]
`, stream, w.topic(), w.timeField(), key, list(fields), cube, where, list(dimensions), list(measures), list(cuboids))
}
