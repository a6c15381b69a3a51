package fleet

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestGroupBounds(t *testing.T) {
	limited := ClusterSpec{MaxWorkers: new(50)}
	for name, c := range map[string]struct {
		group       GroupSpec
		cluster     ClusterSpec
		least, most int
	}{
		"declared":             {GroupSpec{Autoscaling: true, MinReplicas: 1, MaxReplicas: new(3), Replicas: 9}, limited, 1, 3},
		"from the cluster":     {GroupSpec{Autoscaling: true}, limited, 0, 50},
		"with no limit at all": {GroupSpec{Autoscaling: true}, ClusterSpec{}, 0, 10},
		"a large start":        {GroupSpec{Autoscaling: true, Replicas: 12}, ClusterSpec{}, 0, 12},
		"fixed":                {GroupSpec{MinReplicas: 1, MaxReplicas: new(3), Replicas: 9}, limited, 9, 9},
		"being deleted":        {GroupSpec{Identity: Identity{Deleting: true}, Autoscaling: true, MinReplicas: 2}, limited, 0, 0},
	} {
		if least, most := c.group.Minimum(), c.group.Maximum(c.cluster); least != c.least || most != c.most {
			t.Errorf("%s: the bounds are %d to %d, want %d to %d", name, least, most, c.least, c.most)
		}
	}
}

func TestMinimumsAreCheckedAgainstEachLimit(t *testing.T) {
	specs := Specs{
		NodeTypes: map[string]NodeTypeSpec{"t": {HourlyPrice: new(0.1), InstanceTypeInfo: InstanceTypeInfo{Defaults: Shape{Resources: scheduling.Resources{scheduling.GPU: scheduling.Units(2)}}}}},
		Groups:    map[string]GroupSpec{"a": {NodeType: "t", Replicas: 2}, "b": {NodeType: "t", Autoscaling: true, MinReplicas: 1}},
	}
	for want, cluster := range map[string]ClusterSpec{
		"":                                 {MaxWorkers: new(3), MaxHourlyCost: new(0.3), MaxResources: Amounts{scheduling.GPU: 6}},
		"(a: 2, b: 1) add up to 3 workers": {MaxWorkers: new(2)},
		"cost 0.30 an hour":                {MaxHourlyCost: new(0.29)},
		"add up to 6 GPU":                  {MaxResources: Amounts{scheduling.GPU: 5}},
	} {
		specs.Cluster = &cluster
		if err := specs.CheckMinimums(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTemplateLayersDefaultsValuesAndOverrides(t *testing.T) {
	template, err := Machine{
		Resources: Amounts{scheduling.CPU: 4, scheduling.GPU: 1, "accelerator_type:L4": 1},
		Labels:    scheduling.Labels{"a": "declared", "b": "declared"},
		Settings:  Settings{Env: map[string]string{EnvOverrideLabels: `{"b": "override"}`}},
	}.Template(Settings{Env: map[string]string{EnvOverrideResources: `{"GPU": 2}`}}, RayVersion{}, InstanceTypeInfo{Defaults: Shape{
		Resources: scheduling.Resources{scheduling.CPU: scheduling.One, scheduling.Memory: scheduling.Units(9)}, Labels: scheduling.Labels{"a": "default", "c": "default", scheduling.LabelAccelerator: "T4"},
	}})
	if diff := cmp.Diff(Shape{
		Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(4), scheduling.GPU: scheduling.Units(2), scheduling.Memory: scheduling.Units(9), "accelerator_type:L4": scheduling.One},
		Labels:    scheduling.Labels{"a": "declared", "b": "override", "c": "default", scheduling.LabelAccelerator: "L4"},
	}, template.Shape); err != nil || diff != "" {
		t.Fatalf("%v (-want +got):\n%s", err, diff)
	}
}

// VMs are tagged with this hash, so a release that changed it would take them all for outdated.
func TestTheLaunchHashIsStable(t *testing.T) {
	template := Template{InstanceType: "m", Shape: Shape{Resources: scheduling.Resources{scheduling.CPU: scheduling.One}, Labels: scheduling.Labels{"a": "b"}}, Settings: Settings{Env: map[string]string{"X": "y"}}}
	if got := template.Hash(); got != "874063464c4d3e74" {
		t.Errorf("the hash is %s", got)
	}
	if template.InGroup("a").Hash() == template.InGroup("b").Hash() {
		t.Error("two groups have one hash")
	}
}

func TestClusterRefRoundTrips(t *testing.T) {
	ref := ClusterRef{Name: "a-b_c", ID: NewID()}
	if got, err := ParseClusterRef(ref.String()); got != ref {
		t.Fatalf("%s came back as %v (%v)", ref, got, err)
	}
}
