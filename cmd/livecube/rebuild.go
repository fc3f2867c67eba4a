package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"livecube/internal/client"
	"livecube/schemas/api"
)

const (
	pollInterval   = 100 * time.Millisecond
	reportInterval = 5 * time.Second // of progress lines, where there is no terminal for a bar
)

// followRebuild shows the progress of a replay or an apply until it ends. If
// interrupted it cancels the rebuild, and still reports what became of it.
func followRebuild(ctx context.Context, server *client.Client, stream string, rebuild api.Rebuild, interrupted <-chan struct{}) error {
	const steps = 1000
	bar := newProgressBar(rebuild.Kind, steps)
	reported := time.Now()
	for rebuild.State == api.Building {
		select {
		case <-interrupted:
			interrupted = nil
			if err := server.CancelRebuild(ctx, stream); err != nil {
				note("could not cancel: %v", err)
			}
		case <-time.After(pollInterval):
		}
		status, err := server.Status(ctx)
		if err != nil {
			return fmt.Errorf("%w\nThe %s goes on when the server is back; see livecube status", err, rebuild.Kind)
		}
		if status.Rebuild == nil || status.Rebuild.ID != rebuild.ID {
			return fmt.Errorf("the %s has ended and another has begun; the server's log has its outcome", rebuild.Kind)
		}
		rebuild = *status.Rebuild
		_ = bar.Set64(min(steps-1, rebuild.Done*steps/max(1, rebuild.Total)))
		if !onTerminal() && time.Since(reported) >= reportInterval {
			note("%s", rebuildText(rebuild))
			reported = time.Now()
		}
	}
	_ = bar.Clear()
	if rebuild.State != api.Done {
		return errors.New(rebuildText(rebuild) + "\nThe live cubes are unchanged")
	}
	fmt.Println("Done. The result is live.")
	return nil
}

func cancelRebuild(ctx context.Context, server *client.Client, stream string) error {
	if err := server.CancelRebuild(ctx, stream); err != nil {
		return err
	}
	fmt.Println("Cancelled. The live cubes are unchanged.")
	return nil
}

func rebuildText(r api.Rebuild) string {
	text := r.Kind
	if len(r.Streams) > 0 {
		text += " of " + strings.Join(r.Streams, ", ")
	}
	text += " " + string(r.State)
	if r.State == api.Building {
		text += fmt.Sprintf(", %d of %d", r.Done, r.Total)
	}
	if r.Error != "" {
		text += ": " + r.Error
	}
	return text
}
