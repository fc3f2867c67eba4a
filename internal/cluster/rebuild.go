package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"livecube/internal/cadence"
	"livecube/internal/engine"
	"livecube/schemas/api"
)

// planned is what a slice would do for an apply.
type planned struct {
	Plan api.ApplyPlan
	Part engine.OrderPart
}

type replayRequest struct {
	Name string
	api.ReplayRequest
}

var (
	// A cube file may be larger than a request, so the slices read it from JetStream.
	planApplyMethod = newMethod("plan-apply", func(s *slice, ctx context.Context, draft orderRef) (p planned, err error) {
		o, err := s.node.book.load(ctx, draft)
		if err == nil {
			p.Plan, p.Part, err = s.engine.PlanApply(ctx, o.Text)
		}
		return p, err
	})
	planReplayMethod = newMethod("plan-replay", func(s *slice, ctx context.Context, r replayRequest) (engine.OrderPart, error) {
		return s.engine.PlanReplay(ctx, r.Name, r.ReplayRequest)
	})
)

// Apply plans a change of definitions on every slice and, unless it is a dry run, orders it.
func (n *Node) Apply(ctx context.Context, request api.ApplyRequest) (api.ApplyPlan, error) {
	d, err := n.mayChange(ctx, request.Force)
	if err != nil {
		return api.ApplyPlan{}, err
	}
	return n.apply(ctx, d, request)
}

// mayChange returns the docket, unless an order is under way. Force passes one that is
// committed, since there is no other way on if a slice cannot build it again.
func (n *Node) mayChange(ctx context.Context, force bool) (*docket, error) {
	d, err := n.book.read(ctx)
	if err == nil && (d.Pending != nil || !d.Settled && !force) {
		err = engine.ErrRebuilding
	}
	return d, err
}

func (n *Node) apply(ctx context.Context, d *docket, request api.ApplyRequest) (api.ApplyPlan, error) {
	request.Dir = "" // each node has its own
	file, err := n.Check(request)
	if err != nil {
		return api.ApplyPlan{}, err
	}
	o := engine.Order{Text: file.Text, Force: request.Force}
	draft, err := n.book.store(ctx, o)
	if err != nil {
		return api.ApplyPlan{}, err
	}
	all, errs := planApplyMethod.askAll(ctx, n, draft)
	n.book.discard(draft)
	if err := firstCause(errs); err != nil {
		return api.ApplyPlan{}, err
	}
	plan := api.ApplyPlan{Steps: []api.PlanStep{}}
	for _, p := range all {
		addPlan(&plan, p.Plan)
		o.Parts = append(o.Parts, p.Part)
	}
	if request.DryRun {
		return plan, nil
	}
	if err := engine.CheckLosses(plan, request.Force); err != nil {
		return api.ApplyPlan{}, err
	}
	rebuild := api.Rebuild{Kind: "apply", Streams: []string{}}
	for _, step := range plan.Steps {
		if step.Kind == "stream" && step.Action != api.Keep && step.Action != api.Drop {
			rebuild.Streams = append(rebuild.Streams, step.Name)
		}
	}
	rebuild, err = n.place(ctx, d, o, rebuild)
	plan.Rebuild = &rebuild
	return plan, err
}

// byEffort orders the actions on which slices may differ: one may have rows that another has expired.
var byEffort = []api.Action{api.Keep, api.Reload, api.RebuildFromRows, api.RebuildFromKafka}

// addPlan makes a plan tell the most that any slice does.
func addPlan(whole *api.ApplyPlan, part api.ApplyPlan) {
	for _, step := range part.Steps {
		at := slices.IndexFunc(whole.Steps, func(s api.PlanStep) bool { return s.Kind == step.Kind && s.Name == step.Name })
		if at < 0 {
			whole.Steps = append(whole.Steps, step)
			continue
		}
		known := &whole.Steps[at]
		more := cmp.Compare(slices.Index(byEffort, step.Action), slices.Index(byEffort, known.Action))
		if cmp.Or(more, cmp.Compare(len(step.Reason), len(known.Reason))) > 0 {
			*known = step
		}
	}
	whole.GoneGroupIDs = union(whole.GoneGroupIDs, part.GoneGroupIDs)
	whole.GoneSubjects = union(whole.GoneSubjects, part.GoneSubjects)
	whole.Losses = union(whole.Losses, part.Losses)
}

