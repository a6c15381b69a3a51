package disrupt

import (
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// maxStartsPerTick bounds the time of a tick, because each replacement is planned by itself.
const maxStartsPerTick = 20

// Disruptions are the ledger's open disruptions.
type Disruptions []fleet.Disruption

// Of returns the disruption that removes a worker, or nil.
func (ds Disruptions) Of(w *view.Worker) *fleet.Disruption {
	if i := slices.IndexFunc(ds, func(d fleet.Disruption) bool { return slices.Contains(d.Nodes, w.ID) }); i >= 0 {
		return &ds[i]
	}
	return nil
}

// Keep reports whether a worker is the replacement of an open disruption. It is not removed for being idle.
func (ds Disruptions) Keep(w *view.Worker) bool {
	return slices.ContainsFunc(ds, func(d fleet.Disruption) bool { return d.Replacements[w.LaunchToken] > 0 })
}

// undrained counts the staying workers that a disruption is about to drain.
func (ds Disruptions) undrained(workers []*view.Worker, removals view.Removals) (count int) {
	for _, w := range workers {
		if ds.Of(w) != nil && !removals.Has(w) {
			count++
		}
	}
	return count
}

// Pending is what the methods that launch replacements read and add to. Each returns a new value.
type Pending struct {
	Disruptions Disruptions
	// Pack has the launches and the removals so far.
	Pack provision.PackInput
	// Holder and Revision are the ledger's, and make the tokens of new launches unique.
	Holder   string
	Revision int64
	Events   []fleet.Event

	started int
}

// Remove records commands that need no replacement, or no longer wait for one.
func (p Pending) Remove(commands ...Command) Pending {
	p.Pack.Removals, p.Events = Record(p.Pack.Removals, commands), slices.Concat(p.Events, Events(commands))
	return p
}

// start records a disruption together with the launches of its replacements.
func (p Pending) start(c *view.Cluster, nodes []*view.Worker, why reason, ups []provision.ScaleUp) Pending {
	d := fleet.Disruption{Kind: why.kind, Reason: why.String(), Phase: fleet.PhaseChecking, Since: c.Now}
	kind := fleet.EventReplacing
	if why.kind == Consolidated {
		kind = fleet.EventConsolidating
	}
	for _, w := range nodes {
		d.Nodes = append(d.Nodes, w.ID)
		p.Events = append(slices.Clip(p.Events), fleet.Event{Kind: kind, Group: w.Group, Node: w.ID, Reason: d.Reason})
	}
	if len(ups) > 0 {
		ups = slices.Clone(ups)
		for i := range ups {
			ups[i].Reason = "replacing " + strings.Join(d.Nodes, ", ")
		}
		launches, events := provision.AddLaunches(c, p.Pack.Launches, ups, p.Holder+" "+d.Nodes[0], p.Revision)
		d.Phase, d.Replacements = fleet.PhaseLaunching, map[string]int{}
		for _, launch := range launches.Open[len(p.Pack.Launches.Open):] {
			d.Replacements[launch.Token] = launch.Count
		}
		p.Pack.Launches, p.Events = launches, append(p.Events, events...)
	}
	p.Disruptions = append(slices.Clip(p.Disruptions), d)
	p.started++
	return p
}

// replace starts a disruption that replaces a worker within its group. It reports false if the group cannot launch a node now.
func (p Pending) replace(c *view.Cluster, w *view.Worker, why reason) (Pending, bool) {
	ups := provision.NewReplanner(c, p.Pack).Replacement(w)
	if len(ups) == 0 {
		return p, false
	}
	return p.start(c, []*view.Worker{w}, why, ups), true
}
