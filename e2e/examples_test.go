package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"livecube/internal/kafkatest"
	"livecube/internal/testenv"
)

const exampleCube = `
tenant: shop
streams:
  orders: {time: at, key: id, fields: {at: timestamp, id: int, shop: string, goods: string, amount: decimal(2)}}
cubes:
  sales:
    stream: orders
    dimensions: {shop: shop, goods: goods}
    measures: {revenue: sum(amount)}
    push: {cuboids: ["shop, goods"], windows: [today]}
feeds:
  hourly: {per: shop, query: {cube: sales, window: today, grain: hour}}
`

const (
	exampleFeed  = "livecube.changes.a%2Eb.sales.today.shop:goods"
	exampleClock = "2026-03-01 12:00"
	// beforeRefresh is a deadline that the examples' request of once a minute cannot help them to meet.
	beforeRefresh = 45 * time.Second
)

// audience is the three examples, following one subject. Each gives the rows that it shows now.
type audience struct {
	t     *testing.T
	shown map[string]func() []map[string]string
}

// serveExamplePage bundles the browser example, and returns its site.
func serveExamplePage(sh *shell) string {
	source := must(filepath.Abs("../examples/browser"))(sh.t)
	esbuild := filepath.Join(source, "node_modules/.bin/esbuild")
	if _, err := os.Stat(esbuild); err != nil {
		testenv.Missing(sh.t, "run npm install in examples/browser")
	}
	sh.running(esbuild).ok(filepath.Join(source, "page.js"), "--bundle", "--outfile=site/bundle.js")
	sh.write("site/index.html", string(must(os.ReadFile(filepath.Join(source, "index.html")))(sh.t)))
	site := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(sh.dir, "site"))))
	sh.t.Cleanup(site.Close)
	return site.URL
}

func startExamples(sh *shell, natsURL, subject, page string) *audience {
	t := sh.t
	examples := must(filepath.Abs("../examples"))(t)
	python := testenv.Python(t, "nats")
	sh.running("go").with("CGO_ENABLED=0").ok("-C", examples, "build", "-o", filepath.Join(sh.dir, "follow"), "./go")
	a := &audience{t: t, shown: map[string]func() []map[string]string{}}
	for name, p := range map[string]*process{
		"Go":     sh.running(filepath.Join(sh.dir, "follow")).start(natsURL, subject),
		"Python": sh.running(python).start(filepath.Join(examples, "python/follow.py"), natsURL, subject),
	} {
		a.shown[name] = func() (rows []map[string]string) {
			lines := strings.Split("[]\n"+p.stdout.String(), "\n")
			for i, r := range decode[[]map[string]json.RawMessage](t, lines[len(lines)-2]) {
				rows = append(rows, map[string]string{})
				for column, text := range r {
					rows[i][column] = strings.Trim(string(text), `"`)
				}
			}
			return rows
		}
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("%s: %s", name, &p.stderr)
			}
		})
	}
	tab := openTab(t, page+"&subject="+subject)
	a.shown["the browser"] = func() []map[string]string {
		return decode[[]map[string]string](t, tab.evaluate(`JSON.stringify([...document.querySelectorAll('tr:has(td)')].map((row) =>
			Object.fromEntries([...row.cells].map((cell, i) => [document.querySelectorAll('th')[i].textContent, cell.textContent]))))`))
	}
	return a
}

// shows waits until every example has exactly these revenues, by the values of a column.
func (a *audience) shows(when string, within time.Duration, column string, want map[string]string) {
	a.t.Helper()
	deadline := time.Now().Add(within)
	for name, shown := range a.shown {
		for ; ; time.Sleep(20 * time.Millisecond) {
			rows, got := shown(), map[string]string{}
			for _, r := range rows {
				got[r[column]] = r["revenue"]
			}
			if len(rows) == len(want) && maps.Equal(got, want) {
				break
			} else if time.Now().After(deadline) {
				a.t.Fatalf("%s, %s shows\n%v\nwant\n%v", when, name, rows, want)
			}
		}
	}
}

