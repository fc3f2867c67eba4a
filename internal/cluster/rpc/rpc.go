// Package rpc is NATS request-reply for replies of any size and work of any length.
//
// A reply is a series of frames. All but the last are requests themselves, which
// the caller acknowledges. That paces a large reply, tells a slow server from a
// dead one, and tells the server when its caller has gone.
package rpc

import (
	"encoding/binary"
	"errors"
	"time"

	"livecube/schemas/api"
)

// The first byte of a frame.
const (
	working = 'w' // no news yet
	part    = 'p'
	last    = 'l'
	refusal = 'r' // an *api.Error: its fault in two bytes, then its message
	failure = 'f' // any other error's message
)

const (
	workingInterval = 500 * time.Millisecond
	// patience is how long either end may be silent.
	patience = 3 * time.Second
	// maxPart keeps one reply from holding up the others on its connection.
	maxPart = 512 << 10
)

// ErrNoAnswer says that nobody serves a subject, or that its server has fallen silent.
var ErrNoAnswer = errors.New("no node answers for it")

func frameOf(err error) []byte {
	if shown, ok := errors.AsType[*api.Error](err); ok {
		return append(binary.BigEndian.AppendUint16([]byte{refusal}, uint16(shown.Fault)), shown.Message...)
	}
	return append([]byte{failure}, err.Error()...)
}

func errorOf(frame []byte) error {
	if frame[0] == refusal && len(frame) >= 3 {
		return &api.Error{Fault: api.Fault(binary.BigEndian.Uint16(frame[1:])), Message: string(frame[3:])}
	}
	return errors.New(string(frame[1:]))
}
