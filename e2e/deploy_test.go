package e2e

import (
	"debug/elf"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"livecube/internal/testenv"
)

// The tests of deploy run what its files say without a container engine or systemd: paths lead into the test's
// directory, and hosts to servers on loopback.

func deployPath(t *testing.T, name string) string {
	return must(filepath.Abs(filepath.Join("../deploy", name)))(t)
}

func deployFile(t *testing.T, name string) string {
	return string(must(os.ReadFile(deployPath(t, name)))(t))
}

// matches returns the first group of each of a pattern's matches, of which there must be one at least.
func matches(t *testing.T, pattern, text string) (groups []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	if groups == nil {
		t.Fatalf("nothing matches %s in\n%s", pattern, text)
	}
	return groups
}

// unusedAddress is for a program that does not say which port it picked.
func unusedAddress(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().String()
}

// fetch returns the body of a 200. The token may be empty.
func fetch(t *testing.T, url, token string) (string, error) {
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// image is what the Dockerfile gives a container of livecube.
type image struct {
	args, env        []string
	port, user, data string
}

func readImage(t *testing.T) image {
	_, stage, _ := strings.Cut(deployFile(t, "Dockerfile"), " AS livecube\n")
	instruction := func(name string) []string { return matches(t, `(?m)^`+name+` (.*)$`, stage) }
	return image{
		args: decode[[]string](t, instruction("CMD")[0]), env: instruction("ENV"),
		port: instruction("EXPOSE")[0], user: instruction("USER")[0], data: instruction("VOLUME")[0],
	}
}

// launch runs the image's command with more variables, after making replacements in both.
func (i image) launch(sh *shell, env []string, replacements ...string) *server {
	sh.t.Helper()
	local := strings.NewReplacer(append(replacements, "=:"+i.port, "=127.0.0.1:0")...)
	replace := func(words []string) []string { return strings.Split(local.Replace(strings.Join(words, "\n")), "\n") }
	s := sh.with(replace(slices.Concat(i.env, env))...).launch(replace(i.args)...)
	sh.setenv("LIVECUBE_URL=" + s.url)
	return s
}

// A variable that names no flag would be ignored in silence.
func TestDeployNamesOnlyFlagsThatExist(t *testing.T) {
	help := newShell(t).ok("serve", "--help")
	for _, name := range []string{"Dockerfile", "compose.yaml", "kubernetes.yaml", "livecube.service", "../docs/deploy.md"} {
		for _, variable := range matches(t, `LIVECUBE_([A-Z_]+)`, deployFile(t, name)) {
			if flag := "--" + strings.ReplaceAll(strings.ToLower(variable), "_", "-"); !strings.Contains(help, flag+" ") {
				t.Errorf("%s has LIVECUBE_%s, but serve has no %s", name, variable, flag)
			}
		}
	}
}

func TestDockerfileBuildsStaticPrograms(t *testing.T) {
	if !testenv.Strict() || runtime.GOOS != "linux" {
		testenv.Missing(t, "this build takes minutes unless a release has filled Go's cache, so it needs LIVECUBE_TEST_STRICT=1 and Linux")
	}
	sh := newShell(t)
	must(build())(t) // which ties this result to the sources
	dockerfile := deployFile(t, "Dockerfile")
	command := strings.ReplaceAll(matches(t, `(?m)^RUN (.* go build .*)$`, dockerfile)[0], "/out/", sh.dir+"/")
	sh.running("sh").with("TARGETOS=linux", "TARGETARCH="+runtime.GOARCH).ok("-c", `cd "$0" && `+command, deployPath(t, ".."))
	for _, name := range matches(t, `(?m)^COPY --from=build /out/(\S+)`, dockerfile) {
		program := must(elf.Open(filepath.Join(sh.dir, name)))(t)
		if program.Section(".interp") != nil || program.Section(".dynamic") != nil {
			t.Errorf("%s is not static", name)
		}
		program.Close()
	}
	for _, stage := range strings.Split(dockerfile, "\nFROM scratch")[1:] {
		matches(t, `(?m)^USER ([1-9]\d*):`, stage)
	}
}

func TestImageServesNobodyUntilAccessIsChosen(t *testing.T) {
	sh, i := newShell(t), readImage(t)
	sh.write("cube.yaml", twoStreams)
	listen := strings.Replace(matches(t, `(LIVECUBE_LISTEN=.*)`, strings.Join(i.env, "\n"))[0], i.port, "0", 1)
	sh.with(listen).start("serve", "-c", "cube.yaml").expect(1, "--insecure")
}

func TestSystemdUnit(t *testing.T) {
	analyze := testenv.Program(t, "systemd-analyze")
	sh := newShell(t)
	unit := strings.NewReplacer("/usr/local/bin/livecube", must(build())(t), "/etc/livecube", sh.dir).Replace(deployFile(t, "livecube.service"))
	sh.write("livecube.service", unit)
	// An unknown setting is only a warning.
	if warnings := sh.running(analyze).start("verify", "./livecube.service").expect(0).stderr.String(); strings.Contains(warnings, "livecube.service") {
		t.Error(warnings)
	}
	sh.running(analyze).ok("security", "--offline=true", "--threshold=20", "./livecube.service")

	sh.write("livecube.yaml", twoStreams)
	sh.write(matches(t, `(?m)^LoadCredential=(\w+):`, unit)[0], strings.Repeat("s", 32))
	command := strings.NewReplacer("%S", sh.dir, "%d", sh.dir).Replace(matches(t, `(?m)^ExecStart=(.*)$`, unit)[0])
	s := sh.launch(strings.Fields(command)[1:]...)
	if status, _ := s.request("GET", "/v1/status", ""); status != http.StatusUnauthorized {
		t.Errorf("with no token, the status is a %d", status)
	}
	s.stop()
	must(os.Stat(filepath.Join(sh.dir, matches(t, `(?m)^StateDirectory=(.*)$`, unit)[0], "state")))(t)
}

func TestAlertRules(t *testing.T) {
	promtool := newShell(t).running(testenv.Program(t, "promtool"))
	contains(t, deployFile(t, "prometheus/alerts_test.yml"), matches(t, `alert: (\w+)`, deployFile(t, "prometheus/alerts.yml"))...)
	promtool.ok("check", "config", deployPath(t, "prometheus/prometheus.yml"))
	promtool.ok("test", "rules", deployPath(t, "prometheus/alerts_test.yml"))
}
