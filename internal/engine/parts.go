package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"sync"
	"time"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// partProtocol is the first byte of a front's request. Change it with anything
// that would make a slice and a front of two releases plan or encode a part differently.
const partProtocol = 1

// partRequest is what a front sends a slice, as JSON.
type partRequest struct {
	Reading string       // names it, for the requests that follow the first
	Open    *question    `json:",omitzero"` // in the first
	Need    *rollup.Need `json:",omitzero"` // nil ends the reading
	Hold    bool         `json:",omitzero"` // more needs will follow, whatever this one gives
}

// question is all that a slice plans from. It has a query or a statement.
type question struct {
	Query      *api.Query         `json:",omitzero"`
	Statement  *schemas.Statement `json:",omitzero"`
	Grant      api.Grant
	NullTenant bool // of the grant, whose JSON leaves it out
	Now        int64
	Version    int64
	Within     time.Duration // the front will have given up after this
}

// partReply describes the bytes that it follows.
type partReply struct {
	// These come in place of a part.
	Differs  string `json:",omitzero"` // how the slice is at odds with the front, which should pass
	TooLarge int64  `json:",omitzero"` // a limit on memory that a smaller piece may be within

	Held bool `json:",omitzero"` // the reading waits for more needs, or for its end

	// These come with a reading's first part.
	Lookups  uint64                  `json:",omitzero"` // a fingerprint of those that the plan reads
	Position map[string]api.Position `json:",omitzero"`
	Warnings []string                `json:",omitzero"`
}

var partChecksum = crc32.MakeTable(crc32.Castagnoli)

// after appends the reply to its part, and then its length and a checksum of it all.
func (r partReply) after(part []byte) ([]byte, error) {
	text, err := json.Marshal(r)
	part = binary.LittleEndian.AppendUint32(append(part, text...), uint32(len(text)))
	return binary.LittleEndian.AppendUint32(part, crc32.Checksum(part, partChecksum)), err
}

func readPartReply(data []byte) (r partReply, part []byte, ok bool) {
	end := len(data) - 8
	if end < 0 || crc32.Checksum(data[:end+4], partChecksum) != binary.LittleEndian.Uint32(data[end+4:]) {
		return r, nil, false
	}
	start := end - int(binary.LittleEndian.Uint32(data[end:]))
	if start < 0 || json.Unmarshal(data[start:end], &r) != nil {
		return r, nil, false
	}
	return r, data[:start], true
}

// heldReading is a slice's part of one answer, with the state that all of it comes from.
type heldReading struct {
	reading
	part      *rollup.Part
	until     time.Time
	described bool        // its front has its position
	expiry    *time.Timer // while it waits
}

// heldReadings is those that wait for their front's next request.
type heldReadings struct {
	mu     sync.Mutex
	byName map[string]*heldReading
}

// take returns nil if there is no such reading.
func (h *heldReadings) take(name string) *heldReading {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.byName[name]
	if r != nil {
		delete(h.byName, name)
		r.expiry.Stop()
	}
	return r
}

func (h *heldReadings) hold(name string, r *heldReading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName == nil {
		h.byName = map[string]*heldReading{}
	}
	if repeated := h.byName[name]; repeated != nil {
		repeated.expiry.Stop()
		repeated.release()
	}
	h.byName[name], r.expiry = r, time.AfterFunc(time.Until(r.until), func() { h.end(name) })
}

func (h *heldReadings) end(name string) {
	if r := h.take(name); r != nil {
		r.release()
	}
}

var errOtherVersion = errors.New("it runs another version of the definitions, as for a moment after an apply or a replay")

