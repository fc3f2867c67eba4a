package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"livecube/internal/kafkatest"
	"livecube/schemas/api"
	"livecube/serve"
)

var lookupsFile = edit(salesFile, "cubes:", `lookups:
  shops: {file: shops.csv, key: id, fields: {id: string, city: string}}
  cities: {topic: cities, key: code, fields: {code: string, region: string}}
cubes:`,
	"dimensions: {shop: shop}", `joins:
      store: {lookup: shops, using: shop}
      town: {lookup: cities, using: store.city}
    dimensions: {shop: shop, region: town.region}`)

var byRegion = api.Query{Cube: "sales", Measures: []string{"revenue"}, By: []string{"region"}}

func newSiteWithLookups(t *testing.T) *site {
	s := newSite(t)
	s.files["shops.csv"] = "id,city\na,hz\n"
	s.broker.Create("cities", 1)
	s.broker.Produce("cities", 0, `{"code":"hz","region":"east"}`)
	return s
}

// listen serves a node's routes, and returns a function that gets one.
func (m *member) listen() (get func(path string) (status int, body string)) {
	t := m.site.t
	listener, err := serve.Listen("127.0.0.1:0", false)
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	var serving errgroup.Group
	serving.Go(func() error {
		return serve.Serve(ctx, listener, m.Node, serve.Options{Limits: m.config.Engine.Limits, Log: m.log})
	})
	t.Cleanup(func() { stop(); must(t, serving.Wait()) })
	return func(path string) (int, string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+listener.Addr().String()+path, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return response.StatusCode, string(body)
	}
}

// sumOf adds up a metric's samples.
func sumOf(t *testing.T, metrics, name string) (sum float64) {
	for line := range strings.Lines(metrics) {
		series, sample, _ := strings.Cut(strings.TrimSpace(line), " ")
		if metric, _, _ := strings.Cut(series, "{"); metric == "livecube_"+name {
			n, err := strconv.ParseFloat(sample, 64)
			must(t, err)
			sum += n
		}
	}
	return sum
}

func TestStatusAndMetricsCountOnceAndShowASilentSlice(t *testing.T) {
	s := newSiteWithLookups(t)
	a, b := s.pair(lookupsFile)
	a.expect("40 11110")
	owner, other := byOwner(1, a, b)
	status := other.Status()
	orders := status.Streams["orders"]
	equal(t, "the stream", []any{orders.State, orders.Read, orders.Position}, []any{api.Running, int64(40), api.Position{0: 10, 1: 10, 2: 10, 3: 10}})
	slice := status.Cluster.Slices[1]
	equal(t, "slice 1", []any{slice.Node, slice.State, slice.Error, slice.Epoch > 0}, []any{owner.config.Node, api.Serving, "", true})
	equal(t, "what a tenant is told of the cluster", other.StatusFor(api.Grant{Tenants: []string{"a"}}).Cluster, nil)

	getOwner, getOther := owner.listen(), other.listen()
	_, first := getOwner("/metrics")
	_, second := getOther("/metrics")
	for name, want := range map[string]float64{"stream_read_total": 40, "lookup_rows": 2, "cluster_slices_owned": 3, "cluster_slices_unanswered": 0, "node_ready": 2} {
		equal(t, name, sumOf(t, first+second, name), want)
	}

	owner.conn.Close() // it stays in Kafka's group, so nobody takes its slices
	status = other.Status()
	orders = status.Streams["orders"]
	equal(t, "the stream", []any{status.Ready, orders.State, orders.CaughtUp}, []any{false, api.Partial, false})
	mentions(t, orders.Error, "1", "no node answers")
	equal(t, "slice 1", status.Cluster.Slices[1], api.SliceStatus{Slice: 1, State: api.Unanswered, Error: "no node answers for it"})
	_, second = getOther("/metrics")
	equal(t, "slices owned or unanswered", sumOf(t, second, "cluster_slices_owned")+sumOf(t, second, "cluster_slices_unanswered"), 3)
	code, _ := getOther("/readyz")
	equal(t, "the healthy node's readiness", code, http.StatusOK)
	code, why := getOwner("/readyz")
	equal(t, "the other's", code, http.StatusServiceUnavailable)
	mentions(t, why, "NATS")
	_, err := other.Rejects("", 10)
	refused(t, err, api.Unavailable)
	_, err = other.Apply(t.Context(), api.ApplyRequest{File: lookupsFile})
	refused(t, err, api.Unavailable)
}

func TestANodeIsNotReadyUntilItsSlicesAnswer(t *testing.T) {
	s := newSite(t)
	first := s.join(salesFile)
	first.expect("40 11110")
	first.leave()
	mend := s.holdUpSlice1()
	s.broker.Produce("orders", 1, sale(40, 5))
	second := s.start(salesFile)
	s.until("slice 1 to be restored", func() bool { return second.Status().Cluster.Slices[1].State == api.Starting })
	equal(t, "the stream's state", second.Status().Streams["orders"].State, api.Partial)
	s.until("readiness to wait for it", func() bool { return strings.Contains(fmt.Sprint(second.Serving()), "slice 1") })
	mend()
	s.until("readiness", func() bool { return second.Serving() == nil })
	got, err := second.answer(totals)
	must(t, err)
	equal(t, "the first answer", got, "41 11115")
}

