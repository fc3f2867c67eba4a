package serve_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"livecube/schemas/api"
	"livecube/serve/access"
)

// visitor is a connection whose permissions are tried.
type visitor struct {
	*nats.Conn
	w *world
}

func (w *world) dialNATS(url string, options ...nats.Option) (visitor, error) {
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	conn, err := nats.Connect(url, append([]nats.Option{nats.NoReconnect(), nats.Timeout(time.Minute), quiet}, options...)...)
	if err == nil {
		w.Cleanup(conn.Close)
	}
	return visitor{conn, w}, err
}

func (w *world) visit(g api.Grant) visitor {
	if g.ID == "" {
		g.ID = rand.Text()
	}
	return get(w.dialNATS(w.publisher.URL(), nats.Token(sign(g)), nats.CustomInboxPrefix("_INBOX_"+g.ID)))
}

// permitted reports whether the server took what was last sent.
func (v visitor) permitted(subject string, err error) bool {
	v.w.must(errors.Join(err, v.Flush()))
	return v.LastError() == nil || !strings.Contains(v.LastError().Error(), `"`+subject+`"`)
}

func (v visitor) mayRead(subject string) bool {
	_, err := v.SubscribeSync(subject)
	return v.permitted(subject, err)
}

func (v visitor) mayPublish(subject string) bool {
	return v.permitted(subject, v.Publish(subject, nil))
}

func (v visitor) ask(subject, body string) string {
	v.w.Helper()
	reply, err := v.Request(subject, []byte(body), time.Minute)
	v.w.must(err)
	return string(reply.Data)
}

// subjects says who may subscribe, and who may publish, by initials: merchant, office, clerk, analyst.
var subjects = []struct{ subject, read, publish string }{
	{"livecube.heartbeat", "moca", ""},
	{"livecube.changes.42.sales.today.shop", "ma", ""},
	{"livecube.changes.42.>", "ma", ""},
	{"livecube.changes.rival.sales.today.shop", "a", ""},
	{"livecube.changes.~null.sales.today.shop", "a", ""},
	{"livecube.changes.~all.sales.today.region", "a", ""},
	{"livecube.changes.*.sales.today.shop", "a", ""},
	{"livecube.changes.>", "a", ""},
	{"livecube.*.42.>", "a", ""},
	{"livecube.>", "a", ""},
	{"livecube.feeds.by_region.east", "oa", ""},
	{"livecube.feeds.by_region.rivalland", "a", ""},
	{"livecube.feeds.by_region.42", "a", ""},
	{"livecube.feeds.by_region.*", "a", ""},
	{"livecube.feeds.by_shop.42", "ma", ""},
	{"livecube.feeds.by_shop.east", "a", ""},
	{"livecube.snapshot.changes.42.sales.today.shop", "a", "ma"},
	{"livecube.snapshot.changes.rival.sales.today.shop", "a", "a"},
	{"livecube.snapshot.changes.~all.sales.today.region", "a", "a"},
	{"livecube.snapshot.feeds.by_region.east", "a", "oa"},
	{"livecube.snapshot.feeds.by_region.rivalland", "a", "a"},
	{"livecube.query.42", "a", "mca"},
	{"livecube.query.rival", "a", "a"},
	{"livecube.query.~all", "a", "a"},
	{"_INBOX.>", "a", ""},
	{"_INBOX.abc", "a", ""},
	{"_INBOX_other.>", "", ""},
	{"_INBOX_other.abc", "", ""},
	{"*.>", "", ""},
	{"*.*", "", ""},
	{">", "", ""},
	{"$SYS.REQ.SERVER.PING.CONNZ", "", ""},
}

