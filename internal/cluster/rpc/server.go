package rpc

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// Handler answers a request. The method is the last token of its subject.
type Handler func(ctx context.Context, method string, request []byte) ([]byte, error)

// Server answers each request on a goroutine of its own.
type Server struct {
	conn         *nats.Conn
	subscription *nats.Subscription
	entitled     func() bool
	handle       Handler

	ctx      context.Context
	stop     context.CancelFunc
	stopping sync.Mutex
	running  sync.WaitGroup
}

// Serve answers on a subject. While it is not entitled it is silent, since another may be answering.
func Serve(conn *nats.Conn, subject string, entitled func() bool, handle Handler) (s *Server, err error) {
	s = &Server{conn: conn, entitled: entitled, handle: handle}
	s.ctx, s.stop = context.WithCancel(context.Background())
	if s.subscription, err = conn.Subscribe(subject, s.admit); err != nil {
		return nil, fmt.Errorf("subscribing to %s: %w", subject, err)
	}
	return s, nil
}

// Close cancels the requests under way, and waits for their handlers.
func (s *Server) Close() {
	_ = s.subscription.Unsubscribe() // fails only on a closed connection
	s.stopping.Lock()
	s.stop()
	s.stopping.Unlock()
	s.running.Wait()
}

func (s *Server) admit(request *nats.Msg) {
	s.stopping.Lock()
	defer s.stopping.Unlock()
	// Replies go only to the inboxes of connections like this one, never into a feed.
	if s.ctx.Err() == nil && strings.HasPrefix(request.Reply, s.conn.Opts.InboxPrefix) && s.entitled() {
		s.running.Go(func() { s.answer(request) })
	}
}

func (s *Server) answer(request *nats.Msg) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	signs := time.AfterFunc(workingInterval, func() {
		for ctx.Err() == nil && s.send(request.Reply, []byte{working}) {
			time.Sleep(workingInterval)
		}
		cancel()
	})
	reply, err := s.guarded(ctx, request)
	signs.Stop()
	cancel()

	size := min(maxPart, int(s.conn.MaxPayload())) - 1
	if err != nil {
		frame := frameOf(err)
		_ = s.conn.Publish(request.Reply, frame[:min(len(frame), size)]) // the caller notices the silence
		return
	}
	for ; len(reply) > size; reply = reply[size:] {
		if !s.send(request.Reply, append([]byte{part}, reply[:size]...)) {
			return
		}
	}
	_ = s.conn.Publish(request.Reply, append([]byte{last}, reply...)) // likewise
}

// guarded keeps one bad request from stopping the node, as net/http does.
func (s *Server) guarded(ctx context.Context, request *nats.Msg) (reply []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a request from another node panicked", "subject", request.Subject, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the request failed inside livecube: %v", cause)
		}
	}()
	return s.handle(ctx, request.Subject[strings.LastIndexByte(request.Subject, '.')+1:], request.Data)
}

// send reports whether the caller took a frame and wants more.
func (s *Server) send(inbox string, frame []byte) bool {
	ack, err := s.conn.Request(inbox, frame, patience)
	return err == nil && len(ack.Data) > 0
}
