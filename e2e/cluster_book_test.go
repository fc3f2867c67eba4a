package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"livecube/schemas/api"
	"livecube/serve/subscriber"
)

// One topic is read three times: as every record ever sent, and as the latest version of
// each order, both by one slice and by all of them.
const bookCube = `
tenant: shop
streams:
  records:
    topic: TOPIC
    time: at
    fields: {at: timestamp, id: int, shop: string, buyer: int, cents: int}
  whole:
    topic: TOPIC
    time: at
    key: [id]
    fields: {at: timestamp, id: int, shop: string, buyer: int, cents: int}
  spread:
    topic: TOPIC
    time: at
    key: [id]
    partitioned_by_key: true
    fields: {at: timestamp, id: int, shop: string, buyer: int, cents: int}
lookups:
  shops: {file: shops.csv, key: id, fields: {id: string, office: string}}
feeds:
  offices: {per: office, query: {cube: records, window: this_month}}
cubes:
`

const bookCubeOfStream = `
  STREAM:
    stream: STREAM
    joins: {store: {lookup: shops, using: shop}}
    dimensions: {shop: shop, office: store.office}
    measures: {n: count(*), cents: sum(cents), buyers: count(distinct buyer), top: max(cents)}
    cuboids: ["rollup(shop)"]
    push: {cuboids: ["rollup(shop)"], windows: [this_month]}
`

const (
	bookPartitions = 6
	bookBuyers     = 3000
)

var (
	bookStreams = []string{"records", "whole", "spread"}
	// The first shops keep to a partition each. The last three are in all of them.
	bookShops = []string{"s0", "s1", "s2", "s3", "s4", "s5", "roams", "华东.b", strings.Repeat("long", 60)}
)

func officeOf(shop int) string { return []string{"north", "south"}[shop%2] }

// tokenOf spells a value as subjects do.
func tokenOf(value string) (token string) {
	for _, c := range []byte(value) {
		if c == '_' || c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			token += string(c)
		} else {
			token += fmt.Sprintf("%%%02X", c)
		}
	}
	switch {
	case token == "":
		return "~empty"
	case len(token) > 200:
		return fmt.Sprintf("~%x", sha256.Sum256([]byte(token)))
	}
	return token
}

// book produces sales, and knows the right answer at any position. One goroutine at a time may produce.
type book struct {
	topic, file string
	producer    *kgo.Client
	random      *rand.Rand
	orders      int

	mu    sync.Mutex
	sales [bookPartitions][]sale
}

// openBook makes a fleet, with no nodes yet, whose cube file reads a new book.
func openBook(sh *shell, sliceCount int, flags ...string) (*fleet, *book) {
	f := newFleet(sh, sliceCount, append(flags, "-c", "cube.yaml", "--clock", "2026-03-10T12:00:00Z")...)
	b := &book{topic: f.broker.Topic(bookPartitions), random: rand.New(rand.NewPCG(5, 6))}
	b.file = strings.ReplaceAll(bookCube, "TOPIC", b.topic)
	for _, stream := range bookStreams {
		b.file += strings.ReplaceAll(bookCubeOfStream, "STREAM", stream)
	}
	sh.write("cube.yaml", b.file)
	shops := "id,office\n"
	for i, shop := range bookShops {
		shops += shop + "," + officeOf(i) + "\n"
	}
	sh.write("shops.csv", shops)
	b.producer = must(kgo.NewClient(kgo.SeedBrokers(f.broker.Addrs...), kgo.DefaultProduceTopic(b.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1)))(sh.t)
	sh.t.Cleanup(b.producer.Close)
	return f, b
}

// produce writes some records. One in five changes an earlier order, in that order's partition.
func (b *book) produce(ctx context.Context, count int) error {
	var records []*kgo.Record
	b.mu.Lock()
	for range count {
		s := sale{id: b.orders, buyer: b.random.IntN(min(bookBuyers, 10+b.orders/2)), cents: b.random.IntN(1_000_000)}
		if b.orders > 0 && b.random.IntN(5) == 0 {
			s.id = b.random.IntN(b.orders)
		} else {
			b.orders++
		}
		partition := s.id % bookPartitions
		if s.shop = b.random.IntN(len(bookShops)); s.shop < bookPartitions {
			s.shop = partition
		}
		b.sales[partition] = append(b.sales[partition], s)
		records = append(records, &kgo.Record{Partition: int32(partition), Value: fmt.Appendf(nil,
			`{"at":"2026-03-%02d","id":%d,"shop":"%s","buyer":%d,"cents":%d}`, 1+b.random.IntN(9), s.id, bookShops[s.shop], s.buyer, s.cents)})
	}
	b.mu.Unlock()
	return b.producer.ProduceSync(ctx, records...).FirstErr()
}

