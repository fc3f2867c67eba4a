package cluster

import (
	"context"
	"maps"
	"sync"
	"time"

	"livecube/internal/cadence"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
	"livecube/serve/push"
)

const (
	// In a catch-up each round reads whole windows again, so they are far apart.
	behindInterval = 10 * time.Second
	// longestPull is how long a pull waits for news.
	longestPull = time.Second
	// A publisher that lets so much pile up has to start over.
	maxOutboxBytes = 64 << 20
	maxOutboxAge   = 15 * time.Second
)

// cubeRef names a cube between nodes.
type cubeRef struct {
	Version int64
	Cube    int // into File.Cubes
}

func (ref cubeRef) check(running int64) error {
	if ref.Version != running {
		return api.Errorf(api.Unavailable, "the slices are changing over to new definitions")
	}
	return nil
}

// line is one publisher's connection to one cube of a slice. A publisher that
// may have missed anything starts another session.
type line struct {
	Ref       cubeRef
	Publisher int
	Session   uint64
}

// pulled is a slice's updates for a publisher, in order, since its last pull.
type pulled struct {
	Updates   []byte
	Position  api.Position
	Failure   string // why some feeds are not up to date
	Regrouped bool   // see past.go
}

type opening struct {
	Line  line
	Feeds []rollup.FeedID
}

type tenantSearch struct {
	Ref      cubeRef
	MinBytes int
}

var (
	connectMethod = newMethod("connect", (*slice).connect)
	pullMethod    = newMethod("pull", (*slice).pull)
	openMethod    = newMethod("open", (*slice).openFeeds)
	tenantsMethod = newMethod("tenants", (*slice).tenants)

	errNoSession = api.Errorf(api.Unavailable, "the slice no longer has this session")
)

// sources is a slice's, each from when it is first asked for until its cube is replaced.
type sources struct {
	sync.Mutex
	of map[cubeRef]*source
}

// source keeps one cube's feeds over a slice's own events, and sorts their updates by publisher.
type source struct {
	*slice
	cube *schemas.Cube

	working sync.Mutex    // guards feeds; taken before mu
	feeds   *rollup.Feeds // nil once it has ended
	past    *pastWatch    // nil unless the feeds have one

	mu       sync.Mutex
	outboxes []*outbox // by publisher; nil without a session
	position api.Position
	failure  string
}

type outbox struct {
	session   uint64
	updates   []byte
	regrouped bool
	news      chan struct{}
	lastPull  time.Time
}

