package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"livecube/internal/client"
	"livecube/internal/display"
	"livecube/schemas/api"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show each stream's lag, position and counts", Args: cobra.NoArgs}
	output := formatFlag(cmd, "json")
	return withClient(cmd, func(ctx context.Context, server *client.Client, _ []string) error {
		status, err := server.Status(ctx)
		if err != nil {
			return err
		}
		if *output == "json" {
			return printJSON(status)
		}
		return printStatus(status)
	})
}

func printStatus(status api.Status) error {
	var streams, lookups [][]string
	var remarks []string
	remark := func(subject, text string) {
		if text != "" {
			remarks = append(remarks, subject+": "+text)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(status.Streams)) {
		s := status.Streams[name]
		streams = append(streams, []string{name, string(s.State), fmt.Sprint(s.Lag), fmt.Sprint(s.Read),
			fmt.Sprint(s.Rejected), fmt.Sprint(s.Rounded), positionText(s.Position), positionText(s.Checkpointed)})
		remark(name, s.Error)
		remark(name+" has accepted gaps", strings.Join(s.AcceptedGaps, "; "))
	}
	for _, name := range slices.Sorted(maps.Keys(status.Lookups)) {
		l := status.Lookups[name]
		lookups = append(lookups, []string{name, string(l.State), fmt.Sprint(l.Lag), fmt.Sprint(l.Rows), fmt.Sprint(l.Rejected)})
		remark(name, l.Error)
	}
	remark("storage", status.Storage.Error)
	if status.Rebuild != nil {
		remark("rebuild", rebuildText(*status.Rebuild))
	}

	if err := printTable([]string{"stream", "state", "#lag", "#read", "#rejected", "#rounded", "position", "checkpointed"}, streams); err != nil {
		return err
	}
	if len(lookups) > 0 {
		fmt.Println()
		if err := printTable([]string{"lookup", "state", "#lag", "#rows", "#rejected"}, lookups); err != nil {
			return err
		}
	}
	if status.Cluster != nil {
		if err := printSlices(*status.Cluster); err != nil {
			return err
		}
		for _, slice := range status.Cluster.Slices {
			remark(fmt.Sprint("slice ", slice.Slice), slice.Error)
		}
	}
	readiness := "Ready"
	if !status.Ready {
		readiness = "Not ready"
	}
	fmt.Printf("\n%s. Epoch %d, %s on disk.\n", readiness, status.Epoch, humanize.IBytes(uint64(status.Storage.DiskBytes)))
	for _, text := range remarks {
		fmt.Println(display.Escape(text))
	}
	return nil
}

func printSlices(cluster api.ClusterStatus) error {
	var rows [][]string
	for _, s := range cluster.Slices {
		row := []string{fmt.Sprint(s.Slice), string(s.State), s.Node, fmt.Sprint(s.Epoch), fmt.Sprint(s.Version), fmt.Sprint(s.Lag)}
		if s.State == api.Unanswered {
			clear(row[2:])
		}
		rows = append(rows, row)
	}
	fmt.Printf("\nCluster %s, as node %s sees it:\n", display.Escape(cluster.Name), display.Escape(cluster.Node))
	return printTable([]string{"#slice", "state", "node", "#epoch", "#version", "#lag"}, rows)
}

// positionText writes a position as replay --from takes it.
func positionText(position api.Position) string {
	var pairs []string
	for _, partition := range slices.Sorted(maps.Keys(position)) {
		pairs = append(pairs, fmt.Sprintf("%d=%d", partition, position[partition]))
	}
	return strings.Join(pairs, ",")
}