// Each step leaves the examples one way only to learn the truth, so that each rule is needed.
func TestExamplesFollowEveryRule(t *testing.T) {
	sh := newShell(t)
	site := serveExamplePage(sh)
	bus := runNATSServer(t, &natsserver.Options{MaxPayload: 1 << 10, Websocket: plainWebSocket})
	examples := startExamples(sh, bus.ClientURL(), exampleFeed, site+"#server="+bus.WebsocketURL())
	relay := newRelay(t, bus.ClientURL())
	sh.write("cube.yaml", exampleCube)
	args := []string{"-c", "cube.yaml", "--nats", bus.ClientURL(), "--nats-prefix", relayedPrefix, "--clock", exampleClock}

	// Every order is for goods of its own, so the feed's rows are just the orders.
	want, goodsOf, sales := map[string]string{}, map[int]string{}, 0
	sell := func(ids ...int) {
		t.Helper()
		text := "at,id,shop,goods,amount\n"
		for _, id := range ids {
			sales++
			delete(want, goodsOf[id])
			goodsOf[id] = fmt.Sprint("g", sales)
			want[goodsOf[id]] = fmt.Sprintf("9007199254740%03d.10", sales) // which no float holds
			text += fmt.Sprintf("%s,%d,a.b,%s,%s\n", exampleClock, id, goodsOf[id], want[goodsOf[id]])
		}
		sh.piping(text).ok("send", "orders", "-")
		last := `"` + goodsOf[ids[len(ids)-1]] + `"`
		relay.await("the change", func() bool { return !relay.change.More && bytes.Contains(relay.changes, []byte(last)) })
	}
	many := make([]int, 40) // enough for several parts
	for i := range many {
		many[i] = i
	}
	converge := func(when string) {
		t.Helper()
		examples.shows(when, beforeRefresh, "goods", want)
	}
	// skipBeat has a heartbeat go missing.
	skipBeat := func(f faults) {
		_, before := relay.latest()
		relay.await("a heartbeat", func() bool { return relay.beat.Stamp != before })
		relay.set(f)
	}
	lose := faults{noHeartbeats: true, noChanges: true, refuseSnapshots: true}
	silent := faults{noHeartbeats: true}

	relay.set(lose)
	s := sh.serve(args...)
	sell(many...)
	relay.set(silent)
	converge("once a refused snapshot is asked for again")

	relay.set(faults{noHeartbeats: true, refuseSnapshots: true})
	sell(many...)
	converge("after a change in several parts, with removals")

	relay.set(faults{noHeartbeats: true, holdSnapshots: true})
	relay.forge("livecube.heartbeat", `{"publisher":"9","epoch":%d,"seq":1}`, int64(1)<<50)
	relay.await("three requests", func() bool { return len(relay.askers) == 3 })
	sell(1)
	relay.set(faults{noHeartbeats: true, refuseSnapshots: true})
	converge("after a change overtook the snapshot, and another publisher had a greater epoch")

	relay.set(lose)
	sell(2)
	relay.set(silent)
	sell(3)
	converge("after a gap in seq")

	relay.set(faults{noHeartbeats: true, noPart: 1})
	sell(many...)
	converge("after a gap in part")

	relay.set(lose)
	sell(4)
	skipBeat(faults{})
	converge("after the first heartbeat of a publisher")

	relay.set(lose)
	sell(5)
	skipBeat(faults{})
	converge("after a gap in heartbeats")

	relay.set(lose)
	s.kill()
	s = sh.serve(args...)
	sell(6)
	relay.set(faults{})
	converge("after a heartbeat of a new epoch")

	old, _ := relay.latest()
	relay.set(lose)
	s.stop()
	relay.rename("1")
	sh.serve(args...)
	sell(7)
	relay.set(silent)
	sell(8)
	converge("after the feed moved to another publisher")

	relay.set(faults{noHeartbeats: true, refuseSnapshots: true})
	relay.forge(exampleFeed, `{"publisher":"0","epoch":%d,"seq":%d,"group_id":"shop:goods","reset":true,"part":0,"more":false,"rows":[],"removed":[]}`,
		old.Epoch, old.Seq+1000)
	sell(9)
	converge("after the former publisher woke")

	relay.set(lose)
	sell(10)
	relay.set(silent)
	for _, client := range must(bus.Connz(nil))(t).Conns {
		if client.Name == "" {
			_ = bus.DisconnectClientByID(client.Cid) // fails only if it has gone
		}
	}
	converge("after a reconnect")

	if testenv.Strict() {
		relay.set(lose)
		sell(11)
		relay.set(silent)
		examples.shows("after a minute", patience, "goods", want)
	}
}

