package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"livecube/internal/client"
	"livecube/schemas/api"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay STREAM --from earliest|TIME|PARTITION=OFFSET,...",
		Short: "Read part of a stream's topic again",
		Long: "Read part of a stream's topic again, beside the live cubes, and swap the result in.\n" +
			"Returns once the result is live. Ctrl-C cancels.",
		Example: "  livecube replay orders --from 2026-03-01\n  livecube replay orders --from 0=120,1=98 --fresh",
		Args:    cobra.ExactArgs(1),
	}
	var request api.ReplayRequest
	cmd.Flags().StringVar(&request.From, "from", "", "where to `start`: earliest, a Kafka record time, or partition=offset pairs")
	cmd.Flags().BoolVar(&request.Fresh, "fresh", false, "count from there only, and forget what came before")
	cancel := cmd.Flags().Bool("cancel", false, "cancel the replay that is under way")
	return withClient(cmd, func(ctx context.Context, server *client.Client, args []string) error {
		stream := args[0]
		if *cancel {
			return cancelRebuild(ctx, server, stream)
		}
		if request.From == "" {
			return usagef("say where to start with --from")
		}
		interrupted, stop := interruptible(ctx)
		defer stop()
		rebuild, err := server.Replay(ctx, stream, request)
		if err != nil {
			return err
		}
		before := "stays counted"
		if request.Fresh {
			before = "is forgotten"
		}
		fmt.Printf("Replaying %s from %s. What came before %s.\n", stream, request.From, before)
		return followRebuild(ctx, server, stream, rebuild, interrupted.Done())
	})
}
