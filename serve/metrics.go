package serve

import (
	"cmp"
	"maps"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"livecube/schemas/api"
)

// metrics is what /metrics shows. Each server has its own registry.
type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func newMetrics(backend Backend, push Push) *metrics {
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "livecube_http_requests_total", Help: "HTTP requests, by route and status.",
		}, []string{"route", "status"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "livecube_http_request_seconds", Help: "Time to read, answer and reply to an HTTP request.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5, 30},
		}, []string{"route"}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.requests, m.duration, statusCollector{backend},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if push != nil {
		registry.MustRegister(push)
	}
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return m
}

// statusCollector restates Backend.Status at each scrape.
type statusCollector struct{ backend Backend }

// Describe declares nothing, since streams come and go with apply.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	status, server := c.backend.Status(), sampler{out: out}
	server.flag("ready", "Every stream and lookup is running and has caught up.", status.Ready)
	rebuild := cmp.Or(status.Rebuild, &api.Rebuild{})
	server.flag("rebuild_running", "A replay or apply is under way.", rebuild.State == api.Building)
	server.flag("rebuild_failed", "The last replay or apply failed.", rebuild.State == api.Failed)

	node, inCluster := c.backend.(Node)
	if !inCluster {
		collectEngine(server, status, true)
		return
	}
	var unanswered int64
	for _, slice := range status.Cluster.Slices {
		if slice.State != api.Serving {
			unanswered++
		}
	}
	own := node.OwnSlices()
	server.flag("node_ready", "The node can take requests.", node.Serving() == nil)
	server.gauge("cluster_slices", "Slices that the cluster has.", int64(len(status.Cluster.Slices)))
	server.gauge("cluster_slices_owned", "Slices that this node runs.", int64(len(own)))
	server.gauge("cluster_slices_unanswered", "Slices that answer no queries, as this node sees them.", unanswered)
	for slice, status := range own {
		collectEngine(server.with("slice", strconv.Itoa(slice)), status, slice == 0)
	}
}

// collectEngine restates the status of a server or a slice. Every slice has the same lookups, so only one counts what is in them.
func collectEngine(engine sampler, status api.Status, countsLookups bool) {
	storage := status.Storage
	engine.flag("storage_error", "Checkpoints cannot be written.", storage.Error != "")
	engine.gauge("storage_disk_bytes", "Size of the stored state.", storage.DiskBytes)
	engine.gauge("storage_cache_bytes", "Stored data that is held in memory.", storage.CacheBytes)
	engine.gauge("storage_unsaved_bytes", "Data that waits for the next checkpoint.", storage.UnsavedBytes)
	engine.counter("checkpoints_total", "Checkpoints written since the start.", storage.Checkpoints)

	if letters := status.DeadLetters; letters != nil {
		engine.flag("dead_letters_error", "Rejected records cannot be written to the dead-letter topic.", letters.Error != "")
		engine.gauge("dead_letters_waiting", "Rejected records that wait for the dead-letter topic.", letters.Waiting)
	}

	rebuild := cmp.Or(status.Rebuild, &api.Rebuild{})
	engine.gauge("rebuild_done", "Rows and offsets that the replay or apply has read.", rebuild.Done)
	engine.gauge("rebuild_size", "Rows and offsets that the replay or apply has to read.", rebuild.Total)

	for name, s := range status.Streams {
		collectStream(engine.with("stream", name), s)
	}
	for name, l := range status.Lookups {
		lookup := engine.with("lookup", name)
		lookup.flag("lookup_running", "The lookup follows its file or topic.", l.State == api.Running)
		lookup.flag("lookup_error", "The lookup's rows may be out of date.", l.Error != "")
		lookup.gauge("lookup_lag", "Offsets between the lookup's position and the end of its topic.", l.Lag)
		if countsLookups {
			lookup.gauge("lookup_rows", "Rows in the lookup.", int64(l.Rows))
			lookup.counter("lookup_rejected_total", "Lookup records that were not taken.", l.Rejected)
		}
	}
}

func collectStream(stream sampler, s api.StreamStatus) {
	stream.flag("stream_running", "The stream follows its topic.", s.State == api.Running)
	stream.flag("stream_error", "The stream is stopped, or waits out a fault.", s.Error != "")
	stream.flag("stream_gap", "The stream is stopped because Kafka no longer has records that it needs.", s.Gap)
	stream.gauge("stream_lag", "Offsets between the stream's position and the end of its topic.", s.Lag)
	stream.counter("stream_read_total", "Records read, the rejected ones included.", s.Read)
	stream.counter("stream_rejected_total", "Records that were not counted.", s.Rejected)
	stream.counter("stream_rounded_total", "Decimals that had more places than their field.", s.Rounded)
	for number, offset := range s.Position {
		partition := stream.with("partition", strconv.Itoa(int(number)))
		partition.gauge("stream_position", "The next offset, as queries see it.", offset)
		partition.gauge("stream_checkpointed", "The offset that a restart would go on from.", s.Checkpointed[number])
	}
}

// sampler emits samples that have the same labels.
type sampler struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s sampler) with(label, value string) sampler {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, s.labels)
	return sampler{s.out, labels}
}

func (s sampler) emit(kind prometheus.ValueType, name, help string, n int64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("livecube_"+name, help, nil, s.labels), kind, float64(n))
}

func (s sampler) counter(name, help string, n int64) { s.emit(prometheus.CounterValue, name, help, n) }

func (s sampler) gauge(name, help string, n int64) { s.emit(prometheus.GaugeValue, name, help, n) }

func (s sampler) flag(name, help string, on bool) {
	var n int64
	if on {
		n = 1
	}
	s.gauge(name, help, n)
}