func TestANodeSaysWhyItCannotHoldASlice(t *testing.T) {
	s := newSiteWithLookups(t)
	first, second := s.pair(lookupsFile)
	lost := first.slices()[0].index
	shops := filepath.Join(second.File().Dir, "shops.csv")
	must(t, os.Remove(shops))
	first.leave()
	s.until("the cause", func() bool { return strings.Contains(second.Status().Cluster.Slices[lost].Error, "shops.csv") })
	must(t, os.WriteFile(shops, []byte(s.files["shops.csv"]), 0o600))
	second.expect("40 11110")
}

func TestSendRejectsAndCatalogueSpanTheSlices(t *testing.T) {
	s := newSiteWithLookups(t)
	a, b := s.pair(lookupsFile)
	bad := func(partition int32, minute int, value string) *kafkatest.Record {
		return &kafkatest.Record{Partition: partition, Value: []byte(value), Timestamp: time.Date(2026, 3, 1, 10, minute, 0, 0, time.UTC)}
	}
	s.broker.Write("orders", bad(0, 1, "one"), bad(1, 4, "four"), bad(2, 2, "two"))
	s.broker.Write("cities", bad(0, 3, "three"))
	a.expect("40 11110")

	for _, region := range []string{"north", "south", "west"} {
		_, err := a.Send(t.Context(), "cities", strings.NewReader(`{"code":"hz","region":"`+region+`"}`), api.SendOptions{Wait: true})
		must(t, err)
		got, err := a.answer(byRegion)
		must(t, err)
		equal(t, "revenue by region", got, region+" 11110")
	}
	for limit, want := range map[int]string{10: "four three two one ", 2: "four three "} {
		rejects, err := b.Rejects("", limit)
		must(t, err)
		got := ""
		for _, reject := range rejects {
			got += reject.Excerpt + " "
		}
		equal(t, "rejects", got, want)
	}
	_, err := b.Rejects("refunds", 1)
	refused(t, err, api.NotFound)

	hits := func(catalogue api.Catalogue) (hits int64) {
		for _, cuboid := range catalogue.Cubes[0].Cuboids {
			hits += cuboid.Hits
		}
		return hits
	}
	before := hits(b.Catalogue(api.Everything()))
	a.expect("40 11110")
	equal(t, "hits of one query", hits(b.Catalogue(api.Everything()))-before, 1)

	equal(t, "the streams of a lookup's replay", b.replay("cities", "earliest", false).Streams, []string{})
	got, err := b.answer(byRegion)
	must(t, err)
	equal(t, "revenue by region", got, "west 11110")
	refused(t, a.Backup(t.Context(), t.TempDir()), api.Conflict, "JetStream")
}

func TestResumeAcceptsAGapInAnySliceAndEveryFront(t *testing.T) {
	s := newSiteWithLookups(t)
	a, b := s.pair(lookupsFile)
	refused(t, a.Resume(t.Context(), "orders"), api.Conflict, "no gap")
	refused(t, a.Resume(t.Context(), "refunds"), api.NotFound)
	mend := s.holdUpSlice1()
	s.broker.Produce("orders", 1, sale(40, 5), sale(41, 7))
	s.broker.DeleteRecords("orders", 1, 11)
	mend()
	s.until("the gap", func() bool { return a.Status().Streams["orders"].Gap })
	equal(t, "state", b.Status().Streams["orders"].State, api.Stopped)
	mentions(t, b.Status().Streams["orders"].Error, "slice 1")
	_, other := byOwner(1, a, b)
	must(t, other.Resume(t.Context(), "orders"))
	a.expect("41 11117")

	s.broker.Recreate("cities", 1)
	s.until("the lookup's gap", func() bool {
		stopped := a.HasGap("cities") && b.HasGap("cities")
		for _, slice := range append(a.slices(), b.slices()...) {
			stopped = stopped && slice.engine.HasGap("cities")
		}
		return stopped
	})
	must(t, a.Resume(t.Context(), "cities"))
	s.until("the other node to be ready", func() bool { return b.Status().Ready })
}

func TestSavedViewsAreSharedWithinTheirLimits(t *testing.T) {
	s := newSite(t)
	nodes := []*member{s.start(salesFile), s.start(salesFile)}
	all, tenant := api.Everything(), api.Everything()
	tenant.Tenants = []string{"a"}
	var saving errgroup.Group
	saving.SetLimit(2)
	for i := range 100 { // as many, and as long, as they may be
		saving.Go(func() error {
			return nodes[i%2].SaveView(api.View{Name: fmt.Sprintf("%03d", i) + strings.Repeat("店", 97), Address: "#/" + strings.Repeat("&", 8190)}, all)
		})
	}
	must(t, saving.Wait())
	refused(t, nodes[0].SaveView(api.View{Name: "more", Address: "#/"}, all), api.Conflict, "100 saved views")

	mine := api.View{Name: "mine", Address: "#/explore"}
	must(t, nodes[0].SaveView(mine, tenant))
	views, err := nodes[1].Views(tenant)
	must(t, err)
	equal(t, "a tenant's views", views, []api.View{mine})
	refused(t, nodes[1].DeleteView("mine", all), api.NotFound)
	must(t, nodes[1].DeleteView("mine", tenant))
	views, err = nodes[0].Views(tenant)
	must(t, err)
	equal(t, "a tenant's views", views, []api.View{})
}
