package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"livecube/internal/kafkatest"
	"livecube/internal/oracle"
	"livecube/schemas/api"
	"livecube/serve/subscriber"
)

var firstWorld = flag.Uint64("world", 0, "the seed from which the cluster's invented worlds are sought")

// layout is how a stream's records lie in its topic.
type layout struct {
	name           string
	keyed, roaming bool // the stream has a key; its records go to any partition
	byShop         bool // the topic is keyed by shop
}

// world finds the first that suits the layout, has several cubes and partitions, and gives tenants their own zones.
func (l layout) world(seed uint64) *oracle.World {
	for ; ; seed++ {
		w := oracle.New(seed)
		// With the clock so far from a quarter of an hour, no window moves during the test.
		if w.Keyed() != l.keyed || w.Partitions < 3 || len(w.File.Cubes) < 2 || w.People < 50 || w.Now.Minute()%15 > 4 ||
			!strings.Contains(w.File.Text, "tenant_timezone") {
			continue
		}
		homes, roaming := map[string]int32{}, false
		for range 100 {
			r := w.Produce()
			home, known := homes[string(r.Key)]
			homes[string(r.Key)], roaming = r.Partition, roaming || known && home != r.Partition
		}
		if !l.keyed || roaming == l.roaming {
			return oracle.New(seed)
		}
	}
}

// trial holds a cluster, and a server beside it, to an invented world.
type trial struct {
	*fleet
	layout
	world   *oracle.World
	lone    *server
	topics  map[string]string       // by the oracle's name
	ends    map[string]api.Position // likewise
	tenants []any                   // all that have ever had rows
}

func TestClusterAnswersAsOneServerAndAsTheOracle(t *testing.T) {
	t.Parallel()
	for i, l := range []layout{
		{name: "topic keyed by shop", byShop: true},
		{name: "unkeyed topic"},
		{name: "keyed stream in one slice", keyed: true, roaming: true},
		{name: "keyed stream partitioned by key", keyed: true},
	} {
		t.Run(l.name, func(t *testing.T) {
			r := startTrial(newShell(t), l, l.world(*firstWorld+uint64(i)*1000))
			follower := r.follow("livecube.changes.>")
			for range 2 {
				r.produce()
				state := r.world.At(r.world.End())
				r.checkRejects(state)
				for turn := range 60 {
					r.checkQuery(state, turn)
				}
				for turn := range 20 {
					r.checkSelect(state, turn)
				}
				r.checkFeeds(state, follower)
			}
		})
	}
}

func startTrial(sh *shell, l layout, w *oracle.World) *trial {
	r := &trial{fleet: newFleet(sh, 3, "-c", "cube.yaml", "--clock", w.Now.Format(time.RFC3339Nano)), layout: l, world: w,
		topics: map[string]string{}, ends: map[string]api.Position{oracle.Stream: {}}}
	r.topics[oracle.Stream] = r.broker.Topic(int32(w.Partitions))
	header := "    topic: " + r.topics[oracle.Stream] + "\n"
	if l.keyed && !l.roaming {
		header += "    partitioned_by_key: true\n"
	}
	file := strings.Replace(w.File.Text, "    time: ", header+"    time: ", 1)
	for _, name := range oracle.Lookups {
		r.topics[name], r.ends[name] = r.broker.Topic(1), api.Position{}
		file = strings.Replace(file, "topic: "+name, "topic: "+r.topics[name], 1)
	}
	sh.write("cube.yaml", file)
	r.lone = r.alone()
	r.startThree()
	return r
}

// produce adds records and changes lookups, and waits until all have been read.
func (r *trial) produce() {
	batches := map[string][]*kafkatest.Record{}
	add := func(record oracle.Record) {
		if r.byShop && record.Topic == oracle.Stream {
			var event struct {
				Shop json.RawMessage `json:"shop_id"`
			}
			_ = json.Unmarshal(record.Value, &event) // some are meant to be unreadable
			record.Key, record.Partition = event.Shop, int32(crc32.ChecksumIEEE(event.Shop)%uint32(r.world.Partitions))
		}
		r.ends[record.Topic][record.Partition]++
		batches[record.Topic] = append(batches[record.Topic],
			&kafkatest.Record{Partition: record.Partition, Key: record.Key, Value: record.Value, Timestamp: time.UnixMilli(record.Timestamp)})
	}
	for range 30 {
		add(r.world.ChangeLookup())
	}
	for range 300 {
		add(r.world.Produce())
	}
	for name, records := range batches {
		r.broker.Write(r.topics[name], records...)
	}
	hasAll := func(status api.Status) bool {
		return status.Ready && reaches(status.Streams[oracle.Stream].Position, r.ends[oracle.Stream]) &&
			!slices.ContainsFunc(oracle.Lookups, func(name string) bool { return !reaches(status.Lookups[name].Position, r.ends[name]) })
	}
	r.lone.awaitStatus("at the end", hasAll)
	r.awaitEverywhere("at the end", hasAll)
}

