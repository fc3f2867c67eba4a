package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"livecube/internal/cadence"
	"livecube/internal/engine"
	"livecube/schemas"
	"livecube/schemas/api"
)

// moveTime is how long a wait for sent records outlasts a slice that is away.
const moveTime = 45 * time.Second

// Behind reports whether one of this node's slices is working through a backlog.
// One that is still starting has no feeds yet, and must not hold up the others'.
func (n *Node) Behind() bool {
	return slices.ContainsFunc(n.slices(), func(s *slice) bool { return s.current.Load() && s.engine.Behind() })
}

// Backup refuses: a node's disk holds only copies of some of the slices.
func (n *Node) Backup(context.Context, string) error {
	return api.Errorf(api.Conflict, "a cluster keeps its checkpoints, definitions and saved views in JetStream, and not on any one node: "+
		"stop the nodes and back up the streams there that have livecube-%s in their names, or take one snapshot of JetStream's volume", n.config.Name)
}

type cuboidName struct{ Cube, GroupID string }

var cuboidsMethod = newMethod("cuboids", func(s *slice, _ context.Context, _ nothing) (map[cuboidName]api.CuboidInfo, error) {
	cuboids := map[cuboidName]api.CuboidInfo{}
	for _, cube := range s.engine.Catalogue(api.Everything()).Cubes {
		for _, cuboid := range cube.Cuboids {
			cuboids[cuboidName{cube.Name, cuboid.GroupID}] = cuboid
		}
	}
	return cuboids, nil
})

// Catalogue sums the slices' sizes. While one is silent it gives none, rather than smaller ones.
func (n *Node) Catalogue(grant api.Grant) api.Catalogue {
	catalogue := n.Engine.Catalogue(grant)
	if grant.Limited() {
		return catalogue
	}
	ctx, cancel := context.WithTimeout(context.Background(), glanceTime)
	defer cancel()
	parts, errs := cuboidsMethod.askAll(ctx, n, false)
	if errors.Join(errs...) != nil {
		return catalogue
	}
	for _, cube := range catalogue.Cubes {
		for i := range cube.Cuboids {
			whole := &cube.Cuboids[i]
			for _, cuboids := range parts {
				part := cuboids[cuboidName{cube.Name, whole.GroupID}]
				whole.Cells, whole.Bytes = whole.Cells+part.Cells, whole.Bytes+part.Bytes
				whole.Hits = max(whole.Hits, part.Hits) // a query is a hit in every slice
			}
		}
	}
	return catalogue
}

type rejectsRequest struct {
	Name  string
	Limit int
}

var rejectsMethod = newMethod("rejects", func(s *slice, _ context.Context, r rejectsRequest) ([]api.Reject, error) {
	rejects, err := s.engine.Rejects(r.Name, 0)
	if file := s.engine.File(); s.index > 0 { // every slice has rejected the same records of a lookup
		rejects = slices.DeleteFunc(rejects, func(reject api.Reject) bool { return isLookup(file, reject.Stream) })
	}
	return newest(rejects, r.Limit), err
})

func isLookup(file *schemas.File, name string) bool {
	_, notStream := file.Stream(name)
	return notStream != nil && slices.ContainsFunc(file.Lookups, func(def *schemas.Lookup) bool { return def.Name == name })
}

func newest(rejects []api.Reject, limit int) []api.Reject {
	slices.SortStableFunc(rejects, func(a, b api.Reject) int { return b.Time.Compare(a.Time) })
	return rejects[:min(len(rejects), cmp.Or(limit, len(rejects)))]
}

// Rejects returns the latest of all the slices' rejects, newest first.
func (n *Node) Rejects(name string, limit int) ([]api.Reject, error) {
	parts, errs := rejectsMethod.askAll(n.ctx, n, rejectsRequest{name, limit})
	if err := firstCause(errs); err != nil {
		return nil, err
	}
	return newest(slices.Concat(parts...), limit), nil
}

