package cluster

import (
	"hash/crc32"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"livecube/rollup"
	"livecube/serve/push"
)

// publisherOf is the slice that publishes the feeds of a subject's token. It
// never changes, so that a feed's epochs are all of one publisher.
func publisherOf(token string, slices int) int {
	return int(crc32.ChecksumIEEE([]byte(token)) % uint32(slices))
}

// pusher is a slice's push.Share.
type pusher struct {
	*slice
	publisher *push.Publisher
	since     time.Time
}

// publish returns when the slice is to be given up.
func (s *slice) publish() (err error) {
	p, options := &pusher{slice: s, since: time.Now()}, s.node.config.Push
	options.Share, options.Log = p, s.log
	if p.publisher, err = push.Start(s.node, options); err != nil {
		return err
	}
	defer p.publisher.Close()
	metrics := prometheus.WrapRegistererWith(prometheus.Labels{"slice": p.Name()}, s.node.pushMetrics)
	if err := metrics.Register(p.publisher); err != nil {
		return err
	}
	defer metrics.Unregister(p.publisher)
	s.pusher.Store(p)
	<-s.ctx.Done()
	return nil
}

func (p *pusher) Name() string              { return strconv.Itoa(p.index) }
func (p *pusher) Entitled() bool            { return p.lease.Valid() }
func (p *pusher) NextEpoch() (int64, error) { return p.lease.NextEpoch() }

func (p *pusher) Publishes(token string) bool {
	return publisherOf(token, p.node.config.Slices) == p.index
}

// Answers stands in for publishers that have gone quiet, so that a query gets its 503.
// A NATS queue group would hand a frozen node its part of the queries for minutes.
func (p *pusher) Answers(token string) bool {
	const quiet = 2 * longestPull
	slices := p.node.config.Slices
	for at := publisherOf(token, slices); at != p.index; at = (at + 1) % slices {
		if heard := p.node.heard[at].Load(); heard == nil && time.Since(p.since) < quiet || heard != nil && time.Since(*heard) < quiet {
			return false
		}
	}
	return true
}

func (p *pusher) Feeds(set rollup.FeedSet) (feeds []push.Feeds) {
	for i, cube := range set.File.Cubes {
		feeds = append(feeds, newGathered(p.slice, cubeRef{set.Version, i}, cube, set.Cubes[i]).start())
	}
	return feeds
}

// Epoch is the greatest of this node's publishers.
func (n *Node) Epoch() (epoch int64) {
	for _, s := range n.slices() {
		if p := s.pusher.Load(); p != nil {
			epoch = max(epoch, p.publisher.Epoch())
		}
	}
	return epoch
}

// Describe declares nothing, since publishers come and go.
func (n *Node) Describe(chan<- *prometheus.Desc) {}

// Collect gives each publisher's metrics, labelled with its slice.
func (n *Node) Collect(out chan<- prometheus.Metric) { n.pushMetrics.Collect(out) }
