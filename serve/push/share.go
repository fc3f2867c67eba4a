package push

import (
	"context"
	"errors"
	"strings"

	"livecube/rollup"
	"livecube/schemas/api"
	"livecube/schemas/value"
	"livecube/serve"
)

// Share is the subjects that fall to a Publisher, of several that divide them by Token.
type Share interface {
	// Name is the publisher's in its messages.
	Name() string
	// Publishes reports whether a tenant's feeds, or a value's named feeds, are this publisher's.
	Publishes(token string) bool
	// Answers reports whether a tenant's queries are.
	Answers(token string) bool
	// Entitled is false whenever another may have taken its place.
	Entitled() bool
	// NextEpoch returns a number greater than any that its name has had.
	NextEpoch() (int64, error)
	// Feeds takes over a Backend's, and returns one for each cube.
	Feeds(rollup.FeedSet) []Feeds
}

// Feeds is where a cube's updates come from. Its methods are those of rollup.Feeds.
type Feeds interface {
	Columns(cuboid int) (keys, measures []rollup.Column)
	Advance(ctx context.Context, env rollup.Env, emit func(*rollup.Update)) (api.Position, error)
	// Open may return ErrNotYet.
	Open(ctx context.Context, id rollup.FeedID, emit func(*rollup.Update)) error
	Tenants(ctx context.Context, minBytes int) ([]value.Value, error)
	Close()
}

// ErrNotYet has a snapshot tried again after the next round.
var ErrNotYet = errors.New("the feed is being fetched")

// everything is the share of a lone server.
type everything struct{ backend serve.Backend }

func (everything) Name() string                { return "0" }
func (everything) Publishes(string) bool       { return true }
func (everything) Answers(string) bool         { return true }
func (everything) Entitled() bool              { return true }
func (e everything) NextEpoch() (int64, error) { return e.backend.NextEpoch() }

func (everything) Feeds(set rollup.FeedSet) (feeds []Feeds) {
	for _, cube := range set.Cubes {
		feeds = append(feeds, cube)
	}
	return feeds
}

// snapshotToken finds the token in changes.<tenant>.… or feeds.<name>.<value>.
// In any other name it finds something, so that one publisher refuses it.
func snapshotToken(name string) string {
	kind, rest, _ := strings.Cut(name, ".")
	first, second, _ := strings.Cut(rest, ".")
	if kind == "feeds" {
		return second
	}
	return first
}
