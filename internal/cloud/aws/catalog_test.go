package aws_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestCatalog(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	for want, requirements := range map[*[]string]fleet.Requirements{
		{"m6i.2xlarge", "m6i.xlarge"}:  {Families: []string{"m6i"}, CPUs: &fleet.Range{Min: new(4.0)}, MemoryGB: &fleet.Range{Max: new(32.0)}},
		{"m6i.32xlarge"}:               {Families: []string{"m6i"}, CPUs: &fleet.Range{Min: new(128.0)}},
		{"m7g.medium"}:                 {Families: []string{"m7*"}, Exclude: []string{"m7gd", "*large"}, Architecture: "arm64"},
		{"g5.12xlarge", "g5.24xlarge"}: {Accelerators: []string{"a10g"}, GPUs: &fleet.Range{Min: new(2.0), Max: new(4.0)}},
		{"t3.2xlarge"}:                 {Families: []string{"t3"}, CPUs: &fleet.Range{Min: new(8.0)}},
		{}:                             {Families: []string{"g4ad", "mac*"}},
	} {
		if got := cloudtest.Matching(t, a.vms, requirements).Names(); !slices.Equal(got, *want) {
			t.Errorf("%+v matches %v, want %v", requirements, got, *want)
		}
	}

	before := a.Calls()
	all, err := a.vms.Catalog(t.Context(), fleet.Machine{Requirements: &fleet.Requirements{}})
	check(t, err)
	if calls := a.Calls() - before; len(all) < 500 || calls > 2 || slices.Contains(all.Names(), "t3.large") {
		t.Errorf("%d types match no requirements, and took %d more calls", len(all), calls)
	}
	if all["m6i.large"].DefaultImage != awstest.UbuntuImage || all["g5.xlarge"].DefaultImage != awstest.GPUImage {
		t.Errorf("the types are %+v and %+v", all["m6i.large"], all["g5.xlarge"])
	}
	check(t, fleet.NodeTypeSpec{Identity: fleet.Identity{Name: "all"}, Matches: all}.Check())
	stored, err := json.Marshal(all)
	check(t, err)
	if t.Logf("%d types take %d bytes", len(all), len(stored)); len(stored) > 100*len(all) {
		t.Error("that is more than 100 bytes for each")
	}

	_, err = a.vms.Catalog(t.Context(), fleet.Machine{Requirements: &fleet.Requirements{}, Settings: fleet.Settings{Image: awstest.UbuntuArmImage}})
	wantRefusal(t, err, cloud.BadRequest, "is for arm64")
}
