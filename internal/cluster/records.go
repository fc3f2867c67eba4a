package cluster

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"livecube/schemas/api"
)

// recordTime is how long JetStream may take over one record.
const recordTime = 5 * time.Second

// records is the cluster's key-value bucket. Its errors are fit to show.
type records struct{ kv jetstream.KeyValue }

// get returns nil and revision 0 for a key that has no record.
func (r records) get(ctx context.Context, key string) (data []byte, revision uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, recordTime)
	defer cancel()
	entry, err := r.kv.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, api.Errorf(api.Unavailable, "cannot read the cluster's records in JetStream: %v", err)
	}
	return entry.Value(), entry.Revision(), nil
}

// change replaces a record by compare-and-set, and starts over if another was quicker.
func (r records) change(ctx context.Context, key string, change func(old []byte) ([]byte, error)) (revision uint64, err error) {
	for {
		data, revision, err := r.get(ctx, key)
		if err == nil {
			data, err = change(data)
		}
		if err != nil {
			return 0, err
		}
		if revision, err = r.set(ctx, key, data, revision); !errors.Is(err, errOvertaken) {
			return revision, err
		}
	}
}

var errOvertaken = errors.New("the record has changed")

// set writes a record that has the given revision.
func (r records) set(ctx context.Context, key string, data []byte, revision uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, recordTime)
	defer cancel()
	revision, err := r.kv.Update(ctx, key, data, revision)
	if errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return 0, errOvertaken
	}
	if err != nil {
		return 0, api.Errorf(api.Unavailable, "JetStream has not confirmed the change, which may yet take effect: %v", err)
	}
	return revision, nil
}

// sharedViews is the engine.ViewStore of every node. Views are kept as gob,
// in which the most that an audience may have fit one record.
type sharedViews struct{ records }

func viewsKey(audience []byte) string { return "views." + hex.EncodeToString(audience) }

func decodeViews(data []byte) ([]api.View, error) {
	if data == nil {
		return nil, nil
	}
	return decode[[]api.View](data)
}

func (s sharedViews) Load(audience []byte) ([]api.View, error) {
	data, _, err := s.get(context.Background(), viewsKey(audience))
	if err != nil {
		return nil, err
	}
	return decodeViews(data)
}

func (s sharedViews) Change(audience []byte, change func([]api.View) ([]api.View, error)) error {
	_, err := s.change(context.Background(), viewsKey(audience), func(old []byte) ([]byte, error) {
		views, err := decodeViews(old)
		if err == nil {
			views, err = change(views)
		}
		if err != nil {
			return nil, err
		}
		return encode(views)
	})
	return err
}
