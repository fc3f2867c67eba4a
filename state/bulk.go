package state

import (
	"bytes"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"livecube/rollup/pages"
)

// A commit appends to several series of keys, such as the journal and each
// dictionary. A file with some of each would overlap every other, and be
// rewritten at every level. So a series that comes in bulk gets files of its
// own. Lesser ones don't, since Pebble never joins small files that lie apart.
const minBulkBytes = 2 << 20

// bulkEdges returns, in order, the keys at which each bulky series of a commit starts and ends.
func bulkEdges(changes []Change) (edges [][]byte) {
	for _, change := range changes {
		sizes := map[pages.Series]int{}
		for _, w := range change.Writes {
			sizes[pages.SeriesOf(w.Key)] += len(w.Value)
		}
		for series, size := range sizes {
			if size >= minBulkBytes {
				from, to := series.Keys()
				edges = append(edges, change.Space.key(from), change.Space.key(to))
			}
		}
	}
	slices.SortFunc(edges, bytes.Compare)
	return edges
}

// spanPolicy ends the files of flushes and compactions at the edges of the latest commit.
func (db *DB) spanPolicy(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if edges := db.edges.Load(); edges != nil {
		if at := slices.IndexFunc(*edges, func(edge []byte) bool { return bytes.Compare(edge, start) > 0 }); at >= 0 {
			end = (*edges)[at]
		}
	}
	return pebble.SpanPolicy{}, end, nil
}
