package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"livecube/ingest/kafka"
	"livecube/schemas"
	"livecube/schemas/api"
)

// Import adds streams and cubes to the running definitions, and to the cube
// file that the engine was opened with. It returns once they are live.
func (e *Engine) Import(ctx context.Context, request api.ImportRequest) (api.Imported, error) {
	before, r, err := e.startImport(ctx, request.YAML)
	if err != nil {
		return api.Imported{}, err
	}
	// The file must be saved even if the caller has gone.
	outcome := make(chan error, 1)
	var saveErr error
	go func() {
		err := r.wait(e.ctx)
		if err == nil && e.config.File.Path != "" {
			saveErr = replaceFile(e.config.File.Path, before.Text, r.next.file.Text)
		}
		outcome <- err
	}()
	select {
	case <-ctx.Done():
		return api.Imported{}, ctx.Err()
	case err = <-outcome:
	}
	switch path := e.config.File.Path; {
	case err != nil:
		return api.Imported{}, api.Errorf(api.Conflict, "%v", err)
	case path == "":
		return api.Imported{Notice: "The definitions are live until this server stops: it has no cube file of its own. Download them from /v1/cube-file to keep them."}, nil
	case saveErr != nil:
		e.config.Log.Warn("the imported definitions are not in the cube file; GET /v1/cube-file has them", "cause", saveErr)
		//nolint:nilerr // the import itself has worked
		return api.Imported{Notice: fmt.Sprintf("The definitions are live, but not in the server's cube file: %v. Download the running file from /v1/cube-file, and start "+
			"the server with it next time. With a file that lacks the imported data, it refuses to start unless given --force, which deletes that data.", saveErr)}, nil
	default:
		return api.Imported{SavedTo: path, Notice: "The definitions are live, and were added to " + path + ", so a start with that file keeps them."}, nil
	}
}

func (e *Engine) startImport(ctx context.Context, additions string) (before *schemas.File, r *rebuild, err error) {
	e.admin.Lock()
	defer e.admin.Unlock()
	if err := e.mayChange(); err != nil {
		return nil, nil, err
	}
	before = e.File()
	file, err := e.Extend(ctx, before, additions)
	if err != nil {
		return nil, nil, err
	}
	p, err := e.planChange(ctx, file, nil)
	if err != nil {
		return nil, nil, err
	}
	r = e.newRebuild()
	return before, r, e.startApply(ctx, r, p, false)
}

// Extend returns the cube file that an import leads to, and makes sure that each new stream has an empty topic.
func (e *Engine) Extend(ctx context.Context, before *schemas.File, additions string) (*schemas.File, error) {
	file, err := before.With(additions, e.config.Limits)
	if err == nil {
		err = e.checkFile(file)
	}
	if err != nil {
		return nil, err
	}
	for _, def := range file.Streams {
		if _, err := before.Stream(def.Name); err != nil {
			if err := e.needEmptyTopic(ctx, file, def); err != nil {
				return nil, err
			}
		}
	}
	return file, nil
}

// needEmptyTopic keeps a file from being sent into some other application's topic that happens to have its name.
func (e *Engine) needEmptyTopic(ctx context.Context, file *schemas.File, def *schemas.Stream) error {
	if err := e.createTopic(ctx, file, def.Topic); err != nil {
		return unavailable(err)
	}
	bounds, err := e.kafka.Bounds(ctx, def.Topic)
	switch {
	case errors.Is(err, kafka.ErrNoTopic):
		return api.Errorf(api.Conflict, "stream %s needs the Kafka topic %s: create it, and try again", def.Name, def.Topic)
	case err == nil && !covers(bounds.Start, bounds.End):
		return api.Errorf(api.Conflict, "the Kafka topic %s has records already: give stream %s another name or `topic`, or to count those records use livecube apply", def.Topic, def.Name)
	}
	return unavailable(err)
}

// replaceFile changes a file in one step, unless someone else has changed it.
func replaceFile(path string, before, after []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	now, readErr := os.ReadFile(path)
	info, err := os.Stat(path)
	switch {
	case readErr != nil || err != nil:
		return cmp.Or(readErr, err)
	case !bytes.Equal(now, before):
		return fmt.Errorf("%s differs from the definitions that were running", path)
	case info.Mode()&0o200 == 0:
		return fmt.Errorf("%s is read-only", path)
	}
	next, err := os.CreateTemp(filepath.Dir(path), ".livecube-")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(after)
	if err := cmp.Or(err, next.Chmod(info.Mode()), next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), path)
}
