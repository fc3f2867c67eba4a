package vault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"livecube/state"
)

// What a slice's directory holds.
const (
	stateDir   = "state"    // the open database
	shippedDir = "shipped"  // the tables of the last checkpoint, as hard links under their objects' names
	stagingDir = "shipping" // the checkpoint that is being shipped
)

// checkpoint is a Pebble directory. It is stored as an object too.
type checkpoint struct {
	Tables map[string]object `json:"tables"` // by file name; a table never changes
	Files  map[string][]byte `json:"files"`  // the rest, which are small
}

// cargo is what an owner knows of its slice's objects.
type cargo struct {
	*store
	dir    string
	tables map[string]object // of the last checkpoint, and of the one under way
	epoch  int64             // with serial, it names new objects
	serial int
	loose  []string // objects, whole or not, that no write of the record has named
}

// Ship makes a database's last commit the slice's checkpoint, and tries until that is done or the
// lease is lost. The database must have been opened in the directory that Restore last returned.
func (l *Lease) Ship(db *state.DB) error {
	c := l.cargo
	if c == nil {
		return errors.New("a slice must be restored before it is shipped")
	}
	staging := filepath.Join(c.dir, stagingDir)
	defer os.RemoveAll(staging)
	if err := db.Backup(staging); err != nil {
		return err
	}
	if err := l.shipping.persist(l.life, func() error { return l.ship(staging) }); err != nil {
		return err
	}
	return c.keepShipped(staging)
}

func (l *Lease) ship(staging string) (err error) {
	c := l.cargo
	defer func() {
		if isFull(err) {
			c.takeBack(context.WithoutCancel(l.life))
		}
	}()
	next, err := c.uploadTables(l.life, staging)
	if err != nil {
		return err
	}
	index, err := c.upload(l.life, bytes.NewReader(encode(next)))
	if err != nil {
		return err
	}
	held, err := c.list(l.life)
	if err != nil {
		return err
	}
	// A server that loses power may forget what it has acknowledged.
	maps.DeleteFunc(c.tables, func(file string, o object) bool { return next.Tables[file] != o || !c.holds(held, o) })
	if len(c.tables) < len(next.Tables) || !c.holds(held, index) {
		return errors.New("JetStream has lost some objects, which are sent again")
	}
	c.loose = nil
	return l.settle(l.life, held, &index, next)
}

// settle records a checkpoint, and then deletes the rest of a listing that was made before the call.
// The write proves that nobody had claimed the slice by the time of the listing, so none of it is
// a later owner's; and a later owner starts from this checkpoint or a newer, so it needs none of the rest.
func (l *Lease) settle(ctx context.Context, held listing, index *object, content checkpoint) error {
	if err := l.write(ctx, func(r *record) { r.Checkpoint = index }); err != nil {
		return err
	}
	keep := slices.Collect(maps.Values(content.Tables))
	if index != nil {
		keep = append(keep, *index)
	}
	if err := l.cargo.sweep(ctx, held, keep); err != nil && ctx.Err() == nil {
		l.vault.log.Warn("old objects stay in JetStream until the next checkpoint", "slice", l.slice, "cause", err)
	}
	return nil
}

// uploadTables stores those of a directory that are not stored yet.
func (c *cargo) uploadTables(ctx context.Context, dir string) (checkpoint, error) {
	next := checkpoint{Tables: map[string]object{}, Files: map[string][]byte{}}
	entries, err := os.ReadDir(dir)
	for i := 0; err == nil && i < len(entries); i++ {
		file := entries[i].Name()
		if strings.HasSuffix(file, ".sst") {
			next.Tables[file], err = c.uploadTable(ctx, dir, file)
		} else {
			next.Files[file], err = os.ReadFile(filepath.Join(dir, file))
		}
	}
	return next, err
}

func (c *cargo) uploadTable(ctx context.Context, dir, file string) (object, error) {
	if o, uploaded := c.tables[file]; uploaded {
		return o, nil
	}
	content, err := os.Open(filepath.Join(dir, file))
	if err != nil {
		return object{}, err
	}
	defer content.Close()
	o, err := c.upload(ctx, content)
	if err == nil {
		c.tables[file] = o
	}
	return o, err
}

func (c *cargo) upload(ctx context.Context, content io.Reader) (object, error) {
	c.serial++
	name := fmt.Sprintf("%d-%d", c.epoch, c.serial)
	c.loose = append(c.loose, name)
	return c.put(ctx, name, content)
}

// takeBack deletes the loose objects, since a JetStream that stays full would renew no lease of any slice.
func (c *cargo) takeBack(ctx context.Context) {
	maps.DeleteFunc(c.tables, func(_ string, o object) bool { return slices.Contains(c.loose, o.Name) })
	for _, name := range c.loose {
		_ = c.remove(ctx, name) // failing that, a sweep will
	}
	c.loose = nil
}

// keepShipped leaves in shippedDir just the checkpoint's tables, and takes any that it lacks from a directory.
// Pebble may compact them away at any time, and a restart would then have to download them.
func (c *cargo) keepShipped(from string) error {
	shipped := filepath.Join(c.dir, shippedDir)
	lacking := map[string]string{}
	for file, o := range c.tables {
		lacking[o.Name] = file
	}
	entries, err := os.ReadDir(shipped)
	for _, entry := range entries {
		if _, wanted := lacking[entry.Name()]; !wanted {
			err = errors.Join(err, os.RemoveAll(filepath.Join(shipped, entry.Name())))
		}
		delete(lacking, entry.Name())
	}
	for name, file := range lacking {
		err = errors.Join(err, vfs.LinkOrCopy(vfs.Default, filepath.Join(from, file), filepath.Join(shipped, name)))
	}
	return err
}
