package main

import (
	"context"
	"encoding/json"
	"io"
	"os"

	"github.com/spf13/cobra"

	"livecube/internal/client"
	"livecube/internal/engine"
	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/serve/download"
	"livecube/serve/wire"
)

func sqlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sql SELECT",
		Short: "Ask a cube in SQL, on a server or over files",
		Long:  "Ask a cube in SQL, on a server or over files. With - the statement is read from stdin.",
		Example: "  livecube sql 'select shop, revenue from sales where is_today group by rollup(shop)'\n" +
			"  livecube sql 'select * from sales where shop = ? order by time desc limit 10' --param 42\n" +
			"  livecube sql 'select median(amount) from sales' -c livecube.yaml --input orders=orders.csv",
		Args: cobra.ExactArgs(1),
	}
	var q api.SQL
	cmd.Flags().SortFlags = false
	params := cmd.Flags().StringArray("param", nil, "the `value` of the next ? or $1, as a string; repeat it for more")
	cmd.Flags().StringVar(&q.Timezone, "timezone", "", "an IANA `zone` (default the tenant's, else the cube file's)")
	output := formatFlag(cmd, "json", "csv", "jsonl", "xlsx")
	local := addFileFlags(cmd.Flags())
	return withClient(cmd, func(ctx context.Context, server *client.Client, args []string) error {
		if q.SQL = args[0]; q.SQL == "-" {
			text, err := io.ReadAll(io.LimitReader(os.Stdin, int64(local.cube.limits.BodyBytes)))
			if err != nil {
				return err
			}
			q.SQL = string(text)
		}
		for _, param := range *params {
			q.Params = append(q.Params, param)
		}
		if len(local.inputs) > 0 {
			return local.printSQL(ctx, schemas.SQLStatement(q), *output)
		}
		if err := local.refuseUnused(); err != nil {
			return err
		}
		if isDownload(*output) {
			return printDownload(*output, func(w io.Writer) ([]string, error) { return server.Download(ctx, "sql", q, *output, w) })
		}
		reply, err := server.SQL(ctx, q)
		if err != nil {
			return err
		}
		return printAnswer(reply, *output)
	})
}

func (f *fileFlags) printSQL(ctx context.Context, statement schemas.Statement, output string) error {
	cubes, err := f.open(ctx, func(config *engine.FilesConfig) error {
		s, err := statement.Plan(config.File, schemas.Asking{Limits: config.Limits, Now: config.Now().UnixMicro()})
		// A tenant's zone can make an aggregate of time one that the cube lacks.
		config.Rows = err == nil && (len(s.Reasons) > 0 || config.File.TenantZone != nil)
		return err
	})
	if err != nil {
		return err
	}
	if isDownload(output) {
		return printDownload(output, func(w io.Writer) (warnings []string, err error) {
			err = cubes.ExportSelect(ctx, statement, func(e *rollup.Export) error {
				warnings = e.Warnings
				return download.Write(w, output, e)
			})
			return warnings, err
		})
	}
	answer, err := cubes.Select(ctx, statement)
	if err != nil {
		return err
	}
	return printAnswer(json.RawMessage(wire.AppendAnswer(nil, answer)), output)
}
