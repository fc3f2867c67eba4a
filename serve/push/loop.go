package push

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"livecube/internal/cadence"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
	"livecube/serve/wire"
)

const (
	// RoundInterval is between rounds of changes.
	RoundInterval = 75 * time.Millisecond
	// roundOffset leaves a cluster's slices, whose rounds are on the beat, time to send their updates.
	roundOffset       = RoundInterval / 3
	heartbeatInterval = time.Second
	// Rounds may take workShare of the time. Up to workCredit of that can be saved,
	// so that one long round, as at midnight, is not followed by a long rest.
	workShare  = 2.0 / 3
	workCredit = 3 * time.Second
	// While ingestion catches up or NATS is away, each round reads whole
	// windows again. So they are idleInterval apart, or idleRest rounds' worth.
	idleInterval = 10 * time.Second
	idleRest     = 20
	// The feeds stay ready this long for a client that has left the embedded server. Then they rest, and cost nothing.
	restAfter = time.Minute
	// While a snapshot waits for its feed to be fetched, rounds are fetchInterval apart.
	fetchInterval = 5 * time.Millisecond
)

// loopState is what only the loop may touch.
type loopState struct {
	conn       *nats.Conn
	reconnects uint64 // of conn, when the epoch began
	maxPayload int
	// interrupted says why a message may have been lost. While it is set,
	// feeds are kept up to date but nothing is sent.
	interrupted error

	file      *schemas.File
	cubes     []*cube // as file.Cubes
	named     *namedFeeds
	stale     <-chan struct{}
	positions map[string]api.Position // what the last round covered, by stream
	unhashed  map[string]value.Value  // tenants by hashed token
	deferred  []deferredSnapshot
	lastHeard time.Time // when the embedded server last had a client
	resting   bool      // the feeds need a round before they can be opened

	generation uint32 // counts this process's epochs; smaller than an epoch in each feed
	stamp      []byte // how every message of the epoch begins, up to its seq
	beats      uint64 // heartbeats in the epoch
	flushes    uint32 // times that NATS has confirmed all that was sent

	subject, message []byte // reused for every message
	complaints       rate.Sometimes
}

func (p *Publisher) run(ctx context.Context) {
	defer close(p.stopped)
	round, heartbeat := time.NewTimer(RoundInterval), time.NewTicker(heartbeatInterval)
	defer round.Stop()
	defer heartbeat.Stop()
	idleUntil := time.Now().Add(idleInterval)
	workMicros := rate.NewLimiter(workShare*1e6, int(workCredit.Microseconds()))
	for {
		select {
		case <-ctx.Done():
			return
		case <-round.C:
			start := time.Now()
			if p.restIfForsaken() || len(p.deferred) == 0 && start.Before(idleUntil) && p.canIdle() {
				round.Reset(RoundInterval)
				continue
			}
			p.publishRound(ctx)
			took := time.Since(start)
			idleUntil = time.Now().Add(max(idleInterval, idleRest*took))
			rest := workMicros.ReserveN(time.Now(), int(min(took, workCredit).Microseconds())).Delay()
			if p.retrySnapshots(ctx); len(p.deferred) > 0 {
				round.Reset(max(fetchInterval, rest))
			} else {
				round.Reset(max(cadence.Rest(start, RoundInterval, roundOffset), rest))
			}
		case <-heartbeat.C:
			p.publishHeartbeat()
		case msg := <-p.snapshots:
			waiting := len(p.deferred)
			if p.answerSnapshot(ctx, msg); waiting == 0 && len(p.deferred) > 0 {
				round.Reset(0)
			}
		case result := <-p.named.results:
			p.takeResult(ctx, result)
		case request := <-p.unhashes:
			request.answer <- p.unhash(ctx, request.token)
		}
	}
}

// canIdle reports whether rounds would be wasted: on figures that are far
// behind, or on messages that cannot leave.
func (p *Publisher) canIdle() bool {
	switch {
	case p.isStale():
		return false
	case p.interrupted != nil:
		return p.conn.IsReconnecting()
	default:
		return p.backend.Behind()
	}
}

// restIfForsaken puts the feeds to rest if the embedded server has long had no client, and reports whether it did.
func (p *Publisher) restIfForsaken() bool {
	const ownClients = 1
	if p.embedded == nil || p.embedded.NumClients() > ownClients {
		p.lastHeard = time.Now()
	}
	if p.isStale() || p.interrupted != nil || time.Since(p.lastHeard) < restAfter {
		return false
	}
	for _, c := range p.cubes {
		if local, ok := c.feeds.(interface{ Rest() }); ok {
			local.Rest()
		}
	}
	p.resting = true
	return true
}

func (p *Publisher) isStale() bool {
	select {
	case <-p.stale:
		return true
	default:
		return p.file == nil
	}
}

