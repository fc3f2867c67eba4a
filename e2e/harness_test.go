// Package e2e tests the built livecube binary as its users meet it.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"livecube/internal/client"
	"livecube/schemas/api"
)

// patience bounds every wait. It is far longer than any should take.
const patience = 2 * time.Minute

var binaryDir string

func TestMain(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "livecube-e2e-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	// Listing the sources makes go test's cache notice when they change.
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return "", err
	}
	path := filepath.Join(binaryDir, "livecube")
	cmd := exec.Command("go", "build", "-o", path, "livecube/cmd/livecube")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// eventually polls until check returns nil.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// shell is a directory and an environment to run commands in.
type shell struct {
	t       *testing.T
	dir     string
	env     []string
	stdin   string
	program string // what its commands run, if not the built binary
}

func newShell(t *testing.T) *shell {
	t.Helper()
	t.Parallel()
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LIVECUBE_") })
	sh := &shell{t: t, dir: t.TempDir(), env: env}
	sh.setenv("LIVECUBE_LISTEN=127.0.0.1:0", "LIVECUBE_KAFKA_LISTEN=127.0.0.1:0", "LIVECUBE_NATS_LISTEN=127.0.0.1:0",
		"LIVECUBE_URL=http://127.0.0.1:0") // until a server is started, no command can reach one
	return sh
}

func (sh *shell) setenv(entries ...string) { sh.env = append(sh.env, entries...) }

// with returns a copy that has more in its environment.
func (sh *shell) with(entries ...string) *shell {
	return &shell{t: sh.t, dir: sh.dir, env: slices.Concat(sh.env, entries), program: sh.program}
}

// running returns a copy whose commands run another program.
func (sh *shell) running(program string) *shell {
	other := sh.with()
	other.program = program
	return other
}

// piping returns a copy whose commands read text from a pipe.
func (sh *shell) piping(text string) *shell {
	piped := sh.with()
	piped.stdin = text
	return piped
}

func (sh *shell) write(name, text string) {
	sh.t.Helper()
	if err := os.WriteFile(filepath.Join(sh.dir, name), []byte(text), 0o600); err != nil {
		sh.t.Fatal(err)
	}
}

type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// process is one run of a program. It is killed when its test ends.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

func (sh *shell) start(args ...string) *process {
	sh.t.Helper()
	program := sh.program
	if program == "" {
		program = must(build())(sh.t)
	}
	p := &process{t: sh.t, cmd: exec.Command(program, args...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = sh.dir, sh.env
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(sh.stdin), &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		sh.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // expect reads the outcome
		close(p.ended)
	}()
	sh.t.Cleanup(p.kill)
	return p
}

func (p *process) String() string {
	return fmt.Sprintf("%s %q\nstdout: %.4000s\nstderr: %.8000s", filepath.Base(p.cmd.Path), p.cmd.Args[1:], &p.stdout, &p.stderr)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.ended
}

func (p *process) signal(signal os.Signal) *process {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("%v: %v", err, p)
	}
	return p
}

// expect waits for an exit code, and checks that stderr has each phrase.
func (p *process) expect(code int, phrases ...string) *process {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("still running: %v", p)
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("exit code %d, want %d: %v", got, code, p)
	}
	contains(p.t, p.stderr.String(), phrases...)
	return p
}

// await returns the last group of a pattern, once stdout has it.
func (p *process) await(pattern string) string {
	p.t.Helper()
	var match []string
	eventually(p.t, func() error {
		if match = regexp.MustCompile(pattern).FindStringSubmatch(p.stdout.String()); match != nil {
			return nil
		}
		select {
		case <-p.ended:
			p.t.Fatalf("ended without printing %s: %v", pattern, p)
		default:
		}
		return fmt.Errorf("has not printed %s: %v", pattern, p)
	})
	return match[len(match)-1]
}

// ok runs a command that must succeed, and returns its stdout.
func (sh *shell) ok(args ...string) string {
	sh.t.Helper()
	return sh.start(args...).expect(0).stdout.String()
}

// prints runs a command that must succeed with exactly this stdout.
func (sh *shell) prints(want string, args ...string) {
	sh.t.Helper()
	if got := sh.ok(args...); got != want {
		sh.t.Errorf("livecube %q printed\n%s\nwant\n%s", args, got, want)
	}
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

// server is a running serve or demo.
type server struct {
	*process
	client           *client.Client
	url, kafka, nats string
	clustered        bool // so that a query is asked again after a 503
}

// launch starts a server, and points the shell's later commands at it.
func (sh *shell) launch(args ...string) *server {
	sh.t.Helper()
	s := &server{process: sh.start(args...)}
	s.url, s.kafka, s.nats = s.await(`HTTP +(\S+)\n`), s.await(`Kafka +(\S+)\n`), s.await(`NATS +(\S+)\n`)
	s.client = must(client.New(s.url, ""))(sh.t)
	sh.setenv("LIVECUBE_URL=" + s.url)
	sh.t.Cleanup(func() {
		if sh.t.Failed() {
			sh.t.Log(s.process)
		}
	})
	return s
}

// serve launches a server and waits until it has caught up.
func (sh *shell) serve(args ...string) *server {
	sh.t.Helper()
	s := sh.launch(append([]string{"serve"}, args...)...)
	s.awaitStatus("ready", func(status api.Status) bool { return status.Ready })
	return s
}

func (s *server) awaitStatus(what string, reached func(api.Status) bool) (status api.Status) {
	s.t.Helper()
	eventually(s.t, func() error {
		if status = must(s.client.Status(s.t.Context()))(s.t); !reached(status) {
			return fmt.Errorf("not %s: %+v", what, status)
		}
		return nil
	})
	return status
}

func (s *server) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM).expect(0)
}

func (s *server) query(q api.Query) reply {
	s.t.Helper()
	ask := func() (json.RawMessage, error) { return s.client.Query(s.t.Context(), q) }
	if s.clustered {
		return decode[reply](s.t, string(must(onceAvailable(s.t, ask))(s.t)))
	}
	return decode[reply](s.t, string(must(ask())(s.t)))
}

func (s *server) request(method, path, body string) (status int, reply string) {
	s.t.Helper()
	response, err := http.DefaultClient.Do(must(http.NewRequest(method, s.url+path, strings.NewReader(body)))(s.t))
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(s.t))
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %.1000s", err, text)
	}
	return v
}
