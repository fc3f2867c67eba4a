package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"livecube/ingest/format"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
)

const shopsFile = `
tenant: shop
streams:
  orders: {time: at, fields: {at: timestamp, shop: string, order: string, buyer: string, amount: decimal(2)}}
cubes:
  sales:
    stream: orders
    dimensions: {shop: shop}
    measures: {revenue: sum(amount), orders: count(distinct order), buyers: count(distinct buyer)}
`

// parts is slices that give their parts one after another, so that the time is the work of them all.
type parts []*rollup.Part

func (p parts) Count() int { return len(p) }

func (p parts) Ask(ctx context.Context, needs []*rollup.Need) (given [][]byte, err error) {
	given = make([][]byte, len(p))
	for slice, need := range needs {
		if need != nil && err == nil {
			given[slice], err = p[slice].Give(ctx, *need)
		}
	}
	return given, err
}

// BenchmarkGather asks for the totals of 2,000 shops with 100 events each, as a round of feeds does.
func BenchmarkGather(b *testing.B) {
	const shops, events = 2000, 200_000
	for _, c := range []struct {
		name   string
		slices int
		byShop bool
	}{{"alone", 1, true}, {"by shop", 3, true}, {"at random", 3, false}} {
		b.Run(c.name, func(b *testing.B) {
			random, records := rand.New(rand.NewPCG(1, 1)), make([][]format.Record, c.slices+1) // the last is the front's
			for i := range events {
				shop, slice := random.IntN(shops), random.IntN(c.slices)
				if c.byShop {
					slice = shop % c.slices
				}
				record := format.Record{Value: fmt.Appendf(nil, `{"at":"2026-03-01T10:00:00Z","shop":"s%d","order":"o%d-%d","buyer":"b%d","amount":9.5}`,
					shop, shop, random.IntN(100), random.IntN(events))}
				record.Offset = int64(i)
				records[slice] = append(records[slice], record)
			}
			q := api.Query{Cube: "sales", By: []string{"shop"}, Filter: map[string][]any{}}
			for shop := range shops {
				q.Filter["shop"] = append(q.Filter["shop"], fmt.Sprint("s", shop))
			}
			var all parts
			for _, own := range records {
				all = append(all, partOf(b, own, q))
			}
			asked := all[0]
			if c.slices > 1 {
				asked = all[c.slices]
				asked.Env.Slices = all[:c.slices]
			}
			for b.Loop() {
				if answer, err := rollup.Query(b.Context(), asked.Plan, asked.Views, asked.Env); err != nil || len(answer.Rows) != shops {
					b.Fatal(err)
				}
			}
		})
	}
}

func partOf(b *testing.B, records []format.Record, q api.Query) *rollup.Part {
	rig, err := NewRig(shopsFile, rollup.Options{KeepFromBytes: 1 << 60}) // no two rounds ask for the same shops
	succeed(b, err)
	_, err = rig.Send(b.Context(), "orders", records)
	succeed(b, err)
	plan, err := rig.File.Plan(q, schemas.DefaultLimits())
	succeed(b, err)
	return &rollup.Part{Plan: plan, Views: []*rollup.View{rig.Table.View()}}
}
