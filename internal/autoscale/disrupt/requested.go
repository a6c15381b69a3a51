package disrupt

import (
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// DrainRequested removes the workers that the drain command has named. They count against a group's budget, but do not wait for it.
// A worker is replaced first if it is busy or its group's minimum needs it, unless the group cannot launch a node or its launches are failing.
func DrainRequested(c *view.Cluster, p Pending, failing map[string]bool) Pending {
	if len(c.Specs.Drains) == 0 {
		return p
	}
	why := reason{kind: Requested}
	for _, w := range c.Workers {
		g := c.Group(w.Group)
		if !isRequested(c, w) || g == nil {
			continue
		}
		removal, departing := p.Pack.Removals[w.ID]
		if departing && removal.Deadline.IsZero() && !removal.IfIdle {
			// The request puts an end to a drain that would otherwise wait for ever.
			removal.Deadline, removal.Suspended, removal.RestartsActors = c.Now.Add(g.DrainTimeout.Length()), false, true
			removal.Kind, removal.Reason = why.kind, why.String()
			p.Pack.Removals = Record(p.Pack.Removals, []Command{{Worker: w, Removal: removal}})
		}
		if departing || p.Disruptions.Of(w) != nil || p.started >= maxStartsPerTick {
			continue
		}
		replaced := false
		needed := w.Is(raystate.Busy) || w.InRay() && surplusOf(g, p.Pack.Removals, p.Disruptions) <= 0
		if needed && !failing[g.Name] {
			p, replaced = p.replace(c, w, why)
		}
		if !replaced {
			command := drain(c.Now, w, g, why)
			command.Removal.RestartsActors = true
			p = p.Remove(command)
		}
	}
	return p
}

func isRequested(c *view.Cluster, w *view.Worker) bool {
	_, requested := c.Specs.Drains[w.ID]
	return requested
}
