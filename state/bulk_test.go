package state

import (
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/rollup/pages"
)

func TestABulkySeriesGetsAFileOfItsOwn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for journalBytes, wantFiles := range map[int]int64{1000: 1, minBulkBytes: 3} { // before it, its own, and after it
		db := open(t, "data", vfs.NewMem())
		before := db.pebble.Metrics().Levels[0].TablesFlushed
		must(t, db.Commit(Change{db.Space("a"), []pages.Write{
			{Key: pages.Block.Key(1), Value: noise(random, 1000)},
			{Key: pages.Journal.Key(1), Value: noise(random, journalBytes)},
			{Key: pages.Values.Key(1), Value: noise(random, 1000)},
		}}))
		if files := int64(db.pebble.Metrics().Levels[0].TablesFlushed - before); files != wantFiles {
			t.Errorf("a commit with %d bytes of journal made %d files, want %d", journalBytes, files, wantFiles)
		}
	}
}
