package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"livecube/schemas/api"
)

// glanceTime is how long the status waits for a slice, or for JetStream, before it does without.
const glanceTime = time.Second

// report is what a slice says of itself.
type report struct {
	api.SliceStatus
	Status  api.Status
	Setback string // see carrier.trouble
}

var reportMethod = newMethod("report", func(s *slice, _ context.Context, _ nothing) (report, error) { return s.report(), nil })

func (s *slice) report() report {
	r := report{Status: s.engine.Status(), Setback: s.carrier.trouble()}
	r.SliceStatus = api.SliceStatus{Slice: s.index, Node: s.node.config.Node, Epoch: s.lease.Epoch(), Version: s.engine.Version(), State: api.Serving}
	if !s.current.Load() {
		r.State = api.Starting
	}
	if err := s.lease.Trouble(); err != nil {
		r.Status.Storage.Error = cmp.Or(r.Status.Storage.Error, err.Error())
	}
	for _, stream := range r.Status.Streams {
		r.Lag += stream.Lag
	}
	return r
}

// OwnSlices returns the status of each slice that this node runs. Only one counts the cache, which they share.
func (n *Node) OwnSlices() map[int]api.Status {
	own := map[int]api.Status{}
	for _, s := range n.slices() {
		if !s.lease.Valid() {
			continue // another node may be reporting it
		}
		status := s.report().Status
		if len(own) > 0 {
			status.Storage.CacheBytes = 0
		}
		own[s.index] = status
	}
	return own
}

// Serving says why this node should be sent no requests. It waits for its slices only
// after a start, so that a rolling update moves on when they are back, and a slice
// that moves later takes no node out of service.
func (n *Node) Serving() error {
	if !n.conn.IsConnected() {
		return errors.New("NATS cannot be reached")
	}
	if trouble := n.carrier.trouble(); trouble != "" {
		return errors.New("this node " + trouble)
	}
	if n.started.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(n.ctx, glanceTime)
	defer cancel()
	places, settled := n.group.Settled(ctx, n.config.Slices)
	if !settled {
		return errors.New("it is not yet known from Kafka which slices this node holds")
	}
	for _, index := range places {
		if s := n.held[index].Load(); s == nil || !s.current.Load() {
			return fmt.Errorf("slice %d: %s", index, cmp.Or(n.whyNotHeld(int(index)), "it is still coming to this node"))
		}
	}
	for name, l := range n.Engine.Status().Lookups {
		if !l.Loaded {
			return fmt.Errorf("lookup %s has not been read yet", name)
		}
	}
	n.started.Store(true)
	return nil
}

// StatusFor tells a limited grant only whether its figures are current.
func (n *Node) StatusFor(grant api.Grant) api.Status { return n.LimitStatus(n.Status(), grant) }

// Status puts the slices' together. It is quick even if some are silent.
func (n *Node) Status() api.Status {
	// The docket comes first, so that a rebuild is not shown as done beside what it has replaced.
	ctx, cancel := context.WithTimeout(context.Background(), glanceTime)
	defer cancel()
	d, unread := n.book.read(ctx)
	version := n.Version()
	front, reports := n.Engine.Status(), n.askForReports()

	status := api.Status{
		MaxBodyBytes: front.MaxBodyBytes, Streams: map[string]api.StreamStatus{}, Lookups: map[string]api.LookupStatus{},
		Storage: sumStorage(reports), DeadLetters: sumDeadLetters(front.DeadLetters, reports),
		Rebuild: n.sumRebuild(d, version, reports),
		Cluster: &api.ClusterStatus{Name: n.config.Name, Node: n.config.Node},
	}
	notReady := remarks{}
	for _, r := range reports {
		reasons := r.whyNotReady(version)
		notReady.add(r.Slice, reasons...)
		r.Error = strings.Join(reasons, "; ")
		status.Cluster.Slices = append(status.Cluster.Slices, r.SliceStatus)
	}
	status.NotReady = notReady.lines()
	for _, def := range n.File().Streams {
		status.Streams[def.Name] = sumStream(def.Name, def.Topic, slicesOf(def, len(reports)), reports)
	}
	for _, name := range slices.Sorted(maps.Keys(front.Lookups)) {
		own := front.Lookups[name]
		status.Lookups[name] = worstLookup(name, own, reports)
		if !own.Loaded || own.State != api.Running {
			status.NotReady = append(status.NotReady, fmt.Sprintf("this node's lookup %s: %s", name, cmp.Or(own.Error, "it has not been read yet")))
		}
	}
	if unread != nil {
		status.NotReady = append(status.NotReady, unread.Error())
	}
	status.Ready = len(status.NotReady) == 0
	return status
}

// askForReports has one for every slice.
func (n *Node) askForReports() []report {
	ctx, cancel := context.WithTimeout(context.Background(), glanceTime)
	defer cancel()
	reports, errs := reportMethod.askAll(ctx, n, false)
	for index, err := range errs {
		if err != nil {
			reports[index] = report{SliceStatus: api.SliceStatus{Slice: index, State: api.Unanswered, Error: n.whyNotHeld(index)}}
		}
	}
	return reports
}

// whyNotHeld is empty unless a slice is assigned to this node, which has failed to open it.
func (n *Node) whyNotHeld(index int) string {
	if cause, failed := n.failures.Load(index); failed && n.isAssigned(index) {
		return fmt.Sprintf("node %s cannot hold it: %v", n.config.Node, cause)
	}
	return ""
}

// absence says why a slice answers no queries, or is empty.
func (r *report) absence() string {
	switch r.State {
	case api.Unanswered:
		return cmp.Or(r.Error, "no node answers for it")
	case api.Starting:
		return "its new owner is catching up with Kafka"
	default:
		return ""
	}
}

func (r *report) whyNotReady(version int64) (reasons []string) {
	if absence := r.absence(); absence != "" {
		reasons = append(reasons, absence)
	}
	if r.Setback != "" {
		reasons = append(reasons, "it "+r.Setback)
	} else if r.State != api.Unanswered && r.Version != version {
		reasons = append(reasons, fmt.Sprintf("it runs version %d, and this node version %d", r.Version, version))
	}
	return append(reasons, r.Status.NotReady...)
}

func (n *Node) sumRebuild(d *docket, version int64, reports []report) *api.Rebuild {
	if d.Latest == nil {
		return nil
	}
	rebuild := *d.Latest
	if rebuild.State == api.Done && version < rebuild.ID {
		rebuild.State = api.Building
		if trouble := n.carrier.trouble(); trouble != "" {
			rebuild.Error = "this node " + trouble
		}
	}
	if d.Latest.State != api.Building {
		return &rebuild
	}
	waits := remarks{}
	for _, r := range reports {
		if part := r.Status.Rebuild; addProgress(&rebuild, part) && part.State == api.Building {
			waits.add(r.Slice, part.Error)
		}
		if r.State == api.Unanswered {
			waits.add(r.Slice, r.absence())
		}
		if r.Setback != "" {
			waits.add(r.Slice, "it "+r.Setback)
		}
	}
	rebuild.Error = waits.String()
	return &rebuild
}
