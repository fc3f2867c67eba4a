package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	retryAfter   = 5 * time.Second // when no snapshot comes
	refreshAfter = time.Minute     // since nothing reveals the loss of a feed's last change
)

// row keeps each value as its JSON text, since a float would round long ids and sums.
type row map[string]json.RawMessage

// stamp is a place in a feed, or in a publisher's heartbeats.
type stamp struct{ Epoch, Seq int64 }

func (s stamp) next() stamp { return stamp{s.Epoch, s.Seq + 1} }

// message is a change, a snapshot, a heartbeat or a refusal.
type message struct {
	stamp
	Publisher     string
	GroupID       string   `json:"group_id"`
	Keys          []string // in a named feed
	Reset, More   bool
	Part          int
	Rows, Removed []row
	Detail        string // in a refusal
}

// key identifies one of the message's rows.
func (m *message) key(r row) (key string) {
	columns := m.Keys
	if columns == nil {
		columns = strings.Split(m.GroupID, ":")
	}
	for _, column := range columns {
		key += string(r[column]) + ","
	}
	return key
}

// feed is the copy of one subject.
type feed struct {
	conn            *nats.Conn
	snapshotSubject string
	inboxes         string
	onChange        func([]row)

	rows    map[string]row
	at      stamp               // of the last message applied
	epoch   int64               // the newest that the feed has had, from any publisher
	beats   map[string]stamp    // each publisher's last heartbeat
	partial map[string]*message // by subject, until its last part comes

	requests int
	inbox    string // of the latest request
	waiting  bool   // for its snapshot
	buffered []*message
	timer    *time.Timer // for the next request
}

// follow calls onChange with all of a feed's rows whenever they change. It returns only if it cannot start.
func follow(url, subject string, onChange func([]row)) error {
	parts := regexp.MustCompile(`^(.+?)\.((?:changes|feeds)\.[^*>]+)$`).FindStringSubmatch(subject)
	if parts == nil {
		return fmt.Errorf("%q is not the subject of one feed", subject)
	}
	prefix, name := parts[1], parts[2]

	interrupted := make(chan struct{})
	conn, err := nats.Connect(url, nats.MaxReconnects(-1),
		nats.ReconnectHandler(func(*nats.Conn) { interrupted <- struct{}{} }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			log.Print(err)
			if errors.Is(err, nats.ErrSlowConsumer) { // an overflow
				interrupted <- struct{}{}
			}
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	f := &feed{
		conn: conn, snapshotSubject: prefix + ".snapshot." + name, inboxes: conn.NewInbox() + ".", onChange: onChange,
		beats: map[string]stamp{}, partial: map[string]*message{}, timer: time.NewTimer(0),
	}
	heartbeat := prefix + ".heartbeat"
	messages := make(chan *nats.Msg, 4096)
	for _, name := range []string{subject, heartbeat, f.inboxes + "*"} {
		if _, err := conn.ChanSubscribe(name, messages); err != nil {
			return err
		}
	}
	for f.ask(); ; {
		select {
		case <-f.timer.C:
			f.ask()
		case <-interrupted:
			f.ask()
		case msg := <-messages:
			switch m := new(message); {
			case json.Unmarshal(msg.Data, m) != nil: // NATS sends an empty reply if nobody is there to answer
			case m.Detail != "":
				log.Print("refused: ", m.Detail)
			case m.Epoch < f.beats[m.Publisher].Epoch:
			case msg.Subject == heartbeat:
				f.hear(m)
			case msg.Subject == subject || msg.Subject == f.inbox:
				f.receive(msg.Subject, m)
			}
		}
	}
}

// ask requests a snapshot. It will hold all that has come so far, and changes wait for it.
func (f *feed) ask() {
	delete(f.partial, f.inbox)
	f.requests++
	f.inbox, f.waiting, f.buffered = fmt.Sprint(f.inboxes, f.requests), true, nil
	f.timer.Reset(retryAfter)
	if err := f.conn.PublishRequest(f.snapshotSubject, f.inbox, nil); err != nil {
		log.Print(err)
	}
}

// hear takes a heartbeat. After a gap, a new epoch or a new publisher, the feed may have gone on without us.
func (f *feed) hear(m *message) {
	if m.stamp != f.beats[m.Publisher].next() {
		f.ask()
	}
	f.beats[m.Publisher] = m.stamp
}

// receive takes one part of a change or a snapshot.
func (f *feed) receive(subject string, part *message) {
	if part.Epoch < f.epoch {
		return
	}
	f.epoch = part.Epoch
	m := f.partial[subject]
	delete(f.partial, subject)
	switch {
	case m == nil && part.Part == 0:
		m = part
	case m != nil && part.stamp == m.stamp && part.Part == m.Part+1:
		m.Part, m.Rows, m.Removed = part.Part, append(m.Rows, part.Rows...), append(m.Removed, part.Removed...)
	default: // a part is missing
		f.ask()
		return
	}
	switch {
	case part.More:
		f.partial[subject] = m
	case subject == f.inbox:
		buffered := f.buffered
		f.waiting, f.buffered = false, nil
		f.timer.Reset(refreshAfter)
		f.apply(m)
		for _, change := range buffered {
			f.advance(change)
		}
	default:
		f.advance(m)
	}
}

// advance applies a change if it is the next.
func (f *feed) advance(m *message) {
	switch {
	case f.waiting:
		f.buffered = append(f.buffered, m)
	case m.stamp == f.at.next():
		f.apply(m)
	case cmp.Or(cmp.Compare(m.Epoch, f.at.Epoch), cmp.Compare(m.Seq, f.at.Seq)) > 0: // a gap, or a newer epoch
		f.ask()
	}
}

func (f *feed) apply(m *message) {
	if m.Reset {
		f.rows = map[string]row{}
	}
	for _, r := range m.Removed {
		delete(f.rows, m.key(r))
	}
	for _, r := range m.Rows {
		f.rows[m.key(r)] = r
	}
	f.at = m.stamp
	f.onChange(slices.AppendSeq([]row{}, maps.Values(f.rows)))
}
