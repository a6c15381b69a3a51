package status

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// load sums the running VMs by group.
func load(c *view.Cluster, survey disrupt.Survey, attempts fleet.AttemptShares) *fleet.Load {
	groups := map[string]*fleet.GroupLoad{}
	add := func(name string, node *raystate.Node, price *float64) {
		if groups[name] == nil {
			groups[name] = &fleet.GroupLoad{Name: name, Used: fleet.Amounts{}, Total: fleet.Amounts{}}
		}
		addToLoad(groups[name], node, price)
	}
	for _, w := range c.Workers {
		if !w.Stopped {
			add(w.Group, w.Node, c.Costs.Price(w))
			groups[w.Group].ReclaimableHourlyCost += survey.Reclaimable(w)
		}
	}
	add(fleet.HeadGroup, c.Head.Node, c.Head.Price)
	for _, vm := range c.OtherHeads {
		if !vm.Stopped {
			add(fleet.HeadGroup, nil, c.PriceOfHead(vm))
		}
	}

	load := fleet.Load{AtDefaultLimit: len(c.Ray.Demands) >= fleet.DefaultMaxShapes || len(c.Ray.PlacementGroups) >= fleet.DefaultMaxPlacementGroups}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		load.Groups = append(load.Groups, *groups[name])
	}
	load.Shares, load.Attempts = hourlyShares(c, attempts)
	for _, demand := range c.Ray.Demands {
		load.Pending += demand.Count
	}
	for _, pg := range c.Ray.PlacementGroups {
		for _, bundle := range pg.Bundles {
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
		// The object store is left out because its use changes constantly, and each change would be written.
		if scheduling.IsCapacity(name) {
			group.Total[name] += total.Float()
			group.Used[name] += (total - node.Available[name]).Float()
		}
	}
}
