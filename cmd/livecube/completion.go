package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"livecube/internal/client"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
)

// completionPatience is how long a Tab may wait for the server.
const completionPatience = 2 * time.Second

// addCompletions tells shells what may follow each command and flag. It reads
// that off their help, so that a new one needs nothing here.
func addCompletions(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for _, cmd := range root.Commands() {
		cmd.ValidArgsFunction = completeArgument
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			// This fails only for a flag that has its own.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, flagCompletion(flag))
		})
	}
}

func flagCompletion(flag *pflag.Flag) cobra.CompletionFunc {
	words := func(words ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	}
	switch placeholder, _ := pflag.UnquoteUsage(flag); {
	case strings.Contains(flag.Value.Type(), "|"): // a oneOf
		return words(strings.Split(flag.Value.Type(), "|")...)
	case flag.Name == "window":
		return words(calendar.WindowNames...)
	case flag.Name == "grain":
		return words("hour", "day", "week", "month", "quarter", "year")
	case flag.Name == "compare":
		return words("previous", "last_week", "last_year")
	case flag.Name == "by", flag.Name == "measures":
		return completeColumns(flag.Name)
	case flag.Name == "config":
		return cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt)
	case placeholder == "directory":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case strings.HasSuffix(strings.ToLower(placeholder), "file"):
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	default:
		return cobra.NoFileCompletions
	}
}

// completeArgument goes by the argument's name in the command's usage line.
func completeArgument(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	for i, placeholder := range strings.Fields(cmd.Use)[1:] {
		if placeholder == "FILE..." {
			return nil, cobra.ShellCompDirectiveDefault
		} else if i < len(args) {
			continue
		}
		switch strings.Trim(placeholder, "[]") {
		case "DIR":
			return nil, cobra.ShellCompDirectiveFilterDirs
		case "CUBE":
			names = slices.Sorted(maps.Keys(cubesOf(catalogue(cmd))))
		case "STREAM":
			for _, stream := range catalogue(cmd).Streams {
				names = append(names, stream.Name)
			}
		}
		break
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeColumns completes the last of a list of the cube's measures or dimensions.
func completeColumns(flag string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (lists []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			cube := cubesOf(catalogue(cmd))[args[0]]
			columns := cube.Dimensions
			if flag == "measures" {
				columns = cube.Measures
			}
			for _, column := range columns {
				lists = append(lists, typed[:strings.LastIndex(typed, ",")+1]+column.Name)
			}
		}
		return lists, cobra.ShellCompDirectiveNoFileComp
	}
}

func cubesOf(c api.Catalogue) map[string]api.CubeInfo {
	cubes := map[string]api.CubeInfo{}
	for _, cube := range c.Cubes {
		cubes[cube.Name] = cube
	}
	return cubes
}

// catalogue asks the server that the command would. It is empty if that fails, since a Tab has nowhere to show an error.
func catalogue(cmd *cobra.Command) (c api.Catalogue) {
	if readEnvironment(cmd.Flags()) != nil {
		return c
	}
	address, _ := cmd.Flags().GetString("url")
	token, _ := cmd.Flags().GetString("token")
	if server, err := client.New(address, token); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		c, _ = server.Catalogue(ctx)
	}
	return c
}
