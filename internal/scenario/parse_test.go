package scenario_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario/generate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func everyKey(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/every-key.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse(t *testing.T, text string) binpack.Problem {
	t.Helper()
	p, err := scenario.Parse(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestParseFillsInDefaults(t *testing.T) {
	got := parse(t, `{
		"groups": [{"name": "w", "resources": {"CPU": 4}, "hourly_price": 0.5, "departing": 1, "priority": -2.0}],
		"nodes": [{"group": "w", "count": 2.0}],
		"demands": [{"resources": {"CPU": 0.25}, "selector": {"zone": "!a"}, "prefer": {"zone": "b"}}],
		"gangs": [{"bundles": [{"count": 1e1}]}]}`)
	capacity, labels := scheduling.Resources{scheduling.CPU: scheduling.Units(4)}, scheduling.Labels{scheduling.LabelGroup: "w"}
	notA, inB := scheduling.NewConstraint("zone", true, "a"), scheduling.NewConstraint("zone", false, "b")
	want := binpack.Problem{
		Groups:          []binpack.Group{{Name: "w", Resources: capacity, Labels: labels, HourlyPrice: new(0.5), Max: scenario.MaxCount, Priority: -2, Staying: 2, Departing: 1}},
		Nodes:           []binpack.Node{{Group: "w", Count: 2, Total: capacity, Labels: labels}},
		Demands:         []scheduling.Demand{{Resources: scheduling.Resources{scheduling.CPU: scheduling.One / 4}, Selectors: []scheduling.Selector{{notA, inB}, {notA}}, Count: 1}},
		PlacementGroups: []scheduling.PlacementGroup{{Strategy: scheduling.Pack, Bundles: []scheduling.Demand{{Count: 10}}}},
		InUse:           binpack.Usage{Workers: 3, Resources: map[string]float64{scheduling.CPU: 12}, HourlyCost: 1.5},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestParseReadsFilesSavedOnWindows(t *testing.T) {
	text := everyKey(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for name, saved := range map[string]string{"BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": utf16} {
		if diff := cmp.Diff(parse(t, text), parse(t, saved)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestParseSaysWhatIsWrongAndWhere(t *testing.T) {
	// Each text follows a first line that opens the file and declares the group "w".
	const opening = "\ufeff" + `{"groups": [{"name": "w", "resources": {"CPU": 4}}],` + "\r\n"
	for text, want := range map[string]string{
		`"demand": []}`:                               `line 2, column 1: demand: unknown key; the keys here are groups, nodes, demands,`,
		`"demands": [{"Count": 1}]}`:                  `line 2, column 14: demands[0].Count: unknown key; the keys here are resources, count,`,
		`"demands": [{"resources": {"é": -1}}]}`:      `line 2, column 33: demands[0].resources.é: -1 is negative`,
		`"demands": [{"resources": {"CPU": "2"}}]}`:   `line 2, column 35: demands[0].resources.CPU: expected a number, found a string`,
		`"demands": [{"resources": {"CPU": 1e-5}}]}`:  `line 2, column 35: demands[0].resources.CPU: 1e-5 is below 0.0001`,
		`"demands": [{"resources": {"CPU": 1e999}}]}`: `line 2, column 35: demands[0].resources.CPU: 1e999 is above the limit`,
		`"demands": [{"count": 1.5}]}`:                `line 2, column 23: demands[0].count: 1.5 is not a whole number`,
		`"demands": [{"count": 3000000000}]}`:         `line 2, column 23: demands[0].count: 3000000000 is above the limit of 2147483647`,
		`"demands": [{"selector": {"a": "in(b"}}]}`:   `line 2, column 27: demands[0].selector.a: "in(b" is not a selector`,
		`"demands": [{"selector": {"a": 1}}]}`:        `line 2, column 32: demands[0].selector.a: expected a string`,
		`"demands": [null]}`:                          `line 2, column 13: demands[0]: expected an object, found null`,
		`"demands": {}}`:                              `line 2, column 12: demands: expected a list, found an object`,
		`"max_hourly_cost": -0.5}`:                    `line 2, column 20: max_hourly_cost: -0.5 is negative`,
		`"nodes": [{"group": "w"}, {"group": "x"}]}`:  `line 2, column 28: nodes[1].group: no group is named "x"`,
		`"nodes": [{}]}`:                              `line 2, column 11: nodes[0].group: no group is named ""`,
		`"gangs": [{"strategy": "pack"}]}`:            `line 2, column 12: gangs[0].strategy: "pack" is not a strategy`,
		`"groups": []}`:                               `line 2, column 1: groups: this key is given twice`,
		`"nodes": [],}`:                               `line 2, column 12: not valid JSON`,
		`"nodes": []} {}`:                             `line 2, column 14: not valid JSON`,
		`"nodes": [`:                                  `line 2, column 11: the file ends before its JSON does`,

		`"nodes": [{"group": "w", "available": {"CPU": 5}}]}`: `line 2, column 40: nodes[0].available.CPU: 5 is more than the node's total of 4`,
	} {
		wantError(t, opening+text, want)
	}
	for text, want := range map[string]string{
		``:   `line 1, column 1: the file is empty`,
		`{}`: `line 1, column 1: "groups" is required`,
		`[]`: `line 1, column 1: expected an object, found a list`,

		`{"groups": [{}]}`:                                                  `line 1, column 13: groups[0].name: a group needs a name`,
		`{"groups": [{"name": "w"}, {"name": "w"}]}`:                        `line 1, column 29: groups[1].name: an earlier group is also named "w"`,
		`{"groups": [{"name": "w", "priority": 0.5}]}`:                      `line 1, column 39: groups[0].priority: 0.5 is not a whole number`,
		`{"groups": [{"name": "w", "hourly_price": 1e20}]}`:                 `line 1, column 27: groups[0].hourly_price: 1e+20 is above the limit`,
		`{"groups": [{"name": "w", "staying": 2e9, "departing": 2e9}]}`:     `line 1, column 13: groups[0]: the groups can have at most 2147483647 machines`,
		`{"groups": [{"name": "w", "labels": {"zone": "a b"}}]}`:            `line 1, column 38: groups[0].labels.zone: label value "a b"`,
		`{"groups": [{"name": "w", "min_replicas": 2, "max_replicas": 1}]}`: `line 1, column 27: groups[0].min_replicas: 2 is above max_replicas, 1`,
	} {
		wantError(t, text, want)
	}
}

func TestParseSaysWhatIsWrongWithAnOffering(t *testing.T) {
	// Each text follows a first line that opens the instance types of the group "w".
	const opening = `{"groups": [{"name": "w", "instance_types": [` + "\n"
	const one = `{"name": "t", "offerings": [{"zone": "a"}]}`
	for text, want := range map[string]string{
		`{"name": "t"}]}]}`:                                `line 2, column 1: groups[0].instance_types[0]: an instance type needs at least one entry in "offerings"`,
		one + `, ` + one + `]}]}`:                          `line 2, column 47: groups[0].instance_types[1].name: an earlier instance type`,
		`{"offerings": [{}]}, ` + one + `]}]}`:             `line 2, column 1: groups[0].instance_types[0].name: an instance type needs a name`,
		`{"offerings": [{"market": "on_demand"}]}]}]}`:     `line 2, column 17: groups[0].instance_types[0].offerings[0].market: "on_demand" is not a market`,
		`{"offerings": [{}, {}]}]}]}`:                      `line 2, column 20: groups[0].instance_types[0].offerings[1]: an earlier offering`,
		`{"offerings": [{"hourly_price": -1}]}]}]}`:        `line 2, column 33: groups[0].instance_types[0].offerings[0].hourly_price: -1 is negative`,
		one + `]}],` + "\n" + `"nodes": [{"group": "w"}]}`: `line 3, column 11: nodes[0]: a node of a group with instance types needs "total"`,
		one + `]}],` + "\n" + `"nodes": [{"group": "w", "instance_type": "t", "zone": "b"}]}`: `line 3, column 11: nodes[0]: group "w" has no offering`,
	} {
		wantError(t, opening+text, want)
	}
}

func TestASnapshotKeepsTheKeysOfAGroupWithOneInstanceType(t *testing.T) {
	p := parse(t, `{"groups": [{"name": "w", "instance_types": [
		{"name": "t", "resources": {"CPU": 4}, "labels": {"disk": "ssd"}, "offerings": [{"zone": "a", "hourly_price": 1}, {"zone": "b", "hourly_price": 2}]}]}]}`)
	got := scenario.FromProblem(p).Groups[0]
	if got.Resources[scheduling.CPU] != scheduling.Units(4) || got.Labels["disk"] != "ssd" || got.HourlyPrice == nil || *got.HourlyPrice != 1 {
		t.Errorf("the group is %+v", got)
	}
	if diff := cmp.Diff(p.Groups[0].InstanceTypes[0].Offerings, snapshot(t, p).Groups[0].InstanceTypes[0].Offerings); diff != "" {
		t.Error(diff)
	}
}

func wantError(t *testing.T, text, want string) {
	t.Helper()
	_, err := scenario.Parse(strings.NewReader(text))
	if _, positioned := errors.AsType[*scenario.Error](err); !positioned || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("%.200s\n got: %v\nwant: %s", text, err, want)
	}
}

func TestParseStopsAtItsLimits(t *testing.T) {
	// What follows the entry that is one too many is never read.
	wantError(t, `{"demands": [`+strings.Repeat("\n{},", scenario.MaxShapes+1)+"nonsense",
		"line 20002, column 1: demands[20000]: a scenario can have at most 20000 entries of demands and bundles")
	if _, err := scenario.Parse(bytes.NewReader(make([]byte, scenario.MaxBytes+1))); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("a file that is too large gives %v", err)
	}
}

func snapshot(t *testing.T, p binpack.Problem) binpack.Problem {
	t.Helper()
	text, err := json.Marshal(scenario.FromProblem(p))
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, string(text))
}

func TestSnapshotsReadBack(t *testing.T) {
	p := parse(t, everyKey(t))
	if diff := cmp.Diff(p, snapshot(t, p), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	for _, p := range []binpack.Problem{{}, generate.Busy(1, 100, 10), generate.Flexible(1, 30, 20)} {
		if diff := cmp.Diff(binpack.Pack(p), binpack.Pack(snapshot(t, p))); diff != "" {
			t.Errorf("the snapshot gives another plan:\n%s", diff)
		}
	}
}
