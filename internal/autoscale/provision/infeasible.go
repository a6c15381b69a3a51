package provision

import (
	"math"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// infeasibleEventDelay leaves an apply time to create the group for work that has just been submitted.
	infeasibleEventDelay = 10 * time.Second
	// mostInfeasibleEvents keeps a thousand placement groups that arrive together from pushing all else out of the event log.
	mostInfeasibleEvents = 5
)

// unmetEntries are what a plan leaves unmet, with the problem under its declared limits.
type unmetEntries struct {
	declared binpack.Problem
	unmet    []binpack.Unmet
	// dataRequest is the index of Ray Data's capacity constraint.
	dataRequest int
}

// markInfeasible returns the entries in the same order, with those marked that cannot fit under the declared limits.
func markInfeasible(in unmetEntries) []binpack.Unmet {
	marked := binpack.MarkInfeasible(in.declared, in.unmet)
	for i, entry := range marked {
		// Ray Data asks for more for as long as it is busy, and runs on whatever it gets.
		isData := entry.Kind == binpack.KindCapacityConstraint && entry.Index == in.dataRequest
		if entry.Infeasible && isData {
			marked[i] = in.unmet[i]
		}
	}
	return marked
}

// announceInfeasible returns one event for each demand that stays infeasible.
// The maps hold the time at which a demand's event is due, and the zero time after that.
func announceInfeasible(now time.Time, p *problem, marked []binpack.Unmet, dueBefore map[string]time.Time) (events []fleet.Event, dueAt map[string]time.Time) {
	dueAt = map[string]time.Time{}
	for _, entry := range marked {
		if !entry.Infeasible || entry.Kind == binpack.KindMinimum {
			continue
		}
		demand := p.describe(entry.Kind, entry.Index)
		if _, repeated := dueAt[demand]; repeated {
			continue
		}
		due, seen := dueBefore[demand]
		if !seen {
			due = now.Add(infeasibleEventDelay)
		}
		if !due.IsZero() && !now.Before(due) {
			if due = (time.Time{}); len(events) < mostInfeasibleEvents {
				events = append(events, fleet.Event{Kind: fleet.EventInfeasible, Group: fleet.HeadGroup, Reason: demand + " can never fit: " + entry.Detail})
			}
		}
		dueAt[demand] = due
	}
	return events, dueAt
}

// asDeclared gives the groups the sizes that the user declared, in place of those that a back-off or a target sets for a while.
func asDeclared(c *view.Cluster, declared binpack.Problem) binpack.Problem {
	declared.Groups = slices.Clone(declared.Groups)
	for i := range declared.Groups {
		offered := &declared.Groups[i]
		g := c.Group(offered.Name)
		offered.Min, offered.Max = min(offered.Min, g.Minimum()), g.Maximum(c.Spec)
		if g.Autoscaling && g.MaxReplicas == nil && c.Spec.MaxWorkers != nil {
			// The group's maximum only follows max_workers, which is then the one limit to raise.
			offered.Max = math.MaxInt32
		}
	}
	return declared
}
