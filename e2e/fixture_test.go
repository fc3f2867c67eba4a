package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"livecube/ingest/broker"
	"livecube/internal/engine"
	"livecube/schemas"
	"livecube/schemas/api"
)

// The README in this folder explains its files.
const fixtures = "testdata/formats"

var makeFixture = flag.String("make-fixture", "", "the stored format whose data the TestMakeFixture tests write")

type fixture struct {
	dir, cubeFile string

	Counts  map[string]streamCounts
	Rejects []rejectPlace
	View    api.View
	Answers []struct {
		Query         api.Query
		Before, After []row
	}
}

type streamCounts struct{ Read, Rejected, Rounded int64 }

type rejectPlace struct {
	Stream, Field     string
	Partition, Offset int64
}

// readFixture also gives the shell the fixture's cube file.
func readFixture(sh *shell, format string) fixture {
	dir := filepath.Join(fixtures, format)
	f := decode[fixture](sh.t, string(must(os.ReadFile(filepath.Join(dir, "expected.json")))(sh.t)))
	f.dir, f.cubeFile = dir, string(must(os.ReadFile(filepath.Join(dir, "livecube.yaml")))(sh.t))
	sh.write("livecube.yaml", f.cubeFile)
	sh.setenv("LIVECUBE_CONFIG=livecube.yaml", "LIVECUBE_DATA=data")
	return f
}

// produce writes one step of the input, and waits until a status shows that it has been read.
func (f fixture) produce(t *testing.T, kafka string, step int, status func() api.Status) {
	type line struct {
		Step, Times, Cycle int
		Topic, Key         string
		Partition          int32
		Value              json.RawMessage
	}
	var records []*kgo.Record
	for _, l := range readJSONLines[line](t, filepath.Join(f.dir, "input.jsonl")) {
		for i := 0; l.Step == step && i < max(1, l.Times); i++ {
			numbered := strings.NewReplacer("#", strconv.Itoa(i), "%", strconv.Itoa(i%max(1, l.Cycle)))
			record := &kgo.Record{Topic: l.Topic, Partition: l.Partition, Key: []byte(numbered.Replace(l.Key))}
			if l.Value != nil {
				record.Value = []byte(numbered.Replace(string(l.Value)))
			}
			records = append(records, record)
		}
	}
	producer := must(kgo.NewClient(kgo.SeedBrokers(kafka), kgo.RecordPartitioner(kgo.ManualPartitioner())))(t)
	defer producer.Close()
	if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	eventually(t, func() error {
		now := status()
		for _, r := range records {
			if max(now.Streams[r.Topic].Position[r.Partition], now.Lookups[r.Topic].Position[r.Partition]) <= r.Offset {
				return fmt.Errorf("%s has not been read: %+v", r.Topic, now)
			}
		}
		return nil
	})
}

func (s *server) statusNow() api.Status { return must(s.client.Status(s.t.Context()))(s.t) }

func (f fixture) checkAnswers(s *server, when string, lastStep bool) {
	s.t.Helper()
	for _, answer := range f.Answers {
		want := answer.Before
		if lastStep {
			want = answer.After
		}
		if err := s.query(answer.Query).differs(want, false); err != nil {
			s.t.Errorf("%s, %q: %v", when, queryArgs(answer.Query), err)
		}
	}
}

// checkStored checks what a lone server and a cluster both keep.
func (f fixture) checkStored(s *server) {
	t := s.t
	f.checkAnswers(s, "as stored", false)
	counts := map[string]streamCounts{}
	for name, stream := range s.statusNow().Streams {
		counts[name] = streamCounts{stream.Read, stream.Rejected, stream.Rounded}
	}
	if !maps.Equal(counts, f.Counts) {
		t.Errorf("the counts are %v, want %v", counts, f.Counts)
	}
	_, body := s.request("GET", "/v1/rejects", "")
	rejects := decode[struct{ Rejects []rejectPlace }](t, body).Rejects
	slices.SortFunc(rejects, func(a, b rejectPlace) int { return cmp.Compare(a.Stream, b.Stream) })
	if !slices.Equal(rejects, f.Rejects) {
		t.Errorf("the rejects are %v, want %v", rejects, f.Rejects)
	}
	_, body = s.request("GET", "/v1/views", "")
	if views := decode[struct{ Views []api.View }](t, body).Views; !slices.Equal(views, []api.View{f.View}) {
		t.Errorf("the saved views are %v, want %v", views, f.View)
	}
}

// checkDirectory checks all that the data directory was left with.
func (f fixture) checkDirectory(s *server) {
	f.checkStored(s)
	if err := summarised(must(s.client.Catalogue(s.t.Context()))(s.t)); err != nil {
		s.t.Error(err)
	}
	_, body := s.request("GET", "/v1/audit?deed=changed", "")
	contains(s.t, body, "PUT /v1/views")
}

func summarised(catalogue api.Catalogue) error {
	for _, cube := range catalogue.Cubes {
		if !slices.ContainsFunc(cube.Cuboids, func(c api.CuboidInfo) bool { return c.Cells > 0 }) {
			return fmt.Errorf("%s has no summary", cube.Name)
		}
	}
	return nil
}

