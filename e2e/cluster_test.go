package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"livecube/internal/client"
	"livecube/schemas/api"
)

// checkEverywhere waits for the book's end, and then holds every node's answers to it.
func (f *fleet) checkEverywhere(b *book) {
	f.t.Helper()
	f.awaitEverywhere("at the end", b.atEnd)
	for _, n := range f.nodes {
		for _, stream := range bookStreams {
			for _, dimension := range []string{"shop", "office"} {
				got := n.query(api.Query{Cube: stream, By: []string{dimension}})
				succeed(f.t, b.check(got, stream, dimension))
				if !reaches(got.Position[stream], b.end()) {
					f.t.Fatalf("%s is at %v, behind its status", stream, got.Position[stream])
				}
			}
		}
	}
}

// Four slices share six partitions and three nodes, both unevenly.
func TestClusterPushesAndGuardsAsOneServer(t *testing.T) {
	f, b := openBook(newShell(t), 4)
	f.startThree()
	all, auditor := f.followAll(), f.audit(b)
	watch := f.at(1).start("watch", "records", "--by", "office", "--measures", "buyers", "--format", "json")
	for range 100 {
		succeed(t, b.produce(t.Context(), 20))
		time.Sleep(20 * time.Millisecond) // so that heartbeats come while it flows
	}
	f.checkEverywhere(b)
	eventually(t, func() error { return errors.Join(b.converged(all), auditor.allPromised(f.slices)) })
	for office, want := range totalsBy("office", b.counted("records", b.end())) {
		watch.await(fmt.Sprintf(`\{"office":"%s","buyers":%s\}`, office, want["buyers"]))
	}

	// A subscriber that comes late has only the snapshot.
	for subject, want := range b.feeds(b.end(), bookStreams...) {
		late := f.follow(subject)
		eventually(t, func() error { return pushedRows(late.Rows(subject)).differs([]row{want}, false) })
	}

	conn := f.connect()
	inbox := must(conn.SubscribeSync(conn.NewInbox()))(t)
	askOverNATS := func(token, query string) (answer string) {
		eventually(t, func() error {
			succeed(t, conn.PublishRequest("livecube.query."+token, inbox.Subject, []byte(query)))
			if answer = string(must(inbox.NextMsg(patience))(t).Data); strings.Contains(answer, `"status":503`) {
				return errors.New(answer)
			}
			return nil
		})
		return answer
	}
	for _, shop := range bookShops { // a second reply would be taken for the next shop's
		succeed(t, b.check(decode[reply](t, askOverNATS(tokenOf(shop), `{"cube": "spread", "by": ["shop"]}`)), "spread", "shop", shop))
	}
	succeed(t, b.check(decode[reply](t, askOverNATS("~all", `{"cube": "records", "by": ["office"]}`)), "records", "office"))
	contains(t, askOverNATS("s0", `{"cube": "records", "filter": {"shop": ["s1"]}}`), `"status":403`)
	if extra, err := inbox.NextMsg(300 * time.Millisecond); err == nil {
		t.Errorf("a second reply came: %s", extra.Data)
	}

	// A token's limits must reach the slices of other nodes, which know nothing of tokens.
	f.write("secret", strings.Repeat("s", 32))
	f.setenv("LIVECUBE_AUTH_SECRET_FILE=secret")
	token := func(args ...string) string { return strings.TrimSpace(f.ok(append([]string{"token"}, args...)...)) }
	guarded := f.join()
	guarded.client = must(client.New(guarded.url, token("--role", "admin")))(t)
	f.awaitSpread()
	merchant, manager := token("--tenant", "roams", "--tenant", "s1", "--rows"), token("--filter", "office=north")
	ask := func(token string, args ...string) reply {
		return decode[reply](t, f.ok(append(args, "--format", "json", "--token", token)...))
	}
	succeed(t, b.check(ask(merchant, "query", "records", "--by", "shop"), "records", "shop", "roams", "s1"))
	succeed(t, b.check(ask(manager, "sql", "select office, n, cents, buyers, top from spread group by office"), "spread", "office", "north"))
	succeed(t, b.check(ask(merchant, "sql", `select shop, count(*) as n, sum(cents + 0) as cents, count(distinct buyer + 0) as buyers, max(cents) as top
		from whole group by shop`), "whole", "shop", "roams", "s1"))
	f.start("query", "records").expect(1, "--token")
	f.start("query", "records", "--filter", "shop=s2", "--token", merchant).expect(1, "confined")
}

