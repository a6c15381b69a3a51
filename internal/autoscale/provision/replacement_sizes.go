package provision

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const replacementConstraint = "the replacement of draining nodes"

// sizeReplacements makes a group with several instance types replace a busy node, as after a spot notice, with one that can hold its work.
// A target is only a number of nodes, and the packer would reach it with the smallest type.
// So while the group is below its target, a capacity constraint asks for its present nodes and for that work.
func (p *problem) sizeReplacements(c *view.Cluster, in PackInput) {
	for _, offered := range p.Groups {
		g, missing := c.Group(offered.Name), offered.Min-offered.Staying
		if !g.IsFlexible() || missing <= 0 || in.Targets[g.Name].Kind != fleet.TargetReplacement {
			continue
		}
		leaving := slices.DeleteFunc(slices.Clone(g.Workers), func(w *view.Worker) bool {
			return !in.Removals.Has(w) || !w.InRay() || w.Utilization() == 0
		})
		if len(leaving) == 0 {
			continue
		}
		// The earlier ones have their replacements already.
		slices.SortStableFunc(leaving, func(a, b *view.Worker) int { return in.Removals[b.ID].At.Compare(in.Removals[a.ID].At) })
		inGroup := []scheduling.Selector{{scheduling.NewConstraint(scheduling.LabelGroup, false, g.Name)}}
		var demands []scheduling.Demand
		for _, w := range leaving[:min(missing, len(leaving))] {
			demands = append(demands, scheduling.Demand{Resources: inUse(w), Selectors: inGroup, Count: 1})
		}
		for _, node := range p.Nodes {
			if node.Group == g.Name {
				demands = append(demands, scheduling.Demand{Resources: sizeOf(node.Total).resources(), Selectors: inGroup, Count: node.Count})
			}
		}
		p.CapacityConstraints = append(p.CapacityConstraints, binpack.CapacityConstraint{Name: replacementConstraint, Demands: scheduling.MergeDemands(demands)})
	}
}

// inUse returns the CPUs, GPUs and memory that a worker's work holds.
func inUse(w *view.Worker) scheduling.Resources {
	used := scheduling.Resources{}
	for _, name := range []string{scheduling.CPU, scheduling.GPU, scheduling.Memory} {
		if amount := w.Node.Total[name] - max(0, w.Node.Available[name]); amount > 0 {
			used[name] = amount
		}
	}
	return used
}

// isForReplacement reports whether an unmet entry comes from sizeReplacements. The user has not asked for it, so it is not reported.
func (p *problem) isForReplacement(u binpack.Unmet) bool {
	return u.Kind == binpack.KindCapacityConstraint && p.CapacityConstraints[u.Index].Name == replacementConstraint
}
