package disrupt

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// limitGrace lets an apply that lowers a cluster's limits go on to lower its groups.
// Until it is over, no node that is busy or is part of a minimum is drained for a limit.
const limitGrace = 15 * time.Second

// ShrinkGroups brings each group down to its maximum. A VM that is not listed yet is the first to be removed, once it is.
func ShrinkGroups(c *view.Cluster, removals view.Removals) (commands []Command) {
	for _, g := range c.Groups {
		staying, maximum := removals.Staying(g.Workers), g.Maximum(c.Spec)
		// A maximum that the user did not give only stops launches, so that removing max_workers removes no node.
		if len(staying) <= maximum || g.Autoscaling && !g.Deleting && g.MaxReplicas == nil {
			continue
		}
		why := reason{kind: AboveMaximum, maximum: maximum}
		if g.Deleting {
			why = reason{kind: GroupDeleting}
		}
		for _, w := range inRemovalOrder(staying)[:len(staying)-maximum] {
			commands = append(commands, drain(c.Now, w, g, why))
		}
	}
	return commands
}

// ShrinkCluster brings the workers within the cluster's limits. It takes nodes above their groups' minimums first.
// It takes and returns the time since which the cluster has been above a limit, which is zero while it is not.
func ShrinkCluster(c *view.Cluster, removals view.Removals, earlier time.Time) (commands []Command, aboveSince time.Time) {
	staying := removals.Staying(c.Workers)
	usage := usageBeforePriceRises(c, staying...)
	if exceededLimit(c.Spec, usage, usage) == "" {
		return nil, time.Time{}
	}
	aboveSince = cmp.Or(earlier, c.Now)
	graceOver := c.Now.Sub(aboveSince) >= limitGrace

	sizes, chosen := view.CountByGroup(staying), map[string]bool{}
	staying = inRemovalOrder(staying)
	for _, keepMinimums := range []bool{true, false} {
		for _, w := range staying {
			g := c.Group(w.Group)
			if g == nil || chosen[w.ID] || keepMinimums && sizes[g.Name] <= g.Minimum() {
				continue
			}
			limit := exceededLimit(c.Spec, usage, usageBeforePriceRises(c, w))
			if limit == "" || !graceOver && (!keepMinimums || w.Is(raystate.Busy)) {
				continue
			}
			commands, chosen[w.ID] = append(commands, drain(c.Now, w, g, reason{kind: AboveLimit, limit: limit})), true
			sizes[g.Name]--
			usage.Add(-1, c.LimitedResources(w), c.Costs.PriceBeforeRises(w))
		}
	}
	return commands, aboveSince
}

func usageBeforePriceRises(c *view.Cluster, workers ...*view.Worker) (usage binpack.Usage) {
	for _, w := range workers {
		usage.Add(1, c.LimitedResources(w), c.Costs.PriceBeforeRises(w))
	}
	return usage
}

// exceededLimit names a limit that the total exceeds and that the part contributes to, if there is one.
func exceededLimit(spec fleet.ClusterSpec, total, part binpack.Usage) string {
	if most := spec.MaxWorkers; most != nil && total.Workers > *most {
		return "max_workers"
	}
	if most := spec.MaxHourlyCost; most != nil && total.HourlyCost > *most+fleet.CostTolerance && part.HourlyCost > 0 {
		return "max_hourly_cost"
	}
	for _, name := range slices.Sorted(maps.Keys(spec.MaxResources)) {
		if total.Resources[name] > spec.MaxResources[name] && part.Resources[name] > 0 {
			return "max_resources for " + name
		}
	}
	return ""
}
