package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"livecube/rollup"
	"livecube/schemas/api"
)

// Slices reaches the engines that share a cluster's partitions.
type Slices interface {
	Count() int
	// Ask returns what one slice's AnswerPart gives for a request.
	Ask(ctx context.Context, slice int, request []byte) ([]byte, error)
}

// Slices that are at odds are asked again, after a quarter of Tuning.Retry each time.
const (
	triesToAgree        = 60
	triesForSameLookups = 2 // they may never stop changing, so after this the answer has a warning
)

// atOdds is a difference between slices, or from their front, that should soon pass.
type atOdds struct{ error }

func (e atOdds) Unwrap() error { return e.error }

// untilAgreed reads again while slices are at odds. A lone engine never is.
func (e *Engine) untilAgreed(ctx context.Context, read func(tries int) error) error {
	for tries := 0; ; tries++ {
		err := read(tries)
		if _, again := errors.AsType[atOdds](err); !again || tries == triesToAgree {
			return err
		}
		select {
		case <-time.After(e.config.Tuning.Retry / 4):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// gathering is a front's side of one reading of every slice.
type gathering struct {
	slices   Slices
	question question
	name     string
	tries    int  // that were at odds
	hold     bool // the answer may take more than one need, whatever the first gives

	opened   bool
	failure  error        // after which some slices no longer have the reading
	held     []bool       // by slice: it may be holding the reading
	headings []*partReply // by slice: what came with its first part
}

// gatherFrom makes a reading take its events from slices. With several, it has more than one set of cells.
func (r *reading) gatherFrom(from Slices, q question, several bool, tries int) {
	q.NullTenant, q.Now, q.Version = q.Grant.NullTenant, r.env.Now, r.generation.version
	// A NATS subject can spell a tenant that no event can have, and that JSON would turn into another.
	q.Grant.Tenants = slices.DeleteFunc(slices.Clone(q.Grant.Tenants), func(tenant string) bool { return !utf8.ValidString(tenant) })
	r.slices = &gathering{
		slices: from, question: q, name: rand.Text(), tries: tries, hold: several || r.env.InPieces,
		held: make([]bool, from.Count()), headings: make([]*partReply, from.Count()),
	}
	r.env.Slices = r.slices
}

// Count implements rollup.Slices.
func (f *gathering) Count() int { return len(f.held) }

// Ask implements rollup.Slices.
func (f *gathering) Ask(ctx context.Context, needs []*rollup.Need) ([][]byte, error) {
	if f.failure != nil {
		return nil, f.failure
	}
	request := partRequest{Reading: f.name, Hold: f.hold}
	if !f.opened {
		deadline, _ := ctx.Deadline() // every read has one
		f.opened, f.question.Within, request.Open = true, time.Until(deadline), &f.question
	}
	parts, tooLarge := make([][]byte, len(needs)), make([]int64, len(needs))
	var bytes atomic.Int64
	asking, ctx := errgroup.WithContext(ctx)
	for slice, need := range needs {
		if need == nil {
			continue
		}
		request := request
		request.Need = need
		asking.Go(func() error {
			reply, part, err := f.askSlice(ctx, slice, request)
			// A piece that is too large cancels nothing, since the next needs every slice's reading.
			if tooLarge[slice] = reply.TooLarge; need.MaxBytes > 0 && bytes.Add(int64(len(part))) > need.MaxBytes {
				tooLarge[slice] = need.MaxBytes
			} else {
				parts[slice] = part
			}
			return err
		})
	}
	if f.failure = asking.Wait(); f.failure != nil {
		return nil, f.failure
	}
	if limit := cmp.Or(tooLarge...); limit > 0 {
		return nil, rollup.TooMuchMemory(limit)
	}
	if f.tries < triesForSameLookups && f.lookupsDiffer() {
		return nil, atOdds{api.Errorf(api.Unavailable, "the slices have different rows of a lookup")}
	}
	return parts, nil
}

func (f *gathering) askSlice(ctx context.Context, slice int, request partRequest) (partReply, []byte, error) {
	f.held[slice] = true
	data, err := f.send(ctx, slice, request)
	if err != nil {
		return partReply{}, nil, err
	}
	reply, part, ok := readPartReply(data)
	if !ok {
		return partReply{}, nil, api.Errorf(api.Unavailable, "the reply of slice %d is damaged", slice)
	}
	if f.held[slice] = reply.Held; reply.Differs != "" {
		return reply, nil, atOdds{api.Errorf(api.Unavailable, "slice %d cannot answer with the node that was asked: %s", slice, reply.Differs)}
	}
	if reply.TooLarge == 0 && f.headings[slice] == nil {
		f.headings[slice] = &reply
	}
	return reply, part, nil
}

func (f *gathering) send(ctx context.Context, slice int, request partRequest) ([]byte, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, fmt.Errorf("cannot put the query to slice %d: %w", slice, err)
	}
	return f.slices.Ask(ctx, slice, append([]byte{partProtocol}, text...))
}

func (f *gathering) lookupsDiffer() bool {
	return slices.ContainsFunc(f.headings, func(h *partReply) bool { return h.Lookups != f.headings[0].Lookups })
}

// describe gives an answer the slices' positions and warnings, in place of those of the front's empty tables.
func (f *gathering) describe(answer *rollup.Answer) {
	answer.Position, answer.Warnings = map[string]api.Position{}, nil
	for _, heading := range f.headings {
		for stream, position := range heading.Position {
			if answer.Position[stream] == nil {
				answer.Position[stream] = api.Position{}
			}
			maps.Copy(answer.Position[stream], position)
		}
		for _, warning := range heading.Warnings {
			answer.Warnings = appendNew(answer.Warnings, warning)
		}
	}
	if f.lookupsDiffer() {
		answer.Warnings = append(answer.Warnings, "the slices had different rows of a lookup, as while it changes, so some events were joined with older rows than others")
	}
}

// close tells the slices that hold the reading to end it. One that does not hear ends it at the front's deadline.
func (f *gathering) close() {
	for slice, held := range f.held {
		if held {
			go func() {
				ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
				defer cancel()
				_, _ = f.send(ctx, slice, partRequest{Reading: f.name})
			}()
		}
	}
}