func (s *slice) source(ref cubeRef) (*source, error) {
	if err := s.mayAnswer(); err != nil {
		return nil, err
	}
	s.sources.Lock()
	defer s.sources.Unlock()
	if found := s.sources.of[ref]; found != nil {
		return found, nil
	}
	set := s.engine.Feeds()
	err := ref.check(set.Version)
	for i, feeds := range set.Cubes {
		if i != ref.Cube || err != nil {
			feeds.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	src := &source{slice: s, cube: set.File.Cubes[ref.Cube], feeds: set.Cubes[ref.Cube], outboxes: make([]*outbox, s.node.config.Slices)}
	if src.feeds.HavePast() {
		x, err := s.follow(ref)
		if err != nil {
			src.feeds.Close()
			return nil, err
		}
		src.past = &pastWatch{changes: x.changes}
	}
	src.feeds.AnnounceAll() // a former owner may have checkpointed changes that no publisher heard of
	if s.sources.of == nil {
		s.sources.of = map[cubeRef]*source{}
	}
	s.sources.of[ref] = src
	src.working.Lock() // nothing can be opened before the first round
	s.workers.Go(func() {
		src.run(set.Stale)
		s.sources.Lock()
		defer s.sources.Unlock()
		delete(s.sources.of, ref)
	})
	return src, nil
}

// run starts with working held.
func (src *source) run(stale <-chan struct{}) {
	defer func() {
		src.feeds.Close()
		if src.feeds = nil; src.past != nil {
			src.past.changes.Close()
		}
		src.working.Unlock()
		src.mu.Lock()
		defer src.mu.Unlock()
		src.endSessions()
	}()
	for {
		start, env := time.Now(), src.engine.Env()
		select {
		case <-stale: // the lookups may then be the new file's
			return
		case <-src.ctx.Done():
			return
		default:
		}
		src.round(env)
		took := time.Since(start)
		src.working.Unlock()
		rest := max(cadence.Rest(start, push.RoundInterval, 0), took/2)
		for cadence.Pause(src.ctx, rest) && time.Since(start) < behindInterval && src.engine.Behind() {
			rest = push.RoundInterval
		}
		src.working.Lock()
	}
}

func (src *source) round(env rollup.Env) {
	var noticed api.Position
	if src.past != nil {
		noticed = src.noticePasts(env.Lookups)
	}
	position, err := src.feeds.Advance(src.ctx, env, src.post)
	if src.past != nil {
		position = noticed // which is the earlier
	}
	src.mu.Lock()
	defer src.mu.Unlock()
	moved := err == nil && !maps.Equal(position, src.position)
	if src.failure = ""; err != nil {
		src.failure = err.Error()
	} else {
		src.position = position
	}
	for publisher, box := range src.outboxes {
		switch {
		case box == nil:
		case len(box.updates) > maxOutboxBytes && time.Since(box.lastPull) > longestPull || time.Since(box.lastPull) > maxOutboxAge:
			src.outboxes[publisher] = nil
		case moved || len(box.updates) > 0:
			signal(box.news)
		}
	}
}

// endSessions is called with mu held.
func (src *source) endSessions() {
	for _, box := range src.outboxes {
		if box != nil {
			signal(box.news)
		}
	}
	clear(src.outboxes)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (src *source) publisherOf(id rollup.FeedID) int {
	return publisherOf(push.Token(src.cube, id), len(src.outboxes))
}

func (src *source) post(u *rollup.Update) {
	onlyPast := src.past != nil && u.Whole && len(u.Rows) == 0 && src.feeds.MayHaveEvents(u.FeedID)
	src.write(u.FeedID, func(dst []byte) []byte {
		if onlyPast { // first and in the same pull, since the update may end a survey
			dst = appendFeed(dst, somePast, u.FeedID)
		}
		return appendUpdate(dst, u)
	})
}

func (src *source) write(id rollup.FeedID, appendTo func([]byte) []byte) {
	publisher := src.publisherOf(id)
	src.mu.Lock()
	defer src.mu.Unlock()
	if box := src.outboxes[publisher]; box != nil {
		box.updates = appendTo(box.updates)
	}
}

// using lends the feeds, between rounds.
func (s *slice) using(ref cubeRef, use func(*source) error) error {
	src, err := s.source(ref)
	if err != nil {
		return err
	}
	src.working.Lock()
	defer src.working.Unlock()
	if src.feeds == nil {
		return errNoSession
	}
	return use(src)
}

// connect starts a session with all of the publisher's feeds that have rows here, since it may have missed any.
func (s *slice) connect(ctx context.Context, l line) (nothing, error) {
	return false, s.using(l.Ref, func(src *source) error {
		announced, err := src.feeds.Announced()
		if err != nil {
			return err
		}
		src.mu.Lock()
		src.outboxes[l.Publisher] = &outbox{session: l.Session, news: make(chan struct{}, 1), lastPull: time.Now()}
		src.mu.Unlock()
		for _, id := range announced {
			if src.publisherOf(id) == l.Publisher {
				src.open(ctx, id)
			}
		}
		return src.announce(l)
	})
}

// openFeeds has the next pull bring each feed whole, even if it has no rows here.
func (s *slice) openFeeds(ctx context.Context, o opening) (nothing, error) {
	return false, s.using(o.Line.Ref, func(src *source) error {
		for _, id := range o.Feeds {
			src.open(ctx, id)
		}
		return src.announce(o.Line)
	})
}

func (src *source) open(ctx context.Context, id rollup.FeedID) {
	if err := src.feeds.Open(ctx, id, src.post); err != nil {
		src.write(id, func(dst []byte) []byte { return appendFailure(dst, id, err) })
	}
}

func (src *source) announce(l line) error {
	return src.withOutbox(l, func(box *outbox) { signal(box.news) })
}

func (src *source) withOutbox(l line, use func(*outbox)) error {
	src.mu.Lock()
	defer src.mu.Unlock()
	box := src.outboxes[l.Publisher]
	if box == nil || box.session != l.Session {
		return errNoSession
	}
	box.lastPull = time.Now()
	use(box)
	return nil
}

func (s *slice) pull(ctx context.Context, l line) (reply pulled, err error) {
	src, err := s.source(l.Ref)
	if err != nil {
		return reply, err
	}
	var news chan struct{}
	if err := src.withOutbox(l, func(box *outbox) { news = box.news }); err != nil {
		return reply, err
	}
	select {
	case <-news:
	case <-time.After(longestPull):
	case <-ctx.Done():
		return reply, ctx.Err()
	}
	err = src.withOutbox(l, func(box *outbox) {
		reply = pulled{box.updates, src.position, src.failure, box.regrouped}
		box.updates, box.regrouped = make([]byte, 0, len(box.updates)*5/4), false
	})
	return reply, err
}

func (s *slice) tenants(ctx context.Context, search tenantSearch) (found []value.Value, err error) {
	err = s.using(search.Ref, func(src *source) (err error) {
		found, err = src.feeds.Tenants(ctx, search.MinBytes)
		return err
	})
	return found, err
}
