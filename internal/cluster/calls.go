package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"livecube/internal/cluster/rpc"
	"livecube/schemas/api"
)

// handler answers a request to a slice, on the node that holds it.
type handler func(s *slice, ctx context.Context, request []byte) ([]byte, error)

// handlers has every method, by name.
var handlers = map[string]handler{}

// method is a kind of request to a slice. Unless they are packed, both ways travel
// as gob, which tolerates added fields but turns empty lists and maps into nil.
type method[Request, Reply any] string

func newMethod[Request, Reply any](name string, answer func(*slice, context.Context, Request) (Reply, error)) method[Request, Reply] {
	handlers[name] = func(s *slice, ctx context.Context, data []byte) ([]byte, error) {
		request, err := decode[Request](data)
		if err != nil {
			return nil, err
		}
		reply, err := answer(s, ctx, request)
		if err != nil {
			return nil, err
		}
		return encode(reply)
	}
	return method[Request, Reply](name)
}

// nothing is a request or a reply with no content.
type nothing bool

func encode[T any](message T) ([]byte, error) {
	if own, ok := any(&message).(packed); ok {
		return own.pack(), nil
	}
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(&message)
	return data.Bytes(), err
}

func decode[T any](data []byte) (message T, err error) {
	if own, ok := any(&message).(packed); ok {
		r := reader{rest: data}
		if own.unpack(&r); r.damaged {
			err = errors.New("a damaged message")
		}
	} else {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&message)
	}
	if err != nil {
		return message, fmt.Errorf("another node sent what this one cannot read: %w", err)
	}
	return message, nil
}

func (m method[Request, Reply]) ask(ctx context.Context, n *Node, slice int, request Request) (reply Reply, err error) {
	data, err := encode(request)
	if err == nil {
		data, err = n.call(ctx, slice, string(m), data)
	}
	if err != nil {
		return reply, err
	}
	return decode[Reply](data)
}

// askAll asks every slice at once. Both lists are by slice.
func (m method[Request, Reply]) askAll(ctx context.Context, n *Node, request Request) ([]Reply, []error) {
	replies, errs := make([]Reply, n.config.Slices), make([]error, n.config.Slices)
	var asking sync.WaitGroup
	for slice := range replies {
		asking.Go(func() { replies[slice], errs[slice] = m.ask(ctx, n, slice, request) })
	}
	asking.Wait()
	return replies, errs
}

func (n *Node) subject(slice int, method string) string {
	return n.subjects + strconv.Itoa(slice) + "." + method
}

// call sends a request to whichever node holds a slice.
func (n *Node) call(ctx context.Context, slice int, method string, request []byte) ([]byte, error) {
	reply, err := n.rpc.Call(ctx, n.subject(slice, method), request)
	if errors.Is(err, rpc.ErrNoAnswer) {
		return nil, api.Errorf(api.Unavailable, "slice %d of %d is unavailable: %v", slice, n.config.Slices, err)
	}
	if err == nil && method == string(pullMethod) {
		n.heard[slice].Store(new(time.Now()))
	}
	return reply, err
}

const partMethod = "part"

func init() {
	handlers[partMethod] = func(s *slice, ctx context.Context, request []byte) ([]byte, error) {
		if err := s.mayAnswer(); err != nil {
			return nil, err
		}
		return s.engine.AnswerPart(ctx, request)
	}
}

// allSlices is how the front reaches the slices.
type allSlices struct{ node *Node }

func (a allSlices) Count() int { return a.node.config.Slices }

func (a allSlices) Ask(ctx context.Context, slice int, request []byte) ([]byte, error) {
	return a.node.call(ctx, slice, partMethod, request)
}
