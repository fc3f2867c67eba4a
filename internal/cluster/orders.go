package cluster

import (
	"context"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/internal/engine"
)

func (n *Node) openFront(ctx context.Context) (err error) {
	config := n.config.Engine
	config.Dir, config.Tuning.FS = "front", vfs.NewMem()
	config.Share, config.Slices = engine.Share{Index: -1, Count: n.config.Slices}, allSlices{n}
	n.Engine, err = engine.Open(ctx, config)
	return err
}

func (s *slice) openEngine(config engine.Config) (*engine.Engine, error) {
	return engine.Open(s.ctx, config)
}

// followOrders carries out the cluster's replays and applies, until the slice is given up.
func (s *slice) followOrders() {}