func (b *book) end() api.Position {
	b.mu.Lock()
	defer b.mu.Unlock()
	end := api.Position{}
	for partition, sales := range b.sales {
		end[int32(partition)] = int64(len(sales))
	}
	return end
}

// counted lists the sales that a stream counts at a position.
func (b *book) counted(stream string, position api.Position) (counted []sale) {
	b.mu.Lock()
	defer b.mu.Unlock()
	places := map[int]int{}
	for partition, sales := range b.sales {
		for _, s := range sales[:position[int32(partition)]] {
			if place, known := places[s.id]; known {
				counted[place] = s
				continue
			}
			if stream != "records" {
				places[s.id] = len(counted)
			}
			counted = append(counted, s)
		}
	}
	return counted
}

// totalsBy recomputes the row of each shop, of each office, or with no dimension that of them all.
func totalsBy(dimension string, sales []sale) map[string]row {
	type tally struct {
		n, cents, buyers, top int
		seen                  [bookBuyers]bool
	}
	tallies := map[string]*tally{}
	for _, s := range sales {
		var value string
		switch dimension {
		case "shop":
			value = bookShops[s.shop]
		case "office":
			value = officeOf(s.shop)
		}
		t := tallies[value]
		if t == nil {
			t = &tally{}
			tallies[value] = t
		}
		t.n, t.cents, t.top = t.n+1, t.cents+s.cents, max(t.top, s.cents)
		if !t.seen[s.buyer] {
			t.seen[s.buyer], t.buyers = true, t.buyers+1
		}
	}
	rows := map[string]row{}
	number := func(n int) json.RawMessage { return fmt.Append(nil, n) }
	for value, t := range tallies {
		rows[value] = row{"n": number(t.n), "cents": number(t.cents), "buyers": number(t.buyers), "top": number(t.top)}
		if dimension != "" {
			rows[value][dimension] = json.RawMessage(`"` + value + `"`)
		}
	}
	return rows
}

// check holds an answer, grouped by one dimension and filtered to some of its values
// or none, to a recomputation at the position that it reports.
func (b *book) check(got reply, stream, dimension string, only ...string) error {
	position, end := got.Position[stream], b.end()
	if len(position) != bookPartitions || !reaches(end, position) {
		return fmt.Errorf("%s reports the position %v, and the topic ends at %v", stream, position, end)
	}
	if len(got.Warnings) > 0 {
		return fmt.Errorf("%s warns %q", stream, got.Warnings)
	}
	var want []row
	for value, r := range totalsBy(dimension, b.counted(stream, position)) {
		if len(only) == 0 || slices.Contains(only, value) {
			want = append(want, r)
		}
	}
	if err := got.differs(want, false); err != nil {
		return fmt.Errorf("%s by %s at %v: %w", stream, dimension, position, err)
	}
	return nil
}

// atEnd reports whether a status has every stream at the book's end.
func (b *book) atEnd(status api.Status) bool {
	return !slices.ContainsFunc(bookStreams, func(stream string) bool { return !maps.Equal(status.Streams[stream].Position, b.end()) })
}

// feeds is the row that the named feeds, and those of some streams, must have at a position, by subject.
func (b *book) feeds(position api.Position, streams ...string) map[string]row {
	feeds := map[string]row{}
	for _, stream := range streams {
		sales := b.counted(stream, position)
		for shop, r := range totalsBy("shop", sales) {
			feeds["livecube.changes."+tokenOf(shop)+"."+stream+".this_month.shop"] = r
		}
		feeds["livecube.changes.~all."+stream+".this_month.all"] = totalsBy("", sales)[""]
	}
	for office, r := range totalsBy("office", b.counted("records", position)) {
		feeds["livecube.feeds.offices."+office] = r
	}
	return feeds
}

// followers follow every feed of a book.
type followers struct{ changes, named *subscriber.Subscriber }

func (f *fleet) followAll() followers {
	return followers{f.follow("livecube.changes.>"), f.follow("livecube.feeds.>")}
}

// converged says how the subscribers' copies differ from the book's end.
func (b *book) converged(all followers) error {
	for subject, want := range b.feeds(b.end(), bookStreams...) {
		got := pushedRows(append(all.changes.Rows(subject), all.named.Rows(subject)...))
		if err := got.differs([]row{want}, false); err != nil {
			return errors.Join(fmt.Errorf("%s: %w", subject, err), all.changes.Err(), all.named.Err())
		}
	}
	return nil
}