func (r *trial) checkRejects(state *oracle.State) {
	status := r.node(0).awaitStatus("ready", func(status api.Status) bool { return status.Ready }).Streams[oracle.Stream]
	listed := must(r.node(1).client.Rejects(r.t.Context(), oracle.Stream, 1000))(r.t)
	if status.Read != offsets(r.world.End()) || status.Rejected != state.Rejected || int64(len(listed)) != state.Rejected {
		r.t.Fatalf("of %d records %d are bad, but %d are listed, and the status is %+v", offsets(r.world.End()), state.Rejected, len(listed), status)
	}
}

// plain gives rows as the oracle has them, by the types of a reply's columns.
func (r *trial) plain(of reply, rows []row) (all []oracle.Row) {
	r.t.Helper()
	types := map[string]string{}
	for _, column := range of.Columns {
		types[column.Name], _, _ = strings.Cut(column.Type, "(")
	}
	for _, texts := range rows {
		values := oracle.Row{}
		for name, raw := range texts {
			switch text := string(raw); {
			case text == "null":
				values[name] = nil
			case types[name] == "int" || types[name] == "decimal":
				values[name], _ = new(big.Rat).SetString(text)
			case types[name] == "timestamp":
				values[name] = decode[time.Time](r.t, text)
			case types[name] == "date":
				values[name] = decode[oracle.Date](r.t, text)
			case types[name] == "string[]":
				values[name] = decode[[]string](r.t, text)
			default:
				values[name] = decode[any](r.t, text)
			}
		}
		all = append(all, values)
	}
	return all
}

func (r *trial) demand(asked any, what string, err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%s of %s: %v\n%s", what, must(json.Marshal(asked))(r.t), err, r.read("cube.yaml"))
	}
}

// ask holds a node's reply to the lone server's, rows aside.
func (r *trial) ask(turn int, asked any, call func(*server) (json.RawMessage, error)) (got, lone reply) {
	r.t.Helper()
	text, err := onceAvailable(r.t, func() (json.RawMessage, error) { return call(r.node(turn).server) })
	r.demand(asked, "the cluster's answer", err)
	loneText, err := call(r.lone)
	r.demand(asked, "the lone answer", err)
	members, loneMembers := decode[row](r.t, string(text)), decode[row](r.t, string(loneText))
	for _, name := range []string{"columns", "timezone", "from", "to", "position"} {
		if !bytes.Equal(members[name], loneMembers[name]) {
			r.demand(asked, "the "+name, fmt.Errorf("%s, and on one server %s", members[name], loneMembers[name]))
		}
	}
	got, lone = decode[reply](r.t, string(text)), decode[reply](r.t, string(loneText))
	if !maps.Equal(gists(got.Warnings), gists(lone.Warnings)) {
		r.demand(asked, "the warnings", fmt.Errorf("%q, and on one server %q", got.Warnings, lone.Warnings))
	}
	return got, lone
}

var sliceWarning = regexp.MustCompile(`^(?:slice \d+: )?(\D*)(\d*)(.*)`)

// gists adds up the counts in warnings that say the same, since each slice gives its own.
func gists(warnings []string) map[string]int {
	counts := map[string]int{}
	for _, warning := range warnings {
		parts := sliceWarning.FindStringSubmatch(warning)
		count, _ := strconv.Atoi(parts[2]) // 0 if it has none
		counts[parts[1]+parts[3]] += count
	}
	return counts
}