func TestExamplesFollowANamedFeedWithTokens(t *testing.T) {
	sh := newShell(t)
	site := serveExamplePage(sh)
	sh.write("cube.yaml", exampleCube)
	sh.write("secret", strings.Repeat("s", 32))
	sh.setenv("LIVECUBE_AUTH_SECRET_FILE=secret")
	token := func(args ...string) string { return strings.TrimSpace(sh.ok(append([]string{"token"}, args...)...)) }
	sh.setenv("LIVECUBE_TOKEN=" + token("--role", "admin"))
	s := sh.launch("serve", "-c", "cube.yaml", "--clock", exampleClock, "--nats-websocket-listen", "127.0.0.1:0", "--allow-origin", site)
	send := func(rows string) { sh.piping("at,id,shop,goods,amount\n"+rows).ok("send", "orders", "-") }

	send("2026-03-01 09:10,1,42,tea,1.50\n2026-03-01 10:10,2,42,tea,2\n2026-03-01 10:20,3,42,mug,4\n2026-03-01 10:20,4,43,mug,8\n")
	examples := startExamples(sh, strings.Replace(s.nats, "//", "//"+token("--role", "reader")+"@", 1), "livecube.feeds.hourly.42",
		site+"#server="+s.await(`WS +(\S+)\n`)+"&token="+token("--tenant", "42"))
	examples.shows("at first", patience, "time", map[string]string{"2026-03-01T09:00:00Z": "1.50", "2026-03-01T10:00:00Z": "6.00"})
	send("2026-03-01 11:10,1,42,tea,16\n")
	examples.shows("after an order moved", patience, "time", map[string]string{"2026-03-01T10:00:00Z": "6.00", "2026-03-01T11:00:00Z": "16.00"})
}

func TestExamplesFollowAFeedFromNodeToNode(t *testing.T) {
	sh := newShell(t)
	site := serveExamplePage(sh)
	bus := runNATSServer(t, &natsserver.Options{JetStream: true, StoreDir: t.TempDir(), Websocket: plainWebSocket})
	broker := kafkatest.NewFake(t)
	broker.Create("orders", 2)
	sh.write("cube.yaml", exampleCube)
	join := func(data string) *server {
		return sh.launch("serve", "-c", "cube.yaml", "--data", data, "--clock", exampleClock,
			"--cluster", "c", "--slices", "2", "--kafka", broker.Addrs[0], "--nats", bus.ClientURL())
	}
	sell := func(id int, goods string) {
		broker.Produce("orders", int32(id%2), fmt.Sprintf(`{"at":%q,"id":%d,"shop":"a.b","goods":%q,"amount":%[2]d}`, exampleClock, id, goods))
	}

	first := join("first")
	examples := startExamples(sh, bus.ClientURL(), exampleFeed, site+"#server="+bus.WebsocketURL())
	sell(1, "tea")
	sell(2, "mug")
	examples.shows("on the first node", patience, "goods", map[string]string{"tea": "1.00", "mug": "2.00"})
	join("second")
	sell(2, "pot")
	first.stop()
	sell(4, "tea")
	examples.shows("on the second", patience, "goods", map[string]string{"tea": "5.00", "pot": "2.00"})
}

var plainWebSocket = natsserver.WebsocketOpts{Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, NoTLS: true}

// runNATSServer runs a NATS server on a free port of loopback until the test ends.
func runNATSServer(t *testing.T, options *natsserver.Options) *natsserver.Server {
	t.Helper()
	options.Host, options.Port, options.NoSigs, options.NoLog = "127.0.0.1", cmp.Or(options.Port, natsserver.RANDOM_PORT), true, true
	bus := must(natsserver.NewServer(options))(t)
	bus.Start()
	t.Cleanup(bus.Shutdown)
	if !bus.ReadyForConnections(patience) {
		t.Fatal("the NATS server has not started")
	}
	return bus
}
