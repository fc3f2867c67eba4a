package simulation

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"livecube/internal/oracle"
	"livecube/rollup"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

var (
	seedCount = flag.Uint64("seeds", 0, "how many seeds each simulation runs, if not its default")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
)

// forSeeds runs a subtest for each seed, and shows the cube file of one that fails.
func forSeeds(t *testing.T, usually uint64, run func(t *testing.T, w *oracle.World, random *rand.Rand)) {
	if testing.Short() {
		usually /= 10
	}
	if *seedCount > 0 {
		usually = *seedCount
	}
	for seed := *firstSeed; seed < *firstSeed+usually; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := oracle.New(seed)
			defer func() {
				if t.Failed() {
					t.Logf("repeat with -seed %d -seeds 1; the clock is %v and the file is\n%s", seed, w.Now.UTC(), w.File.Text)
				}
			}()
			run(t, w, rand.New(rand.NewPCG(seed, 1)))
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// someOptions draws settings that may change only speed.
func someOptions(random *rand.Rand) (cacheBytes int64, o rollup.Options) {
	return pick[int64](random, 1, 2<<10, 64<<10, 64<<20), rollup.Options{
		Summaries:     pick(random, rollup.SummariesAuto, rollup.SummariesAlways, rollup.SummariesNever),
		BlockRows:     pick(random, 0, 1, 3, 16),
		RunRows:       pick(random, 0, 4, 30),
		HotEntries:    pick(random, 0, 1, 8),
		KeyCacheBytes: pick[int64](random, 1, 1<<10, 1<<20),
		RecentRows:    pick(random, 0, 0, 1, 400),
		KeptBytes:     pick[int64](random, 0, 0, 32<<10),
		KeepFromBytes: pick[int64](random, 0, 1, 1, 1),
	}
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plain turns one of the product's values into one of the oracle's.
func plain(v value.Value) any {
	switch v.Kind {
	case value.Int, value.Decimal:
		return new(big.Rat).SetFrac(v.N.Big(), new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil))
	case value.Float:
		return v.Float64()
	case value.String:
		return v.S
	case value.Strings:
		return v.Elements()
	case value.Bool:
		return v.IsTrue()
	case value.Timestamp:
		return time.UnixMicro(v.Word())
	case value.Date:
		return oracle.Date(v.Text(nil))
	default:
		return nil
	}
}

func plainRow(columns []rollup.Column, row rollup.Row) oracle.Row {
	converted := oracle.Row{}
	for i, v := range row.Values {
		if row.RolledUp == nil || !row.RolledUp[i] {
			converted[columns[i].Name] = plain(v)
		}
	}
	return converted
}

// retention is the instants before which rows, and whole days, may have expired.
type retention struct{ rows, days time.Time }

// advance allows for expiry by the world's clock, which may later be set back.
func (r *retention) advance(w *oracle.World) {
	allow := func(horizon *time.Time, days int) {
		if t := w.Now.UTC().AddDate(0, 0, -days); days > 0 && t.After(*horizon) {
			*horizon = t
		}
	}
	allow(&r.rows, w.KeepRows)
	allow(&r.days, w.KeepDays)
}

// excuses reports whether a query reached past what is kept, and was told so.
func (r retention) excuses(want *oracle.Answer, got *rollup.Answer, err error) bool {
	return isRefusal(err) && want.Earliest().Before(r.rows) || err == nil && len(got.Warnings) > 0 && want.Earliest().Before(r.days)
}

func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Fault == api.Unanswerable
}

func checkRange(zone *time.Location, from, to *int64, want *oracle.Answer) error {
	instant := func(micros *int64) time.Time {
		if micros == nil {
			return time.Time{}
		}
		return time.UnixMicro(*micros).UTC()
	}
	if zone.String() != want.Zone || !instant(from).Equal(want.From) || !instant(to).Equal(want.To) {
		return fmt.Errorf("got %v to %v in %s, want %v to %v in %s", instant(from), instant(to), zone, want.From, want.To, want.Zone)
	}
	return nil
}

func compareAnswer(q *oracle.Query, want *oracle.Answer, got *rollup.Answer, err error) error {
	if err == nil {
		err = checkRange(got.Zone, got.From, got.To, want)
	}
	if err == nil && q.Compare != "" {
		err = checkRange(got.Zone, &got.Previous.From, &got.Previous.To, &oracle.Answer{Zone: want.Zone, From: want.PreviousFrom, To: want.PreviousTo})
	}
	if err == nil {
		var rows []oracle.Row
		for _, row := range got.Rows {
			rows = append(rows, plainRow(got.Columns, row))
		}
		err = want.Check(rows)
	}
	if err != nil {
		asked, _ := json.Marshal(q.Query)
		return fmt.Errorf("%s: %w", asked, err)
	}
	return nil
}
