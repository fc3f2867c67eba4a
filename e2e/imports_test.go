package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// mayImport lists what each layer may import from outside itself. Tests and commands may import anything.
var mayImport = map[string][]string{
	"schemas":          {},
	"rollup":           {"schemas"},
	"ingest":           {"schemas", "rollup/batch", "internal/cadence"},
	"state":            {"schemas", "rollup"},
	"serve":            {"schemas", "rollup", "internal/cadence"},
	"internal/engine":  {"schemas", "rollup", "ingest", "state"},
	"internal/cluster": {"schemas", "rollup", "ingest/kafka", "state", "serve", "internal/engine", "internal/cadence"},
	"internal/cadence": {},
	"internal/client":  {"schemas"},
	"internal/demo":    {"schemas"},
	"internal/display": {},
}

func TestImportsFollowTheArrows(t *testing.T) {
	must(build())(t) // which ties this result, in go test's cache, to the sources
	listing := must(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../...").Output())(t)
	within := func(path, layer string) bool { return strings.HasPrefix(path+"/", "livecube/"+layer+"/") }
	for layer, allowed := range mayImport {
		found := false
		for line := range strings.Lines(string(listing)) {
			paths := strings.Fields(line)
			if !within(paths[0], layer) {
				continue
			}
			found = true
			for _, imported := range paths[1:] {
				permitted := slices.ContainsFunc(allowed, func(other string) bool { return within(imported, other) })
				if strings.HasPrefix(imported, "livecube/") && !within(imported, layer) && !permitted {
					t.Errorf("%s imports %s, but %s may import only %v", paths[0], imported, layer, allowed)
				}
			}
		}
		if !found {
			t.Errorf("there is no package in %s", layer)
		}
	}
}
