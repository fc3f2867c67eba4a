package state

import (
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// pacing slows long writes by Options.Pacer, but only while that holds nothing up.
type pacing struct {
	pacer    func() (pace func())
	hurrying atomic.Int32
	// depth is the layers of flushed tables that wait for a compaction. Each costs every read.
	depth    atomic.Int32
	maxDepth int
}

// Hurry suspends pacing until done is called. It is for whoever waits for a commit.
func (db *DB) Hurry() (done func()) {
	db.pacing.hurrying.Add(1)
	return func() { db.pacing.hurrying.Add(-1) }
}

// start returns the function that one long write calls often.
func (p *pacing) start() (pace func()) {
	if p.pacer == nil {
		return func() {}
	}
	rest := p.pacer()
	return func() {
		if p.hurrying.Load() == 0 && int(p.depth.Load()) <= p.maxDepth {
			rest()
		}
	}
}

// pacedFS slows the writing of tables, and with it Pebble's flushes and compactions.
type pacedFS struct {
	vfs.FS
	pacing *pacing
}

func (fs pacedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	return pacedFile{file, fs.pacing.start()}, nil
}

type pacedFile struct {
	vfs.File
	pace func()
}

func (f pacedFile) Write(p []byte) (int, error) {
	f.pace()
	return f.File.Write(p)
}
