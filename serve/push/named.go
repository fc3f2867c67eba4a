package push

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"livecube/schemas/api"
	"livecube/schemas/value"
	"livecube/serve/feed"
	"livecube/serve/standing"
	"livecube/serve/wire"
)

// resultBacklog lets named feeds work on while the loop is in a round.
const resultBacklog = 256

// namedFeeds is what has been published of the file's named feeds. Their
// queries run on goroutines of their own, which hand the answers to the loop.
type namedFeeds struct {
	all     []*named
	results chan standing.Result
	stop    context.CancelFunc
	running sync.WaitGroup
}

type named struct {
	*standing.Named
	members []byte
	values  map[string]*namedValue  // by token; those that have had a row
	covered map[string]api.Position // by stream
}

// namedValue is one subject.
type namedValue struct {
	feed.Sheet
	counter
	subject string
	failure error // of its last query
}

func (p *Publisher) startNamed(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	feeds := &namedFeeds{results: make(chan standing.Result, resultBacklog), stop: stop}
	p.named = feeds
	share, zone := p.options.Share, p.file.Calendar.Zone
	for _, def := range p.file.Feeds {
		s, err := standing.NewNamed(p.backend, def, func(v value.Value) bool { return share.Publishes(tokenOf(v, zone)) })
		if err != nil {
			p.complain(ctx, "cannot start feed "+def.Name, err)
			continue
		}
		members := append(wire.AppendString([]byte(`,"feed":`), def.Name), s.Members...)
		feeds.all = append(feeds.all, &named{Named: s, members: members, values: map[string]*namedValue{}})
		feeds.running.Go(func() { s.Run(ctx, feeds.results) })
	}
}

func (p *Publisher) stopNamed() {
	if p.named != nil {
		p.named.stop()
		p.named.running.Wait()
	}
}

func (p *Publisher) findNamed(name string) (*named, error) {
	i, err := indexOf("feed", name, p.named.all, func(n *named) string { return n.Name })
	if err != nil {
		return nil, err
	}
	return p.named.all[i], nil
}

// takeResult publishes what is new in an answer, and replies to whoever asked for it.
func (p *Publisher) takeResult(ctx context.Context, r standing.Result) {
	n, err := p.findNamed(r.Feed.Name)
	if err != nil || p.isStale() { // the answer may be of the new cubes, which get an epoch of their own
		return
	}
	if r.Covered != nil {
		n.covered = r.Covered
		return
	}
	var at *namedValue
	if token := tokenOf(r.Value, p.file.Calendar.Zone); !r.Unknown {
		if at = n.values[token]; at == nil && r.Err == nil && len(r.Answer.Rows) > 0 {
			at = &namedValue{subject: p.options.Prefix + ".feeds." + n.Name + "." + token}
			n.values[token] = at
			p.feeds.Inc()
		}
	}
	published := at != nil
	if !published {
		at = &namedValue{}
	}
	if at.failure = r.Err; r.Err != nil {
		p.failures.Inc()
		if refusal, ok := errors.AsType[*api.Error](r.Err); !ok || refusal.Fault != api.Unavailable { // the status tells of those
			p.complain(ctx, "cannot work out feed "+n.Name, r.Err)
		}
	} else if change := at.Apply(r.Answer, n.Keys); change != nil && published {
		p.publishNamed(n, at, change)
	}
	if r.Reply != "" {
		if err := p.replyNamed(n, at, r.Reply); err != nil {
			p.refuse(p.conn, &nats.Msg{Subject: n.Name, Reply: r.Reply}, err, r.Grant)
		}
	}
}

// publishNamed is publish, for a named feed.
func (p *Publisher) publishNamed(n *named, at *namedValue, change *feed.Change) {
	if p.count(&at.counter) {
		change = at.Whole()
	}
	p.sendChange(at.subject, n.members, at.seq, change)
}

func (p *Publisher) replyNamed(n *named, at *namedValue, inbox string) error {
	if at.failure != nil {
		return at.failure
	}
	if at.seq > 0 && at.generation != p.generation {
		p.publishNamed(n, at, nil)
	}
	p.sendChange(inbox, n.members, at.seq, at.Whole())
	return nil
}

// sendNamedSnapshot answers for <name>.<value>: at once if it has been published, or else once it has been asked.
func (p *Publisher) sendNamedSnapshot(rest, inbox string, grant api.Grant) error {
	name, token, ok := strings.Cut(rest, ".")
	if !ok {
		return api.Errorf(api.NotFound, "a named feed's snapshot has the subject %s.snapshot.feeds.<name>.<value>", p.options.Prefix)
	}
	n, err := p.findNamed(name)
	if err != nil {
		return err
	}
	if at := n.values[token]; at != nil {
		return p.replyNamed(n, at, inbox)
	}
	request := standing.Request{Reply: inbox, Grant: grant, Unknown: isHashed(token)}
	if !request.Unknown {
		scoped := *n.Cubes()[0] // a value is written as it would be if it were the tenant
		scoped.Tenant = n.Slot(&scoped)
		if request.Value, err = parseToken(&scoped, token); err != nil {
			return err
		}
	}
	n.Ask(request)
	return nil
}

// resendNamed sends again, in a new epoch, the named feeds whose last change may not have arrived.
func (p *Publisher) resendNamed() {
	for _, n := range p.named.all {
		for _, at := range n.values {
			if at.flushes == p.flushes {
				p.publishNamed(n, at, nil)
			}
		}
	}
}

// covered is how far both the cubes' feeds and the named ones have been published.
func (p *Publisher) covered() map[string]api.Position {
	covered := maps.Clone(p.positions)
	for _, n := range p.named.all {
		for _, cube := range n.Cubes() {
			if stream := cube.Stream.Name; covered != nil {
				covered[stream] = lowest(covered[stream], n.covered[stream])
			}
		}
	}
	return covered
}

// lowest has the partitions of a, each at the lesser of its two offsets.
func lowest(a, b api.Position) api.Position {
	both := make(api.Position, len(a))
	for partition, offset := range a {
		both[partition] = min(offset, b[partition])
	}
	return both
}
