// Package simulation is test support. Its tests put seeded workloads, with
// crashes, through a rollup.Table and through the whole engine, and hold every
// answer to the oracle's. A seed names a world, and a failure names its seed.
// For a long run:
//
//	go test ./internal/simulation -run TestEngine -seeds 10000 -parallel 4 -timeout 1h
package simulation

import (
	"context"
	"maps"

	"livecube/ingest/format"
	"livecube/rollup"
	"livecube/rollup/batch"
	"livecube/rollup/lookup"
	"livecube/schemas"
	"livecube/schemas/api"
)

// Rig is the first stream of a cube file and its lookups, with neither Kafka
// nor a disk. Nothing happens in it until a test says so.
type Rig struct {
	File    *schemas.File
	Table   *rollup.Table
	Store   *Store
	Lookups lookup.Set

	options rollup.Options
}

// NewRig opens an empty table.
func NewRig(cubeFile string, options rollup.Options) (*Rig, error) {
	file, err := schemas.Parse("cubes.yaml", []byte(cubeFile), ".", schemas.DefaultLimits())
	if err != nil {
		return nil, err
	}
	r := &Rig{File: file, Store: &Store{}, Lookups: lookup.Set{}, options: options}
	for _, def := range file.Lookups {
		r.Lookups[def.Name] = lookup.New(def)
	}
	r.Table, err = rollup.Open(file.Streams[0], r.Store, options)
	return r, err
}

// Send decodes records into one batch, for the stream or a lookup, and applies it.
func (r *Rig) Send(ctx context.Context, name string, records []format.Record) ([]batch.Reject, error) {
	source := &r.File.Streams[0].Source
	for _, def := range r.File.Lookups {
		if def.Name == name {
			source = &def.Source
		}
	}
	decoder, err := format.New(source, format.Options{Limits: schemas.DefaultLimits()})
	if err != nil {
		return nil, err
	}
	b := batch.New(source)
	for _, record := range records {
		if err := decoder.Decode(ctx, b, record); err != nil {
			return nil, err
		}
		b.Next[record.Partition] = record.Offset + 1
	}
	if table, isLookup := r.Lookups[name]; isLookup {
		next, rejects := table.With(b)
		r.Lookups = maps.Clone(r.Lookups)
		r.Lookups[name] = next
		return rejects, nil
	}
	return r.Table.Fold(r.Table.Prepare(b))
}

// Checkpoint saves the table.
func (r *Rig) Checkpoint() error {
	checkpoint, err := r.Table.Checkpoint()
	if err != nil {
		return err
	}
	r.Store.Commit(checkpoint.Writes)
	checkpoint.Done()
	return nil
}

// Crash forgets all that is not in the store, and opens the table again.
func (r *Rig) Crash() (err error) {
	r.Table.Close()
	r.Table, err = rollup.Open(r.File.Streams[0], r.Store, r.options)
	return err
}

// Settle lets the table rest, and does all the merging and summarising that is then due.
func (r *Rig) Settle(ctx context.Context) error {
	for range 3 {
		r.Table.Tick()
	}
	for {
		if worked, err := r.Table.Maintain(ctx, 3); err != nil || !worked {
			return err
		}
	}
}

// Expire drops all that is past its keep.
func (r *Rig) Expire(ctx context.Context, now int64) error {
	for {
		if worked, err := r.Table.Expire(ctx, now); err != nil || !worked {
			return err
		}
	}
}

// Query asks the table as it is.
func (r *Rig) Query(ctx context.Context, q api.Query, now int64) (*rollup.Answer, error) {
	plan, err := r.File.Plan(q, schemas.DefaultLimits())
	if err != nil {
		return nil, err
	}
	view := r.Table.View()
	defer view.Release()
	return view.Query(ctx, plan, rollup.Env{Now: now, Lookups: r.Lookups})
}
