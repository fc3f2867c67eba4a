package engine

import (
	"context"

	"livecube/schemas/api"
)

// Slices reaches the engines that share a cluster's partitions.
type Slices interface {
	Count() int
	// Ask returns what one slice's AnswerPart gives for a request.
	Ask(ctx context.Context, slice int, request []byte) ([]byte, error)
}

// AnswerPart gives a slice's part of what a front was asked.
func (e *Engine) AnswerPart(context.Context, []byte) ([]byte, error) {
	return nil, api.Errorf(api.Unavailable, "this node cannot answer for a slice")
}
