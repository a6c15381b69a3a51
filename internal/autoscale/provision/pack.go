// Package provision decides which VMs to launch, and follows each launch until the cloud lists its VMs. It is pure.
//
// SettleLaunches and Backoffs take in the outcomes of earlier launches. UpdateTargets and Pack decide how many nodes
// each group needs, with the help of package binpack. AddLaunches puts the new launches in the ledger.
package provision

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// PackInput is what the packing depends on, beside the cluster.
type PackInput struct {
	Launches Launches
	Backoffs Backoffs
	Removals view.Removals
	Targets  view.Targets
	// Spare are the VMs that are removed unless the plan needs them.
	Spare map[string]bool
	State PackState
}

// PackState is what one tick's packing hands to the next.
type PackState struct {
	// free is keyed by Ray node. The others are keyed by the description of a demand.
	free       map[string]freeHistory
	unplaced   map[string]unplacedWait
	infeasible map[string]time.Time

	plan   lastResult[binpack.Problem, binpack.Plan]
	marked lastResult[unmetEntries, []binpack.Unmet]
}

// Plan is the result of Pack.
type Plan struct {
	ScaleUps []ScaleUp
	// Unneeded are the spare workers that no demand needs.
	Unneeded []*view.Worker
	// Unmet is the demand that no launch will serve.
	Unmet []fleet.Unmet
	// Blocked is the part of it that replicas may be. It is empty unless the cluster has services.
	Blocked []BlockedDemand
	// Shortfalls are the groups that cannot reach their minimum or their target, by name.
	Shortfalls map[string]Shortfall
	// Deferred counts, by group, the launches that wait until departing VMs no longer count against a limit.
	Deferred map[string]int
	// Measuring are the groups that launch no more until Ray has measured the memory of a first node.
	Measuring map[string]bool
	// Problem is what the packer was given.
	Problem binpack.Problem
	State   PackState
	Events  []fleet.Event
}

// ScaleUp is a number of VMs of one offering to launch for a group.
type ScaleUp struct {
	Group     *view.Group
	Type      *view.InstanceType
	Count     int
	Placement fleet.Placement
	// Reason is shown in the event.
	Reason string
}

// Shortfall says why a group cannot launch up to its minimum or its target.
type Shortfall struct {
	Reason scheduling.Reason
	Detail string
	// Departing counts the group's own VMs that take up room under the limits and are not staying.
	Departing int
}

// Pack decides what to launch for the minimums, the targets and the pending demand, and explains what it leaves unmet.
func Pack(c *view.Cluster, in PackInput) Plan {
	var out Plan
	p := newProblem(c, in)
	p.hideGPUFragments(c.Now, in.State.unplaced)
	p.sizeReplacements(c, in)
	out.State.plan = in.State.plan.of(p.Problem, binpack.PackForRay)
	plan := out.State.plan.result
	plan.Unmet = slices.DeleteFunc(slices.Clone(plan.Unmet), p.isForReplacement)
	out.Problem, out.State.free = p.Problem, p.free

	var stuck []fleet.Unmet
	stuck, out.State.unplaced = findStuck(c.Now, p, plan, in.State.unplaced)
	marked := plan.Unmet
	// A spec that cannot be read may be that of the group that would serve the demand.
	if len(plan.Unmet) > 0 && len(c.Specs.Unreadable) == 0 {
		out.State.marked = in.State.marked.of(unmetEntries{asDeclared(c, p.Problem), plan.Unmet, p.dataRequest}, markInfeasible)
		marked = out.State.marked.result
	}
	out.Events, out.State.infeasible = announceInfeasible(c.Now, p, marked, in.State.infeasible)
	out.Unmet, out.Shortfalls = append(unmetDemand(p, marked), stuck...), shortfalls(p, plan.Unmet, marked)
	if c.Specs.HasServices() {
		out.Blocked = blockedDemand(p, marked)
	}

	// These two only lower the number of launches. The demand that then waits is not unmet, because later launches will serve it.
	plan.Offerings, out.Deferred = awaitDepartures(c, in.Removals, p.Problem, plan.Offerings)
	plan.Offerings, out.Measuring = awaitMeasurements(c, in, p, plan)
	out.ScaleUps = ScaleUpsFor(c, in.Backoffs, plan.Offerings, func(id binpack.OfferingID) string {
		return launchReason(p, plan, c.Group(id.Group), id, in.Targets[id.Group].Kind)
	})
	for i, node := range p.Nodes {
		if node.Spare && plan.Needed[i] == 0 {
			out.Unneeded = append(out.Unneeded, p.workers[i])
		}
	}
	return out
}

func unmetDemand(p *problem, entries []binpack.Unmet) (unmet []fleet.Unmet) {
	for _, entry := range entries {
		if entry.Kind != binpack.KindMinimum {
			unmet = append(unmet, fleet.Unmet{
				Reason: entry.Reason, Count: entry.Count, Demand: p.describe(entry.Kind, entry.Index), Detail: entry.Detail, Infeasible: entry.Infeasible,
			})
		}
	}
	return unmet
}

// shortfalls takes the reason from the plan, because it says what blocks the group now. The marked entry's detail also says which limit to raise.
func shortfalls(p *problem, planned, marked []binpack.Unmet) map[string]Shortfall {
	byGroup := map[string]Shortfall{}
	for i, entry := range planned {
		if entry.Kind == binpack.KindMinimum {
			offered := p.Groups[entry.Index]
			byGroup[offered.Name] = Shortfall{Reason: entry.Reason, Detail: marked[i].Detail, Departing: offered.Departing}
		}
	}
	return byGroup
}

func launchReason(p *problem, plan binpack.Plan, g *view.Group, id binpack.OfferingID, target fleet.TargetKind) string {
	offered := p.group(g.Name)
	switch {
	case offered.Staying >= offered.Min:
		return demandReason(p, plan, id)
	case offered.Min <= g.Minimum():
		return fmt.Sprintf("scaling from %d to the group's minimum of %d", offered.Staying, offered.Min)
	case target == fleet.TargetInitialSize:
		return fmt.Sprintf("scaling to the initial size of %d", offered.Min)
	case target == fleet.TargetReplacement:
		return fmt.Sprintf("replacing outdated or interrupted nodes, to return to a size of %d", offered.Min)
	default:
		return fmt.Sprintf("scaling to a size of %d", offered.Min)
	}
}

// demandReason names the first demand that the plan puts on a new node of an offering.
func demandReason(p *problem, plan binpack.Plan, id binpack.OfferingID) string {
	for _, placement := range plan.Placements {
		switch {
		case placement.Node != binpack.NewNodes || placement.Offering != id:
		case len(placement.Demands) > 0:
			return "pending: " + p.describe(binpack.KindDemand, placement.Demands[0].Demand)
		case len(placement.Bundles) > 0:
			return "pending: " + p.describe(binpack.KindPlacementGroup, placement.Bundles[0].PlacementGroup)
		}
	}
	return "a capacity request, request_resources() or Ray Data asks for more resources"
}

// DropBlockedTargets clears the targets that a limit blocks. Such a target would otherwise launch a replacement for each node that is removed as idle.
// A target stays if it only waits for a back-off or for the group's own departing VMs, or if the group is rolling.
func DropBlockedTargets(targets view.Targets, shortfalls map[string]Shortfall, rolls view.Rolls) view.Targets {
	targets = maps.Clone(targets)
	for name, shortfall := range shortfalls {
		if _, rolling := rolls[name]; shortfall.Reason != scheduling.ReasonBackedOff && shortfall.Departing == 0 && !rolling {
			targets[name] = targets[name].Cleared()
		}
	}
	return targets
}
