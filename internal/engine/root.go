package engine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/state"
)

// The key spaces that every directory has. A follower has two more: the one
// that the root names, for its table, and that name with ledgerSuffix.
const (
	rootSpace    = "root"
	outboxSpace  = "dead letters"
	ledgerSuffix = " ledger"
)

var rootKey = []byte("root")

// root says what is running. Whatever it does not name is a leftover.
type root struct {
	Text   []byte            `json:"text"`
	Dir    string            `json:"dir"`
	Spaces map[string]string `json:"spaces"` // by follower title
	Epoch  int64             `json:"epoch"`

	Version int64 `json:"version,omitempty"` // the id of the last rebuild that went live

	Rebuild *api.Rebuild `json:"rebuild,omitempty"` // the latest
	Order   *order       `json:"order,omitempty"`   // what it is to do, until it ends
}

// order is enough of a replay or an apply to start it over after a crash.
type order struct {
	Replay *replayOrder `json:"replay,omitempty"`
	Text   []byte       `json:"text,omitempty"`
	Force  bool         `json:"force,omitempty"`
}

func streamTitle(name string) string { return "stream " + name }
func lookupTitle(name string) string { return "lookup " + name }

// spaceName names the space that a rebuild fills; 0 stands for the first start.
func spaceName(title string, rebuild int64) string { return fmt.Sprintf("%s %d", title, rebuild) }

// definition returns the cube file that was running: given, if that is it.
func (r root) definition(given *schemas.File, limits schemas.Limits) (*schemas.File, error) {
	if bytes.Equal(r.Text, given.Text) {
		return given, nil
	}
	file, err := schemas.Parse("the cube file that was running", r.Text, r.Dir, limits)
	if err != nil {
		return nil, fmt.Errorf("the stored definitions must be read before they can be changed, under limits that allow them: %w", err)
	}
	return file, nil
}

// rootRecord is the stored root.
type rootRecord struct {
	db      *state.DB
	mu      sync.Mutex
	current root
}

// openRoot reads the root, or starts one for the configured file, and drops the spaces of unfinished rebuilds.
func openRoot(db *state.DB, config *Config) (*rootRecord, error) {
	file := config.File
	record := &rootRecord{db: db}
	found, err := getJSON(db.Space(rootSpace), rootKey, &record.current)
	switch {
	case err != nil:
	case !found:
		err = record.update(func(r *root) {
			r.Text, r.Dir, r.Version, r.Spaces = file.Text, file.Dir, config.Version, map[string]string{}
			for _, def := range file.Streams {
				r.Spaces[streamTitle(def.Name)] = spaceName(streamTitle(def.Name), 0)
			}
			for _, def := range file.Lookups {
				r.Spaces[lookupTitle(def.Name)] = spaceName(lookupTitle(def.Name), 0)
			}
		})
	case record.current.Dir != file.Dir && (config.inCluster() || bytes.Equal(record.current.Text, file.Text)):
		err = record.update(func(r *root) { r.Dir = file.Dir })
	}
	if err != nil {
		return nil, err
	}
	return record, record.dropLeftovers()
}

func (r *rootRecord) dropLeftovers() error {
	used := []string{rootSpace, outboxSpace, viewsSpace}
	for name := range maps.Values(r.current.Spaces) {
		used = append(used, name, name+ledgerSuffix)
	}
	names, err := r.db.Spaces()
	for _, name := range names {
		if err == nil && !slices.Contains(used, name) {
			err = r.db.Drop(r.db.Space(name))
		}
	}
	return err
}

func (r *rootRecord) get() root {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// update commits a change, which must replace what the root refers to rather than alter it.
func (r *rootRecord) update(change func(*root)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.current
	change(&next)
	if err := r.db.Commit(state.Change{Space: r.db.Space(rootSpace), Writes: []rollup.Write{putJSON(rootKey, next)}}); err != nil {
		return err
	}
	r.current = next
	return nil
}

func putJSON(key []byte, record any) rollup.Write {
	data, err := json.Marshal(record)
	if err != nil {
		panic(err) // the engine's records hold nothing that JSON refuses
	}
	return rollup.Write{Key: key, Value: data}
}

func getJSON(space *state.Space, key []byte, record any) (found bool, err error) {
	data, err := space.Get(key)
	if data == nil {
		return false, err
	}
	return true, decodeJSON(key, data, record)
}

func decodeJSON(key, data []byte, record any) error {
	if err := json.Unmarshal(data, record); err != nil {
		return fmt.Errorf("%w in record %q (%w); restore a backup", state.ErrDamaged, key, err)
	}
	return nil
}