func currentFormat(t *testing.T) string {
	return matches(t, `const formatVersion = (\d+)`, string(must(os.ReadFile("../state/format.go"))(t)))[0]
}

func storedFormats(t *testing.T) (formats []string) {
	for version := range must(strconv.Atoi(currentFormat(t)))(t) {
		formats = append(formats, strconv.Itoa(version+1))
	}
	return formats
}

func TestEarlierDataOpens(t *testing.T) {
	t.Parallel()
	for _, format := range storedFormats(t) {
		unpack := func(t *testing.T) (*shell, fixture) {
			sh := newShell(t)
			f := readFixture(sh, format)
			if err := os.CopyFS(filepath.Join(sh.dir, "data"), os.DirFS(filepath.Join(f.dir, "data"))); err != nil {
				t.Fatal(err)
			}
			return sh, f
		}

		t.Run(format+" goes on", func(t *testing.T) {
			sh, f := unpack(t)
			s := sh.serve()
			f.checkDirectory(s)
			f.produce(t, s.kafka, 3, s.statusNow)
			f.checkAnswers(s, "with more events", true)
			s.stop()
			s = sh.serve()
			f.checkAnswers(s, "after a restart", true)
			for stream := range f.Counts {
				sh.ok("replay", stream, "--from", "earliest", "--fresh")
			}
			f.checkAnswers(s, "counted again from the broker's log", true)
		})

		t.Run(format+" needs no Kafka history", func(t *testing.T) {
			sh, f := unpack(t)
			if err := os.RemoveAll(filepath.Join(sh.dir, "data", "kafka")); err != nil {
				t.Fatal(err)
			}
			s := sh.launch("serve")
			cube := f.cubeFile
			for stream := range f.Counts {
				s.awaitStatus("stopped by the loss", func(status api.Status) bool { return status.Streams[stream].Gap })
				cube += fmt.Sprintf("  more_%s: {stream: %[1]s, measures: {n: count(*)}}\n", stream)
			}
			f.checkDirectory(s)
			for stream := range f.Counts {
				sh.ok("resume", stream)
			}
			sh.write("livecube.yaml", cube)
			contains(t, sh.ok("apply"), "stored rows")
			f.checkAnswers(s, "rebuilt from the stored rows", false)
		})
	}
}

// Without -make-fixture this keeps nothing, and only shows that the next fixture can be made.
func TestMakeFixture(t *testing.T) {
	sh := newShell(t)
	f := readFixture(sh, cmp.Or(*makeFixture, currentFormat(t)))
	f.ingestWithSmallIndexes(t, filepath.Join(sh.dir, "data"))
	s := sh.serve()
	f.produce(t, s.kafka, 2, s.statusNow)
	s.request("PUT", "/v1/views", string(must(json.Marshal(f.View))(t)))
	f.checkDirectory(s)
	s.stop()
	f.keep(t, filepath.Join(sh.dir, "data"), "data")
}

// keep copies a directory into the fixture, and refuses to replace a file.
func (f fixture) keep(t *testing.T, dir, as string) {
	if !t.Failed() && *makeFixture != "" {
		succeed(t, os.CopyFS(filepath.Join(f.dir, as), os.DirFS(dir)))
	}
}

// createTopics returns the cube file that names them.
func (f fixture) createTopics(t *testing.T, admin *kadm.Client) *schemas.File {
	file := must(schemas.Load(filepath.Join(f.dir, "livecube.yaml"), schemas.DefaultLimits()))(t)
	for _, stream := range file.Streams {
		must(admin.CreateTopic(t.Context(), 2, 1, nil, stream.Topic))(t)
	}
	for _, lookup := range file.Lookups {
		must(admin.CreateTopic(t.Context(), 1, 1, nil, lookup.Topic))(t)
	}
	return file
}

// ingestWithSmallIndexes counts step 1 in this process, since no flag makes so few values fill a dictionary's segment.
func (f fixture) ingestWithSmallIndexes(t *testing.T, data string) {
	config := engine.Config{Dir: filepath.Join(data, "state"), Limits: schemas.DefaultLimits()}
	config.Tuning.Rollup.HotEntries = 1000

	builtIn := must(broker.Start(filepath.Join(data, "kafka"), "127.0.0.1:0"))(t)
	defer builtIn.Close()
	config.Kafka.Brokers = []string{builtIn.Addr()}
	admin := must(kadm.NewOptClient(kgo.SeedBrokers(builtIn.Addr())))(t)
	defer admin.Close()
	config.File = f.createTopics(t, admin)

	cubes := must(engine.Open(context.WithoutCancel(t.Context()), config))(t)
	f.produce(t, builtIn.Addr(), 1, cubes.Status)
	eventually(t, func() error { return summarised(cubes.Catalogue(api.Everything())) })
	if err := cubes.Close(); err != nil {
		t.Fatal(err)
	}
}
