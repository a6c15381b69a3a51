package disrupt

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// After a change, the next search waits for searchPause, and perNodePause more for each worker.
	searchPause  = 5 * time.Second
	perNodePause = 30 * time.Millisecond
	// searchLife is the longest that a search stands. Prices, back-offs and free room change without starting a new one.
	searchLife = 5 * time.Minute
)

// Survey is what one tick hands to the next about consolidation. It is not stored, so a restart begins every wait again.
type Survey struct {
	// nodes are the ready workers, by VM.
	nodes map[string]surveyed
	// verdicts are those of the last search, by VM.
	verdicts   map[string]verdict
	searchedAt time.Time
	searches   int
	// changed says that something that the last search depended on has changed.
	changed bool
	// turnsLeft is how many more searches it takes to try every promising set. They follow as soon as after a change.
	turnsLeft int
	// workers includes those that are being terminated, because each counts against the limits until it is gone.
	workers, disruptions int
	// WakeAt is when the survey could come out differently although nothing else has changed. Zero is never.
	WakeAt time.Time
}

type surveyed struct {
	// blocker is empty for a candidate: a worker that could be removed if that saved money.
	blocker fleet.StayReason
	actors  []raystate.Actor
	// since is when the blocker or the actors last changed.
	since time.Time
	// stable says that the group has consolidation, and that its after has passed.
	stable bool
}

type verdict struct {
	reason fleet.StayReason
	// reclaimable is the worker's share of the best saving, an hour.
	reclaimable float64
}

// Stays says why consolidation does not remove a worker. It is empty unless the worker is ready.
func (s Survey) Stays(w *view.Worker) fleet.StayReason {
	node, ready := s.nodes[w.ID]
	switch verdict, searched := s.verdicts[w.ID]; {
	case !ready || node.blocker != "":
		return node.blocker
	case !searched:
		return fleet.StaysForUnknownWork
	default:
		return verdict.reason
	}
}

// Reclaimable is what consolidation would save of a worker's hourly price.
func (s Survey) Reclaimable(w *view.Worker) float64 {
	if node, ready := s.nodes[w.ID]; !ready || node.blocker != "" {
		return 0
	}
	return s.verdicts[w.ID].reclaimable
}

// observe returns the survey with this tick's workers, and the candidates among them.
func (s Survey) observe(c *view.Cluster, p Pending, idle IdleWorkers, expiring []*view.Worker) (_ Survey, candidates []*view.Worker) {
	earlier, expires := s.nodes, make(map[*view.Worker]bool, len(expiring))
	for _, w := range expiring {
		expires[w] = true
	}
	s.nodes, s.WakeAt = make(map[string]surveyed, len(c.Workers)), time.Time{}
	for _, g := range c.Groups {
		s.changed = s.changed || g.Edited
		for _, w := range g.Workers {
			if !w.InRay() || p.Pack.Removals.Has(w) {
				continue
			}
			node := surveyed{blocker: blockerOf(c, w), actors: c.Work.Nodes[w.ID].Actors, since: c.Now}
			switch {
			case p.Disruptions.Of(w) != nil:
				node.blocker = fleet.StaysUntilReplaced
			case p.Disruptions.Keep(w):
				node.blocker = fleet.StaysAsReplacement
			case expires[w]:
				node.blocker = fleet.StaysUntilTimeout
			case node.blocker != "":
			case w.Is(raystate.Idle) && !idle.Drainable[w.ID]:
				node.blocker = fleet.StaysForUnknownWork
			case c.Costs.Price(w) == nil:
				node.blocker = fleet.StaysUnpriced
			default:
				candidates = append(candidates, w)
			}
			before, seen := earlier[w.ID]
			same := seen && before.blocker == node.blocker && slices.EqualFunc(before.actors, node.actors, func(a, b raystate.Actor) bool { return a.ID == b.ID })
			if same {
				node.since = before.since
			}
			if g.Consolidation != nil && node.blocker == "" {
				stableAt := node.since.Add(g.Consolidation.After.Length())
				if node.stable = !c.Now.Before(stableAt); !node.stable {
					s.WakeAt = fleet.Earliest(s.WakeAt, stableAt)
				}
			}
			s.nodes[w.ID], s.changed = node, s.changed || !same || before.stable != node.stable
		}
	}
	s.changed = s.changed || len(s.nodes) != len(earlier) || s.workers != len(c.Workers) || s.disruptions != len(p.Disruptions)
	s.workers, s.disruptions = len(c.Workers), len(p.Disruptions)
	return s, candidates
}

func (s Survey) nextSearch() time.Time {
	if s.changed || s.turnsLeft > 0 {
		return s.searchedAt.Add(searchPause + time.Duration(len(s.nodes))*perNodePause)
	}
	return s.searchedAt.Add(searchLife)
}

// expiringWorkers returns the idle workers that idle_timeout is going to remove, unless work arrives.
func expiringWorkers(c *view.Cluster, p Pending) (expiring []*view.Worker) {
	for _, g := range c.Groups {
		if !g.Autoscaling || !slices.ContainsFunc(g.Workers, func(w *view.Worker) bool { return w.Is(raystate.Idle) }) {
			continue
		}
		surplus := surplusOf(g, p.Pack.Removals, p.Disruptions)
		for _, w := range p.Pack.Removals.Staying(g.Workers) {
			// One that has timed out and is still here is needed, by a capacity request for example.
			if surplus > 0 && w.Is(raystate.Idle) && IdleTimeLeft(c.Now, w, g.GroupSpec, g.Record) > 0 && !p.Disruptions.Keep(w) && p.Disruptions.Of(w) == nil {
				expiring = append(expiring, w)
				surplus--
			}
		}
	}
	return expiring
}