func TestEverySubjectIsKeptToItsTokens(t *testing.T) {
	w := newGuardedWorld(t, nil)
	for name, token := range badTokens() {
		if _, err := w.dialNATS(w.publisher.URL(), nats.Token(token)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	_, err := w.dialNATS(w.publisher.URL(), nats.Token(sign(writer)))
	w.equal(errors.Is(err, nats.ErrAuthorization), true)

	for i, initial := range "moca" {
		reader, publisher := w.visit(callers[i]), w.visit(callers[i])
		for _, s := range subjects {
			if got := reader.mayRead(s.subject); got != strings.ContainsRune(s.read, initial) {
				t.Errorf("%c may subscribe to %s: %t", initial, s.subject, got)
			}
			if !strings.ContainsAny(s.subject, "*>") && publisher.mayPublish(s.subject) != strings.ContainsRune(s.publish, initial) {
				t.Errorf("%c is wrongly allowed or refused to publish on %s", initial, s.subject)
			}
		}
	}

	for subject, g := range map[string]api.Grant{
		"livecube.changes.42.sales.today.shop": {Tenants: []string{"42"}, Filters: map[string][]string{"channel": {"1"}}},
		"livecube.changes.42.carts.today.shop": {Tenants: []string{"42"}, Cubes: []string{"sales", ">", "*"}},
		"livecube.feeds.by_shop.42":            {Tenants: []string{"42"}, Cubes: []string{"sales"}},
		"livecube.feeds.by_region.east":        {Filters: map[string][]string{"region": {"east"}, "channel": {"1"}}},
		"livecube.changes.rival.>":             {Tenants: []string{"*", ">", "rival.>"}},
		"livecube.changes.~all.>":              {Tenants: []string{"~all"}},
		"livecube.changes.7.>":                 {Tenants: []string{}},
		"_INBOX_other.a.>":                     {Tenants: []string{"42"}, ID: "other.a"},
	} {
		if w.visit(g).mayRead(subject) {
			t.Errorf("%+v may subscribe to %s", g, subject)
		}
	}
}

func TestNATSQueriesObeyTheToken(t *testing.T) {
	w := newGuardedWorld(t, nil)
	w.sendRivals()
	for _, caller := range []int{0, 2} {
		v := w.visit(callers[caller])
		for _, q := range questions {
			got := v.ask("livecube.query.42", q.body)
			status := 200
			for _, refusal := range []int{400, 403, 404} {
				if strings.Contains(got, fmt.Sprintf(`"status":%d`, refusal)) {
					status = refusal
				}
			}
			if status != q.want[caller] || strings.Contains(got, "rival") || strings.Contains(got, "7777") || caller == 2 && strings.Contains(got, "2.50") {
				t.Errorf("%+v: %s: got %s", callers[caller], q.body, got)
			}
		}
	}
	v := w.visit(api.Grant{Tenants: []string{"42"}, Filters: map[string][]string{"channel": {"1"}}})
	w.equal(show(w.message(v.ask("livecube.query.42", anyQuery)).Rows), "buyers=1 revenue=10.00")
}

func TestATokenFollowsItsFeedOverWebSocket(t *testing.T) {
	w := newGuardedWorld(t, func(w *world) { w.push.WebSocketListen = "127.0.0.1:0" })
	g := merchant
	g.ID = "mei1"
	w.clientURL, w.clientOptions = w.publisher.WebSocketURL(), []nats.Option{nats.Token(sign(g)), nats.CustomInboxPrefix("_INBOX_mei1")}
	s := w.follow(shop42)
	w.sendRivals()
	w.settles(s, shop42, "buyers=2 revenue=12.50 shop=42")
	// The server hangs up as it refuses, so a client that is still writing its frames sees only a broken pipe.
	eventually(t, "a client with no token is told why it is refused", func() bool {
		_, err := w.dialNATS(w.clientURL)
		w.equal(err != nil, true)
		return errors.Is(err, nats.ErrAuthorization)
	})
}

func TestOtherSitesCannotOpenAWebSocket(t *testing.T) {
	w := newWorld(t, func(w *world) {
		w.push.WebSocketListen, w.guard.Origins = "127.0.0.1:0", []string{"https://shop.example"}
	})
	s := site{T: t, address: strings.TrimPrefix(w.publisher.WebSocketURL(), "ws://")}
	for origin, want := range map[string]int{"https://shop.example": 101, "https://other.example": 403, "http://rebound.example": 403, "null": 403} {
		w.equal(s.dial("GET / HTTP/1.1\r\nHost: rebound.example\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nOrigin: %s\r\n"+
			"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n", origin).reply().status, want)
	}
}

func TestAnInboxBelongsToOneToken(t *testing.T) {
	w := newGuardedWorld(t, nil)
	rival, same := api.Grant{ID: "r", Tenants: []string{"rival"}}, merchant
	victim := w.visit(rival)
	inbox := get(victim.SubscribeSync("_INBOX_r.x"))
	w.must(victim.Flush())
	same.ID = rival.ID
	_, err := w.dialNATS(w.publisher.URL(), nats.Token(sign(same)))
	w.equal(errors.Is(err, nats.ErrAuthorization), true)

	// Snapshots are answered in order, so the first to come would be the merchant's.
	other := w.visit(merchant)
	w.must(errors.Join(other.PublishRequest(snapshotOf(shop42), inbox.Subject, nil), other.Flush()))
	w.must(victim.PublishRequest("livecube.snapshot.changes.rival.sales.today.shop", inbox.Subject, nil))
	w.equal(show(w.message(string(get(inbox.NextMsg(time.Minute)).Data)).Rows), "")
}

func TestAConnectionEndsWithItsToken(t *testing.T) {
	w := newGuardedWorld(t, nil)
	brief := merchant
	brief.Expires = time.Now().Add(4 * time.Second)
	v := w.visit(brief)
	eventually(t, "the connection is closed", v.IsClosed)
	w.equal(time.Now().Before(brief.Expires.Truncate(time.Second)), false)
}

func TestPermissionsFollowTheCubeFile(t *testing.T) {
	w := newGuardedWorld(t, nil)
	v := w.visit(office)
	changed := strings.Replace(guardedFile, "by_region: {per: region", "by_region: {per: channel", 1)
	w.do("POST /v1/apply", string(get(json.Marshal(api.ApplyRequest{File: changed})))).has(200)
	eventually(t, "the connection is closed", v.IsClosed)
	w.equal(w.visit(office).mayRead("livecube.feeds.by_region.east"), false)
}

func TestNATSRequestsCountAgainstTheRate(t *testing.T) {
	w := newGuardedWorld(t, func(w *world) { w.guard.Quotas = access.NewQuotas(access.Share{Rate: 1, Concurrency: 1}) })
	v := w.visit(merchant)
	for _, subject := range []string{"livecube.query.42", snapshotOf(shop42)} {
		eventually(t, subject+" is refused", func() bool { return strings.Contains(v.ask(subject, anyQuery), `"status":429`) })
	}
	w.do("GET /v1/audit?subject=mei", "").has(200, "NATS connect", "NATS livecube.query.42", "refused")
}

func TestTheExampleForAnOutsideServer(t *testing.T) {
	example := regexp.MustCompile(`\$\w+_PASSWORD`).ReplaceAll(get(os.ReadFile("../deploy/nats.conf")), []byte("pw"))
	options := get(server.ProcessConfigFile(tempFile(t, example)))
	options.Port, options.MaxPayload = 0, 1<<10
	address := outsideNATS(t, options).Addr().String()
	w := newGuardedWorld(t, func(w *world) { w.push.URL = "nats://livecube:pw@" + address })
	w.clientURL, w.clientOptions = "nats://shop42:pw@"+address, []nats.Option{nats.CustomInboxPrefix("_INBOX_shop42")}
	s := w.follow(shop42)
	w.sendRivals()
	w.settles(s, shop42, "buyers=2 revenue=12.50 shop=42")

	parts := w.tap("_INBOX_shop42.parts")
	w.must(w.nats().PublishRequest("livecube.query.42", parts.Subject, []byte(`{"cube": "sales", "window": "today", "grain": "hour", "fill": true}`)))
	_, first := parts.next()
	w.equal(len(parts.rest(first)), 24)

	for initial, user := range map[rune]string{'m': "shop42", 'o': "east"} {
		url := "nats://" + user + ":pw@" + address
		reader, publisher := get(w.dialNATS(url)), get(w.dialNATS(url))
		for _, s := range subjects {
			if !strings.Contains(s.subject, "by_shop") && reader.mayRead(s.subject) != strings.ContainsRune(s.read, initial) ||
				!strings.ContainsAny(s.subject, "*>") && publisher.mayPublish(s.subject) != strings.ContainsRune(s.publish, initial) {
				t.Errorf("%s is wrongly allowed or refused %s", user, s.subject)
			}
		}
	}
	backend := get(w.dialNATS("nats://backend:pw@" + address))
	w.equal(show(w.message(backend.ask("livecube.query.~all", anyQuery)).Rows), "buyers=3 revenue=23343.50")
}

func TestAHeadOfficeFollowsItsNamedFeed(t *testing.T) {
	w := newGuardedWorld(t, nil)
	w.sendRivals()
	got := w.visit(office).ask("livecube.snapshot.feeds.by_region.east", "")
	if !strings.Contains(got, "12.50") || strings.Contains(got, "rival") {
		t.Errorf("got %s", got)
	}
}
