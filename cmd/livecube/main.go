// Livecube keeps exact, live OLAP cubes over Kafka topics.
//
// This package is flags and wiring, one file a command. Results go to
// stdout; logs and progress go to stderr.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"livecube/internal/display"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// usageError is a mistake in how a command was called.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() { os.Exit(run()) }

func run() int {
	parsed := false
	root := &cobra.Command{
		Use:     "livecube",
		Version: version(),
		Short:   "Exact, live OLAP cubes over Kafka",
		Long: "Exact, live OLAP cubes over Kafka. Start with: livecube demo\n\n" +
			"Every flag can also be set in the environment: --nats-prefix is LIVECUBE_NATS_PREFIX.",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			parsed = true
			return readEnvironment(cmd.Flags())
		},
	}
	root.SetVersionTemplate("livecube {{.Version}}\n")
	cobra.EnableCommandSorting = false
	root.AddCommand(demoCommand(), serveCommand(), initCommand(), checkCommand(), sendCommand(), queryCommand(), sqlCommand(), watchCommand(),
		tokenCommand(), statusCommand(),
		rejectsCommand(), applyCommand(), replayCommand(), resumeCommand(), backupCommand(), versionCommand())
	addCompletions(root)

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	note("livecube: %v", err)
	if !parsed || errors.As(err, new(usageError)) {
		note("Usage: %s\nSee '%s --help'.", cmd.UseLine(), cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// interruptible is for work that has something to do on Ctrl-C or SIGTERM.
// The first signal ends the context, and a second the process.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// note writes to stderr. Messages quote users' data, so control characters are spelled out.
func note(format string, args ...any) {
	for line := range strings.SplitSeq(strings.TrimRight(fmt.Sprintf(format, args...), "\n"), "\n") {
		fmt.Fprintln(os.Stderr, display.Escape(line))
	}
}
