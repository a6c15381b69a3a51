package autoscale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

func (d *decider) report(p packing) fleet.Report {
	report := fleet.Report{Problems: slices.Clone(d.Specs.Unreadable), Warnings: d.priceWarnings(), Load: d.load(), MetricsAddress: d.cluster.MetricsAddress}
	waiting := map[string]string{}
	for _, unmet := range p.unmet {
		if unmet.Kind == binpack.KindMinimum {
			waiting[p.problem.Groups[unmet.Index].Name] = unmet.Detail
			continue
		}
		report.Unmet = append(report.Unmet, fleet.Unmet{
			Reason: unmet.Reason, Count: unmet.Count, Demand: p.describe(unmet.Kind, unmet.Index), Detail: unmet.Detail, Infeasible: unmet.Infeasible,
		})
	}
	report.Unmet = limitUnmet(append(report.Unmet, p.stuck...))

	for _, g := range sortedValues(d.groups) {
		if count := p.deferred[g.Name]; count > 0 && waiting[g.Name] == "" {
			waiting[g.Name] = fmt.Sprintf("%d more will be launched when the departing VMs, which count against the limits, are gone", count)
		}
		if g.unusable != "" && !g.Deleting {
			waiting[g.Name] = g.unusable
		}
		waiting[g.Name] = cmp.Or(g.suspended, waiting[g.Name], g.measuring, g.rolling)
		report.Groups = append(report.Groups, fleet.GroupReport{
			Name: g.Name, UID: g.UID, Generation: g.Generation, Launching: g.unlisted, Waiting: waiting[g.Name], Backoff: d.backoffOf(g),
		})
	}
	for _, spec := range sortedValues(d.Specs.Jobs) {
		if spec.Deleting && d.out.Ledger.Jobs[spec.Name].Attempt == nil {
			report.Withdrawn = append(report.Withdrawn, spec.RunID)
		}
	}
	for _, w := range d.workers {
		node := fleet.NodeReport{ID: w.ID, Group: w.Group, IP: w.IP, State: fleet.NodePending}
		if removal, found := d.out.Ledger.Removals[w.ID]; found {
			node.State, node.Reason = fleet.NodeDraining, removal.Reason+awaited(w, removal)
		} else if w.inRay() {
			node.State = fleet.NodeReady
		}
		report.Nodes = append(report.Nodes, node)
	}
	for _, name := range slices.Sorted(maps.Keys(countByGroup(d.staying(d.workers)))) {
		if d.groups[name] == nil {
			report.Problems = append(report.Problems,
				fmt.Sprintf("group %s has no readable spec, so its VMs are kept as they are; apply it again, or destroy the cluster", name))
		}
	}
	return report
}

// awaited says what keeps a departing node.
func awaited(w *worker, removal fleet.Removal) string {
	switch {
	case !w.is(raystate.Draining):
		return ""
	case removal.Deadline.IsZero():
		return "; it waits for its work to end"
	default:
		return "; it waits for its work to end, until " + removal.Deadline.UTC().Format(time.RFC3339)
	}
}

// progressOf picks from a report what `ray status` shows.
func progressOf(report fleet.Report) raystate.Progress {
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
