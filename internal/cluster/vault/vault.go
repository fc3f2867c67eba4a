// Package vault keeps in JetStream who owns each slice of a cluster, and each slice's last checkpoint.
//
// A slice has one record, which is only ever written by compare-and-set, and which names its
// checkpoint. Objects are never rewritten. So an owner that has been replaced, wherever it
// was stopped, can do no more than add objects that nothing names. docs/format.md gives the bytes.
package vault

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// formatVersion covers the records and the objects. Raise it when an older livecube would misread them.
const formatVersion = 1

const (
	charterKey = "cluster"

	// requestTimeout is how long JetStream may be silent before a request is made again.
	requestTimeout = 5 * time.Second
)

// charter is what never changes about a cluster.
type charter struct {
	Format int `json:"format"`
	Slices int `json:"slices"`
}

// Vault is one cluster's part of JetStream. It is safe for concurrent use.
type Vault struct {
	js       jetstream.JetStream
	bucket   string
	replicas int
	records  jetstream.KeyValue
	log      *slog.Logger
	term     time.Duration // of a lease

	prefetched sync.Map // by directory, the set of objects that Prefetch has just verified there
}

// Open finds a cluster's records, or starts them. The log may be nil.
func Open(ctx context.Context, js jetstream.JetStream, cluster string, slices, replicas int, log *slog.Logger) (*Vault, error) {
	v := &Vault{js: js, bucket: "livecube-" + cluster, replicas: replicas, log: cmp.Or(log, slog.New(slog.DiscardHandler)), term: 5 * time.Second}
	stored, err := v.openRecords(ctx, charter{formatVersion, slices})
	if err != nil {
		return nil, fmt.Errorf("opening the bucket %s in JetStream: %w", v.bucket, explain(err))
	}
	if err := v.checkFormat(stored.Format); err != nil {
		return nil, err
	}
	if stored.Slices != slices {
		return nil, fmt.Errorf("cluster %s has %d slices for life, not %d; give --slices %d, or start a cluster of another name", cluster, stored.Slices, slices, stored.Slices)
	}
	return v, nil
}

func (v *Vault) openRecords(ctx context.Context, wanted charter) (stored charter, err error) {
	// This is what CreateKeyValue makes, but that lets any replica answer a read, however far behind it is.
	_, err = v.stream(ctx, jetstream.StreamConfig{Name: "KV_" + v.bucket, Subjects: []string{"$KV." + v.bucket + ".>"}, MaxMsgsPerSubject: 1, DenyDelete: true})
	if err != nil {
		return stored, err
	}
	if v.records, err = v.js.KeyValue(ctx, v.bucket); err != nil {
		return stored, err
	}
	entry, err := v.records.Get(ctx, charterKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		if _, err = v.records.Create(ctx, charterKey, encode(wanted)); err == nil || errors.Is(err, jetstream.ErrKeyExists) {
			entry, err = v.records.Get(ctx, charterKey)
		}
	}
	if err != nil {
		return stored, err
	}
	return stored, decode("the record "+charterKey, entry.Value(), &stored)
}

// stream finds the stream behind a bucket, as an operator may have tuned it, or else creates it.
func (v *Vault) stream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := v.js.Stream(ctx, config.Name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return stream, err
	}
	config.Replicas, config.Discard, config.AllowRollup = v.replicas, jetstream.DiscardNew, true
	return v.js.CreateStream(ctx, config)
}

// Records is the cluster's key-value bucket. The keys "cluster" and "slice.*" are the vault's own.
func (v *Vault) Records() jetstream.KeyValue { return v.records }

func (v *Vault) checkFormat(version int) error {
	if version > formatVersion {
		return lasting{fmt.Errorf("a newer livecube wrote format %d in the JetStream bucket %s, and this one reads up to %d; run that version", version, v.bucket, formatVersion)}
	}
	return nil
}

func encode(record any) []byte {
	data, _ := json.Marshal(record) // the vault's records hold nothing that JSON refuses
	return data
}

func decode(what string, data []byte, record any) error {
	if err := json.Unmarshal(data, record); err != nil {
		return damaged(what, err)
	}
	return nil
}
