// Package kafka reads topics from a saved cursor, and writes to them.
//
// A Consumer yields each committed record once and in partition order, or
// stops with a Gap that says what it cannot yield. It issues its own fetches
// and has franz-go only decode them, because franz-go's consumer neither starts
// from a topic id nor reveals its position past aborted or compacted records.
//
// A Client is safe for concurrent use.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"livecube/schemas/api"
)

// requestTimeout is how long a silent broker is given before it counts as unreachable.
const requestTimeout = 10 * time.Second

// ErrNoTopic is wrapped by the errors about a topic that does not exist.
var ErrNoTopic = errors.New("no such topic")

// Client is the way to one cluster.
type Client struct {
	config  Config
	options []kgo.Opt
	client  *kgo.Client
	large   *kgo.Client // writes the messages that need a batch of their own
	admin   *kadm.Client
	share   Share // what it reads of a topic
}

// Connect checks the configuration and reads its files. Brokers are dialled on first use.
func Connect(config Config) (*Client, error) {
	options, err := config.options()
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(slices.Concat(options, producerOptions, config.Options)...)
	if err != nil {
		return nil, fmt.Errorf("configuring Kafka: %w", err)
	}
	large, err := kgo.NewClient(slices.Concat(options, producerOptions, config.Options, []kgo.Opt{kgo.ProducerBatchMaxBytes(largeBatchBytes)})...)
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("configuring Kafka: %w", err)
	}
	return &Client{config: config, options: options, client: client, large: large, admin: kadm.NewClient(client)}, nil
}

// Close ends the client's connections. Consumers have their own.
func (c *Client) Close() {
	c.client.Close()
	c.large.Close()
}

// CreateTopic makes a topic unless it exists. Zero partitions means the broker's default.
func (c *Client) CreateTopic(ctx context.Context, topic string, partitions int32, compacted bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Looking first spares users of existing topics the right to create them.
	if _, err := describe(ctx, c.client, topic); !errors.Is(err, ErrNoTopic) {
		return err
	}
	if partitions == 0 {
		partitions = -1
	}
	configs := map[string]*string{}
	if compacted {
		configs["cleanup.policy"] = new("compact")
	}
	if _, err := c.admin.CreateTopic(ctx, partitions, -1, configs, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("creating topic %s: %w", topic, err)
	}
	return nil
}

// Compacted reports whether Kafka may drop a topic's superseded records and old tombstones.
func (c *Client) Compacted(ctx context.Context, topic string) (bool, error) {
	policy, err := cleanupPolicy(ctx, c.client, topic)
	return strings.Contains(policy, "compact"), err
}

// cleanupPolicy returns "delete", "compact" or a list of both.
func cleanupPolicy(ctx context.Context, client *kgo.Client, topic string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	var resource kadm.ResourceConfig
	if err == nil {
		resource, err = described.On(topic, func(r *kadm.ResourceConfig) error { return r.Err })
	}
	if err != nil {
		return "", fmt.Errorf("reading the settings of topic %s: %w", topic, err)
	}
	for _, config := range resource.Configs {
		if config.Key == "cleanup.policy" {
			return config.MaybeValue(), nil
		}
	}
	return "delete", nil
}

// MirrorOffsets commits a position to a consumer group, for lag tools. It is never read back.
func (c *Client) MirrorOffsets(ctx context.Context, group, topic string, next api.Position) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// This refreshes the topic id that the commit takes from the client's cache.
	if _, err := describe(ctx, c.client, topic); err != nil {
		return err
	}
	var offsets kadm.Offsets
	for partition, offset := range next {
		offsets.AddOffset(topic, partition, offset, noEpoch)
	}
	if err := c.admin.CommitAllOffsets(ctx, group, offsets); err != nil {
		return fmt.Errorf("committing the offsets of topic %s to group %s: %w", topic, group, err)
	}
	return nil
}
