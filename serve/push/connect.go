package push

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

const (
	// stallTime is how long NATS may leave a write or a flush hanging before
	// the connection counts as broken.
	stallTime     = 5 * time.Second
	reconnectWait = 250 * time.Millisecond
	// logInterval keeps a lasting fault from flooding the log.
	logInterval = 30 * time.Second
)

// WithoutSecrets checks a comma-separated list of server URLs and drops their
// user names, passwords and tokens. Its error quotes nothing, as url.Parse's would.
func WithoutSecrets(urls string) (string, error) {
	var public []string
	for text := range strings.SplitSeq(urls, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		parsed, err := url.Parse(text)
		// An @ beyond the host means that a password holds a bare / ? or #, and so was read as the host.
		if err != nil || parsed.Host == "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			return "", errors.New("--nats is not a list of URLs such as nats://host:4222; percent-encode special characters in a password")
		}
		public = append(public, parsed.Scheme+"://"+parsed.Host)
	}
	return strings.Join(public, ","), nil
}

// Dial connects to the outside servers as a Publisher does, for another use.
func Dial(o Options, extra ...nats.Option) (*nats.Conn, error) {
	if err := o.settle(); err != nil {
		return nil, err
	}
	shown, err := WithoutSecrets(o.URL)
	if err != nil {
		return nil, err
	}
	return dial(o, shown, extra)
}

// dial makes a connection that keeps trying for ever. A server that is down is no error.
func dial(o Options, shown string, extra []nats.Option) (*nats.Conn, error) {
	sometimes := rate.Sometimes{Interval: logInterval}
	warn := func(message string, err error) {
		sometimes.Do(func() { o.Log.Warn(message, "url", shown, "error", err) })
	}
	options := []nats.Option{
		nats.Name("livecube"),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectBufSize(-1), // what an outage swallows is sent afresh in a new epoch
		nats.ReconnectOnFlusherError(),
		nats.FlusherTimeout(stallTime),
		nats.NoCallbacksAfterClientClose(),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { warn("cannot connect to NATS; will keep trying", err) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { o.Log.Warn("lost NATS; will reconnect", "url", shown, "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { o.Log.Info("reconnected to NATS", "url", shown) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { warn("NATS reports an error", err) }),
	}
	if o.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(o.CredentialsFile))
	}
	if o.CAFile != "" {
		options = append(options, nats.RootCAs(o.CAFile))
	}
	if o.CertFile != "" || o.KeyFile != "" {
		options = append(options, nats.ClientCert(o.CertFile, o.KeyFile))
	}
	conn, err := nats.Connect(o.URL, append(options, extra...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS at %s: %w", shown, err)
	}
	return conn, nil
}

// connect makes the Publisher's connection, and subscribes to requests on it.
func (p *Publisher) connect(ctx context.Context) error {
	o := p.options
	var extra []nats.Option
	if p.embedded != nil {
		extra = append(extra, nats.InProcessServer(p.embedded))
	}
	if p.gate != nil {
		extra = append(extra, nats.Token(p.gate.secret))
	}
	conn, err := dial(o, p.url, extra)
	if err != nil {
		return err
	}
	_, snapshotErr := conn.Subscribe(o.Prefix+".snapshot.>", func(msg *nats.Msg) { p.admitSnapshot(conn, msg) })
	_, queryErr := conn.Subscribe(o.Prefix+".query.*", func(msg *nats.Msg) { p.admitQuery(ctx, conn, msg) })
	if err := errors.Join(snapshotErr, queryErr); err != nil {
		conn.Close()
		return fmt.Errorf("subscribe on NATS at %s: %w", p.url, err)
	}
	p.conn = conn
	return nil
}

// admitSnapshot passes a request to the loop, or drops it if the backlog is full.
func (p *Publisher) admitSnapshot(conn *nats.Conn, msg *nats.Msg) {
	if share := p.options.Share; !share.Entitled() || !share.Publishes(snapshotToken(p.snapshotName(msg))) {
		return
	}
	if _, ok := p.admitRequest(conn, msg); ok {
		select {
		case p.snapshots <- msg:
		default:
		}
	}
}