// publishRound publishes what has changed since the last one.
func (p *Publisher) publishRound(ctx context.Context) {
	start := time.Now()
	// Lookups suit the cubes only if these are still current after they were read.
	env := p.backend.Env()
	for p.isStale() && ctx.Err() == nil {
		p.loadCubes(ctx)
		env = p.backend.Env()
	}
	p.checkConnection()
	if p.interrupted != nil {
		p.beginEpoch(ctx)
	}
	// A stream has the lowest position of its cubes. One that fails holds it where it was.
	covered := map[string]api.Position{}
	for _, c := range p.cubes {
		stream := c.Stream.Name
		position, err := c.feeds.Advance(ctx, env, func(u *rollup.Update) { p.publishUpdate(c, u) })
		if err != nil {
			position = p.positions[stream]
			p.failures.Inc()
			p.complain(ctx, "cannot work out the feeds of cube "+c.Name, err)
		}
		if earlier, ok := covered[stream]; ok {
			position = lowest(earlier, position)
		}
		covered[stream] = position
	}
	p.positions, p.resting = covered, false
	p.roundSeconds.Observe(time.Since(start).Seconds())
}

func (p *Publisher) loadCubes(ctx context.Context) {
	p.closeCubes()
	set := p.backend.Feeds()
	if p.file != nil && p.file != set.File {
		p.readmit()
	}
	p.file, p.stale, p.positions, p.unhashed = set.File, set.Stale, nil, map[string]value.Value{}
	for i, feeds := range p.options.Share.Feeds(set) {
		p.cubes = append(p.cubes, newCube(set.File.Cubes[i], feeds))
	}
	p.startNamed(ctx)
	p.interrupt(errors.New("the cubes have been rebuilt"))
}

func (p *Publisher) closeCubes() {
	p.stopNamed()
	for _, c := range p.cubes {
		c.feeds.Close()
	}
	p.cubes = nil
	p.feeds.Set(0)
}

// checkConnection notices an outage, however short it was.
func (p *Publisher) checkConnection() {
	if !p.conn.IsConnected() || p.conn.Stats().Reconnects != p.reconnects {
		p.interrupt(errors.New("the connection to NATS was lost"))
	}
	if !p.options.Share.Entitled() {
		p.interrupt(errors.New("another node may have taken over"))
	}
}

func (p *Publisher) interrupt(cause error) {
	if p.interrupted == nil {
		p.interrupted = cause
		p.publishing.Set(0)
	}
}

// beginEpoch ends an interruption, if NATS can be reached, and sends again the
// feeds whose last change may not have arrived. The others wait for their next
// change or snapshot.
func (p *Publisher) beginEpoch(ctx context.Context) {
	if p.conn.IsClosed() { // the client gives up for good on a server error that it does not know
		if err := p.connect(ctx); err != nil {
			p.complain(ctx, "cannot connect to NATS", err)
			return
		}
	}
	p.reconnects = p.conn.Stats().Reconnects
	if !p.conn.IsConnected() || !p.options.Share.Entitled() {
		return
	}
	epoch, err := p.options.Share.NextEpoch()
	if err != nil {
		p.complain(ctx, "cannot publish, since a new epoch cannot be stored", err)
		return
	}
	if p.generation > 0 {
		p.options.Log.Info("feeds begin a new epoch", "epoch", epoch, "cause", p.interrupted)
	}
	p.epoch.Store(epoch)
	p.epochs.Inc()
	p.publishing.Set(1)
	p.generation++
	p.stamp = fmt.Appendf(nil, `{"publisher":%q,"epoch":%d,"seq":`, p.options.Share.Name(), epoch)
	p.beats, p.interrupted, p.maxPayload = 0, nil, int(p.conn.MaxPayload())
	p.resendNamed()
	for _, c := range p.cubes {
		for at := range c.all() {
			if at.seq > 0 && at.flushes == p.flushes {
				p.publish(at, nil)
			}
		}
	}
}

// flush waits until NATS has all that was sent, or else interrupts the epoch.
func (p *Publisher) flush() {
	if err := p.conn.FlushTimeout(stallTime); err != nil {
		p.interrupt(fmt.Errorf("NATS did not confirm what was sent: %w", err))
		// A dead peer may never close its end. On a closed connection, beginEpoch dials again.
		_ = p.conn.ForceReconnect()
	}
	if p.checkConnection(); p.interrupted == nil {
		p.flushes++
	}
}

func (p *Publisher) publishHeartbeat() {
	if p.checkConnection(); p.interrupted != nil {
		return
	}
	if p.flush(); p.interrupted != nil {
		return
	}
	p.beats++
	message := strconv.AppendUint(append(p.message[:0], p.stamp...), p.beats, 10)
	p.message = append(wire.AppendPositions(append(message, `,"position":`...), p.covered()), '}')
	p.send(p.options.Prefix+".heartbeat", p.message)
}

// send publishes one message, unless the epoch has been interrupted.
func (p *Publisher) send(subject string, message []byte) {
	if p.interrupted != nil {
		return
	}
	if err := p.conn.Publish(subject, message); err != nil {
		p.interrupt(fmt.Errorf("a message could not be sent: %w", err))
		return
	}
	p.messages.Inc()
	p.bytes.Add(float64(len(message)))
}

func (p *Publisher) complain(ctx context.Context, message string, err error) {
	if ctx.Err() == nil {
		p.complaints.Interval = logInterval
		p.complaints.Do(func() { p.options.Log.Error(message, "error", err) })
	}
}
