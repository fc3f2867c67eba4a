package state

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/rollup/pages"
)

func TestACommitIsPacedAsItIsFilledAndAsItIsWritten(t *testing.T) {
	const writes = 20
	var paces atomic.Int64
	db, err := Open("data", Options{FS: vfs.NewMem(), Pacer: func() func() { return func() { paces.Add(1) } }})
	must(t, err)
	defer func() { must(t, db.Close()) }()
	random, change := rand.New(rand.NewPCG(1, 1)), Change{Space: db.Space("a")}
	for id := range uint64(writes) {
		change.Writes = append(change.Writes, pages.Write{Key: pages.Block.Key(id), Value: noise(random, 64<<10)})
	}
	before := paces.Load()
	must(t, db.Commit(change))
	if got := paces.Load() - before; got < 2*writes {
		t.Errorf("%d large pages were paced %d times", writes, got)
	}
}

func TestWritesAreNotPacedWhileSomeoneWaits(t *testing.T) {
	var paces atomic.Int64
	db, err := Open("data", Options{FS: vfs.NewMem(), Pacer: func() func() { return func() { paces.Add(1) } }})
	must(t, err)
	defer func() { must(t, db.Close()) }()
	pacesOfACommit := func() int64 {
		before := paces.Load()
		must(t, db.Commit(Change{Space: db.Space("a"), Writes: []pages.Write{{Key: pages.Block.Key(1), Value: []byte("page")}}}))
		return paces.Load() - before
	}
	done := db.Hurry()
	if got := pacesOfACommit(); got != 0 {
		t.Errorf("a hurried commit was paced %d times", got)
	}
	if done(); pacesOfACommit() == 0 {
		t.Error("pacing did not resume")
	}
}
