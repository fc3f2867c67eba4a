package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"livecube/schemas/api"
	"livecube/serve/subscriber"
)

// auditor hears all that a book's feeds publish, in order, and fails its test on a broken rule.
type auditor struct {
	book *book
	conn *nats.Conn

	mu         sync.Mutex
	last       map[string]heard        // by subject
	promised   map[string]api.Position // of the stream records, by publisher
	reconnects uint64
}

type heard struct {
	subscriber.Stamp
	n          int
	reconnects uint64
}

func (f *fleet) audit(b *book) *auditor {
	f.t.Helper()
	a := &auditor{book: b, conn: f.connect(), last: map[string]heard{}, promised: map[string]api.Position{}}
	messages, stop := make(chan *nats.Msg, 1<<16), make(chan struct{})
	for _, subject := range []string{"livecube.changes.>", "livecube.feeds.>", "livecube.heartbeat"} {
		must(a.conn.ChanSubscribe(subject, messages))(f.t)
	}
	succeed(f.t, a.conn.Flush())
	var listening sync.WaitGroup
	listening.Go(func() {
		for {
			select {
			case <-stop:
				return
			case msg := <-messages:
				if err := a.hear(msg); err != nil {
					f.t.Errorf("%v\n%s %s", err, msg.Subject, msg.Data)
					return
				}
			}
		}
	})
	f.t.Cleanup(func() {
		close(stop)
		listening.Wait()
	})
	return a
}

// onlyGrows is true of the feeds whose count never falls.
func onlyGrows(subject string) bool {
	return strings.Contains(subject, ".records.") || strings.Contains(subject, ".offices.")
}

func countOf(r row) int {
	n, _ := strconv.Atoi(string(r["n"])) // 0 with no row
	return n
}

func (a *auditor) hear(msg *nats.Msg) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reconnects = a.conn.Stats().Reconnects
	var m struct {
		subscriber.Stamp
		Rows     []row
		Position map[string]api.Position
	}
	if err := json.Unmarshal(msg.Data, &m); err != nil {
		return err
	}
	if msg.Subject == "livecube.heartbeat" {
		return a.holdToPromise(m.Stamp, m.Position["records"])
	}
	now := heard{Stamp: m.Stamp, reconnects: a.reconnects}
	if len(m.Rows) > 0 {
		now.n = countOf(m.Rows[0])
	}
	switch last, known := a.last[msg.Subject]; {
	case !known:
	case now.Publisher != last.Publisher:
		return fmt.Errorf("the feed was publisher %s's", last.Publisher)
	case now.Epoch < last.Epoch: // subscribers ignore it
		return nil
	case now.Epoch == last.Epoch && now.reconnects == last.reconnects && now.Seq != last.Seq+1:
		return fmt.Errorf("the feed's last seq was %d", last.Seq)
	case onlyGrows(msg.Subject) && now.n < last.n:
		return fmt.Errorf("the feed had counted %d at %+v", last.n, last.Stamp)
	}
	a.last[msg.Subject] = now
	return nil
}

// holdToPromise checks that a publisher has sent all that its heartbeat says. A feed that is
// silent so far in the epoch is left out, since subscribers ask for its snapshot.
func (a *auditor) holdToPromise(beat subscriber.Stamp, position api.Position) error {
	if end := a.book.end(); !reaches(end, position) {
		return fmt.Errorf("the topic ends at %v", end)
	}
	for subject, want := range a.book.feeds(position, "records") {
		last := a.last[subject]
		if last.Publisher == beat.Publisher && last.Epoch == beat.Epoch && last.reconnects == a.reconnects && last.n < countOf(want) {
			return fmt.Errorf("%s has counted only %d of %d", subject, last.n, countOf(want))
		}
	}
	a.promised[beat.Publisher] = position
	return nil
}

// allPromised says whether every publisher's heartbeat has reached the book's end.
func (a *auditor) allPromised(publishers int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range publishers {
		if position, end := a.promised[strconv.Itoa(i)], a.book.end(); !reaches(position, end) {
			return fmt.Errorf("publisher %d's heartbeat is at %v, and the topic at %v", i, position, end)
		}
	}
	if len(a.promised) != publishers {
		return fmt.Errorf("the publishers are %v", a.promised)
	}
	return nil
}
