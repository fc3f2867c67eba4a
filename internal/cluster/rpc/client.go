package rpc

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"livecube/schemas/api"
)

// Client makes calls. It is safe for concurrent use, and lasts as long as its connection.
type Client struct {
	conn  *nats.Conn
	inbox string

	mu    sync.Mutex
	count uint64
	calls map[string]chan *nats.Msg // by reply subject
}

// NewClient subscribes to an inbox of the connection.
func NewClient(conn *nats.Conn) (*Client, error) {
	c := &Client{conn: conn, inbox: conn.NewInbox() + ".", calls: map[string]chan *nats.Msg{}}
	_, err := conn.Subscribe(c.inbox+"*", c.receive)
	return c, err
}

func (c *Client) receive(frame *nats.Msg) {
	c.mu.Lock()
	frames := c.calls[frame.Subject]
	c.mu.Unlock()
	select {
	case frames <- frame:
	default:
		_ = frame.Respond(nil) // tells the server to stop; a last frame takes no answer
	}
}

// Call returns the reply to a request. An *api.Error arrives as it was made.
func (c *Client) Call(ctx context.Context, subject string, request []byte) (reply []byte, err error) {
	const mostInFlight = 2 // a sign of work, and the frame that overtakes it
	frames := make(chan *nats.Msg, mostInFlight)
	c.mu.Lock()
	c.count++
	inbox := c.inbox + strconv.FormatUint(c.count, 36)
	c.calls[inbox] = frames
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.calls, inbox)
	}()

	if err := c.conn.PublishRequest(subject, inbox, request); errors.Is(err, nats.ErrMaxPayload) {
		return nil, api.Errorf(api.TooLarge, "the request is past the %d bytes that NATS carries between nodes (its max_payload)", c.conn.MaxPayload())
	} else if err != nil {
		return nil, fmt.Errorf("%w, as NATS cannot be reached", ErrNoAnswer)
	}
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for {
		var frame *nats.Msg
		select {
		case frame = <-frames:
		case <-silence.C:
			return nil, ErrNoAnswer
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if len(frame.Data) == 0 { // from NATS itself, when nobody subscribes
			return nil, ErrNoAnswer
		}
		switch kind, data := frame.Data[0], frame.Data[1:]; {
		case kind == last && reply == nil:
			return data, nil
		case kind == last:
			return append(reply, data...), nil
		case kind == part:
			reply = append(reply, data...)
		case kind != working:
			return nil, errorOf(frame.Data)
		}
		_ = frame.Respond([]byte{working}) // if this is lost, the server stops and falls silent
		silence.Reset(patience)
	}
}
