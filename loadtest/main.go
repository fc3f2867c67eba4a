// Loadtest measures a livecube binary on a generated workload, and checks its
// answers against a recomputation. livecube and the broker run as child
// processes on loopback. Run it with --help from inside the module.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

const usage = `Usage: go run ./loadtest [FLAGS] [PHASE...]

The first five phases are the default, and share one topic and one server.

  floor     read the topic and scan its JSON, keeping nothing
  catchup   start livecube on the filled topic; the next three imply it
  queries   latency of the dashboard mix, under live load
  push      latency from producer to subscriber, under live load
  restart   time to come back from kill -9
  watches   latency from producer to a watch on each of the largest shops, under live load; it implies catchup
  dense     uncached sums and counts on the dense variant, and on ten times its events
  shops     restart 100,000 shops with the clock 31 days on
  chaos     kill livecube, Kafka and NATS under live load, then check answers and feeds
  cluster   CPU, latency and bytes at one, two and three nodes, on a topic keyed by shop and an unkeyed
            one, then recovery from a kill, a freeze and a join; a timed part takes a sixth of --duration
  compare   measure beside Flink SQL, ClickHouse and DuckDB on Apache Kafka, and write the
            table of targets; --events scales every variant, and the rates are the targets'

`

var (
	defaultPhases = []string{"floor", "catchup", "queries", "push", "restart"}
	allPhases     = slices.Concat(defaultPhases, []string{"watches", "dense", "shops", "chaos", "cluster", "compare"})
)

type options struct {
	phases, only                   []string
	variant, kafka                 string
	root, docs                     string
	dir, binary, serveFlags        string
	apache, subscriber, empty      bool
	events, rate, queryRate, kills int
	watches, slices                int
	seed                           uint64
	duration, timeout, peerCap     time.Duration
}

func parseOptions(args []string) (o options, err error) {
	variantNames := strings.Join(slices.Sorted(maps.Keys(variants)), ", ")
	flags := pflag.NewFlagSet("loadtest", pflag.ContinueOnError)
	flags.StringVar(&o.variant, "variant", "orders", "the workload: "+variantNames)
	flags.IntVar(&o.events, "events", 0, "events in the history, instead of the variant's own number")
	flags.Uint64Var(&o.seed, "seed", 1, "the seed of the events, queries and kills")
	flags.IntVar(&o.rate, "rate", 20_000, "events a second in the live load")
	flags.IntVar(&o.queryRate, "query-rate", 200, "dashboard queries a second")
	flags.BoolVar(&o.subscriber, "subscriber", false, "connect one in the queries phase, so that every feed is published meanwhile")
	flags.BoolVar(&o.empty, "empty", false, "ask for /healthz in place of each query, to show what the machine and the live load add")
	flags.DurationVar(&o.duration, "duration", time.Minute, "length of each of the queries, push and watches phases")
	flags.IntVar(&o.watches, "watches", 2000, "shops that the watches phase watches")
	flags.IntVar(&o.kills, "kills", 100, "how often chaos kills livecube")
	flags.IntVar(&o.slices, "slices", partitions, "slices in the cluster phase; at least 4")
	flags.StringVar(&o.kafka, "kafka", "", "a running broker on loopback, instead of kfake in a child process")
	flags.BoolVar(&o.apache, "apache", false, "run Apache Kafka with scripts/kafka.sh, instead of kfake")
	flags.StringVar(&o.dir, "dir", "", "keep topics, data and logs here; a topic is used again if no live load was added to it")
	flags.StringVar(&o.binary, "binary", "", "a livecube binary, instead of building one")
	flags.StringVar(&o.serveFlags, "serve-flags", "", "more flags for livecube serve, such as '--pprof --memory 1GiB'")
	flags.StringSliceVar(&o.only, "only", partNames(), "the parts of compare to run, or none; the rest keep their results from --dir")
	flags.DurationVar(&o.peerCap, "peer-cap", 90*time.Second, "how long a peer may catch up before its rate so far is taken")
	flags.StringVar(&o.docs, "docs", "", "where compare writes its table and chart, instead of the module's docs")
	flags.DurationVar(&o.timeout, "timeout", time.Hour, "stop everything after this long")
	flags.SortFlags = false
	flags.Usage = func() { fmt.Fprint(os.Stderr, usage, flags.FlagUsages()) }
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.phases = flags.Args(); len(o.phases) == 0 {
		o.phases = defaultPhases
	}
	for _, phase := range o.phases {
		if !slices.Contains(allPhases, phase) {
			return o, fmt.Errorf("no phase %q; there are %s", phase, strings.Join(allPhases, ", "))
		}
	}
	for _, name := range o.only {
		if name != "none" && !slices.Contains(partNames(), name) {
			return o, fmt.Errorf("no part %q; there are %s", name, strings.Join(partNames(), ", "))
		}
	}
	o.apache = o.apache || slices.Contains(o.phases, "compare") && o.kafka == ""
	switch {
	case variants[o.variant] == nil:
		return o, fmt.Errorf("no variant %q; there are %s", o.variant, variantNames)
	case o.events < 0 || o.kills < 0 || o.watches <= 0 || o.rate <= 0 || o.queryRate <= 0 || o.duration <= 0 || o.peerCap <= 0:
		return o, errors.New("counts can't be negative, and rates and durations must be positive")
	case o.slices < 4:
		return o, errors.New("--slices must be at least 4, so that a fourth node gets one")
	case o.empty && slices.Contains(o.phases, "compare"):
		return o, errors.New("compare asks real queries: leave out --empty")
	case o.apache && o.kafka != "":
		return o, errors.New("give --apache or --kafka, not both")
	}
	return o, nil
}

