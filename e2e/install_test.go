package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"livecube/internal/testenv"
	"livecube/schemas/api"
)

// runsTheDemo checks that a binary needs nothing from the tree that it was built in, or from Go.
func runsTheDemo(sh *shell, binary string) {
	sh.t.Helper()
	sh = sh.running(binary).with("PATH=", "GOROOT=", "HOME="+sh.dir)
	s := sh.launch("demo")
	s.await(`Ctrl-C`)
	if shops := s.query(api.Query{Cube: "sales", By: []string{"shop_name"}}).Rows; len(shops) != 12 {
		sh.t.Errorf("the demo has %d shops", len(shops))
	}
	for _, path := range []string{"/", "/static/app.js"} {
		if status, _ := s.request("GET", path, ""); status != 200 {
			sh.t.Errorf("GET %s is a %d", path, status)
		}
	}
	s.stop()
}

func TestGoInstallRunsTheDemoElsewhere(t *testing.T) {
	sh := newShell(t)
	must(build())(t) // which fills Go's cache, and ties this result to the sources
	bin := t.TempDir()
	sh.running("go").with("GOBIN="+bin, "CGO_ENABLED=0").ok("-C", must(filepath.Abs(".."))(t), "install", "./cmd/livecube")
	runsTheDemo(sh, filepath.Join(bin, "livecube"))
}

func TestReleaseArchiveRunsTheDemoElsewhere(t *testing.T) {
	release := os.Getenv("LIVECUBE_TEST_RELEASE")
	if !filepath.IsAbs(release) {
		testenv.Missing(t, "run scripts/release.sh, and set LIVECUBE_TEST_RELEASE to the absolute path of its directory")
	}
	sh := newShell(t)
	archives := must(filepath.Glob(filepath.Join(release, "livecube_*_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")))(t)
	if len(archives) != 1 {
		t.Fatalf("want one archive for this machine, not %q", archives)
	}
	check := exec.CommandContext(t.Context(), testenv.Program(t, "sha256sum"), "--check", "SHA256SUMS")
	check.Dir, check.Env = release, []string{"LC_ALL=C"}
	contains(t, string(must(check.Output())(t)), filepath.Base(archives[0])+": OK")

	unpacked := t.TempDir()
	sh.running("tar").ok("-xzf", archives[0], "-C", unpacked, "--strip-components=1")
	contains(t, string(must(os.ReadFile(filepath.Join(unpacked, "THIRD-PARTY-LICENSES.txt")))(t)), "==== Go:", "cockroachdb/pebble", "preact")
	for _, file := range []string{"docs/deploy.md", "deploy/livecube.service", "examples/python/follow.py"} {
		must(os.Stat(filepath.Join(unpacked, file)))(t)
	}
	binary := filepath.Join(unpacked, "livecube")
	printed := strings.NewReplacer("(", "", ")", "").Replace(sh.running(binary).ok("version"))
	contains(t, printed, "livecube "+strings.Split(filepath.Base(archives[0]), "_")[1]+" ")
	runsTheDemo(sh, binary)
}

func TestVersion(t *testing.T) {
	sh := newShell(t)
	printed := sh.ok("version")
	if !regexp.MustCompile(`^livecube (v\d\S+|\(devel\)) ` + runtime.GOOS + "/" + runtime.GOARCH + ` go1\S+\n$`).MatchString(printed) {
		t.Errorf("version printed %q", printed)
	}
	sh.prints(printed, "--version")
}

func TestCompletion(t *testing.T) {
	sh := newShell(t)
	// The shells' scripts ask __complete, whose last line tells them to offer any file (0), none (4), those with
	// the listed extensions (8) or directories (16).
	offers := func(typed, want string) {
		t.Helper()
		args := append([]string{"__complete"}, strings.Split(typed, " ")...)
		if got := strings.Join(strings.Fields(sh.ok(args...)), " "); got != want {
			t.Errorf("after %q come %q, want %q", typed, got, want)
		}
	}
	offers("query ", ":4") // with no server
	offers("query sales --format ", "table json csv jsonl xlsx :4")
	offers("query sales --grain ", "hour day week month quarter year :4")
	offers("serve --kafka-sasl ", "plain scram-sha-256 scram-sha-512 :4")
	offers("serve -c ", "yaml yml :8")
	offers("serve --data ", ":16")
	offers("serve --tls-cert ", ":0")
	offers("serve --listen ", ":4")
	offers("serve ", ":4")
	offers("backup ", ":16")
	offers("send orders a.csv ", ":0")

	sh.write("cube.yaml", twoStreams)
	sh.serve("-c", "cube.yaml")
	offers("query ", "sales traffic :4")
	offers("query sales ", ":4")
	offers("watch sales --by ", "goods :4")
	offers("query sales --measures buyers,r", "buyers,buyers buyers,revenue :4")
	offers("send ", "orders visits :4")

	for _, name := range []string{"bash", "zsh", "fish", "powershell"} {
		contains(t, sh.ok("completion", name), "__complete")
	}
}
