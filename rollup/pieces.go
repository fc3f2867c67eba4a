package rollup

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"livecube/rollup/column"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/calendar"
	"livecube/schemas/value"
)

const (
	// A piece is the groups whose keys hash to some of hashBuckets.
	hashBits    = 12
	hashBuckets = 1 << hashBits
	// pieceShare is the part of a download's memory that a piece takes, unless it cannot be split.
	pieceShare = 8
)

// QueryInPieces answers a plan with any number of rows, within env.MaxBytes.
// It computes them a piece at a time and sets each aside, sorted; the Export
// merges those. So the views are not needed once it returns, but the Scratch is.
func QueryInPieces(ctx context.Context, p *schemas.Plan, views []*View, env Env, scratch Scratch) (*Export, error) {
	whole := *p // any piece may hold all of the page, and all before it
	whole.Offset, env.MaxRows = 0, 0
	if p.Limit != schemas.None {
		whole.Limit = min(p.Limit, math.MaxInt-p.Offset) + p.Offset
	}
	sides, err := sidesOf(ctx, &whole, views, env)
	if err != nil {
		return nil, err
	}
	aside := &spill{scratch: scratch, room: env.MaxBytes / pieceShare / 4}
	for set := range p.Sets {
		if err := setAside(sides, set, aside); err != nil {
			return nil, err
		}
	}
	out := newResult(ctx, p, env)
	e := &Export{Answer: *describe(sides), All: aside.merge(out)}
	e.Columns = out.columns
	return e, nil
}

func setAside(sides []*query, set int, aside *spill) error {
	first := sides[0]
	return eachPiece(sides, set, hashBuckets, first.env.MaxBytes/pieceShare, func(piece []*query) (attempt, error) {
		out := newResult(first.ctx, first.plan, piece[0].env)
		if err := answerSet(piece, set, out); err != nil {
			refusal, refused := errors.AsType[*api.Error](err)
			return attempt{tooLarge: refused && refusal.Fault == api.Unanswerable}, err
		}
		slices.SortFunc(out.rows, out.compare)
		return attempt{rowBytes: out.bytes()}, aside.add(out)
	})
}

// withinMemory has add give a result one grouping set: whole if its cells fit
// in memory, and otherwise, if the Env allows that, a piece at a time.
func withinMemory(sides []*query, set int, out *result, add func(sides []*query) error) error {
	try := func(piece []*query) (attempt, error) {
		before := out.offered
		err := add(piece)
		return attempt{tooLarge: NeedsMoreMemory(err) && out.offered == before}, err // rows cannot be taken back
	}
	env := &sides[0].env
	if whole, err := try(sides); !whole.tooLarge || !env.InPieces || !sides[0].isDivisible(set) {
		return err
	}
	// Halves would often fail too, and a piece that fails costs as much as one that is done.
	return eachPiece(sides, set, hashBuckets/4, env.MaxBytes, try)
}

// attempt is how a piece went.
type attempt struct {
	tooLarge bool // so its error may not befall smaller ones
	rowBytes int64
}

// isDivisible is false where fill has an open end, since each group's rows then depend on all the others.
func (q *query) isDivisible(set int) bool {
	span := q.timeline.span
	return len(q.plan.Sets[set].Slots) > 0 && (!q.plan.Fill || span.From != allTime.From && span.To != allTime.To)
}

// eachPiece goes through the hashes, in steps that shrink when a piece is too
// large and grow when it is small. A piece that can still be split has pieceBytes.
func eachPiece(sides []*query, set int, step uint64, pieceBytes int64, try func(piece []*query) (attempt, error)) error {
	divisible := sides[0].isDivisible(set)
	for from := uint64(0); from < hashBuckets; {
		piece, mayShrink := pieceOf(sides, set, hashRange{from, from + step}), divisible && step > 1
		if mayShrink {
			for _, q := range piece {
				q.env.MaxBytes = pieceBytes
			}
		}
		went, err := try(piece)
		if went.tooLarge && mayShrink {
			step /= 2
			continue
		}
		if err != nil {
			return err
		}
		var cellBytes int64
		for _, q := range piece {
			cellBytes += q.cellBytes
		}
		if from += step; max(cellBytes, went.rowBytes) < pieceBytes/4 {
			step *= 2
		}
	}
	return nil
}

// hashRange is some of the hash buckets. The zero one is all.
type hashRange struct{ From, To uint64 }

// pieceOf narrows copies of the sides to a range of hash buckets.
func pieceOf(sides []*query, set int, hashes hashRange) []*query {
	oneCube := !slices.ContainsFunc(sides, func(q *query) bool { return q.cube != sides[0].cube })
	piece := make([]*query, len(sides))
	for i, whole := range sides {
		q := *whole
		if q.kept, piece[i] = nil, &q; hashes != (hashRange{0, hashBuckets}) {
			q.narrowTo(hashes, set, oneCube)
		}
	}
	return piece
}

func (q *query) narrowTo(hashes hashRange, set int, oneCube bool) {
	keys := q.keysOf(q.plan.Sets[set])
	if q.plan.Grain != calendar.NoGrain {
		keys = keys[1:] // fill, compare and count_new need all of a group's buckets
	}
	f := &pieceFilter{keys: keys, hashRange: hashes, oneCube: oneCube, known: make([][]hashedID, len(keys))}
	q.piece, q.filters = hashes, append(slices.Clip(q.filters), f)
}

// pieceFilter keeps the rows whose keys hash to a range of buckets.
type pieceFilter struct {
	keys []key
	hashRange
	oneCube bool         // so a stored id means the same on every side
	known   [][]hashedID // by key: the hashes of values met lately
	hashes  []uint64
	value   []byte
}

type hashedID struct {
	next int64 // one more than the id
	hash uint64
}

const knownHashes = 1 << 16

func (f *pieceFilter) columns() columnSet { return columnsOfKeys(f.keys) }

func (f *pieceFilter) apply(c *chunk) error {
	f.hashes = column.Sized(f.hashes, c.rows.Len())
	clear(f.hashes)
	for k, key := range f.keys {
		read, err := key.read(c)
		if err != nil {
			return err
		}
		_, isStored := key.(*storedKey)
		for i, id := 0, read.all; i < len(f.hashes); i++ {
			if read.each != nil {
				id = read.each[i]
			}
			hash := uint64(id)
			if !isStored || !f.oneCube {
				if hash, err = f.hashOfValue(k, id); err != nil {
					return err
				}
			}
			hash = (f.hashes[i] ^ hash) * 0x9e3779b97f4a7c15
			f.hashes[i] = hash ^ hash>>32
		}
	}
	c.keep(func(i int) bool {
		bucket := f.hashes[i] >> (64 - hashBits)
		return f.From <= bucket && bucket < f.To
	})
	return nil
}

func (f *pieceFilter) hashOfValue(k int, id int64) (uint64, error) {
	at := int(id % knownHashes)
	if missing := at + 1 - len(f.known[k]); missing > 0 {
		f.known[k] = append(f.known[k], make([]hashedID, missing)...)
	}
	known := &f.known[k][at]
	if known.next != id+1 {
		v, err := f.keys[k].value(id)
		if err != nil {
			return 0, err
		}
		f.value = value.AppendBinary(f.value[:0], v)
		*known = hashedID{id + 1, xxhash.Sum64(f.value)} // the same on every slice
	}
	return known.hash, nil
}
