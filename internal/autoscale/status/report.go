// Package status describes the cluster and a tick's decisions, to the user and to Ray. It is pure, and decides nothing itself.
package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// maxNodesInDetail bounds the report. Further nodes show only how many holders they have of each kind.
const maxNodesInDetail = 200

// Input is what the other phases of the tick have decided.
type Input struct {
	Plan        provision.Plan
	Unlisted    view.Unlisted
	Backoffs    provision.Backoffs
	Removals    view.Removals
	Rolls       view.Rolls
	Disruptions disrupt.Disruptions
	Survey      disrupt.Survey
	Head        disrupt.HeadStop
	Jobs        map[string]fleet.JobRecord
	RunSeries   map[string]fleet.RunSeries
	// PriceFailure is the error of the last price lookup, if it failed.
	PriceFailure string
}

// Report lacks what the loop adds: who wrote it and when, and the failures of its own calls.
func Report(c *view.Cluster, in Input) fleet.Report {
	report := fleet.Report{
		HeadListed: c.Head.Listed, HeadWaitsFor: in.Head.WaitsFor.String(), HeadJobsListed: in.Head.JobsListed, HeadHeldBy: in.Head.HeldBy,
		Problems: problems(c, in.Removals), Warnings: append(priceWarnings(c, in.Removals, in.PriceFailure), skippedTypeWarnings(c, in.Plan.Unmet)...),
		Nodes: nodes(c, in), Unmet: limitUnmet(in.Plan.Unmet), Load: load(c, in.Survey, presentAttempts(in.Jobs, in.RunSeries)),
		Jobs: jobReports(c.Specs.Jobs, in.RunSeries), MetricsAddress: c.Spec.MetricsAddress,
	}
	for _, g := range c.Groups {
		waiting := waitingOf(g, in)
		report.Groups = append(report.Groups, fleet.GroupReport{
			Name: g.Name, UID: g.UID, Generation: g.Generation, Launching: in.Unlisted[g.Name],
			Waiting: waiting.String(), WaitingKind: waiting.kind, Backoff: in.Backoffs.Of(c.Now, g),
		})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Specs.Jobs)) {
		if spec := c.Specs.Jobs[name]; spec.Deleting && in.Jobs[name].Attempt == nil {
			report.Withdrawn = append(report.Withdrawn, spec.RunID)
		}
	}
	return report
}

func problems(c *view.Cluster, removals view.Removals) []string {
	problems := slices.Clone(c.Specs.Unreadable)
	for _, name := range slices.Sorted(maps.Keys(view.CountByGroup(removals.Staying(c.Workers)))) {
		if c.Group(name) == nil {
			problems = append(problems, fmt.Sprintf("the spec of group %s is missing or unreadable, so the autoscaler leaves its VMs running; apply the group again, or destroy the cluster", name))
		}
	}
	return problems
}

func nodes(c *view.Cluster, in Input) (nodes []fleet.NodeReport) {
	for _, w := range c.Workers {
		node := fleet.NodeReport{ID: w.ID, Group: w.Group, IP: w.IP, InstanceType: w.InstanceType, State: fleet.NodePending, HeldBy: c.HoldersOf(w)}
		if removal, departing := in.Removals[w.ID]; departing {
			node.State, node.Reason = fleet.NodeDraining, removal.Reason+drainProgress(w, removal)
		} else if w.InRay() {
			node.State, node.Stays = fleet.NodeReady, in.Survey.Stays(w)
			if d := in.Disruptions.Of(w); d != nil {
				node.Reason = d.Reason + disruptionProgress(*d)
			}
		} else if w.Rejoining {
			node.Reason = "it is joining Ray again, because the head has restarted Ray"
		}
		nodes = append(nodes, node)
	}
	// Draining nodes are the first to keep their details, because the user is waiting for those.
	detailed := 0
	for _, draining := range []bool{true, false} {
		for i := range nodes {
			if node := &nodes[i]; len(node.HeldBy) > 0 && (node.State == fleet.NodeDraining) == draining {
				if detailed++; detailed > maxNodesInDetail {
					node.HeldBy = node.HeldBy.Abridged(0)
				}
			}
		}
	}
	return nodes
}

// disruptionProgress says why a disruption's node is not draining yet.
func disruptionProgress(d fleet.Disruption) string {
	if d.Phase == fleet.PhaseLaunching {
		return "; waiting for its replacement to join Ray"
	}
	return "; waiting until its work can be moved"
}

// drainProgress says why a departing node has not been terminated yet.
func drainProgress(w *view.Worker, removal fleet.Removal) string {
	switch {
	case !w.Is(raystate.Draining):
		return ""
	case removal.Deadline.IsZero():
		return "; waiting for its work to end"
	default:
		return "; waiting for its work to end, at most until " + removal.Deadline.UTC().Format(time.RFC3339)
	}
}

// Progress picks from a report what `ray status` shows.
func Progress(report fleet.Report) raystate.Progress {
	var progress raystate.Progress
	for _, group := range report.Groups {
		if group.Launching > 0 {
			progress.Launching = append(progress.Launching, raystate.Launch{Group: group.Name, Count: group.Launching})
		}
		if failure := group.Backoff; failure != nil {
			progress.Failed = append(progress.Failed, raystate.Failure{Group: group.Name, Cause: failure.Cause, At: failure.FailedAt})
		}
	}
	for _, node := range report.Nodes {
		if node.State == fleet.NodePending {
			progress.Booting = append(progress.Booting, node)
		}
	}
	return progress
}

// SameButForSizes compares two reports of a node. The size of its objects changes constantly, and is not worth a write.
func SameButForSizes(a, b fleet.NodeReport) bool {
	sameHolder := func(a, b fleet.Holder) bool {
		a.Bytes = b.Bytes
		return a == b
	}
	return a.ID == b.ID && a.Group == b.Group && a.State == b.State && a.IP == b.IP && a.Reason == b.Reason && a.Stays == b.Stays &&
		slices.EqualFunc(a.HeldBy, b.HeldBy, sameHolder)
}
