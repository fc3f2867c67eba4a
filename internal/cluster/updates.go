package cluster

import (
	"encoding/binary"
	"errors"
	"time"

	"livecube/rollup"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

// An update travels as a kind, its feed, and then its zone, range and rows, or else an error, or nothing more.
const (
	someRows = iota
	allRows
	noRows   // the feed cannot be worked out
	somePast // see past.go
)

func appendFeed(dst []byte, kind int64, id rollup.FeedID) []byte {
	return value.AppendBinary(appendNumbers(dst, kind, int64(id.Cuboid), int64(id.Window)), id.Tenant)
}

func appendUpdate(dst []byte, u *rollup.Update) []byte {
	kind := int64(someRows)
	if u.Whole {
		kind = allRows
	}
	dst = value.AppendBinary(appendFeed(dst, kind, u.FeedID), value.OfString(u.Zone.String()))
	dst = appendNumbers(dst, u.Range.From, u.Range.To)
	for _, rows := range [...][][]value.Value{u.Rows, u.Removed} {
		dst = binary.AppendVarint(dst, int64(len(rows)))
		for _, row := range rows {
			for _, v := range row {
				dst = value.AppendBinary(dst, v)
			}
		}
	}
	return dst
}

func appendFailure(dst []byte, id rollup.FeedID, err error) []byte {
	shown := shownError(err)
	return value.AppendBinary(binary.AppendVarint(appendFeed(dst, noRows, id), int64(shown.Fault)), value.OfString(shown.Message))
}

func shownError(err error) *api.Error {
	if shown, ok := errors.AsType[*api.Error](err); ok {
		return shown
	}
	return &api.Error{Fault: api.Unavailable, Message: err.Error()}
}

// updateReader reads one cube's updates. Each is valid until the next.
type updateReader struct {
	shapes  []shape // by pushed cuboid
	windows int
	zones   map[string]*time.Location

	reader
	update rollup.Update
	values []value.Value
}

type shape struct{ keys, measures []rollup.Column }

var errDamagedUpdate = errors.New("a slice sent an update that this node cannot read")

// each visits the updates in data. One with a failure has only its FeedID.
func (r *updateReader) each(data []byte, visit func(u *rollup.Update, failure error), visitPast func(rollup.FeedID)) error {
	for r.rest, r.damaged = data, false; len(r.rest) > 0; {
		switch kind, failure := r.next(); {
		case r.damaged:
			return errDamagedUpdate
		case kind == somePast:
			visitPast(r.update.FeedID)
		default:
			visit(&r.update, failure)
		}
	}
	return nil
}

func (r *updateReader) next() (kind int, failure error) {
	u, kind := &r.update, r.below(somePast+1)
	u.FeedID = rollup.FeedID{Cuboid: r.below(len(r.shapes)), Window: r.below(r.windows), Tenant: r.value()}
	switch kind {
	case noRows:
		return kind, &api.Error{Fault: api.Fault(r.number()), Message: r.value().S}
	case somePast:
		return kind, nil
	}
	u.Whole, u.Zone = kind == allRows, r.zone(r.value().S)
	u.Range.From, u.Range.To = r.number(), r.number()
	if r.values = r.values[:0]; !r.damaged {
		shape := r.shapes[u.Cuboid]
		u.Rows = r.rows(u.Rows[:0], len(shape.keys)+len(shape.measures))
		u.Removed = r.rows(u.Removed[:0], len(shape.keys))
	}
	return kind, nil
}

func (r *updateReader) rows(dst [][]value.Value, width int) [][]value.Value {
	for n := r.below(len(r.rest) + 2); n > 0 && !r.damaged; n-- {
		for range width {
			r.values = append(r.values, r.value())
		}
		dst = append(dst, r.values[len(r.values)-width:])
	}
	return dst
}

// zone gives one pointer for one name, since feeds tell zones apart by it.
func (r *updateReader) zone(name string) *time.Location {
	if r.zones[name] == nil {
		zone, err := time.LoadLocation(name)
		r.zones[name], r.damaged = zone, r.damaged || err != nil
	}
	return r.zones[name]
}