func union(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// firstCause prefers a refusal, which trying again would not mend, to a slice that is away.
func firstCause(errs []error) error {
	for _, err := range errs {
		if err != nil && !isUnavailable(err) {
			return err
		}
	}
	return cmp.Or(errs...)
}

// Replay works out on every slice where it would start, and orders it.
func (n *Node) Replay(ctx context.Context, name string, request api.ReplayRequest) (api.Rebuild, error) {
	d, err := n.mayChange(ctx, false)
	if err != nil {
		return api.Rebuild{}, err
	}
	running, err := n.book.load(ctx, d.Committed)
	if err != nil {
		return api.Rebuild{}, err
	}
	parts, errs := planReplayMethod.askAll(ctx, n, replayRequest{name, request})
	if err := firstCause(errs); err != nil {
		return api.Rebuild{}, err
	}
	rebuild := api.Rebuild{Kind: "replay", Streams: []string{}}
	if _, err := n.File().Stream(name); err == nil {
		rebuild.Streams = []string{name}
	}
	return n.place(ctx, d, engine.Order{Text: running.Text, Replay: name, Parts: parts}, rebuild)
}

// place makes an order pending, unless another has come since the docket that it was planned under.
func (n *Node) place(ctx context.Context, plannedUnder *docket, o engine.Order, rebuild api.Rebuild) (api.Rebuild, error) {
	o.ID = plannedUnder.nextID()
	rebuild.ID, rebuild.State = o.ID, api.Building
	ref, err := n.book.store(ctx, o)
	if err != nil {
		return rebuild, err
	}
	err = n.book.amend(ctx, func(d *docket) error {
		if d.nextID() != o.ID {
			return engine.ErrRebuilding
		}
		d.Pending, d.Latest = &ref, new(rebuild)
		return nil
	})
	if errors.Is(err, engine.ErrRebuilding) {
		n.book.discard(ref)
	}
	return rebuild, err
}

// CancelRebuild gives up the pending order, which must be for the stream if it is a replay and one is named.
func (n *Node) CancelRebuild(name string) error {
	return n.book.amend(n.ctx, func(d *docket) error {
		switch {
		case !d.underWay():
			return engine.ErrNoRebuild
		case d.Pending == nil:
			return api.Errorf(api.Conflict, "it is too late to cancel: the slices have begun to swap")
		case name != "" && d.Pending.Replay != "" && name != d.Pending.Replay:
			return api.Errorf(api.Conflict, "stream %s is not being replayed", name)
		}
		d.giveUp(api.Cancelled, "")
		return nil
	})
}

// Import adds streams and cubes to the cluster's definitions, and returns once they are live.
func (n *Node) Import(ctx context.Context, request api.ImportRequest) (api.Imported, error) {
	d, err := n.mayChange(ctx, false)
	if err != nil {
		return api.Imported{}, err
	}
	running, err := n.book.load(ctx, d.Committed)
	if err != nil {
		return api.Imported{}, err
	}
	file, err := n.parse(running.Text)
	if err == nil {
		file, err = n.Extend(ctx, file, request.YAML)
	}
	if err != nil {
		return api.Imported{}, err
	}
	plan, err := n.apply(ctx, d, api.ApplyRequest{File: string(file.Text)})
	if err == nil {
		err = n.awaitLive(ctx, plan.Rebuild.ID)
	}
	if err != nil {
		return api.Imported{}, err
	}
	return api.Imported{Notice: "The definitions are live, and the cluster keeps them. No node's cube file has changed: " +
		"download the running one from /v1/cube-file, and start your next apply from that."}, nil
}

// awaitLive returns once every slice and this node's front run an order.
func (n *Node) awaitLive(ctx context.Context, id int64) error {
	for cadence.Pause(ctx, orderInterval) {
		switch d := n.book.known(); {
		case d.Committed.ID < id && !d.isPending(id):
			return api.Errorf(api.Conflict, "applying the changed cube file: %s", cmp.Or(d.Latest.Error, "it was given up"))
		case n.Version() >= id && (d.Settled || d.Committed.ID > id):
			return nil
		}
	}
	return ctx.Err()
}
