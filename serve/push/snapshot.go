package push

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
	"livecube/serve/feed"
	"livecube/serve/wire"
)

const (
	inboxPrefix = "_INBOX"
	// maxReplySubject keeps a reply clear of the length at which NATS would drop our connection.
	maxReplySubject = 1024
	// A snapshot whose feed is being fetched waits up to maxDeferral, and up to maxDeferred of them do.
	maxDeferral = 4 * time.Second
	maxDeferred = 4096
)

// mayReply reports whether a request names an inbox. Answering on any other
// subject would let one tenant write into another's feed.
func mayReply(msg *nats.Msg) bool {
	return strings.HasPrefix(msg.Reply, inboxPrefix) && len(msg.Reply) <= maxReplySubject
}

func (p *Publisher) answerSnapshot(ctx context.Context, msg *nats.Msg) {
	if !mayReply(msg) {
		return
	}
	if p.checkConnection(); p.isStale() || p.resting || p.interrupted != nil && p.conn.IsConnected() {
		p.publishRound(ctx)
	}
	p.trySnapshot(ctx, deferredSnapshot{msg, time.Now()})
}

// deferredSnapshot is a request whose feed is being fetched.
type deferredSnapshot struct {
	*nats.Msg
	since time.Time
}

func (p *Publisher) trySnapshot(ctx context.Context, request deferredSnapshot) {
	h, _ := p.holderOf(request.Msg)
	err := p.sendSnapshot(ctx, request.Msg, h.grant)
	if errors.Is(err, ErrNotYet) {
		if time.Since(request.since) < maxDeferral && len(p.deferred) < maxDeferred {
			p.deferred = append(p.deferred, request)
			return
		}
		err = api.Errorf(api.Unavailable, "%v; ask again", err)
	}
	p.countRequest("snapshot", err)
	if err != nil {
		p.refuse(p.conn, request.Msg, err, h.grant)
	}
}

func (p *Publisher) retrySnapshots(ctx context.Context) {
	waiting := p.deferred
	p.deferred = nil
	for _, request := range waiting {
		p.trySnapshot(ctx, request)
	}
}

func (p *Publisher) snapshotName(msg *nats.Msg) string {
	return strings.TrimPrefix(msg.Subject, p.options.Prefix+".snapshot.")
}

func (p *Publisher) sendSnapshot(ctx context.Context, msg *nats.Msg, grant api.Grant) error {
	if p.interrupted != nil {
		return api.Errorf(api.Unavailable, "feeds are paused: %v", p.interrupted)
	}
	name := p.snapshotName(msg)
	if rest, ok := strings.CutPrefix(name, "feeds."); ok {
		return p.sendNamedSnapshot(rest, msg.Reply, grant)
	}
	c, id, token, err := p.parseFeed(name)
	if err != nil {
		return err
	}
	if isHashed(token) {
		found := p.unhash(ctx, token)
		if found.err != nil {
			return found.err
		}
		if id.Tenant = found.tenant; id.Tenant.IsNull() {
			cal := p.file.Calendar // the tenant's own zone cannot be known
			window := cal.Range(c.Push.Windows[id.Window], p.backend.Env().Now)
			p.sendNothing(msg.Reply, c, &rollup.Update{FeedID: id, Zone: cal.Zone, Range: window})
			return nil
		}
	}
	// Opening brings out what no round would: the rows of a feed that has not
	// changed since the start, or the reason why a feed has gone quiet.
	return c.feeds.Open(ctx, id, func(u *rollup.Update) {
		if at, ok := c.find(id); len(u.Rows) == 0 && (!ok || at.seq == 0) {
			p.sendNothing(msg.Reply, c, u)
			return
		}
		p.publishUpdate(c, u)
		at, _ := c.find(id)
		if at.generation != p.generation {
			p.publish(at, nil)
		}
		p.sendChange(msg.Reply, at.members, at.seq, at.differ.Whole(&at.Feed))
	})
}

// sendNothing answers for a feed that has never had a row. Anyone can ask
// about any tenant, so it remembers nothing.
func (p *Publisher) sendNothing(inbox string, c *cube, empty *rollup.Update) {
	s := &c.series[c.seriesIndex(empty.FeedID)]
	p.sendChange(inbox, s.members, 0, s.differ.Apply(&feed.Feed{}, empty))
}

// parseFeed reads changes.<tenant>.<cube>.<window>.<group_id>. It leaves the
// tenant unset if its token is hashed.
func (p *Publisher) parseFeed(name string) (c *cube, id rollup.FeedID, token string, err error) {
	parts := strings.Split(name, ".")
	if len(parts) != 5 || parts[0] != "changes" {
		return nil, id, "", api.Errorf(api.NotFound,
			"a snapshot's subject is %s.snapshot.changes.<tenant>.<cube>.<window>.<group_id>", p.options.Prefix)
	}
	token = parts[1]
	i, err := indexOf("cube", parts[2], p.cubes, func(c *cube) string { return c.Name })
	if err != nil {
		return nil, id, "", err
	}
	c = p.cubes[i]
	if id.Window, err = indexOf("pushed window", parts[3], c.Push.Windows, func(w calendar.Window) string { return w.Name }); err != nil {
		return nil, id, "", err
	}
	if id.Cuboid, err = indexOf("pushed group_id", parts[4], c.Push.Cuboids, func(c schemas.Cuboid) string { return c.ID }); err != nil {
		return nil, id, "", err
	}
	switch perTenant := c.series[c.seriesIndex(id)].perTenant; {
	case perTenant && token == allToken:
		err = api.Errorf(api.NotFound, "%s is pushed for each tenant: name one in place of %s", parts[4], allToken)
	case !perTenant && token != allToken:
		err = api.Errorf(api.NotFound, "%s lacks the tenant, so it is pushed under %s", parts[4], allToken)
	case perTenant && !isHashed(token):
		id.Tenant, err = parseToken(c.Cube, token)
	}
	return c, id, token, err
}

func indexOf[T any](kind, name string, items []T, nameOf func(T) string) (int, error) {
	if i := slices.IndexFunc(items, func(item T) bool { return nameOf(item) == name }); i >= 0 {
		return i, nil
	}
	var names []string
	for _, item := range items {
		names = append(names, nameOf(item))
	}
	return 0, wire.Unknown(api.NotFound, kind, name, names)
}

// unhashRequest lets a query's goroutine have the loop call unhash.
type unhashRequest struct {
	token  string
	answer chan<- unhashed
}

// unhashed is the tenant that a hashed token stands for, or null if no cube has seen it.
type unhashed struct {
	tenant value.Value
	err    error
}

func (p *Publisher) unhash(ctx context.Context, token string) unhashed {
	if tenant, ok := p.unhashed[token]; ok {
		return unhashed{tenant: tenant}
	}
	for _, c := range p.cubes {
		// Escaping at most triples the length, so shorter names are never hashed.
		tenants, err := c.feeds.Tenants(ctx, maxToken/3+1)
		if err != nil {
			return unhashed{err: err}
		}
		for _, tenant := range tenants {
			if tokenOf(tenant, p.file.Calendar.Zone) == token {
				tenant.S = strings.Clone(tenant.S)
				p.unhashed[token] = tenant
				return unhashed{tenant: tenant}
			}
		}
	}
	return unhashed{}
}
