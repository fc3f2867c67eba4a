package aggregate

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// The ids' range jumps, so that a set goes from a table to bits and back.
func TestASetAgreesWithAMapInBothForms(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var set idSet
	want := map[uint32]bool{}
	var forms []bool
	for _, top := range []uint32{100, 1 << 16, 1<<32 - 1} {
		for range 10_000 {
			id := 1 + random.Uint32N(top)
			if random.IntN(3) == 0 && len(set.words) > 0 {
				if !set.dense {
					id = max(1, set.words[random.IntN(len(set.words))])
				}
				set.remove(id)
				delete(want, id)
			} else if isNew := set.add(id); isNew == want[id] {
				t.Fatalf("adding %d gave %t", id, isNew)
			} else {
				want[id] = true
			}
			forms = append(forms, set.dense)
		}
		if got := (Set{&set}).IDs(nil); !slices.Equal(got, slices.Sorted(maps.Keys(want))) || set.len() != int64(len(want)) {
			t.Fatalf("up to %d: the set lists %d ids and counts %d, want %d", top, len(got), set.len(), len(want))
		}
	}
	if changes := len(slices.Compact(forms)) - 1; changes < 3 {
		t.Errorf("the set changed its form only %d times", changes)
	}
}

// One great id keeps the set a table, into which a summary's bits then go.
func TestBitsGoIntoATable(t *testing.T) {
	var set idSet
	set.addAll([]uint32{1 << 30, 65})
	set.addBits([]uint64{1 << 1, 1<<1 | 1<<63})
	if got := (Set{&set}).IDs(nil); set.dense || set.len() != 4 || !slices.Equal(got, []uint32{1, 65, 127, 1 << 30}) {
		t.Errorf("the set lists %v and counts %d; dense is %t", got, set.len(), set.dense)
	}
}