// AnswerPart gives a slice's part of what a front was asked.
func (e *Engine) AnswerPart(ctx context.Context, data []byte) ([]byte, error) {
	if len(data) == 0 || data[0] != partProtocol {
		return nil, api.Errorf(api.Unavailable, "the nodes run releases of livecube that cannot answer together: finish the upgrade")
	}
	var request partRequest
	decoder := json.NewDecoder(bytes.NewReader(data[1:]))
	decoder.UseNumber()
	if err := decoder.Decode(&request); err != nil {
		return nil, api.Errorf(api.Unavailable, "the request for a slice's part is damaged: %v", err)
	}
	if request.Need == nil {
		e.readings.end(request.Reading)
		return nil, nil
	}
	reply, part, err := e.givePart(ctx, request)
	switch {
	case errors.Is(err, errOtherVersion), errors.Is(err, rollup.ErrOtherFrame):
		reply.Differs = err.Error()
	case errors.Is(err, rollup.ErrPartTooLarge):
		reply.TooLarge = request.Need.MaxBytes
	case rollup.NeedsMoreMemory(err):
		reply.TooLarge = e.config.Memory / queryShare
	case err != nil:
		return nil, err
	}
	return reply.after(part)
}

func (e *Engine) givePart(ctx context.Context, request partRequest) (reply partReply, part []byte, err error) {
	var r *heldReading
	if request.Open != nil {
		if r, err = e.openPart(request.Open); err != nil {
			return reply, nil, err
		}
	} else if r = e.readings.take(request.Reading); r == nil {
		return reply, nil, api.Errorf(api.Unavailable, "a slice has moved or restarted since it began this answer: ask again")
	}
	_, err = e.withinBudget(ctx, func(ctx context.Context, room allowance) (_ *rollup.Answer, err error) {
		r.part.Env.MaxBytes, r.part.Env.InPieces = room.bytes, room.last
		if part, err = r.part.Give(ctx, *request.Need); err != nil {
			part, err = nil, queryError(ctx, err)
		}
		return nil, err
	})
	if heading := r.part.Heading; err == nil && !r.described {
		e.describe(r.reading, heading)
		reply.Lookups, reply.Position, reply.Warnings = fingerprintOf(r.part), heading.Position, heading.Warnings
		r.described = true
	}
	if reply.Held = ctx.Err() == nil && (request.Hold || err == nil && r.part.Unfinished); reply.Held {
		e.readings.hold(request.Reading, r)
	} else {
		r.release()
	}
	return reply, part, err
}

// openPart plans and confines as if the slice had been asked itself, but by the front's clock.
func (e *Engine) openPart(q *question) (_ *heldReading, err error) {
	e.swapping.RLock()
	defer e.swapping.RUnlock()
	g := e.live.Load()
	if g.version != q.Version {
		return nil, errOtherVersion
	}
	part := &rollup.Part{Env: rollup.Env{Now: q.Now, Lookups: g.lookupSet()}}
	q.Grant.NullTenant = q.NullTenant
	switch {
	case q.Query != nil:
		part.Plan, err = e.plan(g, *q.Query, q.Grant)
	case q.Statement == nil:
		err = api.Errorf(api.Unavailable, "the request for a slice's part asks nothing")
	default:
		if part.Select, err = planSelect(g.file, *q.Statement, q.Grant, part.Env, e.config.Limits); err == nil {
			part.Plan = part.Select.Plan
		}
	}
	if err != nil {
		return nil, err
	}
	part.Views = g.viewsOf(part.Plan)
	return &heldReading{reading: reading{generation: g, plan: part.Plan, views: part.Views}, part: part, until: time.Now().Add(q.Within)}, nil
}

// fingerprintOf leaves out the lookup of a tenant's zone unless it is also joined, since the zone itself is compared.
func fingerprintOf(part *rollup.Part) (fingerprint uint64) {
	for _, side := range part.Plan.Sides() {
		zoned := *side
		zoned.Zone = time.UTC
		for _, def := range lookupsOfPlan(&zoned) {
			fingerprint = 31*fingerprint + part.Env.Lookups[def.Name].Fingerprint()
		}
	}
	return fingerprint
}
