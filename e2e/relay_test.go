package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"livecube/serve/subscriber"
)

const relayedPrefix = "unrelayed"

// faults say what a relay does wrong. The zero value passes on everything.
type faults struct {
	noHeartbeats, noChanges bool
	noPart                  int // of every change, if not 0
	refuseSnapshots         bool
	holdSnapshots           bool // until the next faults are set
}

// relay stands between a livecube with relayedPrefix and subscribers to the usual one, and loses messages on request.
type relay struct {
	t    *testing.T
	conn *nats.Conn

	mu        sync.Mutex
	faults    faults
	publisher string // the name that livecube is given
	held      []*nats.Msg
	askers    map[string]bool    // the clients whose snapshots are held
	changes   []byte             // all that came, passed on or not
	change    subscriber.Message // the last of them
	beat      subscriber.Heartbeat
}

func newRelay(t *testing.T, url string) *relay {
	r := &relay{t: t, conn: must(nats.Connect(url, nats.Name("relay")))(t), publisher: "0", askers: map[string]bool{}}
	t.Cleanup(r.conn.Close)
	// Changes, heartbeats and replies share a subscription, which keeps their order.
	messages := make(chan *nats.Msg, 4096)
	for _, subject := range []string{"livecube.snapshot.>", relayedPrefix + ".changes.>", relayedPrefix + ".heartbeat", "_INBOX_relay.>"} {
		must(r.conn.ChanSubscribe(subject, messages))(t)
	}
	go func() {
		for {
			select {
			case msg := <-messages:
				r.pass(msg)
			case <-t.Context().Done():
				return
			}
		}
	}()
	return r
}

func (r *relay) pass(msg *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first, rest, _ := strings.Cut(msg.Subject, ".")
	out := &nats.Msg{Subject: "livecube." + rest, Data: bytes.Replace(msg.Data, []byte(`"publisher":"0"`), fmt.Appendf(nil, `"publisher":%q`, r.publisher), 1)}
	switch {
	case first == "livecube" && r.faults.refuseSnapshots:
		out = &nats.Msg{Subject: msg.Reply, Data: []byte(`{"status":503,"detail":"not now"}`)}
	case first == "livecube":
		out = &nats.Msg{Subject: relayedPrefix + "." + rest, Reply: "_INBOX_relay." + msg.Reply}
	case first == "_INBOX_relay":
		if out.Subject = rest; r.faults.holdSnapshots {
			r.held, r.askers[rest[:strings.LastIndex(rest, ".")]] = append(r.held, out), true
			return
		}
	case rest == "heartbeat":
		if _ = json.Unmarshal(out.Data, &r.beat); r.faults.noHeartbeats {
			return
		}
	default:
		r.changes, r.change = append(r.changes, out.Data...), subscriber.Message{}
		if _ = json.Unmarshal(out.Data, &r.change); r.faults.noChanges || r.change.Part > 0 && r.change.Part == r.faults.noPart {
			return
		}
	}
	_ = r.conn.PublishMsg(out) // fails only once the test has ended
}

func (r *relay) set(f faults) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, msg := range r.held {
		_ = r.conn.PublishMsg(msg)
	}
	r.faults, r.held, r.askers = f, nil, map[string]bool{}
}

func (r *relay) rename(publisher string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.publisher = publisher
}

// forge publishes what livecube never said.
func (r *relay) forge(subject, format string, args ...any) {
	r.t.Helper()
	if err := r.conn.Publish(subject, fmt.Appendf(nil, format, args...)); err != nil {
		r.t.Fatal(err)
	}
}

// await polls a condition on the relay's fields.
func (r *relay) await(what string, reached func() bool) {
	r.t.Helper()
	eventually(r.t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !reached() {
			return errors.New("the relay has not seen " + what)
		}
		return nil
	})
}

// latest returns the last change and the last heartbeat that came.
func (r *relay) latest() (change, beat subscriber.Stamp) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.change.Stamp, r.beat.Stamp
}