// run is one invocation.
type run struct {
	options
	broker *broker
	out    io.Writer
}

func (r *run) wants(phases ...string) bool {
	return slices.ContainsFunc(phases, func(phase string) bool { return slices.Contains(r.phases, phase) })
}

func (r *run) report(name, format string, args ...any) {
	fmt.Fprintf(r.out, "%-26s %s\n", name, fmt.Sprintf(format, args...))
}

func loadtest(ctx context.Context, args []string, out io.Writer) (err error) {
	r := &run{out: out}
	if r.options, err = parseOptions(args); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	if r.dir == "" {
		if r.dir, err = os.MkdirTemp("", "livecube-loadtest"); err != nil {
			return err
		}
		defer os.RemoveAll(r.dir)
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("finding the module: %w", err)
	}
	r.root = strings.TrimSpace(string(root))
	r.docs = cmp.Or(r.docs, filepath.Join(r.root, "docs"))
	if r.dir, err = filepath.Abs(filepath.Join(r.dir, "loadtest")); err != nil { // so that nothing else in --dir is overwritten
		return err
	}
	if err := os.MkdirAll(r.dir, 0o750); err != nil {
		return err
	}
	if r.broker, err = startBroker(ctx, r.options); err != nil {
		return err
	}
	defer r.broker.stop()
	if r.binary == "" {
		r.binary = filepath.Join(r.dir, "livecube")
		build := exec.CommandContext(ctx, "go", "build", "-o", r.binary, "livecube/cmd/livecube")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building livecube: %w\n%s", err, output)
		}
	}
	r.report("machine", "%s", r.machine())
	for _, part := range []struct {
		wanted bool
		run    func(context.Context) error
	}{{r.wants(defaultPhases...) || r.wants("watches"), r.measure}, {r.wants("dense"), r.dense}, {r.wants("shops"), r.idleShops}, {r.wants("chaos"), r.chaos}, {r.wants("cluster"), r.cluster}, {r.wants("compare"), r.compare}} {
		if part.wanted {
			if err := part.run(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func main() {
	if err := playRole(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	err := loadtest(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		log.Fatal(err)
	}
}
