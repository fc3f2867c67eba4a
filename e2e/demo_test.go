package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"livecube/internal/testenv"
	"livecube/schemas/api"
)

func TestDemo(t *testing.T) {
	sh := newShell(t)
	temporary := t.TempDir()
	// By the real clock, it might be just after midnight in some shop, with nothing yet to show for today.
	s := sh.with("TMPDIR="+temporary).launch("demo", "--clock", "2026-03-11T12:00:00Z")
	s.await(`Ctrl-C`)

	if days := s.query(api.Query{Cube: "sales", Grain: "day"}).Rows; len(days) < 35 {
		t.Errorf("%d days of history", len(days))
	}
	for _, region := range s.query(api.Query{Cube: "sales", By: []string{"region", "head_office"}}).Rows {
		if string(region["region"]) == "null" || string(region["refunds"]) == "0.00" {
			t.Errorf("no region or no refunds in %s", region)
		}
	}
	shanghai := s.query(api.Query{Cube: "traffic", Filter: map[string][]any{"shop": {"1"}}})
	if _, offset := shanghai.Now.Zone(); offset != 8*3600 {
		t.Errorf("in shop 1 it is %v", shanghai.Now)
	}
	history := must(s.client.Status(t.Context()))(t).Streams["orders"].Read
	live := s.awaitStatus("getting live orders", func(status api.Status) bool { return status.Streams["orders"].Read > history })
	if rejected := live.Streams["orders"].Rejected + live.Streams["visits"].Rejected; rejected > 0 {
		t.Errorf("%d rejects", rejected)
	}

	suggestions := regexp.MustCompile(`(?m)^  ([^#\s].*)$`).FindAllStringSubmatch(s.stdout.String(), -1)
	if len(suggestions) < 5 {
		t.Errorf("few suggestions: %v", s.process)
	}
	for _, suggestion := range suggestions {
		t.Run("suggestion", func(t *testing.T) {
			testenv.Program(t, strings.Fields(suggestion[1])[0])
			cmd := exec.CommandContext(t.Context(), testenv.Program(t, "sh"), "-c", suggestion[1])
			cmd.Dir, cmd.Env = sh.dir, sh.env
			output, err := cmd.Output()
			if err != nil || strings.Count(string(output), "\n") < 3 && !strings.Contains(string(output), `"rows":[{`) {
				t.Errorf("%s: %v\n%s", suggestion[1], err, output)
			}
		})
	}

	s.signal(os.Interrupt).expect(0)
	for _, dir := range []string{temporary, sh.dir} {
		if left := must(os.ReadDir(dir))(t); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}
