package cluster

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"livecube/internal/natstest"
	"livecube/serve/subscriber"
)

const newcomersFile = `
tenant: shop
streams:
  visits: {time: at, fields: {at: timestamp, shop: string, who: string, door: string}}
lookups:
  doors: {topic: doors, key: id, fields: {id: string, side: string}}
cubes:
  traffic:
    stream: visits
    joins: {entry: {lookup: doors, using: door}}
    dimensions: {shop: shop, side: entry.side}
    measures: {newcomers: count_new(who)}
    push: {cuboids: [shop, "shop, side", "()"], windows: [last_30_days]}
`

func (s *site) follow(subject string) *subscriber.Subscriber {
	follower, err := subscriber.Follow(natstest.Connect(s.t, s.nats.URL()).Conn(), subject, subscriber.Options{})
	must(s.t, err)
	s.t.Cleanup(follower.Close)
	return follower
}

// column joins one measure of a feed's rows.
func column(follower *subscriber.Subscriber, subject, measure string) string {
	var cells []string
	for _, row := range follower.Rows(subject) {
		cells = append(cells, string(row[measure]))
	}
	return strings.Join(cells, " ")
}

func TestCountNewInAFeedHeedsAPastInAnotherSlice(t *testing.T) {
	s := newSite(t)
	s.broker.Create("visits", 3)
	s.broker.Create("doors", 1)
	now, longAgo := time.Now(), time.Now().AddDate(-1, 0, 0)
	visit := func(partition int32, at time.Time, shop, who, door string) {
		s.broker.Produce("visits", partition, fmt.Sprintf(`{"at":%d,"shop":%q,"who":%q,"door":%q}`, at.Unix(), shop, who, door))
	}
	s.broker.Produce("doors", 0, `{"id":"1","side":"north"}`, `{"id":"2","side":"north"}`)
	for _, who := range []string{"ann", "bob", "cy"} {
		visit(0, now, "a", who, "1")
		visit(0, now, "b", who, "1")
	}
	visit(1, longAgo, "a", "ann", "2")
	s.join(newcomersFile)

	expect := func(tenant, cuboid, want string) {
		t.Helper()
		subject := "livecube.changes." + tenant + ".traffic.last_30_days." + cuboid
		follower := s.follow(subject)
		s.until(subject+" to have "+want, func() bool { return column(follower, subject, "newcomers") == want })
	}
	expect("a", "shop", "2")
	expect("a", "shop:side", "2")
	expect("b", "shop", "3")
	expect("~all", "all", "2")

	visit(2, longAgo, "b", "bob", "2") // late, in a slice that has never had the shop
	expect("b", "shop", "2")
	expect("~all", "all", "1")

	s.broker.Produce("doors", 0, `{"id":"2","side":"south"}`)
	expect("a", "shop:side", "3")
}

const twoCubesFile = `
tenant: shop
streams:
  orders: {time: at, fields: {at: timestamp, shop: string, amount: int}}
cubes:
  big: {stream: orders, where: amount > 5000, dimensions: {shop: shop}, measures: {lines: count(*)}, push: {cuboids: [shop], windows: [last_2_days]}}
  sales: {stream: orders, dimensions: {shop: shop}, measures: {lines: count(*)}, push: {cuboids: [shop], windows: [last_2_days]}}
`

func TestAHeartbeatWaitsForEveryCubeOfAStream(t *testing.T) {
	s := newSite(t)
	m := s.join(twoCubesFile)
	for range cap(m.spanningSlots) { // no feed that spans slices can be asked
		m.spanningSlots <- struct{}{}
	}
	for partition, amount := range []int{9000, 1} {
		s.broker.Produce("orders", int32(partition), fmt.Sprintf(`{"at":%d,"shop":"z","amount":%d}`, time.Now().Unix(), amount))
	}
	const big, sales = "livecube.changes.z.big.last_2_days.shop", "livecube.changes.z.sales.last_2_days.shop"
	follower := s.follow(big)
	s.until("the first cube's feed", func() bool { return column(follower, big, "lines") == "1" })

	beats, err := natstest.Connect(t, s.nats.URL()).Conn().SubscribeSync("livecube.heartbeat")
	must(t, err)
	nextCoversBoth := func() bool {
		var beat subscriber.Heartbeat
		for beat.Publisher != fmt.Sprint(publisherOf("z", 3)) {
			msg, err := beats.NextMsg(40 * time.Second)
			must(t, err)
			beat = subscriber.Heartbeat{}
			must(t, json.Unmarshal(msg.Data, &beat))
		}
		return beat.Position["orders"][0] == 11 && beat.Position["orders"][1] == 11
	}
	for range 3 {
		equal(t, "a heartbeat covers what the second cube has not published", nextCoversBoth(), false)
	}
	<-m.spanningSlots
	s.until("a heartbeat to cover both", nextCoversBoth)
	follower = s.follow(sales)
	s.until("the second cube's feed", func() bool { return column(follower, sales, "lines") == "2" })
}
