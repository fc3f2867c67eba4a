package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// sessionTimeout is how long a silent member keeps its places. Brokers allow no less than 6 s by default.
	sessionTimeout    = 8 * time.Second
	heartbeatInterval = 500 * time.Millisecond
)

// Group has Kafka's coordinator divide numbered places among its members. They
// are the partitions of an empty topic that has the group's name.
type Group struct {
	name   string
	parent *Client
	member *kgo.Client

	mu     sync.Mutex
	places map[int32]bool
}

// Join enters a group, and creates its topic if need be. trouble hears why a session ended.
func (c *Client) Join(ctx context.Context, name string, places int, trouble func(error)) (*Group, error) {
	if err := c.CreateTopic(ctx, name, int32(places), false); err != nil {
		return nil, err
	}
	topics, err := c.admin.ListTopics(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("describing topic %s: %w", name, err)
	}
	// One that was just created may show no partitions yet.
	if has := len(topics[name].Partitions); has > 0 && has != places {
		return nil, fmt.Errorf("topic %s has %d partitions, and needs %d: one for each slice", name, has, places)
	}
	g := &Group{name: name, parent: c, places: map[int32]bool{}}
	mark := func(held bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			g.mu.Lock()
			defer g.mu.Unlock()
			for _, place := range changed[name] {
				if delete(g.places, place); held {
					g.places[place] = true
				}
			}
		}
	}
	g.member, err = kgo.NewClient(slices.Concat(c.options, c.config.Options, []kgo.Opt{
		kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(sessionTimeout), kgo.RebalanceTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval),
		kgo.MetadataMinAge(heartbeatInterval),
		kgo.OnPartitionsAssigned(mark(true)), kgo.OnPartitionsRevoked(mark(false)), kgo.OnPartitionsLost(mark(false)),
		kgo.WithHooks(groupTrouble(trouble)),
	})...)
	if err != nil {
		return nil, fmt.Errorf("configuring Kafka: %w", err)
	}
	g.member.PauseFetchTopics(name)
	return g, nil
}

type groupTrouble func(error)

func (hear groupTrouble) OnGroupManageError(err error) { hear(err) }

// Places lists those that this member has now.
func (g *Group) Places() []int32 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.places))
}

// Leave has this member's places given to the others.
func (g *Group) Leave() {
	ctx, cancel := context.WithTimeout(context.Background(), sessionTimeout/4)
	defer cancel()
	_ = g.member.LeaveGroupContext(ctx) // if Kafka does not hear of it, the session runs out
	g.member.Close()
}

// HasMembers reports whether Kafka says so.
func (g *Group) HasMembers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout/4)
	defer cancel()
	groups, err := g.parent.admin.DescribeGroups(ctx, g.name)
	return err == nil && len(groups[g.name].Members) > 0
}
