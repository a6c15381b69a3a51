package disrupt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// placementTrials is how many of the ways in which Ray could place some actors are tried.
const placementTrials = 24

// blockerOf says what in a worker's work keeps it from being emptied by restarting its actors. It is empty if nothing does.
// Lasting reasons come before passing ones.
func blockerOf(c *view.Cluster, w *view.Worker) fleet.StayReason {
	work, read := c.Work.Nodes[w.ID]
	has := func(move raystate.ActorMove) bool {
		return slices.ContainsFunc(work.Actors, func(actor raystate.Actor) bool { return actor.Move == move })
	}
	switch {
	case slices.Contains(c.Work.Drivers, w.Node.ID):
		return fleet.StaysForDriver
	case w.Is(raystate.Idle) && !work.OwnsActors:
		return ""
	case has(raystate.MoveForbidden):
		return fleet.StaysUndisturbed
	case !c.ServeMovesReplicas && (has(raystate.MoveByServe) || has(raystate.EndsWithReplicas)):
		return fleet.StaysForServe
	case has(raystate.NoMove):
		return fleet.StaysForActor
	case len(w.Node.PlacementGroups) > 0 || work.Holders.Has(fleet.HeldByPlacementGroups):
		return fleet.StaysForPlacementGroup
	case work.OwnsActors:
		return fleet.StaysForOwner
	case work.Holders.Has(fleet.HeldByObjects):
		return fleet.StaysForObjects
	// A draining node exits as its last task returns, and a large result is lost with it. So tasks finish before the drain, not during it.
	case work.Holders.Has(fleet.HeldByTasks):
		return fleet.StaysForTasks
	// In an update, a replica's replacement may need more than the replica does. And a waiting replica would compete for its room.
	case c.ServeIsChanging && has(raystate.MoveByServe) && !w.Is(raystate.Draining):
		return fleet.StaysForServeChange
	case !read || work.Incomplete || len(work.Actors) == 0 || !w.Node.Available.Covers(work.Available):
		return fleet.StaysForUnknownWork
	default:
		return ""
	}
}

// needsOf returns what the workers' actors need on other nodes, in the order in which they are restarted.
func needsOf(c *view.Cluster, workers []*view.Worker) (needs []scheduling.Demand) {
	for _, w := range workers {
		if w.Is(raystate.Idle) {
			continue
		}
		for _, actor := range c.Work.Nodes[w.ID].Actors {
			if actor.Move == raystate.EndsWithReplicas {
				continue
			}
			if i := slices.IndexFunc(needs, func(d scheduling.Demand) bool { return sameShape(d, actor.Needs) }); i >= 0 {
				needs[i].Count++
			} else {
				needs = append(needs, actor.Needs)
			}
		}
	}
	slices.SortFunc(needs, restartOrder)
	for i, need := range needs {
		// By default an actor holds no CPU, but starts only on a node that has one free.
		if len(need.Resources) == 0 {
			needs[i].Resources, needs[i].Count = scheduling.Resources{scheduling.CPU: scheduling.One}, 1
		}
	}
	return needs
}

func sameShape(a, b scheduling.Demand) bool {
	return maps.Equal(a.Resources, b.Resources) &&
		slices.EqualFunc(a.Selectors, b.Selectors, func(a, b scheduling.Selector) bool { return a.String() == b.String() })
}

// restartOrder puts first the actors that fit in the fewest places, so that the others cannot take their room.
func restartOrder(a, b scheduling.Demand) int {
	if order := cmp.Or(
		cmp.Compare(b.Resources[scheduling.GPU], a.Resources[scheduling.GPU]), len(b.Selectors)-len(a.Selectors),
		cmp.Compare(b.Resources[scheduling.CPU], a.Resources[scheduling.CPU]), cmp.Compare(b.Resources[scheduling.Memory], a.Resources[scheduling.Memory]),
	); order != 0 || sameShape(a, b) {
		return order
	}
	return strings.Compare(a.Shape(), b.Shape())
}

// fitsAnyWay reports whether the needs fit however Ray chooses among the nodes that have room. Ray does not follow the packer's plan.
// It tries a fixed sample of Ray's choices.
func fitsAnyWay(needs []scheduling.Demand, rooms []provision.Room) bool {
	choice := uint32(1)
	for range placementTrials {
		left := slices.Clone(rooms)
		for _, need := range needs {
			for range need.Count {
				// This is a linear congruential sequence, so that the same snapshot gives the same decision.
				if choice = choice*1664525 + 1013904223; !take(left, need, int(choice>>16)) {
					return false
				}
			}
		}
		if len(needs) <= 1 {
			break
		}
	}
	return true
}

// take places one unit in the first room that fits it, counting from some start.
func take(rooms []provision.Room, need scheduling.Demand, start int) bool {
	for i := range rooms {
		if room := &rooms[(start+i)%len(rooms)]; room.Fits(need) {
			room.Free = maps.Clone(room.Free)
			for name, amount := range need.Resources {
				room.Free[name] -= amount
			}
			return true
		}
	}
	return false
}

// restarts returns the actors to restart now: those of the first shape, on the nodes that Ray has drained and that hold nothing else.
// The next shape follows once a read of the work no longer shows this one.
func restarts(c *view.Cluster, removals view.Removals) (due []raystate.Restart) {
	var first scheduling.Demand
	for _, w := range c.Workers {
		work := c.Work.Nodes[w.ID]
		if !removals[w.ID].RestartsActors || !w.Is(raystate.Draining) || !work.Draining || blockerOf(c, w) != "" {
			continue
		}
		for _, actor := range work.Actors {
			if actor.Move != raystate.MoveByRestart {
				continue
			}
			if len(due) == 0 || restartOrder(actor.Needs, first) < 0 {
				first, due = actor.Needs, nil
			}
			if sameShape(actor.Needs, first) {
				due = append(due, raystate.Restart{Actor: actor.ID, RayNode: w.Node.ID})
			}
		}
	}
	return due
}
