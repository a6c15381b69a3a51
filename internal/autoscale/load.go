package autoscale

import (
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// load sums the running VMs by group.
func (d *decider) load() *fleet.Load {
	groups := map[string]*fleet.GroupLoad{}
	add := func(name string, node *raystate.Node, price *float64) {
		if groups[name] == nil {
			groups[name] = &fleet.GroupLoad{Name: name, Used: fleet.Amounts{}, Total: fleet.Amounts{}}
		}
		addToLoad(groups[name], node, price)
	}
	for _, w := range d.workers {
		if !w.Stopped {
			add(w.Group, w.node, d.priceOf(w))
		}
	}
	add(fleet.HeadGroup, d.headNode(), d.headPrice())

	load := fleet.Load{AtDefaultLimit: len(d.Ray.Demands) >= fleet.DefaultMaxShapes || len(d.Ray.PlacementGroups) >= fleet.DefaultMaxPlacementGroups}
	for _, group := range sortedValues(groups) {
		load.Groups = append(load.Groups, *group)
	}
	for _, demand := range d.Ray.Demands {
		load.Pending += demand.Count
	}
	for _, gang := range d.Ray.PlacementGroups {
		for _, bundle := range gang.Bundles {
			load.Pending += bundle.Count
		}
	}
	return &load
}

func addToLoad(group *fleet.GroupLoad, node *raystate.Node, price *float64) {
	rate := fleet.Rate{Nodes: 1, Unpriced: 1}
	if price != nil {
		rate.Unpriced, rate.HourlyCost = 0, *price
	}
	// The head is needed whether or not it runs tasks.
	if node != nil && node.Status == raystate.Idle && group.Name != fleet.HeadGroup {
		rate.Idle, rate.IdleHourlyCost = 1, rate.HourlyCost
	}
	group.Rate = group.Plus(rate)
	if node == nil || node.Status == raystate.Dead {
		return
	}
	for name, total := range node.Total {
		// The object store is left out because its use changes without cease, and each change would be written.
		if name != scheduling.ObjectStoreMemory && !strings.HasPrefix(name, scheduling.NodePrefix) && !strings.HasPrefix(name, scheduling.AcceleratorPrefix) && !scheduling.IsImplicit(name) {
			group.Total[name] += total.Float()
			group.Used[name] += (total - node.Available[name]).Float()
		}
	}
}

func (d *decider) headPrice() *float64 {
	return fleet.NodeTypeSpec{InstanceTypeInfo: d.cluster.HeadInstanceTypeInfo}.Price(d.headMarket())
}

func (d *decider) headMarket() fleet.Market {
	for _, vm := range d.Listing.VMs {
		if vm.ID == d.HeadVM {
			return vm.Market
		}
	}
	return fleet.OnDemand
}
