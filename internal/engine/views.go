package engine

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"livecube/rollup"
	"livecube/schemas/api"
	"livecube/state"
)

const (
	viewsSpace = "views"

	maxViews        = 100 // for one audience
	maxViewName     = 100
	maxAddressBytes = 8 << 10
)

// ViewStore keeps the saved views of each audience, by name.
type ViewStore interface {
	Load(audience []byte) ([]api.View, error)
	// Change durably replaces an audience's views, with no other change in between. It may call change again.
	Change(audience []byte, change func([]api.View) ([]api.View, error)) error
}

// storedViews keeps views beside the checkpoints.
type storedViews struct {
	db       *state.DB
	changing sync.Mutex
}

func (s *storedViews) Load(audience []byte) (views []api.View, err error) {
	_, err = getJSON(s.db.Space(viewsSpace), audience, &views)
	return views, err
}

func (s *storedViews) Change(audience []byte, change func([]api.View) ([]api.View, error)) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	views, err := s.Load(audience)
	if err == nil {
		views, err = change(views)
	}
	if err != nil {
		return err
	}
	write := rollup.Write{Key: audience}
	if len(views) > 0 {
		write = putJSON(audience, views)
	}
	return s.db.Commit(state.Change{Space: s.db.Space(viewsSpace), Writes: []rollup.Write{write}})
}

// audience is the key of a grant's saved views. A view's name and filters can
// tell of what its maker sees, so only grants that see the same share them.
func audience(grant api.Grant) []byte {
	set := func(list []string) []string {
		list = slices.Clone(list) // which keeps nil, no limit, apart from empty
		slices.Sort(list)
		return slices.Compact(list)
	}
	filters := map[string][]string{}
	for dimension, values := range grant.Filters {
		filters[dimension] = set(values)
	}
	text, _ := json.Marshal([]any{set(grant.Tenants), filters, set(grant.Cubes), set(grant.Measures)}) // strings always encode
	sum := sha256.Sum256(text)
	return sum[:]
}

// Views lists the dashboard's saved views that a grant sees, by name.
func (e *Engine) Views(grant api.Grant) ([]api.View, error) {
	if err := grant.Need(api.Reader); err != nil {
		return nil, err
	}
	views, err := e.config.Views.Load(audience(grant))
	return append([]api.View{}, views...), err
}

// SaveView stores a view durably, in place of any with its name.
func (e *Engine) SaveView(view api.View, grant api.Grant) error {
	switch {
	case strings.TrimSpace(view.Name) == "" || utf8.RuneCountInString(view.Name) > maxViewName:
		return api.Errorf(api.Invalid, "a view needs a name of 1 to %d characters", maxViewName)
	case !strings.HasPrefix(view.Address, "#/"):
		return api.Errorf(api.Invalid, "a view's address is the dashboard's URL from its #/ on")
	case len(view.Address) > maxAddressBytes:
		return api.Errorf(api.TooLarge, "a view's address is over the limit of %d bytes", maxAddressBytes)
	}
	return e.changeViews(view.Name, grant, func(views []api.View, at int, found bool) ([]api.View, error) {
		if found {
			return slices.Replace(views, at, at+1, view), nil
		}
		if len(views) >= maxViews {
			return nil, api.Errorf(api.Conflict, "there are already %d saved views, which is the limit; delete one", maxViews)
		}
		return slices.Insert(views, at, view), nil
	})
}

// DeleteView forgets a saved view.
func (e *Engine) DeleteView(name string, grant api.Grant) error {
	return e.changeViews(name, grant, func(views []api.View, at int, found bool) ([]api.View, error) {
		if !found {
			return nil, api.Errorf(api.NotFound, "there is no saved view %.100q", name)
		}
		return slices.Delete(views, at, at+1), nil
	})
}

// changeViews commits a change to a grant's views. change is told where name is, or belongs.
func (e *Engine) changeViews(name string, grant api.Grant, change func(views []api.View, at int, found bool) ([]api.View, error)) error {
	if err := grant.Need(api.Reader); err != nil {
		return err
	}
	return e.config.Views.Change(audience(grant), func(views []api.View) ([]api.View, error) {
		at, found := slices.BinarySearchFunc(views, name, func(v api.View, name string) int { return strings.Compare(v.Name, name) })
		return change(views, at, found)
	})
}
