package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Println("livecube", version()) },
	}
}

// version starts with what Go stamped on the binary: the commit's tag, or else its time and hash.
func version() string {
	stamp := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		stamp = build.Main.Version
	}
	return fmt.Sprintf("%s %s/%s %s", stamp, runtime.GOOS, runtime.GOARCH, runtime.Version())
}
