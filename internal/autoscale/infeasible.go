package autoscale

import (
	"fmt"
	"math"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// mostInfeasibleEvents keeps a thousand placement groups that arrive together from pushing all else out of the event log.
const mostInfeasibleEvents = 5

// findInfeasible sets p.unmet: the plan's unmet entries, with those marked that cannot fit under the declared limits.
// It records an event for each when it first appears.
func (d *decider) findInfeasible(p *packing) {
	// A spec that cannot be read may be that of the group that would serve.
	if p.unmet = p.plan.Unmet; len(p.unmet) == 0 || len(d.Specs.Unreadable) > 0 {
		return
	}
	p.unmet = binpack.MarkInfeasible(d.asDeclared(p.problem), p.plan.Unmet)
	d.out.Memory.infeasible = map[string]bool{}
	events := 0
	for i, unmet := range p.unmet {
		if !unmet.Infeasible {
			continue
		}
		// Ray Data asks for more for as long as it is busy, and runs on whatever it gets.
		isData := unmet.Kind == binpack.KindFloor && p.problem.Floors[unmet.Index].Name == dataFloorName
		if isData || d.fitsAnotherPlacement(p, unmet) {
			p.unmet[i] = p.plan.Unmet[i]
			continue
		}
		if unmet.Kind == binpack.KindMinimum {
			continue
		}
		demand := p.describe(unmet.Kind, unmet.Index)
		if !d.Memory.infeasible[demand] && !d.out.Memory.infeasible[demand] && events < mostInfeasibleEvents {
			events++
			d.note(fleet.Event{What: fleet.EventInfeasible, Group: fleet.HeadGroup, Reason: fmt.Sprintf("%s can never fit: %s", demand, unmet.Detail)})
		}
		d.out.Memory.infeasible[demand] = true
	}
}

// asDeclared gives the groups the sizes that the user declared, in place of those that a back-off or a starting size sets for a while.
func (d *decider) asDeclared(problem binpack.Problem) binpack.Problem {
	problem.Groups = slices.Clone(problem.Groups)
	for i := range problem.Groups {
		offered := &problem.Groups[i]
		g := d.groups[offered.Name]
		offered.Min, offered.Max = min(offered.Min, g.Minimum()), g.Maximum(d.cluster)
		if g.Autoscaling && g.MaxReplicas == nil && d.cluster.MaxWorkers != nil {
			// Its maximum only follows max_workers, which is then the one limit to raise.
			offered.Max = math.MaxInt32
		}
	}
	return problem
}

// fitsAnotherPlacement reports whether an entry asks for a zone or market that a group has, but that the packer was not shown.
// That place may only be sold out for now.
func (d *decider) fitsAnotherPlacement(p *packing, unmet binpack.Unmet) bool {
	for _, demand := range p.demandsOf(unmet) {
		for _, selector := range demand.Selectors {
			if !slices.ContainsFunc(selector, namesPlacement) {
				continue
			}
			for _, offered := range p.problem.Groups {
				g := d.groups[offered.Name]
				matches := func(placement fleet.Placement) bool { return selector.Matches(g.labelsAt(placement)) }
				if offered.Resources.Covers(demand.Resources) && !selector.Matches(offered.Labels) && slices.ContainsFunc(g.placements, matches) {
					return true
				}
			}
		}
	}
	return false
}
