package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"livecube/internal/client"
	"livecube/internal/display"
	"livecube/schemas/api"
)

// anyStream is the name by which an apply is cancelled. Any would do, and it may be building none.
const anyStream = "-"

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -c FILE",
		Short: "Change a running server's definitions",
		Long: "Print the plan for a changed cube file, build what it needs beside the live cubes, and swap it in.\n" +
			"Returns once the result is live. Ctrl-C cancels.",
		Args: cobra.NoArgs,
	}
	var request api.ApplyRequest
	cmd.Flags().StringVarP(&request.Name, "config", "c", "", "the new cube `file`")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only print the plan")
	cmd.Flags().BoolVar(&request.Force, "force", false, "go ahead even if history is lost")
	cancel := cmd.Flags().Bool("cancel", false, "cancel the apply that is under way")
	return withClient(cmd, func(ctx context.Context, server *client.Client, _ []string) error {
		if *cancel {
			return cancelApply(ctx, server)
		}
		if request.Name == "" {
			return errNoCubeFile
		}
		text, err := os.ReadFile(request.Name)
		if err != nil {
			return err
		}
		request.File = string(text)
		if request.Dir, err = filepath.Abs(filepath.Dir(request.Name)); err != nil {
			return err
		}
		return apply(ctx, server, request)
	})
}

func apply(ctx context.Context, server *client.Client, request api.ApplyRequest) error {
	trial := request
	trial.DryRun = true
	plan, err := server.Apply(ctx, trial)
	if err != nil {
		return err
	}
	if err := printPlan(plan); err != nil || request.DryRun {
		return err
	}
	if len(plan.Losses) > 0 && !request.Force {
		return errors.New("this change loses history; nothing was changed. Add --force to go ahead")
	}
	interrupted, stop := interruptible(ctx)
	defer stop()
	if plan, err = server.Apply(ctx, request); err != nil {
		return err
	}
	return followRebuild(ctx, server, anyStream, *plan.Rebuild, interrupted.Done())
}

func printPlan(plan api.ApplyPlan) error {
	var rows [][]string
	for _, step := range plan.Steps {
		rows = append(rows, []string{step.Kind, step.Name, string(step.Action), step.Reason})
	}
	if err := printTable([]string{"kind", "name", "action", "why"}, rows); err != nil {
		return err
	}
	list := func(title string, items []string) {
		if len(items) > 0 {
			fmt.Println("\n" + title)
		}
		for _, item := range items {
			fmt.Println("  " + display.Escape(item))
		}
	}
	list("These group_ids go away:", plan.GoneGroupIDs)
	list("These subjects go away:", plan.GoneSubjects)
	list("This history is lost:", plan.Losses)
	fmt.Println()
	return nil
}

func cancelApply(ctx context.Context, server *client.Client) error {
	status, err := server.Status(ctx)
	if err != nil {
		return err
	}
	r := status.Rebuild
	if r == nil || r.Kind != "apply" || r.State != api.Building {
		return errors.New("no apply is under way")
	}
	return cancelRebuild(ctx, server, anyStream)
}