func TestClusterIsOperatedFromAnyNode(t *testing.T) {
	f, b := openBook(newShell(t), 3)
	succeed(t, b.produce(t.Context(), 1000))
	f.startThree()
	all := f.followAll()
	f.checkEverywhere(b)
	var status string
	eventually(t, func() error { // a status does without a slice that is slow
		if status = f.at(0).ok("status"); !strings.Contains(status, "Ready.") {
			return errors.New(status)
		}
		return nil
	})
	contains(t, strings.Join(strings.Fields(status), " "), "records running 0 1000 0", "whole running 0 1000 0", "spread running 0 1000 0")

	// A new measure is built from the stored rows, on every node, by the time that apply returns.
	f.write("more.yaml", strings.ReplaceAll(b.file, "office: store.office}", "office: store.office, big: cents >= 500000}"))
	contains(t, f.at(1).ok("apply", "-c", "more.yaml", "--dry-run"), "rebuild from stored rows")
	f.at(2).start("query", "spread", "--by", "big").expect(1, "big")
	contains(t, f.at(1).ok("apply", "-c", "more.yaml"), "live")
	checkBig := func() {
		t.Helper()
		big := slices.DeleteFunc(b.counted("spread", b.end()), func(s sale) bool { return s.cents < 500_000 })
		for _, n := range f.nodes {
			succeed(t, n.query(api.Query{Cube: "spread", Where: "big"}).differs([]row{totalsBy("", big)[""]}, false))
		}
	}
	checkBig()
	f.write("other.yaml", strings.ReplaceAll(b.file, "whole", "other"))
	f.at(0).start("apply", "-c", "other.yaml").expect(1, "--force")

	middle := b.end()
	succeed(t, b.produce(t.Context(), 500))
	f.checkEverywhere(b)
	eventually(t, func() error { return b.converged(all) })
	var from []string
	var since []sale
	for partition, offset := range middle {
		from, since = append(from, fmt.Sprintf("%d=%d", partition, offset)), append(since, b.sales[partition][offset:]...)
	}
	f.at(2).ok("replay", "spread", "--from", strings.Join(from, ","))
	f.checkEverywhere(b)
	f.at(0).ok("replay", "records", "--from", strings.Join(from, ","), "--fresh")
	want := []row{totalsBy("", since)[""]}
	for _, n := range f.nodes {
		succeed(t, n.query(api.Query{Cube: "records"}).differs(want, false))
	}
	eventually(t, func() error {
		return pushedRows(all.changes.Rows("livecube.changes.~all.records.this_month.all")).differs(want, false)
	})
	f.at(1).ok("replay", "records", "--from", "earliest")
	f.checkEverywhere(b)
	eventually(t, func() error { return b.converged(all) })

	// A node that starts with the old file runs the cluster's definitions.
	leaver := f.node(0)
	f.forget(leaver)
	leaver.stop()
	f.join()
	f.awaitSpread()
	checkBig()
	f.checkEverywhere(b)
}

func TestClusterTakesEventsAndServesTheDashboard(t *testing.T) {
	f := newFleet(newMarket(t), 3, serveMarket...)
	f.write("market.yaml", strings.NewReplacer(
		"  orders:\n", "  orders:\n    topic: "+f.broker.Topic(3)+"\n", "  visits:\n", "  visits:\n    topic: "+f.broker.Topic(2)+"\n").Replace(marketFile))
	f.startThree()

	// When send returns, every node counts what it sent.
	f.at(0).trade()
	for i := range f.nodes {
		f.at(i).prints("revenue,buyers\n135.30,3\n", "query", "sales", "--window", "today", "--format", "csv")
	}

	const view = `{"name":"By goods","address":"#/explore?cube=sales"}`
	call := func(node int, method, path, body string, want int) string {
		t.Helper()
		status, text := f.node(node).request(method, path, body)
		if status != want {
			t.Fatalf("%s %s: %d %s", method, path, status, text)
		}
		return text
	}
	call(0, http.MethodPut, "/v1/views", view, http.StatusNoContent)
	contains(t, call(1, http.MethodGet, "/v1/views", "", http.StatusOK), view)
	call(2, http.MethodDelete, "/v1/views?name=By+goods", "", http.StatusNoContent)
	contains(t, call(0, http.MethodGet, "/v1/views", "", http.StatusOK), `"views":[]`)

	p := openTab(t, f.node(1).url)
	p.shows(tileFigures, "$135.30", "3", "5", "60.00%")
	f.at(2).sell("s2", "pot", "200")
	p.shows(tileFigures, "$335.30", "4", "5", "80.00%")
	p.shows("[data-dimension=goods] bdi", "pot", "mug", "tea", markupGoods)
}

func TestClusterMistakes(t *testing.T) {
	f, _ := openBook(newShell(t), 2)
	serve := func(args ...string) *process {
		return f.start(append([]string{"serve", "-c", "cube.yaml"}, args...)...)
	}
	serve("--slices", "2").expect(2, "need --cluster")
	serve("--cluster", "c", "--slices", "2", "--nats", f.bus.ClientURL()).expect(2, "--kafka")
	serve("--cluster", "c", "--slices", "2", "--kafka", f.broker.Addrs[0]).expect(2, "--nats")
	for _, count := range []string{"0", "-1", "65"} {
		f.start(f.serveArgs("--slices", count)...).expect(2, "--slices, from 1 to 64")
	}
	f.start(f.serveArgs("--cluster", "a.b")...).expect(2, `"a.b"`, "letters")
	f.start(f.serveArgs("--nats-replicas", "3")...).expect(1, "replicas")
	f.start(f.serveArgs("--nats", runNATSServer(t, &natsserver.Options{}).ClientURL())...).expect(1, "JetStream")

	first := f.join()
	f.start(f.serveArgs("--slices", "3")...).expect(1, "has 2 slices", "not 3")
	f.start(f.serveArgs("--data", first.data)...).expect(1, "its own --data")
	f.awaitSpread()
	f.start("backup", "copy").expect(1, "JetStream")
}
