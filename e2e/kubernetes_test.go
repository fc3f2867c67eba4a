package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"livecube/internal/kafkatest"
	"livecube/internal/testenv"
	"livecube/serve/subscriber"
)

func TestKubernetesManifestsMatchTheSchemas(t *testing.T) {
	python := newShell(t).running(testenv.Python(t, "kubernetes_validate"))
	report := python.ok("-m", "kubernetes_validate", "--strict", deployPath(t, "kubernetes.yaml"))
	// A kind that it does not know is only a warning.
	if kinds := matches(t, `(?m)^kind: (\w+)`, deployFile(t, "kubernetes.yaml")); strings.Count(report, " passed ") != len(kinds) {
		t.Errorf("of %v:\n%s", kinds, report)
	}
}

type probe struct {
	HTTPGet struct{ Path, Port string } `json:"httpGet"`
}

type container struct {
	Env   []struct{ Name, Value string }
	Ports []struct {
		Name string
		Port int `json:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `json:"mountPath"`
	} `json:"volumeMounts"`
	Startup   probe `json:"startupProbe"`
	Liveness  probe `json:"livenessProbe"`
	Readiness probe `json:"readinessProbe"`
}

func readContainer(t *testing.T, i image) (c container) {
	statefulSet, _, _ := strings.Cut(deployFile(t, "kubernetes.yaml"), "\n---\n")
	succeed(t, must(yaml.PathString("$.spec.template.spec.containers[0]"))(t).Read(strings.NewReader(statefulSet), &c))
	if port := c.Ports[0]; strconv.Itoa(port.Port) != i.port || c.Startup.HTTPGet.Port != port.Name || c.Liveness.HTTPGet.Port != port.Name ||
		c.Readiness.HTTPGet.Port != port.Name {
		t.Errorf("the image listens on %s, but the container is %+v", i.port, c)
	}
	if user := matches(t, `runAsUser: (\d+)`, statefulSet)[0]; !strings.HasPrefix(i.user, user+":") {
		t.Errorf("the image's user is %s, and the pod's %s", i.user, user)
	}
	return c
}

// startPod runs a node as the StatefulSet says, with a directory for each mount, and waits for its probes.
func startPod(sh *shell, i image, c container, secret string, overrides ...string) *server {
	t := sh.t
	files := map[string][2]string{"cube": {"livecube.yaml", pushCube}, "secret": {"secret", secret}}
	var replacements, env []string
	for _, mount := range c.Mounts {
		dir := t.TempDir()
		replacements = append(replacements, mount.Path, dir)
		if file, ok := files[mount.Name]; ok {
			succeed(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o400))
		}
	}
	if !slices.Contains(replacements, i.data) {
		t.Fatalf("nothing is mounted on %s", i.data)
	}
	for _, variable := range c.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	s := i.launch(sh, append(env, overrides...), replacements...)
	for _, p := range []probe{c.Startup, c.Liveness, c.Readiness} {
		eventually(t, func() error {
			_, err := fetch(t, s.url+p.HTTPGet.Path, "")
			return err
		})
	}
	return s
}

// The NATS server has the permissions of nats.conf.
func TestKubernetesPodsFormACluster(t *testing.T) {
	sh, i := newShell(t), readImage(t)
	c := readContainer(t, i)
	sh.write("nats.conf", regexp.MustCompile(`\$\w+_PASSWORD`).ReplaceAllString(deployFile(t, "nats.conf"), "pw"))
	options := must(natsserver.ProcessConfigFile(filepath.Join(sh.dir, "nats.conf")))(t)
	options.Port, options.JetStream, options.StoreDir = natsserver.RANDOM_PORT, true, t.TempDir()
	bus := runNATSServer(t, options)
	as := func(user string) string { return fmt.Sprintf("nats://%s:pw@%s", user, bus.Addr()) }
	broker := kafkatest.NewFake(t)
	broker.Create("orders", 6)
	secret := strings.Repeat("s", 32)
	sh.write("secret", secret)
	token := func(role string) string {
		return strings.TrimSpace(sh.ok("token", "--auth-secret-file", "secret", "--role", role))
	}
	start := func() *server {
		return startPod(sh, i, c, secret, "LIVECUBE_KAFKA="+broker.Addrs[0], "LIVECUBE_NATS="+as("node"), "LIVECUBE_NATS_REPLICAS=1",
			"LIVECUBE_CLOCK=2026-03-01 12:00")
	}

	first := start()
	sh.setenv("LIVECUBE_TOKEN=" + token("admin"))
	sh.piping("at,id,shop,channel,buyer,amount\n2026-03-01,1,42,app,ann,1.50\n2026-03-01,2,42,app,ann,2\n").ok("send", "orders", "-")
	second := start()
	first.stop()

	merchant := must(nats.Connect(as("shop42"), nats.CustomInboxPrefix("_INBOX_shop42")))(t)
	defer merchant.Close()
	const subject = "livecube.changes.42.sales.today.shop:channel"
	feed := must(subscriber.Follow(merchant, subject, subscriber.Options{}))(t)
	defer feed.Close()
	want := []row{decode[row](t, `{"shop":"42","channel":"app","revenue":3.50,"buyers":1}`)}
	eventually(t, func() error { return pushedRows(feed.Rows(subject)).differs(want, false) })
	contains(t, string(must(merchant.Request("livecube.query.42", []byte(`{"cube":"sales"}`), patience))(t).Data), `"revenue":3.50`)

	metrics := must(fetch(t, second.url+"/metrics", token("reader")))(t)
	for _, name := range matches(t, `(livecube_cluster_\w+)`, deployFile(t, "prometheus/alerts.yml")+deployFile(t, "grafana/livecube.json")) {
		contains(t, metrics, "\n"+name+" ")
	}
	for _, node := range []*server{first, second} {
		if log := node.stderr.String(); strings.Contains(strings.ToLower(log), "permissions violation") {
			t.Error(log)
		}
	}
}
