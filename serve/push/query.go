package push

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
	"livecube/serve/access"
	"livecube/serve/wire"
)

// admitQuery starts on a query once a slot is free. Meanwhile later ones wait
// in the client's bounded buffer.
func (p *Publisher) admitQuery(ctx context.Context, conn *nats.Conn, msg *nats.Msg) {
	if share := p.options.Share; !share.Entitled() || !share.Answers(p.queryToken(msg)) {
		return
	}
	h, ok := p.admitRequest(conn, msg)
	if !ok {
		return
	}
	answer := func(err error) {
		defer func() { <-p.querySlots }()
		if err == nil {
			err = p.answerQuery(ctx, conn, msg, h.grant)
		}
		p.countRequest("query", err)
		if p.audit(h, msg, err); err != nil {
			p.refuse(conn, msg, err, h.grant)
		}
	}
	if h.grant.Has(api.Admin) {
		if p.takeSlot(ctx) {
			go answer(nil)
		}
		return
	}
	// A token waits for its own turn without a slot, so that it holds up no other. Its rate bounds these goroutines.
	go func() {
		leave, err := p.options.Guard.Quotas.Occupy(ctx, h.grant, access.Request)
		if err == nil {
			defer leave()
		}
		if p.takeSlot(ctx) {
			answer(err)
		}
	}()
}

func (p *Publisher) queryToken(msg *nats.Msg) string {
	return strings.TrimPrefix(msg.Subject, p.options.Prefix+".query.")
}

func (p *Publisher) takeSlot(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case p.querySlots <- struct{}{}:
		return true
	}
}

func (p *Publisher) answerQuery(ctx context.Context, conn *nats.Conn, msg *nats.Msg, grant api.Grant) (err error) {
	defer func() { // as net/http does: one bad query must not stop the server
		if cause := recover(); cause != nil {
			p.options.Log.Error("query panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the query failed inside livecube: %v", cause)
		}
	}()
	if limit := p.options.Limits.BodyBytes; len(msg.Data) > limit {
		return api.Errorf(api.TooLarge, "the request body is over the limit of %d bytes (--max-body)", limit)
	}
	q, err := wire.Decode[api.Query](msg.Data)
	if err != nil {
		return err
	}
	if token := p.queryToken(msg); token != allToken {
		file := p.backend.File()
		tenant, err := p.readTenant(ctx, file, token)
		if err != nil {
			return err
		}
		grant = confine(grant, tenant, file.Calendar.Zone)
	}
	answer, err := p.backend.Query(ctx, q, grant)
	if err != nil {
		return err
	}
	parts, err := answerParts(answer, int(conn.MaxPayload()))
	for _, part := range parts {
		if err := conn.Publish(msg.Reply, part); err != nil {
			return api.Errorf(api.Unavailable, "cannot send the reply: %v", err)
		}
	}
	return err
}

// confine narrows a grant to one tenant, or to none if it lacks that one.
func confine(grant api.Grant, tenant value.Value, zone *time.Location) api.Grant {
	before := grant.Tenants
	grant.Tenants, grant.NullTenant = []string{}, tenant.IsNull() && before == nil
	if !tenant.IsNull() && (before == nil || slices.Contains(before, tenant.Text(zone))) {
		grant.Tenants = []string{tenant.Text(zone)}
	}
	return grant
}

// readTenant returns the tenant that a query's subject names.
func (p *Publisher) readTenant(ctx context.Context, file *schemas.File, token string) (tenant value.Value, err error) {
	if !isHashed(token) {
		// Cubes need not agree on the tenant's type, so it is enough that one can read it.
		err = api.Errorf(api.Forbidden, "no cube has the tenant, so queries are answered only on %s.query.%s", p.options.Prefix, allToken)
		for _, c := range file.Cubes {
			if err != nil && c.Tenant != schemas.None {
				tenant, err = parseToken(c, token)
			}
		}
		return tenant, err
	}
	answer := make(chan unhashed, 1)
	select {
	case p.unhashes <- unhashRequest{token, answer}:
	case <-ctx.Done():
		return tenant, ctx.Err()
	}
	found := <-answer
	if found.err == nil && found.tenant.IsNull() {
		found.err = api.Errorf(api.NotFound, "no tenant with events has the hash %s", token)
	}
	return found.tenant, found.err
}

// partBytes is room for the members that number a part.
const partBytes = len(`,"part":1000000000,"more":false`)

// answerParts encodes an answer as HTTP does if that fits the payload limit.
// If not, each part is the answer with some of its rows, plus part and more.
func answerParts(a *rollup.Answer, limit int) ([][]byte, error) {
	if whole := wire.AppendAnswer(make([]byte, 0, 1024), a); len(whole) <= limit {
		return [][]byte{whole}, nil
	}
	share := *a
	share.Rows = nil
	room := limit - len(wire.AppendAnswer(nil, &share)) - partBytes
	labels := wire.Labels(a.Columns)
	var parts [][]byte
	var row []byte
	for rest := a.Rows; len(rest) > 0 || parts == nil; {
		n := 0
		for left := room; n < len(rest); n++ {
			row = wire.AppendRow(row[:0], labels, rest[n], a.Zone)
			if left -= len(row) + 1; left < 0 {
				break
			}
		}
		if n == 0 {
			return nil, api.Errorf(api.Unanswerable, "a row of the answer is over NATS's payload limit of %d bytes; ask over HTTP", limit)
		}
		share.Rows, rest = rest[:n], rest[n:]
		part := wire.AppendAnswer(nil, &share)
		parts = append(parts, fmt.Appendf(part[:len(part)-1], `,"part":%d,"more":%t}`, len(parts), len(rest) > 0))
	}
	return parts, nil
}

// refuse answers a request with a problem.
func (p *Publisher) refuse(conn *nats.Conn, msg *nats.Msg, err error, grant api.Grant) {
	problem := wire.ProblemOf(access.Redact(err, grant))
	if problem.Status == http.StatusInternalServerError {
		p.options.Log.Error("NATS request failed", "subject", msg.Subject, "error", err)
	}
	_ = conn.Publish(msg.Reply, problem.JSON()) // if this fails too, the request times out
}
