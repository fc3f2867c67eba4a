package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"livecube/internal/cluster"
	"livecube/serve/push"
)

func (s *server) addClusterFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.cluster.Name, "cluster", "", "the `name` of a cluster to join; needs --slices, --kafka, and --nats with JetStream")
	flags.IntVar(&s.cluster.Slices, "slices", 0, "how many slices the cluster's partitions are divided into, for its whole life")
	flags.IntVar(&s.cluster.Replicas, "nats-replicas", 1, "how many copies JetStream keeps of a new cluster's checkpoints")
}

func (s *server) checkClusterFlags(flags *pflag.FlagSet) error {
	switch {
	case s.cluster.Name == "" && (s.cluster.Slices != 0 || flags.Changed("nats-replicas")):
		return usagef("--slices and --nats-replicas need --cluster")
	case s.cluster.Name == "":
		return nil
	case len(s.engine.Kafka.Brokers) == 0 || s.push.URL == "":
		return usagef("--cluster needs --kafka and --nats, since the built-in servers belong to one process")
	}
	if err := s.cluster.Check(); err != nil {
		return usagef("%v", err)
	}
	return nil
}

func (s *server) joinCluster(ctx context.Context, listening net.Addr) (running, error) {
	host, err := os.Hostname()
	if err != nil {
		return running{}, err
	}
	url, err := push.WithoutSecrets(s.push.URL)
	if err != nil {
		return running{}, err
	}
	config := s.cluster
	config.Node = fmt.Sprintf("%s:%d", host, listening.(*net.TCPAddr).Port)
	config.Dir, config.Engine, config.Push = filepath.Join(s.dir, "slices"), s.engine, s.push
	node, err := cluster.Open(ctx, config)
	if err != nil {
		return running{}, err
	}
	return running{Backend: node, push: node, natsURL: url, close: node.Close, watch: node.Watch}, nil
}
