package demo

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"livecube/schemas/calendar"
)

// Market invents shoppers' sessions. One goroutine uses it at a time.
type Market struct {
	random         *rand.Rand
	shops          []shop
	shoppers       map[string]int // how many each head office has had
	placed         int            // orders so far
	open           []order        // recent orders that may yet be cancelled or refunded
	orders, visits bytes.Buffer
}

type shop struct {
	number         int
	id, headOffice string
	zone           *time.Location
}

type order struct {
	number, goods, size, quantity int
	shop, channel, buyer          string
	placedAt                      time.Time
	cents                         int
}

var (
	goods = []struct {
		name  string
		cents int
	}{
		{"西湖龙井 Dragon Well", 2880}, {"Stoneware mug", 1450}, {"铁观音 Iron Goddess", 2190}, {"Glass teapot", 4200},
		{"House coffee beans", 1640}, {"Gooseneck kettle", 6900}, {"茉莉花茶", 1280}, {"Butter shortbread", 560},
		{"Burr grinder", 8450}, {"紫砂壶", 9800}, {"Uji matcha", 2480}, {"Travel flask", 3150},
		{"Wildflower honey", 780}, {"中秋礼盒", 5400}, {"Masala chai", 990},
	}
	sizes    = []string{"S", "M", "L"}
	channels = []string{"app", "web", "store", "social", "partner"}
	// byHour and byWeekday are how busy a shop is by its own clock, in percent of its peak.
	byHour    = [24]float64{20, 10, 6, 4, 4, 8, 18, 35, 55, 70, 80, 88, 92, 80, 70, 66, 70, 80, 92, 100, 100, 85, 60, 35}
	byWeekday = [7]float64{time.Sunday: 94, time.Monday: 66, time.Tuesday: 62, time.Wednesday: 66, time.Thursday: 70, time.Friday: 82, time.Saturday: 100}
)

const openOrders = 200

// NewMarket returns a market whose events follow from the seed and the times it is given.
func NewMarket(seed uint64) (*Market, error) {
	rows, err := csv.NewReader(bytes.NewReader(shopsFile)).ReadAll()
	if err != nil {
		return nil, err
	}
	m := &Market{random: rand.New(rand.NewPCG(seed, 0)), shoppers: map[string]int{}}
	for _, row := range rows[1:] {
		zone, err := calendar.LoadZone(row[len(row)-1])
		if err != nil {
			return nil, err
		}
		m.shops = append(m.shops, shop{number: len(m.shops), id: row[0], headOffice: row[2], zone: zone})
	}
	return m, nil
}

// NumberAfter starts the orders' numbers past n, so that they replace none of an earlier market's.
func (m *Market) NumberAfter(n int) { m.placed = n }

// session is one shopper looking at a few goods, and perhaps putting the last in the cart and buying it.
func (m *Market) session(s shop, at time.Time) {
	shopper := m.shopper(s)
	channel := m.favouring(len(channels))
	var item int
	act := func(action string) {
		fmt.Fprintf(&m.visits, `{"seen_at":%q,"shop_id":%q,"goods_id":%q,"channel":%q,"visitor_id":%q,"action":%q}`+"\n",
			stamp(at), s.id, goods[item].name, channels[channel], shopper, action)
	}
	for range 1 + m.favouring(4) {
		item = m.favouring(len(goods))
		if m.chance(0.3) { // each shop has its own favourites
			item = (item + s.number) % len(goods)
		}
		act("view")
	}
	if !m.chance(0.52 - 0.05*float64(channel)) {
		return
	}
	if act("cart"); !m.chance(0.6) {
		return
	}
	act("buy")
	m.place(order{goods: item, shop: s.id, channel: channels[channel], buyer: shopper, placedAt: at})
	if m.chance(0.08) {
		m.regret()
	}
}

// shopper is a newcomer, or someone who knows one of the head office's shops, the first comers most often.
func (m *Market) shopper(s shop) string {
	number := m.shoppers[s.headOffice]
	if number < 100 || m.chance(0.2) {
		m.shoppers[s.headOffice]++
	} else {
		number = m.favouring(number)
	}
	return fmt.Sprintf("%c%d", s.headOffice[0], number)
}

func (m *Market) place(o order) {
	m.placed++
	o.number, o.size, o.quantity = m.placed, m.random.IntN(len(sizes)), 1+m.favouring(4)
	o.cents = goods[o.goods].cents * (4 + o.size) / 4 * o.quantity
	m.write(o, 1, "paid", 0)
	m.open = append(m.open[max(0, len(m.open)-openOrders):], o)
}

// regret cancels or refunds one of the recent orders.
func (m *Market) regret() {
	if len(m.open) == 0 {
		return
	}
	i := m.random.IntN(len(m.open))
	o := m.open[i]
	m.open = append(m.open[:i], m.open[i+1:]...)
	if m.chance(0.5) {
		m.write(o, 2, "cancelled", 0)
	} else {
		m.write(o, 2, "refunded", o.cents/o.quantity)
	}
}

func (m *Market) write(o order, version int, status string, refundCents int) {
	name := goods[o.goods].name
	fmt.Fprintf(&m.orders, `{"placed_at":%q,"order_id":"o%d","version":%d,"shop_id":%q,"goods_id":%q,"sku_id":"%s (%s)",`+
		`"channel":%q,"buyer_id":%q,"status":%q,"quantity":%d,"amount":%s,"refund":%s}`+"\n",
		stamp(o.placedAt), o.number, version, o.shop, name, name, sizes[o.size],
		o.channel, o.buyer, status, o.quantity, dollars(o.cents), dollars(refundCents))
}

// someShop picks a shop, the larger ones more often.
func (m *Market) someShop() shop { return m.shops[m.favouring(len(m.shops))] }

// busyShop also favours those where it is daytime.
func (m *Market) busyShop(at time.Time) shop {
	for {
		if s := m.someShop(); m.chance(s.demand(at)) {
			return s
		}
	}
}

// demand is how busy a shop is, from 0 to 1. Some days are better than others for no reason.
func (s shop) demand(at time.Time) float64 {
	local := at.In(s.zone)
	luck := 0.93 + 0.07*math.Sin(float64(local.YearDay()*(local.YearDay()+s.number)))
	return byHour[local.Hour()] / 100 * byWeekday[local.Weekday()] / 100 * luck
}

// favouring picks a number below n, small ones more often.
func (m *Market) favouring(n int) int {
	x := m.random.Float64()
	return int(x * x * float64(n))
}

func (m *Market) chance(p float64) bool { return m.random.Float64() < p }

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func dollars(cents int) string { return fmt.Sprintf("%d.%02d", cents/100, cents%100) }
