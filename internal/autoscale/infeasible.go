package autoscale

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// infeasibleEventDelay leaves an apply time to create the group for work that has just been submitted.
	infeasibleEventDelay = 10 * time.Second
	// mostInfeasibleEvents keeps a thousand placement groups that arrive together from pushing all else out of the event log.
	mostInfeasibleEvents = 5
)

// findInfeasible sets p.unmet: the plan's unmet entries, with those marked that cannot fit under the declared limits.
func (d *decider) findInfeasible(p *packing) {
	// A spec that cannot be read may be that of the group that would serve.
	if p.unmet = p.plan.Unmet; len(p.unmet) == 0 || len(d.Specs.Unreadable) > 0 {
		return
	}
	p.unmet = binpack.MarkInfeasible(d.asDeclared(p.problem), p.plan.Unmet)
	for i, unmet := range p.unmet {
		// Ray Data asks for more for as long as it is busy, and runs on whatever it gets.
		isData := unmet.Kind == binpack.KindCapacityConstraint && p.problem.CapacityConstraints[unmet.Index].Name == dataFloorName
		if unmet.Infeasible && (isData || d.fitsAnotherPlacement(p, unmet)) {
			p.unmet[i] = p.plan.Unmet[i]
		}
	}
	d.announceInfeasible(p)
}

// announceInfeasible records one event for each entry that stays infeasible.
// The memory holds the time at which an entry's event is due, and the zero time after that.
func (d *decider) announceInfeasible(p *packing) {
	d.out.Memory.infeasible = map[string]time.Time{}
	events := 0
	for _, unmet := range p.unmet {
		if !unmet.Infeasible || unmet.Kind == binpack.KindMinimum {
			continue
		}
		demand := p.describe(unmet.Kind, unmet.Index)
		if _, repeated := d.out.Memory.infeasible[demand]; repeated {
			continue
		}
		due, seen := d.Memory.infeasible[demand]
		if !seen {
			due = d.Now.Add(infeasibleEventDelay)
		}
		if !due.IsZero() && !d.Now.Before(due) {
			if due, events = (time.Time{}), events+1; events <= mostInfeasibleEvents {
				d.note(fleet.Event{What: fleet.EventInfeasible, Group: fleet.HeadGroup, Reason: fmt.Sprintf("%s can never fit: %s", demand, unmet.Detail)})
			}
		}
		d.out.Memory.infeasible[demand] = due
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
