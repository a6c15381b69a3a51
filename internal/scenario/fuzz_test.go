package scenario_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario"
)

// FuzzParse checks that a refusal points into the text, and that whatever is accepted
// can be planned within its limits, and converted back to a scenario without changing the plan.
func FuzzParse(f *testing.F) {
	f.Add(everyKey(f))
	for _, text := range []string{
		`{"groups": [{"name": "w", "resources": {"GPU": 2}}], "demands": [{"resources": {"GPU": 0.3}, "count": 2e9}]}`,
		`{"groups": [{"name": "w", "hourly_price": 0}], "gangs": [{"strategy": "STRICT_SPREAD", "bundles": [{"count": 9}]}]}`,
		`{"groups": [{"name": "w", "resources": {"a": 1e14}, "hourly_price": 1e14, "min_replicas": 2e9}], "max_hourly_cost": 1e-9}`,
		`{"groups": [{"name": "w", "resources": {"a": 1e14}, "hourly_price": 1e14, "staying": 1e9, "departing": 1e9}]}`,
		`{"groups": [{"name": "w", "max_replicas": 3}], "nodes": [{"group": "w", "count": 2e9}, {"group": "w", "count": 2e9}]}`,
		`{"groups": [{"name": "it's \"$(é)\"\n", "resources": {"CPU": 1}}], "floors": [{"demands": [{"resources": {"CPU": 1}}]}]}`,
		`{"groups": [{"name": "w", "min_replicas": 4}], "max_workers": 2, "demands": [{"fallbacks": [{}, {"a": ["!", "b"]}]}]}`,
		"\ufeff{\r\n\"groups\": [{\"name\": null}]}",
		"\xff\xfe{\x00}\x00",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := scenario.Parse(strings.NewReader(text))
		if err != nil {
			checkPosition(t, text, err)
			return
		}
		plan := binpack.Pack(p)
		if _, err := json.Marshal(plan.HourlyCost); err != nil {
			t.Fatalf("the plan cannot be printed: %v", err)
		}
		workers := p.InUse.Workers
		for _, group := range p.Groups {
			count := plan.Launch[group.Name]
			workers += count
			beyond := group.Blocked != "" || group.Staying+group.Departing+count > group.Max || p.Limits.MaxWorkers != nil && workers > *p.Limits.MaxWorkers
			if count < 0 || count > 0 && beyond {
				t.Fatalf("the plan launches %d of %+v, which makes %d workers", count, group, workers)
			}
		}
		if diff := cmp.Diff(plan, binpack.Pack(snapshot(t, p))); diff != "" {
			t.Errorf("the snapshot gives another plan:\n%s", diff)
		}
	})
}

func checkPosition(t *testing.T, text string, err error) {
	parseErr, positioned := errors.AsType[*scenario.Error](err)
	if !positioned || parseErr.Line < 1 || parseErr.Column < 1 || parseErr.Message == "" {
		t.Fatalf("%q is refused with %v", text, err)
	}
	// The lines of UTF-16 are not those of its bytes.
	if lines := strings.Split(text, "\n"); utf8.ValidString(text) && (parseErr.Line > len(lines) || parseErr.Column > utf8.RuneCountInString(lines[parseErr.Line-1])+1) {
		t.Fatalf("%q has no such place: %v", text, err)
	}
}
