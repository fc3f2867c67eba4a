package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"

	"livecube/schemas"
	"livecube/schemas/api"
)

// Apply plans a change of definitions and, unless it is a dry run, starts it.
// The old definitions answer until Status shows the rebuild as done.
func (e *Engine) Apply(ctx context.Context, request api.ApplyRequest) (api.ApplyPlan, error) {
	e.admin.Lock()
	defer e.admin.Unlock()
	if err := e.mayChange(); err != nil {
		return api.ApplyPlan{}, err
	}
	file, err := e.Check(request)
	if err != nil {
		return api.ApplyPlan{}, err
	}
	p, err := e.planChange(ctx, file, nil)
	if err != nil {
		return api.ApplyPlan{}, err
	}
	if request.DryRun {
		return p.plan, nil
	}
	r := e.newRebuild()
	if err := e.startApply(ctx, r, p, request.Force); err != nil {
		return api.ApplyPlan{}, err
	}
	p.plan.Rebuild = new(r.status())
	return p.plan, nil
}

// Check reads the cube file of a request, and finds what is wrong with it.
func (e *Engine) Check(request api.ApplyRequest) (*schemas.File, error) {
	file, err := schemas.Parse(cmp.Or(request.Name, "the cube file"), []byte(request.File), cmp.Or(request.Dir, e.File().Dir), e.config.Limits)
	if err != nil {
		return nil, api.Errorf(api.Invalid, "%v", err)
	}
	return file, e.checkFile(file)
}

// CheckLosses refuses a plan that loses history, unless it is forced.
func CheckLosses(plan api.ApplyPlan, force bool) error {
	if len(plan.Losses) > 0 && !force {
		return api.Errorf(api.Conflict, "the changed cube file would lose history, which needs --force: %s", strings.Join(plan.Losses, "; "))
	}
	return nil
}

// applyChangedFile starts to apply the file that the engine was opened with.
// If that was under way at the last stop, it starts over.
func (e *Engine) applyChangedFile(ctx context.Context, stored root) (*rebuild, error) {
	p, err := e.planChange(ctx, e.config.File, nil)
	if err != nil {
		return nil, fmt.Errorf("the cube file has changed, and applying it needs Kafka: %w", err)
	}
	for _, step := range p.plan.Steps {
		e.config.Log.Info("the cube file has changed", step.Kind, step.Name, "action", step.Action, "reason", step.Reason)
	}
	if len(p.plan.GoneGroupIDs)+len(p.plan.GoneSubjects) > 0 {
		e.config.Log.Info("these go away", "group_ids", p.plan.GoneGroupIDs, "subjects", p.plan.GoneSubjects)
	}
	r, force := e.newRebuild(), e.config.Force
	r.atStart = true
	if o := stored.Order; o != nil && bytes.Equal(o.Text, e.config.File.Text) {
		r.id, force = stored.Rebuild.ID, force || o.Force
	} else if o != nil {
		e.config.Log.Warn("the unfinished " + stored.Rebuild.Kind + " is given up, as the cube file has changed")
	}
	return r, e.startApply(ctx, r, p, force)
}

func (e *Engine) startApply(ctx context.Context, r *rebuild, p *planner, force bool) error {
	if err := CheckLosses(p.plan, force); err != nil {
		return err
	}
	if err := e.createTopics(ctx, p.file); err != nil {
		return unavailable(err)
	}
	for name, how := range p.recipes {
		how.forced = force
		p.recipes[name] = how
	}
	if r.kind = "apply"; r.reloads != "" {
		r.kind = "replay"
	}
	return e.startRebuild(ctx, r, p.file, p.recipes, &order{Text: p.file.Text, Force: force})
}
