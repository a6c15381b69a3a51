package disrupt

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Rebalance launches a replacement for each spot worker that the cloud is likely to reclaim, if it is busy or its group's minimum needs it.
// It takes and returns the workers that have had their replacement. Each gets only one.
// A replacement counts among them, or a pool in which every VM is at risk would be replaced for ever.
func Rebalance(c *view.Cluster, p Pending, atRisk, earlier []string) (_ Pending, handled []string) {
	if len(atRisk)+len(earlier) == 0 {
		return p, nil
	}
	full := map[string]bool{}
	for _, w := range p.Pack.Removals.Staying(c.Workers) {
		g := c.Group(w.Group)
		switch {
		case slices.Contains(earlier, w.ID) || slices.ContainsFunc(p.Disruptions, func(d fleet.Disruption) bool { return isHandledBy(d, w) }):
			handled = append(handled, w.ID)
		case !slices.Contains(atRisk, w.ID) || w.Market != fleet.Spot || !w.InRay() || g == nil || full[g.Name]:
		case p.Disruptions.Of(w) != nil || p.Disruptions.Keep(w) || p.started >= maxStartsPerTick:
		case p.Disruptions.undrained(g.Workers, p.Pack.Removals) >= g.MaxUnavailable:
		case w.Is(raystate.Busy) || surplusOf(g, p.Pack.Removals, p.Disruptions) <= 0:
			var replaced bool
			// The same pool would be at the same risk.
			p.Pack.Backoffs = p.Pack.Backoffs.WithReclaimed(c, p.Pack.Backoffs.Reclaimed, []cloud.VM{w.VM})
			p, replaced = p.replace(c, w, reason{kind: Rebalanced})
			full[g.Name] = !replaced
		}
	}
	return p, handled
}

// isHandledBy reports whether a worker is a rebalance's replacement, or its old node once that replacement has joined.
// Until then the launch can fail, and the old node needs another.
func isHandledBy(d fleet.Disruption, w *view.Worker) bool {
	return d.Kind == Rebalanced && (d.Replacements[w.LaunchToken] > 0 || d.Phase != fleet.PhaseLaunching && slices.Contains(d.Nodes, w.ID))
}

// checkRebalance drains the worker only if that ends no work, or only actors that consolidation may restart and that fit on the other nodes.
// The cloud may never reclaim the VM, and a drain cannot be undone.
func checkRebalance(c *view.Cluster, p Pending, d fleet.Disruption, w *view.Worker) step {
	mayMove := func() bool {
		if w.Is(raystate.Idle) {
			return blockerOf(c, w) == ""
		}
		return c.Group(w.Group).Consolidation != nil && checkConsolidation(c, p, d, []*view.Worker{w}).next == fleet.PhaseDraining
	}
	switch {
	case hasFreshWork(c, d) && mayMove():
		return step{next: fleet.PhaseDraining}
	case isRequested(c, w):
		return step{cancel: "the drain command takes over its removal"}
	case c.Now.Sub(d.Since) > standbyTimeout:
		return step{cancel: "the cloud has not reclaimed it since its rebalance recommendation, and it still has work"}
	default:
		return step{}
	}
}
