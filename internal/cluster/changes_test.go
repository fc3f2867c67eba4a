package cluster

import (
	"context"
	"fmt"
	"testing"
	"time"
)

func TestAChangeIsNotLostWithTheAnswerToALook(t *testing.T) {
	s := newSite(t)
	m := s.join(twoCubesFile)
	following := m.Changes().Cubes[0].(*changes)
	s.until("nothing to change", func() bool {
		following.Advance()
		return !following.Any()
	})
	before := following.position[0]
	s.broker.Produce("orders", 0, fmt.Sprintf(`{"at":%d,"shop":"z","amount":9000}`, time.Now().Unix()))
	late := following.look
	late.Number--
	s.until("a look that was given up on to take the change", func() bool {
		seen, err := lookMethod.ask(t.Context(), m.Node, 0, late)
		return err == nil && seen.Position[0] > before
	})
	following.Advance()
	equal(t, "a change is reported", following.Any(), true)
}

func TestANodeFailsOnceItsConnectionIsClosedForGood(t *testing.T) {
	m := newSite(t).join(twoCubesFile)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	must(t, m.Watch(stopped))
	m.conn.Close()
	mentions(t, fmt.Sprint(m.Watch(t.Context())), "NATS has closed")
}
