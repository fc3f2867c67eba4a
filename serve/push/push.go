// Package push publishes a Backend's feeds on NATS, and answers snapshot
// requests and queries there. docs/nats.md gives the protocol.
//
// One goroutine, the loop, owns every feed. It publishes rounds of changes,
// and between rounds it answers snapshots and sends heartbeats. So a snapshot
// is exactly what has been published, and a heartbeat follows all it covers.
// The loop only reads the engine: when NATS is slow or away, changes coalesce
// and ingestion goes on. Queries run on goroutines of their own.
package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"livecube/schemas"
	"livecube/serve"
	"livecube/serve/access"
)

// Options configures Start.
type Options struct {
	// URL names outside servers, separated by commas. It may hold a user and
	// password or a token, which are never logged. If it is empty, an embedded
	// server listens on Listen, which must be loopback unless it asks for tokens
	// or Insecure is set.
	URL             string
	Listen          string
	WebSocketListen string // a second address of the embedded server; may be empty
	Insecure        bool
	Guard           access.Guard
	// Prefix begins every subject. The default is livecube.
	Prefix string

	// For an outside server; any may be empty.
	CredentialsFile   string // a .creds file: a user's JWT and seed
	CAFile            string // trusted instead of the system's roots
	CertFile, KeyFile string // the client's certificate

	Share  Share // nil for a lone server
	Limits schemas.Limits
	Log    *slog.Logger
}

// snapshotBacklog is how many snapshot requests may wait for the loop. More are
// dropped, and their subscribers ask again.
const snapshotBacklog = 1 << 16

// Publisher is the NATS side of a server.
type Publisher struct {
	*metrics
	backend  serve.Backend
	options  Options
	url      string
	embedded *server.Server // nil with an outside server
	gate     *gate          // nil unless the embedded server asks for tokens
	epoch    atomic.Int64

	snapshots  chan *nats.Msg
	unhashes   chan unhashRequest
	querySlots chan struct{}
	stop       context.CancelFunc
	stopped    chan struct{}

	loopState
}

// Start begins to publish. An outside server need not be up yet.
func Start(backend serve.Backend, o Options) (*Publisher, error) {
	if err := o.settle(); err != nil {
		return nil, err
	}
	if o.Share == nil {
		o.Share = everything{backend}
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Publisher{
		metrics: newMetrics(), backend: backend, options: o,
		snapshots:  make(chan *nats.Msg, snapshotBacklog),
		unhashes:   make(chan unhashRequest),
		querySlots: make(chan struct{}, 8*runtime.GOMAXPROCS(0)),
		stop:       stop, stopped: make(chan struct{}),
	}
	if err := p.open(ctx); err != nil {
		stop()
		p.disconnect()
		return nil, err
	}
	p.publishRound(ctx)
	if p.interrupted == nil {
		p.flush() // so that requests find an answer from now on
	}
	go p.run(ctx)
	return p, nil
}

// settle fills in the defaults, and checks the rest.
func (o *Options) settle() error {
	o.Prefix, o.Log = cmp.Or(o.Prefix, "livecube"), cmp.Or(o.Log, slog.Default())
	switch {
	case o.URL != "" && o.WebSocketListen != "":
		return errors.New("--nats-websocket-listen is for the embedded server, so it cannot go with --nats")
	case o.URL == "" && o.CredentialsFile+o.CAFile+o.CertFile+o.KeyFile != "":
		return errors.New("NATS credentials and TLS files are for an outside server: name it with --nats")
	}
	return checkPrefix(o.Prefix)
}

func (p *Publisher) open(ctx context.Context) (err error) {
	if o := p.options; o.URL != "" {
		p.url, err = WithoutSecrets(o.URL)
	} else {
		if o.Guard.Tokens != nil {
			p.gate = newGate(o, p.backend.File)
		}
		if p.embedded, err = startEmbedded(o, p.gate); err == nil {
			p.url = p.embedded.ClientURL()
		}
	}
	if err != nil {
		return err
	}
	return p.connect(ctx)
}

func checkPrefix(prefix string) error {
	for token := range strings.SplitSeq(prefix, ".") {
		if token == "" || token != escape(token) {
			return fmt.Errorf("--nats-prefix %q must be letters, digits, _ and -, in parts joined by dots", prefix)
		}
	}
	if len(prefix) > maxToken || strings.HasPrefix(prefix, inboxPrefix) {
		return fmt.Errorf("--nats-prefix must have at most %d bytes, and not begin with %s", maxToken, inboxPrefix)
	}
	return nil
}

// URL returns where subscribers connect, without any secrets.
func (p *Publisher) URL() string { return p.url }

// WebSocketURL returns where browsers connect, or "" if nowhere.
func (p *Publisher) WebSocketURL() string {
	if p.options.WebSocketListen == "" {
		return ""
	}
	return p.embedded.WebsocketURL()
}

// Epoch returns the epoch of the feeds, or 0 before NATS has been reached.
func (p *Publisher) Epoch() int64 { return p.epoch.Load() }

// Close stops publishing. Once it returns, the Backend gets no more calls.
func (p *Publisher) Close() {
	p.stop()
	<-p.stopped
	for range cap(p.querySlots) {
		p.querySlots <- struct{}{}
	}
	p.closeCubes()
	p.disconnect()
}

func (p *Publisher) disconnect() {
	if p.conn != nil {
		p.conn.Close()
	}
	if p.embedded != nil {
		p.embedded.Shutdown()
		p.embedded.WaitForShutdown()
	}
}
