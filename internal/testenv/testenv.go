// Package testenv finds what some tests need beyond Go: example data, programs and Python modules.
//
// A test whose need is not met is skipped with the reason. With LIVECUBE_TEST_STRICT=1 it fails
// instead, so that a full run cannot pass by skipping.
package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Strict reports whether this is a full run, which skips nothing and can wait.
func Strict() bool { return os.Getenv("LIVECUBE_TEST_STRICT") == "1" }

// Missing ends a test that cannot run here.
func Missing(t testing.TB, why string) {
	t.Helper()
	if Strict() {
		t.Fatalf("%s (LIVECUBE_TEST_STRICT=1 allows no skipping)", why)
	}
	t.Skip(why)
}

// Data returns the absolute path of a file or directory under $LIVECUBE_TEST_DATA.
func Data(t testing.TB, name string) string {
	t.Helper()
	root := os.Getenv("LIVECUBE_TEST_DATA")
	if !filepath.IsAbs(root) {
		Missing(t, "set LIVECUBE_TEST_DATA to the absolute path of the example data")
	}
	path := filepath.Join(root, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		Missing(t, fmt.Sprintf("example data is missing: %v", err))
	}
	return path
}

// Program returns the path of a program on $PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on PATH")
	}
	return path
}

// Python returns the path of an interpreter that can import module: $LIVECUBE_TEST_PYTHON, or python3.
func Python(t testing.TB, module string) string {
	t.Helper()
	python := Program(t, cmp.Or(os.Getenv("LIVECUBE_TEST_PYTHON"), "python3"))
	if err := exec.CommandContext(t.Context(), python, "-c", "import "+module).Run(); err != nil {
		Missing(t, fmt.Sprintf("%s cannot import %s; install it, or set LIVECUBE_TEST_PYTHON", python, module))
	}
	return python
}
