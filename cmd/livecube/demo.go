package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"livecube/internal/demo"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/serve"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Serve a built-in merchant cube, with 35 days of history and live traffic",
		Long:  "Serve a built-in merchant cube, with 35 days of history and live traffic. Nothing is kept once it stops.",
		Args:  cobra.NoArgs,
	}
	s := &server{limits: schemas.DefaultLimits()}
	s.addListenFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		if s.dir, err = os.MkdirTemp("", "livecube-demo-"); err != nil {
			return err
		}
		defer os.RemoveAll(s.dir)
		path, err := demo.WriteFiles(s.dir)
		if err != nil {
			return err
		}
		if s.engine.File, err = schemas.Load(path, s.limits); err != nil {
			return err
		}
		s.engine.File.Path = "" // it is temporary, so an import must not claim to be saved in it
		return s.run(ctx, func(ctx context.Context, cubes serve.Backend, url string) error {
			return trade(ctx, s.engine.Now, cubes, func() { suggest(url, path) })
		})
	}
	return cmd
}

// trade sends the history, calls ready, and then sends live traffic.
func trade(ctx context.Context, now func() time.Time, cubes serve.Backend, ready func()) error {
	send := func(ctx context.Context, stream string, lines io.Reader) error {
		_, err := cubes.Send(ctx, stream, lines, api.SendOptions{Wait: true})
		return err
	}
	market, err := demo.NewMarket(1)
	if err != nil {
		return err
	}
	note("Making up 35 days of orders and visits...")
	if err := market.SendHistory(ctx, now(), send); err != nil {
		return err
	}
	ready()
	return market.SendLive(ctx, now, send)
}

const suggestions = `
Twelve shops are trading. Open the dashboard at URL/

Or, in another terminal, try:

  # Today in one Shanghai shop, by its own clock. Run it again to see it move.
  LIVECUBE query sales --filter shop=1 --window today --grain hour
  # Subtotals, with exact distinct buyers at every level.
  LIVECUBE query sales --by 'rollup(head_office, shop_name)' --window last_30_days --order head_office,-revenue
  # The best sellers, and the week's visitors.
  LIVECUBE query sales --by goods --window last_7_days --order -revenue --limit 5
  LIVECUBE query traffic --by region --window this_week
  LIVECUBE status
  # The same over HTTP.
  curl -s URL/v1/query -d '{"cube": "sales", "by": ["channel"], "window": "today"}'

Shop 1's totals are pushed on the NATS subject livecube.changes.1.sales.today.shop.
The cube file is FILE. Ctrl-C stops the demo and deletes its data.
`

func suggest(url, cubeFile string) {
	text := suggestions
	if url != "http://"+defaultListen {
		text = regexp.MustCompile(`(?m)LIVECUBE.*$`).ReplaceAllString(text, "$0 --url URL")
	}
	fmt.Print(strings.NewReplacer("LIVECUBE", invocation(), "URL", url, "FILE", cubeFile).Replace(text))
}

// invocation is how to run this program again from a shell in the same directory.
func invocation() string {
	switch name := os.Args[0]; {
	case strings.Contains(name, "go-build"):
		return "go run ./cmd/livecube"
	case strings.ContainsAny(name, " '\"$&;()"):
		return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	default:
		return name
	}
}
