package e2e

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"livecube/internal/kafkatest"
	"livecube/internal/testenv"
	"livecube/schemas/api"
)

type composeService struct {
	Build       struct{ Context, Dockerfile, Target string }
	Command     []string
	Environment map[string]string
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

// readCompose has Compose check its file and spell it out, and checks the paths that it names.
func readCompose(sh *shell) map[string]composeService {
	t := sh.t
	compose := sh.running(testenv.Program(t, "docker-compose")).with("DOCKER_HOST=unix://" + filepath.Join(sh.dir, "no-engine"))
	services := decode[struct{ Services map[string]composeService }](t, compose.ok("-f", deployPath(t, "compose.yaml"), "config", "--format", "json")).Services
	for name, service := range services {
		if b := service.Build; b.Context != "" {
			contains(t, string(must(os.ReadFile(filepath.Join(b.Context, b.Dockerfile)))(t)), " AS "+b.Target+"\n")
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				must(os.Stat(volume.Source))(t)
			}
		}
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s is published beyond loopback", name)
			}
		}
	}
	return services
}

func TestComposeRunsOnLoopback(t *testing.T) {
	sh := newShell(t)
	services, i := readCompose(sh), readImage(t)
	prometheus := testenv.Program(t, "prometheus")

	// Each address is replaced under the name that its own service gives it, so a client with another fails.
	broker := kafkatest.NewFake(t)
	kafkaAddress := matches(t, `INSIDE://([^,]+)`, services["kafka"].Environment["KAFKA_ADVERTISED_LISTENERS"])[0]
	options := must(natsserver.ConfigureOptions(flag.NewFlagSet("nats", flag.ContinueOnError), services["nats"].Command, nil, nil, nil))(t)
	natsAddress := fmt.Sprint("nats://nats:", options.Port)
	options.Port = natsserver.RANDOM_PORT
	bus := runNATSServer(t, options)
	env := services["livecube"].Environment
	if traffic := services["traffic"].Command; env["LIVECUBE_KAFKA"] != kafkaAddress || env["LIVECUBE_NATS"] != natsAddress || fmt.Sprint(traffic) != "["+kafkaAddress+"]" {
		t.Fatalf("Kafka is at %s and NATS at %s, but livecube has %v and the traffic %v", kafkaAddress, natsAddress, env, traffic)
	}
	replacements := []string{kafkaAddress, broker.Addrs[0], natsAddress, bus.ClientURL()}
	for _, volume := range services["livecube"].Volumes {
		if volume.Type != "bind" {
			volume.Source = t.TempDir()
		}
		replacements = append(replacements, volume.Target, volume.Source)
	}
	var variables []string
	for name, value := range env {
		variables = append(variables, name+"="+value)
	}
	s := i.launch(sh, variables, replacements...) // before its topics exist

	program := filepath.Join(sh.dir, "traffic")
	sh.running("go").with("CGO_ENABLED=0").ok("-C", deployPath(t, "traffic"), "build", "-o", program)
	trade := func() *process {
		p := sh.running(program).start(broker.Addrs[0])
		p.await("Trading live")
		return p
	}
	trade().signal(syscall.SIGTERM).expect(0)
	trade()
	s.awaitStatus("ready", func(status api.Status) bool { return status.Ready })
	eventually(t, func() error {
		days := s.query(api.Query{Cube: "sales", Grain: "day", Measures: []string{"orders"}})
		if len(days.Rows) < 35 || len(days.Warnings) > 0 {
			return fmt.Errorf("the history is %+v", days)
		}
		return nil
	})
	// The history has about 30,000 orders, and the second start must not have sent it again.
	if orders := must(s.client.Status(t.Context()))(t).Streams["orders"]; orders.Read+orders.Lag > 45_000 {
		t.Errorf("orders: %+v", orders)
	}
	conn := must(nats.Connect(bus.ClientURL()))(t)
	defer conn.Close()
	contains(t, string(must(conn.Request("livecube.snapshot.changes.1.sales.last_30_days.shop", nil, patience))(t).Data), `"revenue":`)

	config := deployFile(t, "prometheus/prometheus.yml")
	if target := matches(t, `targets: \["(.*)"\]`, config); fmt.Sprint(target) != "[livecube:"+i.port+"]" {
		t.Fatalf("Prometheus scrapes %v", target)
	}
	sh.write("prometheus.yml", strings.NewReplacer("livecube:"+i.port, strings.TrimPrefix(s.url, "http://"), "5s", "1s").Replace(config))
	sh.write("alerts.yml", deployFile(t, "prometheus/alerts.yml"))
	address := unusedAddress(t)
	sh.running(prometheus).start("--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address="+address)
	checkMonitoring(t, "http://"+address)
}

// checkMonitoring has a Prometheus that scrapes one server answer the dashboard's queries, and find the series that
// the alerts' tests invent.
func checkMonitoring(t *testing.T, prometheus string) {
	var queries []string
	type dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	for _, panel := range decode[dashboard](t, deployFile(t, "grafana/livecube.json")).Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$instance", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	for _, series := range matches(t, `series: '?(\w+(?:\{.*?\})?)`, deployFile(t, "prometheus/alerts_test.yml")) {
		queries = append(queries, regexp.MustCompile(`="[^"]*"`).ReplaceAllString(series, `=~".+"`))
	}
	for _, query := range queries {
		if strings.Contains(query, "livecube_cluster_") {
			continue // TestKubernetesPodsFormACluster finds those
		}
		eventually(t, func() error {
			body, err := fetch(t, prometheus+"/api/v1/query?query="+url.QueryEscape(query), "")
			if err == nil && !strings.Contains(body, `"value":`) {
				time.Sleep(100 * time.Millisecond)
				err = fmt.Errorf("%s gives %s", query, body)
			}
			return err
		})
	}
}
