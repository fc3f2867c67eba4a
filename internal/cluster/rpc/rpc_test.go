package rpc

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"livecube/schemas/api"
)

const payload = 4096

// pair returns a client, and a server of "work.*" on another connection.
func pair(t *testing.T, entitled func() bool, handle Handler) (*Client, *Server) {
	t.Helper()
	t.Parallel()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, MaxPayload: payload, NoSigs: true})
	check(err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	if !broker.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	connect := func() *nats.Conn {
		conn, err := nats.Connect(broker.ClientURL(), nats.CustomInboxPrefix("own.inbox"))
		check(err)
		t.Cleanup(conn.Close)
		return conn
	}
	s, err := Serve(connect(), "work.*", entitled, handle)
	check(err)
	t.Cleanup(s.Close)
	check(s.conn.Flush())
	c, err := NewClient(connect())
	check(err)
	return c, s
}

func always() bool { return true }

func TestRepliesOfAnySize(t *testing.T) {
	whole := make([]byte, 50*payload)
	_, _ = rand.NewChaCha8([32]byte{}).Read(whole)
	var size atomic.Int64
	c, _ := pair(t, always, func(context.Context, string, []byte) ([]byte, error) { return whole[:size.Load()], nil })
	for _, n := range []int{0, 1, payload - 2, payload - 1, payload, 2*payload - 2, len(whole)} {
		size.Store(int64(n))
		if got, err := c.Call(t.Context(), "work.x", nil); err != nil || !bytes.Equal(got, whole[:n]) {
			t.Errorf("a reply of %d bytes came as %d, %v", n, len(got), err)
		}
	}
}

func TestErrors(t *testing.T) {
	c, _ := pair(t, always, func(_ context.Context, method string, request []byte) ([]byte, error) {
		if method == "panic" {
			panic("a bug")
		}
		return nil, api.Errorf(api.Forbidden, "not %s %s", method, request)
	})
	_, err := c.Call(t.Context(), "work.for", []byte("you"))
	if shown, _ := errors.AsType[*api.Error](err); shown == nil || *shown != (api.Error{Fault: api.Forbidden, Message: "not for you"}) {
		t.Errorf("a refusal came as %#v", err)
	}
	if _, err := c.Call(t.Context(), "work.panic", nil); err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("a panic came as %v", err)
	}
	if _, err := c.Call(t.Context(), "work.x", make([]byte, payload+1)); err == nil || !strings.Contains(err.Error(), "max_payload") {
		t.Errorf("a large request gave %v", err)
	}
	if _, err := c.Call(t.Context(), "nobody", nil); !errors.Is(err, ErrNoAnswer) {
		t.Errorf("a subject with no server gave %v", err)
	}
}

func TestWorkMayOutlastPatience(t *testing.T) {
	c, _ := pair(t, always, func(ctx context.Context, _ string, request []byte) ([]byte, error) {
		time.Sleep(patience + workingInterval)
		return request, ctx.Err()
	})
	if got, err := c.Call(t.Context(), "work.x", []byte("slow")); err != nil || string(got) != "slow" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestServerThatIsNotEntitledIsSilent(t *testing.T) {
	c, _ := pair(t, func() bool { return false }, func(context.Context, string, []byte) ([]byte, error) { return nil, nil })
	if _, err := c.Call(t.Context(), "work.x", nil); !errors.Is(err, ErrNoAnswer) {
		t.Errorf("got %v", err)
	}
}

func TestWorkEndsWhenItsCallerHasGone(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	ended := make(chan struct{})
	c, _ := pair(t, always, func(ctx context.Context, _ string, _ []byte) ([]byte, error) {
		leave()
		<-ctx.Done()
		close(ended)
		return nil, nil
	})
	if _, err := c.Call(ctx, "work.x", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Error("the work goes on")
	}
}

func TestNoReplyOutsideTheInboxes(t *testing.T) {
	var handled atomic.Int64
	c, s := pair(t, always, func(context.Context, string, []byte) ([]byte, error) {
		handled.Add(1)
		return nil, nil
	})
	if err := c.conn.PublishRequest("work.x", "a.feed", nil); err != nil {
		t.Fatal(err)
	}
	_, err := c.Call(t.Context(), "work.x", nil)
	if s.Close(); err != nil || handled.Load() != 1 {
		t.Errorf("handled %d requests, %v", handled.Load(), err)
	}
}
