package e2e

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"livecube/ingest/broker"
	"livecube/internal/kafkatest"
	"livecube/schemas/api"
)

// addedCube is in a stored cluster's definitions by an apply, and not in its cube file.
const addedCube = "added_by_apply"

// storedFleet keeps Kafka's log and JetStream's store in the shell's directory.
func storedFleet(sh *shell) (cluster *fleet, shutDown func()) {
	builtIn := must(broker.Start(filepath.Join(sh.dir, "kafka"), "127.0.0.1:0"))(sh.t)
	cluster = &fleet{shell: sh, broker: &kafkatest.Broker{Addrs: []string{builtIn.Addr()}}, name: "stored", slices: 2}
	cluster.startBus(0)
	return cluster, func() {
		cluster.bus.Shutdown()
		cluster.bus.WaitForShutdown()
		succeed(sh.t, builtIn.Close())
	}
}

func TestEarlierClusterOpens(t *testing.T) {
	t.Parallel()
	for _, format := range storedFormats(t) {
		t.Run(format, func(t *testing.T) {
			sh := newShell(t)
			f := readFixture(sh, format)
			succeed(t, os.CopyFS(sh.dir, os.DirFS(filepath.Join(f.dir, "cluster"))))
			cluster, shutDown := storedFleet(sh)
			defer shutDown()
			n := cluster.join()
			defer n.kill()
			cluster.awaitSpread()
			f.checkStored(n.server)
			n.query(api.Query{Cube: addedCube}) // fails unless the cube is there
			f.produce(t, n.kafka, 3, n.statusNow)
			f.checkAnswers(n.server, "with more events", true)
		})
	}
}

// As TestMakeFixture, for a cluster.
func TestMakeFixtureOfCluster(t *testing.T) {
	sh := newShell(t)
	f := readFixture(sh, cmp.Or(*makeFixture, currentFormat(t)))
	cluster, shutDown := storedFleet(sh)
	admin := must(kadm.NewOptClient(kgo.SeedBrokers(cluster.broker.Addrs...)))(t)
	defer admin.Close()
	file := f.createTopics(t, admin)

	n := cluster.join()
	cluster.awaitSpread()
	f.produce(t, n.kafka, 1, n.statusNow)
	f.produce(t, n.kafka, 2, n.statusNow)
	sh.write("more.yaml", f.cubeFile+"  "+addedCube+": {stream: "+file.Streams[0].Name+", measures: {n: count(*)}}\n")
	sh.ok("apply", "-c", "more.yaml")
	n.request("PUT", "/v1/views", string(must(json.Marshal(f.View))(t)))
	f.checkStored(n.server)
	n.stop()

	// Kafka forgets the events, so that only the checkpoints can give the answers.
	// Each partition keeps its last, since the built-in broker starts an empty one at 0 again.
	for _, stream := range file.Streams {
		var lasts kadm.Offsets
		must(admin.ListEndOffsets(t.Context(), stream.Topic))(t).Each(func(end kadm.ListedOffset) {
			lasts.AddOffset(end.Topic, end.Partition, max(0, end.Offset-1), -1)
		})
		succeed(t, must(admin.DeleteRecords(t.Context(), lasts))(t).Error())
	}
	shutDown()
	for _, name := range []string{"kafka", "jetstream"} {
		f.keep(t, filepath.Join(sh.dir, name), filepath.Join("cluster", name))
	}
}