func (r *trial) checkQuery(state *oracle.State, turn int) {
	r.t.Helper()
	q, ctx := state.Query(), r.t.Context()
	got, lone := r.ask(turn, q.Query, func(s *server) (json.RawMessage, error) { return s.client.Query(ctx, q.Query) })
	defer func(now time.Time) { r.world.Now = now }(r.world.Now) // so that a seed always gives the same queries
	r.world.Now = got.Now
	want := state.Answer(q)
	r.demand(q.Query, "the rows", want.Check(r.plain(got, got.Rows)))
	if q.Compare != "" { // it reads the clock, and no two requests find that the same
		return
	}
	r.demand(q.Query, "beside one server's, the rows", got.differs(lone.Rows, true))

	var download strings.Builder
	must(r.node(turn+1).client.Download(ctx, "query", q.Query, "jsonl", &download))(r.t)
	var rows []row
	for line := range strings.Lines(download.String()) {
		rows = append(rows, decode[row](r.t, line))
	}
	r.demand(q.Query, "the download", want.Check(r.plain(got, rows)))
}

// checkSelect asks in SQL, and then pages through the events behind it, with a page from each node in turn.
func (r *trial) checkSelect(state *oracle.State, turn int) {
	r.t.Helper()
	want := state.Select(false)
	got, lone := r.ask(turn, want.SQL, func(s *server) (json.RawMessage, error) { return s.client.SQL(r.t.Context(), want.SQL) })
	r.demand(want.SQL, "the rows", want.Check(r.plain(got, got.Rows)))
	r.demand(want.SQL, "beside one server's, the rows", got.differs(lone.Rows, true))

	request := want.Rows
	request.Limit = new(1 + len(want.Events)/4)
	var events, wanted []string
	for ; ; turn++ {
		page := decode[struct {
			reply
			Next string
		}](r.t, r.node(turn).accepts("/v1/rows", string(must(json.Marshal(request))(r.t))))
		identify := func(rows []oracle.Row) (identities []string) {
			for _, row := range rows {
				var values []any
				for _, column := range page.Columns[:len(page.Columns)-2] { // all but the partition and the offset
					values = append(values, row[column.Name])
				}
				identities = append(identities, oracle.Identity(values...))
			}
			return identities
		}
		events = append(events, identify(r.plain(page.reply, page.Rows))...)
		if request.Cursor = page.Next; page.Next == "" {
			wanted = identify(want.Events)
			break
		}
	}
	slices.Sort(events)
	slices.Sort(wanted)
	if !slices.Equal(events, wanted) {
		r.demand(request, "the events", fmt.Errorf("got %d, want %d\n%.2000s\n%.2000s", len(events), len(wanted), fmt.Sprint(events), fmt.Sprint(wanted)))
	}
}

func (r *trial) checkFeeds(state *oracle.State, follower *subscriber.Subscriber) {
	r.t.Helper()
	for i, info := range must(r.node(0).client.Catalogue(r.t.Context()))(r.t).Cubes {
		cube := r.world.File.Cubes[i]
		r.tenants = append(r.tenants, state.Tenants(cube)...)
		for _, groupID := range info.Push.Cuboids {
			columns := slices.DeleteFunc(strings.Split(groupID, ":"), func(name string) bool { return name == "all" })
			tenants := map[string]any{"~all": nil}
			if slices.Contains(columns, "shop") {
				tenants = r.tenantsByToken()
			}
			shape := r.lone.query(api.Query{Cube: cube.Name, By: columns, Limit: new(0)})
			for _, window := range info.Push.Windows {
				for _, token := range slices.Sorted(maps.Keys(tenants)) {
					subject := strings.Join([]string{"livecube.changes", token, cube.Name, window, groupID}, ".")
					want := state.Answer(state.Feed(cube, columns, window, tenants[token]))
					eventually(r.t, func() error {
						if err := want.Check(r.plain(shape, pushedRows(follower.Rows(subject)).Rows)); err != nil {
							return fmt.Errorf("%s: %w\n%s", subject, err, r.read("cube.yaml"))
						}
						return nil
					})
				}
			}
		}
	}
}

func (r *trial) tenantsByToken() map[string]any {
	tenants := map[string]any{}
	for _, tenant := range r.tenants {
		switch value := tenant.(type) {
		case *big.Rat:
			tenants[value.RatString()] = tenant
		case string:
			tenants[tokenOf(value)] = tenant
		default:
			tenants["~null"] = nil
		}
	}
	return tenants
}
