package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"livecube/schemas/api"
)

// Status reports everything but the epoch, which is the publisher's.
func (e *Engine) Status() api.Status {
	// A rebuild is done only after its generation is live, so it is looked at first.
	rebuild, atStart := e.rebuildStatus()
	g, fault := e.live.Load(), e.saver.fault()
	status := api.Status{
		Streams:      map[string]api.StreamStatus{},
		Lookups:      map[string]api.LookupStatus{},
		MaxBodyBytes: e.config.Limits.BodyBytes,
		Rebuild:      rebuild,
		DeadLetters:  e.letters.status(),
		Storage: api.StorageStatus{
			Error:        message(fault),
			DiskBytes:    e.db.DiskUsage(),
			CacheBytes:   e.config.Tuning.Rollup.Cache.Bytes(),
			UnsavedBytes: e.saver.unsaved(),
			Checkpoints:  e.saver.count.Load(),
		},
	}
	observe := func(f *follower) report {
		r := f.report()
		r.stopped = cmp.Or(r.stopped, fault)
		if needed := f.unloadedLookup(); needed != nil && r.waiting == nil {
			r.waiting = fmt.Errorf("waiting for %s to be read", needed.title)
		}
		if reason := r.whyNotReady(); reason != "" {
			status.NotReady = append(status.NotReady, f.title+" "+reason)
		}
		return r
	}
	for _, def := range g.file.Streams {
		r := observe(g.streams[def.Name].follower)
		status.Streams[def.Name] = api.StreamStatus{
			State: r.state(), Error: message(r.stopped, r.waiting), Topic: def.Topic, CaughtUp: r.caughtUp,
			Lag: r.lag, Read: r.Read, Rejected: r.Rejected, Rounded: r.Rounded,
			Position: clonePosition(r.Cursor.Next), Checkpointed: clonePosition(r.checkpointed),
			Gap: r.Gap != nil, AcceptedGaps: r.Accepted,
		}
	}
	for _, def := range g.file.Lookups {
		l := g.lookups[def.Name]
		r := report{ledger: ledger{Loaded: l.rows.Load() != nil}, waiting: l.fileTrouble.get()}
		if l.follower != nil {
			r = observe(l.follower)
		}
		if zones := g.file.TenantZone; zones != nil && zones.Lookup == def {
			r.waiting = cmp.Or(r.waiting, g.invalidZones())
		}
		status.Lookups[def.Name] = api.LookupStatus{
			State: r.state(), Error: message(r.stopped, r.waiting), Loaded: r.Loaded,
			Rows: l.rows.Load().Len(), Lag: r.lag, Rejected: r.Rejected, Position: maps.Clone(r.Cursor.Next),
		}
	}
	if atStart && (rebuild.State == api.Building || rebuild.State == api.Failed) {
		status.NotReady = append(status.NotReady, "the old definitions answer, as the changed cube file is not applied: "+cmp.Or(rebuild.Error, "it is being built"))
	}
	status.Ready = len(status.NotReady) == 0
	return status
}

// StatusFor tells a limited grant only whether its figures are current. The
// counts and causes are about every tenant's records.
func (e *Engine) StatusFor(grant api.Grant) api.Status { return e.LimitStatus(e.Status(), grant) }

// LimitStatus leaves of a status what StatusFor would.
func (e *Engine) LimitStatus(all api.Status, grant api.Grant) api.Status {
	if !grant.Limited() {
		return all
	}
	status := api.Status{Ready: all.Ready, MaxBodyBytes: all.MaxBodyBytes, Streams: map[string]api.StreamStatus{}}
	for _, def := range streamsFor(grant, e.File()) {
		if s, ok := all.Streams[def.Name]; ok {
			status.Streams[def.Name] = api.StreamStatus{State: s.State, CaughtUp: s.CaughtUp, Position: api.Position{}, Checkpointed: api.Position{}}
		}
	}
	return status
}

func (r report) state() api.State {
	if r.stopped != nil {
		return api.Stopped
	}
	return api.Running
}

func (r report) whyNotReady() string {
	switch {
	case r.stopped != nil:
		return "is stopped: " + r.stopped.Error()
	case r.caughtUp:
		return ""
	case r.waiting != nil:
		return "has not caught up: " + r.waiting.Error()
	case r.lag == 0:
		return "has not heard from Kafka yet"
	}
	return fmt.Sprintf("is %d offsets behind", r.lag)
}

// message is the text of the first error that is not nil.
func message(errs ...error) string {
	if err := cmp.Or(errs...); err != nil {
		return err.Error()
	}
	return ""
}

// unavailable makes a failure of Kafka or the disk fit to show to a client.
func unavailable(err error) error {
	if _, shown := errors.AsType[*api.Error](err); shown || err == nil {
		return err
	}
	return api.Errorf(api.Unavailable, "%v", err)
}

// clonePosition never returns nil, so that JSON shows an object.
func clonePosition(position api.Position) api.Position {
	clone := api.Position{}
	maps.Copy(clone, position)
	return clone
}
