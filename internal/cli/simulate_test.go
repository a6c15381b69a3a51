package cli

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const simulatedCluster = `{
  "groups": [{"name": "gpu", "resources": {"CPU": 8, "GPU": 1}, "hourly_price": 1.2}],
  "nodes": [{"group": "gpu", "count": 2, "available": {"CPU": 3}}],
  "demands": [{"resources": {"CPU": 3}, "count": 2}, {"resources": {"CPU": 9}}],
  "gangs": [{"strategy": "STRICT_SPREAD", "bundles": [{"resources": {"CPU": 8, "GPU": 1}, "count": 3}]}]
}`

const simulatedDetail = `no matching group has large enough nodes; the closest is group "gpu", with CPU=8 (needs 9)`

func runSimulate(stdin string, args ...string) (string, error) {
	var out strings.Builder
	cmd := New("test")
	cmd.SetArgs(append([]string{"simulate"}, args...))
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.Execute()
	return out.String(), err
}

func TestSimulatePrintsThePlan(t *testing.T) {
	out, err := runSimulate(simulatedCluster, "-")
	if err != nil {
		t.Fatal(err)
	}
	want := `Launch 3, for 3.600 an hour:
  GROUP  NODES  HOURLY COST
  gpu    3      3.600

Placements:
  GROUP  NODES          EACH HOLDS
  gpu    3 new          1 of bundle 0.0
  gpu    2 of nodes[0]  1 of demand 0

Unmet:
  WHAT              COUNT  REASON                  CAN FIT  DETAIL
  demand 1 (CPU=9)  1      insufficient_resources  never    ` + simulatedDetail + "\n\n"
	got, _, _ := strings.Cut(out, "Planned in ")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSimulateShowsThePlanThatAllowsForRay(t *testing.T) {
	const tightFit = `{
  "groups": [{"name": "medium", "resources": {"CPU": 10}, "hourly_price": 1}, {"name": "large", "resources": {"CPU": 20}, "hourly_price": 2.1}],
  "demands": [{"resources": {"CPU": 6}, "count": 2}, {"resources": {"CPU": 4}, "count": 2}]
}`
	out, err := runSimulate(tightFit, "-")
	if !strings.HasPrefix(out, "Launch 2, for 2.000 an hour") || !strings.Contains(out, "instead.\nLaunch 1, for 2.100 an hour") {
		t.Errorf("it printed (%v):\n%s", err, out)
	}
	out, err = runSimulate(tightFit, "--json", "-")
	if !strings.Contains(strings.Join(strings.Fields(out), ""), `"for_ray":[{"group":"large","nodes":1,"hourly_price":2.1}]`) {
		t.Errorf("it printed (%v):\n%s", err, out)
	}
}

func TestSimulatePrintsJSON(t *testing.T) {
	out, err := runSimulate(simulatedCluster, "--json", "-")
	if err != nil || !json.Valid([]byte(out)) {
		t.Fatal(out, err)
	}
	squeezed := func(text string) string { return strings.Join(strings.Fields(text), "") }
	want := `{"launch": {"gpu": 3}, "hourly_cost": 3.6,
		"placements": [{"group": "gpu", "nodes": 3, "demands": {}, "bundles": {"0.0": 1}},
		               {"group": "gpu", "running": 0, "nodes": 2, "demands": {"0": 1}}],
		"unmet": [{"demand": 1, "count": 1, "reason": "insufficient_resources", "detail": ` + strconv.Quote(simulatedDetail) + `, "infeasible": true}],
		"plan_seconds":`
	if !strings.HasPrefix(squeezed(out), squeezed(want)) {
		t.Errorf("got %s", out)
	}
}

func TestSimulateTellsQueuedFromInfeasibleDemand(t *testing.T) {
	out, err := runSimulate(`{
  "groups": [{"name": "cpu", "resources": {"CPU": 2}, "max_replicas": 2}],
  "nodes": [{"group": "cpu", "count": 2}],
  "gangs": [{"strategy": "STRICT_SPREAD", "bundles": [{"resources": {"CPU": 1}, "count": 2}]},
            {"strategy": "STRICT_SPREAD", "bundles": [{"resources": {"CPU": 1}, "count": 3}]}]
}`, "-")
	for _, want := range []string{"gang 0  2      max_replicas  later ", "gang 1  3      max_replicas  never ", `raise max_replicas of group "cpu" from 2 to 3`} {
		if err != nil || !strings.Contains(out, want) {
			t.Errorf("no %q in %s, with the error %v", want, out, err)
		}
	}
}

func TestSimulateNamesTheFileAndPlaceOfAMistake(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.json")
	if err := os.WriteFile(path, []byte(strings.Replace(simulatedCluster, `"count": 2,`, `"count": -2,`, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := runSimulate("", path)
	if want := path + ": line 3, column 39: nodes[0].count: -2 is negative"; err == nil || err.Error() != want || out != "" {
		t.Errorf("got %v and the output %q, want %s", err, out, want)
	}
}

func TestSimulateNamesTheOfferings(t *testing.T) {
	const offerings = `{
  "groups": [{"name": "cpu", "instance_types": [
    {"name": "small", "resources": {"CPU": 2}, "offerings": [{"zone": "a", "market": "spot", "hourly_price": 0.04}]},
    {"name": "large", "resources": {"CPU": 8}, "offerings": [{"zone": "b", "market": "spot", "hourly_price": 0.1}]}]}],
  "demands": [{"resources": {"CPU": 1}, "count": 10}]}`
	out, err := runSimulate(offerings, "-")
	want := `Launch 2, for 0.140 an hour:
  GROUP  OFFERING      NODES  HOURLY COST
  cpu    large b spot  1      0.100
  cpu    small a spot  1      0.040

Placements:
  GROUP  OFFERING      NODES  EACH HOLDS
  cpu    large b spot  1 new  8 of demand 0
  cpu    small a spot  1 new  2 of demand 0
`
	if err != nil || !strings.HasPrefix(out, want) {
		t.Errorf("got %s, %v", out, err)
	}
	out, err = runSimulate(offerings, "--json", "-")
	want = `{"launch":{"cpu":2},"offerings":[{"group":"cpu","instance_type":"large","zone":"b","market":"spot","nodes":1,"hourly_price":0.1},`
	if err != nil || !strings.HasPrefix(strings.Join(strings.Fields(out), ""), want) {
		t.Errorf("got %s, %v", out, err)
	}
}
