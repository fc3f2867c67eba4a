package state

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// pacedFS slows the writing of tables by Options.Pacer, and with it Pebble's flushes and compactions.
type pacedFS struct {
	vfs.FS
	pacer func() func()
}

func (fs pacedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	return pacedFile{file, fs.pacer()}, nil
}

type pacedFile struct {
	vfs.File
	pace func()
}

func (f pacedFile) Write(p []byte) (int, error) {
	f.pace()
	return f.File.Write(p)
}
