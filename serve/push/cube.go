package push

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/value"
	"livecube/serve/feed"
	"livecube/serve/wire"
)

// cube holds what has been published of one cube.
type cube struct {
	*schemas.Cube
	feeds   Feeds
	series  []series // each pushed cuboid in each window
	tenants map[value.Value]*tenant
	shared  tenant // has the feeds of cuboids without the tenant
}

// series is what the tenants' feeds of one cuboid and window have in common.
type series struct {
	differ    *feed.Differ
	perTenant bool
	suffix    string // of the subject, after the tenant
	members   []byte // of a message, after its seq
}

type tenant struct {
	token string
	feeds []published // as cube.series
}

// published is one subject. There may be a million, so it is kept small.
type published struct {
	feed.Feed
	counter
}

// counter numbers the messages of one subject.
type counter struct {
	seq        uint64 // 0 until its first update
	generation uint32 // the epoch that seq counts in
	flushes    uint32 // loopState.flushes when it last changed
}

// place is a feed together with what names it.
type place struct {
	*published
	*series
	token string
}

func newCube(definition *schemas.Cube, feeds Feeds) *cube {
	c := &cube{Cube: definition, feeds: feeds, tenants: map[value.Value]*tenant{}}
	for i, cuboid := range c.Push.Cuboids {
		differ := feed.NewDiffer(feeds.Columns(i))
		for _, window := range c.Push.Windows {
			members := wire.AppendString([]byte(`,"cube":`), c.Name)
			members = wire.AppendString(append(members, `,"window":`...), window.Name)
			members = wire.AppendString(append(members, `,"group_id":`...), cuboid.ID)
			c.series = append(c.series, series{
				differ: differ, members: members,
				perTenant: slices.Contains(cuboid.Dimensions, c.Tenant),
				suffix:    strings.Join([]string{"", c.Name, window.Name, cuboid.ID}, "."),
			})
		}
	}
	c.shared = tenant{token: allToken, feeds: make([]published, len(c.series))}
	return c
}

func (c *cube) seriesIndex(id rollup.FeedID) int { return id.Cuboid*len(c.Push.Windows) + id.Window }

// find returns a feed's place, unless nothing is kept for its tenant.
func (c *cube) find(id rollup.FeedID) (place, bool) {
	i := c.seriesIndex(id)
	t := &c.shared
	if c.series[i].perTenant {
		if t = c.tenants[id.Tenant]; t == nil {
			return place{}, false
		}
	}
	return place{&t.feeds[i], &c.series[i], t.token}, true
}

func (c *cube) findOrAdd(id rollup.FeedID) place {
	at, ok := c.find(id)
	if !ok {
		id.Tenant.S = strings.Clone(id.Tenant.S) // it may point into a block that the engine wants to drop
		c.tenants[id.Tenant] = &tenant{token: tokenOf(id.Tenant, c.Stream.Calendar.Zone), feeds: make([]published, len(c.series))}
		at, _ = c.find(id)
	}
	return at
}

func (c *cube) all() iter.Seq[place] {
	return func(yield func(place) bool) {
		visit := func(t *tenant) bool {
			for i := range t.feeds {
				if !yield(place{&t.feeds[i], &c.series[i], t.token}) {
					return false
				}
			}
			return true
		}
		if !visit(&c.shared) {
			return
		}
		for _, t := range c.tenants {
			if !visit(t) {
				return
			}
		}
	}
}

func (p *Publisher) publishUpdate(c *cube, u *rollup.Update) {
	at := c.findOrAdd(u.FeedID)
	if change := at.differ.Apply(&at.Feed, u); change != nil {
		p.publish(at, change)
	}
}

// publish sends a feed's next message. Its first in an epoch is all of it,
// whatever the change, which may then be nil.
func (p *Publisher) publish(at place, change *feed.Change) {
	if at.seq == 0 {
		p.feeds.Inc()
	}
	if p.count(&at.counter) {
		change = at.differ.Whole(&at.Feed)
	}
	subject := append(append(p.subject[:0], p.options.Prefix...), ".changes."...)
	p.subject = append(append(subject, at.token...), at.suffix...)
	// The client copies the subject before it returns, so no feed need keep a string of its own.
	if name := unsafe.String(unsafe.SliceData(p.subject), len(p.subject)); p.mayBeHeard(name) {
		p.sendChange(name, at.members, at.seq, change)
	}
}

// mayBeHeard is false where the embedded server would drop a message, which is most of its cost spared.
func (p *Publisher) mayBeHeard(subject string) bool {
	return p.embedded == nil || p.embedded.GlobalAccount().SubscriptionInterest(subject)
}

// count numbers a subject's next message, and reports whether it is the first in the epoch.
func (p *Publisher) count(c *counter) (first bool) {
	if first = c.generation != p.generation; first {
		c.generation, c.seq = p.generation, 0
	}
	c.seq++
	c.flushes = p.flushes
	return first
}

func (p *Publisher) sendChange(subject string, members []byte, seq uint64, change *feed.Change) {
	for more := true; more && p.interrupted == nil; {
		head := append(strconv.AppendUint(append(p.message[:0], p.stamp...), seq, 10), members...)
		p.message, more = change.AppendPart(head, p.maxPayload)
		p.send(subject, p.message)
	}
}