// acceptGap reports whether there was one.
func acceptGap(ctx context.Context, e *engine.Engine, name string) (bool, error) {
	if !e.HasGap(name) {
		return false, nil
	}
	return true, e.Resume(ctx, name)
}

var resumeMethod = newMethod("resume", func(s *slice, ctx context.Context, name string) (bool, error) {
	return acceptGap(ctx, s.engine, name)
})

// Resume accepts the gap that has stopped a stream or a lookup, wherever it has.
func (n *Node) Resume(ctx context.Context, name string) error {
	if _, err := n.mayChange(ctx, false); err != nil {
		return err
	}
	accepted, errs := resumeMethod.askAll(ctx, n, name)
	if err := firstCause(errs); err != nil {
		return err
	}
	err := n.Engine.Resume(ctx, name) // a front has no gap in a stream, and words the refusal
	if slices.Contains(accepted, true) && !n.HasGap(name) {
		err = nil
	}
	if err != nil || !isLookup(n.File(), name) {
		return err
	}
	return n.book.amend(ctx, func(d *docket) error {
		if d.Resumes == nil {
			d.Resumes = map[string]int{}
		}
		d.Resumes[name]++
		return nil
	})
}

// followResumes accepts in this node's front the gaps of lookups that were resumed through any node.
func (n *Node) followResumes(followed map[string]int) {
	for {
		d := n.book.known()
		for name, count := range d.Resumes {
			if count == followed[name] {
				continue
			}
			if _, err := acceptGap(n.ctx, n.Engine, name); err != nil {
				n.log.Warn("cannot resume a lookup; run resume on this node", "lookup", name, "cause", err)
			}
		}
		followed = d.Resumes
		select {
		case <-d.replaced:
		case <-n.ctx.Done():
			return
		}
	}
}

type written struct {
	Topic    string
	Position api.Position
}

var awaitMethod = newMethod("await", func(s *slice, ctx context.Context, w written) (nothing, error) {
	if err := s.mayAnswer(); err != nil {
		return false, err
	}
	return false, s.engine.AwaitTopic(ctx, w.Topic, w.Position)
})

// Send writes events to Kafka through the front. If it is to wait, it waits for every slice that reads their topic.
func (n *Node) Send(ctx context.Context, name string, body io.Reader, o api.SendOptions) (api.Sent, error) {
	file := n.File()
	sent, err := n.Engine.Send(ctx, name, body, o)
	if err != nil || !o.Wait || o.DryRun {
		return sent, err
	}
	topic, readers := readersOf(file, name, n.config.Slices)
	all, ctx := errgroup.WithContext(ctx)
	for index := range readers.all {
		all.Go(func() error {
			for start := time.Now(); ; {
				_, err := awaitMethod.ask(ctx, n, index, written{topic, sent.Position})
				if !isUnavailable(err) || time.Since(start) > moveTime || !cadence.Pause(ctx, retryInterval) {
					return err
				}
			}
		})
	}
	return sent, engine.Unseen(sent, all.Wait())
}

// readersOf returns the topic of a stream or a lookup, and the slices that may read it.
func readersOf(file *schemas.File, name string, count int) (topic string, readers sliceSet) {
	if def, err := file.Stream(name); err == nil {
		topic = def.Topic
	}
	for _, def := range file.Lookups {
		if def.Topic == topic && topic != "" || def.Name == name && topic == "" {
			return def.Topic, allOf(count)
		}
	}
	for _, def := range file.Streams {
		if def.Topic == topic {
			readers |= slicesOf(def, count)
		}
	}
	return topic, readers
}

// slicesOf returns those that may hold a stream's events.
func slicesOf(def *schemas.Stream, count int) sliceSet {
	if home, alone := engine.HomeSlice(def, count); alone {
		return sliceSet(0).with(home)
	}
	return allOf(count)
}
