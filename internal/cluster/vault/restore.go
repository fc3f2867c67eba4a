package vault

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"livecube/state"
)

const (
	downloadsAtOnce  = 4
	prefetchAttempts = 3
)

// Prefetch downloads what a directory lacks of a slice's checkpoint, so that Restore has little left to do.
func (v *Vault) Prefetch(ctx context.Context, slice int, dir string) error {
	verified := map[object]bool{}
	defer v.prefetched.Store(dir, verified)
	// What seems damaged here has most likely been deleted by an owner that has shipped since. Only Restore can tell.
	for range prefetchAttempts {
		if err := v.prefetch(ctx, slice, dir, verified); !errors.Is(err, ErrDamaged) {
			return explain(err)
		}
	}
	return nil
}

func (v *Vault) prefetch(ctx context.Context, slice int, dir string, verified map[object]bool) error {
	now, err := v.read(ctx, slice)
	if err != nil || now.Checkpoint == nil {
		return err
	}
	s, err := v.store(ctx, slice)
	if err == nil {
		_, err = s.fetch(ctx, now.Checkpoint, dir, verified)
	}
	return err
}

// Restore makes a directory hold exactly the slice's checkpoint, or nothing if there is none, and
// returns where to open it. Of what was there, it keeps only the tables that match their digests.
// It tries until ctx ends or the lease is lost, and may be called again once the database is closed.
func (l *Lease) Restore(ctx context.Context, dir string) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.life, func() { cancel(context.Cause(l.life)) })()
	verified := map[object]bool{}
	if prefetched, ok := l.vault.prefetched.LoadAndDelete(dir); ok {
		verified = prefetched.(map[object]bool)
	}
	restoring := effort{doing: fmt.Sprintf("restoring slice %d", l.slice), log: l.vault.log}
	if err := restoring.persist(ctx, func() error { return l.restore(ctx, dir, verified) }); err != nil {
		if errors.Is(err, ErrDamaged) && errors.Is(l.write(l.life, func(*record) {}), ErrLost) {
			err = context.Cause(l.life) // the next owner has deleted what was missing
		}
		return "", err
	}
	return filepath.Join(dir, stateDir), nil
}

func (l *Lease) restore(ctx context.Context, dir string, verified map[object]bool) error {
	if err := checkUnused(filepath.Join(dir, stateDir)); err != nil {
		return err
	}
	s, err := l.vault.store(ctx, l.slice)
	if err != nil {
		return err
	}
	var now record
	if err := l.write(l.life, func(r *record) { r.Epoch = epochAfter(r.Epoch); now = *r }); err != nil {
		return err
	}
	if tables, _ := os.ReadDir(filepath.Join(dir, shippedDir)); now.Checkpoint == nil && len(tables) > 0 {
		return lasting{fmt.Errorf("JetStream has no checkpoint of it, and yet %s has been shipped: either JetStream has lost its data, or that is another cluster's; "+
			"restore JetStream from a backup, or move the directory away to count again from what Kafka still has", dir)}
	}
	content, err := s.fetch(ctx, now.Checkpoint, dir, verified)
	if err != nil {
		return err
	}
	held, err := s.list(ctx)
	if err != nil {
		return err
	}
	l.cargo = &cargo{store: s, dir: dir, tables: content.Tables, epoch: now.Epoch}
	// What an interrupted Ship has left may be taking the room that the next one needs.
	if err := l.settle(l.life, held, now.Checkpoint, content); err != nil {
		return err
	}
	return l.cargo.unpack(content)
}

// checkUnused refuses a database that is open.
func checkUnused(dir string) error {
	lock, err := vfs.Default.Lock(filepath.Join(dir, "LOCK"))
	if err == nil {
		return lock.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return lasting{fmt.Errorf("%w: %s cannot be locked (%w); give each node its own --data", state.ErrInUse, dir, err)}
}

// fetch reads a checkpoint, which may be nil, and brings its tables into shippedDir. It notes them as verified.
func (s *store) fetch(ctx context.Context, index *object, dir string, verified map[object]bool) (checkpoint, error) {
	content, shipped := checkpoint{Tables: map[string]object{}}, filepath.Join(dir, shippedDir)
	if err := os.MkdirAll(shipped, 0o750); err != nil || index == nil {
		return content, err
	}
	var data bytes.Buffer
	if err := s.get(ctx, *index, &data); err != nil {
		return content, err
	}
	if err := decode("object "+index.Name, data.Bytes(), &content); err != nil {
		return content, err
	}
	if err := content.checkNames(); err != nil {
		return content, damaged("object "+index.Name, err)
	}
	var downloads errgroup.Group
	downloads.SetLimit(downloadsAtOnce)
	done := make(chan object, len(content.Tables))
	for _, o := range content.Tables {
		path := filepath.Join(shipped, o.Name)
		if _, err := os.Stat(path); err == nil && verified[o] {
			continue
		}
		downloads.Go(func() (err error) {
			if err = s.download(ctx, o, path); err == nil {
				done <- o
			}
			return err
		})
	}
	err := downloads.Wait()
	for len(done) > 0 {
		verified[<-done] = true
	}
	return content, err
}

// checkNames keeps a checkpoint's files inside their directory.
func (c checkpoint) checkNames() error {
	var names []string
	for file, o := range c.Tables {
		names = append(names, file, o.Name)
	}
	for file := range c.Files {
		names = append(names, file)
	}
	for _, name := range names {
		if !filepath.IsLocal(name) || filepath.Base(name) != name {
			return fmt.Errorf("%.80q is not the name of a file", name)
		}
	}
	return nil
}

// download leaves alone a file that is the object already.
func (s *store) download(ctx context.Context, o object, path string) error {
	if err := ctx.Err(); err != nil || digestOf(path) == o.Digest {
		return err
	}
	// The name may be a link to a table of an open database, so the file is replaced, not rewritten.
	file, err := os.CreateTemp(filepath.Dir(path), "download")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(s.get(ctx, o, file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// digestOf is empty for a file that cannot be read.
func digestOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return ""
	}
	return jetstream.GetObjectDigestValue(digest)
}

// unpack replaces the database by a checkpoint that has been fetched. Nothing is
// synced: whatever a power cut leaves, the next start restores it again.
func (c *cargo) unpack(content checkpoint) error {
	db := filepath.Join(c.dir, stateDir)
	if err := errors.Join(os.RemoveAll(filepath.Join(c.dir, stagingDir)), os.RemoveAll(db), os.Mkdir(db, 0o750)); err != nil {
		return err
	}
	var err error
	for file, o := range content.Tables {
		err = errors.Join(err, vfs.LinkOrCopy(vfs.Default, filepath.Join(c.dir, shippedDir, o.Name), filepath.Join(db, file)))
	}
	for file, data := range content.Files {
		err = errors.Join(err, os.WriteFile(filepath.Join(db, file), data, 0o600))
	}
	return errors.Join(err, c.keepShipped(db))
}
