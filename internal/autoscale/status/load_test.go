package status

import (
	"fmt"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestTheLoadPricesTheHeadAndIdleWorkers(t *testing.T) {
	vm := func(id, hash string) cloud.VM {
		return cloud.VM{ID: id, Tags: cloud.Tags{Group: "a", LaunchHash: hash}, Market: fleet.OnDemand}
	}
	one := scheduling.Resources{scheduling.CPU: scheduling.One, scheduling.NodePrefix + "10.0.0.1": scheduling.One}
	c := view.Build(view.Input{
		HeadVM: "head",
		Specs:  fleet.Specs{Cluster: &fleet.ClusterSpec{HeadInstanceTypeInfo: fleet.InstanceTypeInfo{Prices: map[fleet.Market]float64{fleet.OnDemand: 0.25}}}},
		Ledger: fleet.Ledger{Prices: map[string]float64{"priced " + string(fleet.OnDemand): 2}},
		VMs:    []cloud.VM{vm("head", ""), vm("busy", "priced"), vm("idle", "priced"), vm("booting", "unpriced")},
		Ray: raystate.Cluster{
			Nodes: []raystate.Node{
				{VM: "head", Status: raystate.Idle}, {VM: "busy", Total: one}, {VM: "idle", Status: raystate.Idle, Total: one, Available: one},
			},
			Demands: []scheduling.Demand{{Count: 2}}, PlacementGroups: []scheduling.PlacementGroup{{Bundles: []scheduling.Demand{{Count: 3}}}},
		},
	})
	want := &fleet.Load{Pending: 5, Groups: []fleet.GroupLoad{
		{
			Name: "a", Rate: fleet.Rate{Nodes: 3, Idle: 1, Unpriced: 1, HourlyCost: 4, IdleHourlyCost: 2},
			Used: fleet.Amounts{scheduling.CPU: 1}, Total: fleet.Amounts{scheduling.CPU: 2},
		},
		{Name: fleet.HeadGroup, Rate: fleet.Rate{Nodes: 1, HourlyCost: 0.25}},
	}, Shares: fleet.Shares{
		{Kind: fleet.ConsumerHead}: {NodeHours: 1, Spend: 0.25}, {Kind: fleet.ConsumerIdle}: {NodeHours: 1, Spend: 2},
		{Kind: fleet.ConsumerUnattributed}: {NodeHours: 1, Spend: 2}, {Kind: fleet.ConsumerBooting}: {NodeHours: 1, UnpricedHours: 1},
	}}
	if got := load(c, disrupt.Survey{}, nil); !fleet.SameDocument(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			c := &view.Cluster{}
			for i := range count {
				total := scheduling.Resources{scheduling.CPU: scheduling.One, scheduling.Memory: scheduling.One, fmt.Sprint(scheduling.NodePrefix, i): scheduling.One}
				c.Workers = append(c.Workers, &view.Worker{VM: cloud.VM{Tags: cloud.Tags{Group: fmt.Sprint(i % 20)}}, Node: &raystate.Node{Total: total}})
			}
			for b.Loop() {
				load(c, disrupt.Survey{}, nil)
			}
		})
	}
}
