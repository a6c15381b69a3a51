package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// actor is what makes a piece of work an actor.
type actor struct {
	id       string
	move     raystate.ActorMove
	restarts int
}

func (w *world) newActor(move raystate.ActorMove) *actor {
	w.actors++
	return &actor{id: fmt.Sprintf("%06x", w.actors), move: move}
}

// pins reports whether the work is on a node and cannot be moved from it.
func (k *work) pins(n *node) bool {
	return slices.Contains(k.on, n) && (k.actor == nil || k.actor.move != raystate.MoveByRestart)
}

func (c rayClient) Work(ctx context.Context) (map[string]raystate.NodeWork, error) {
	return read(ctx, c.p, &c.rayService, func() (map[string]raystate.NodeWork, error) {
		nodes := map[string]raystate.NodeWork{}
		for _, k := range c.work {
			for _, n := range k.on {
				if n.vm != nil && !n.dead {
					nodes[n.vm.ID] = n.withWork(nodes[n.vm.ID], k)
				}
			}
		}
		return nodes, nil
	})
}

func (n *node) withWork(reported raystate.NodeWork, k *work) raystate.NodeWork {
	holder := fleet.Holder{Kind: fleet.HeldByTasks}
	switch {
	case k.placementGroup != "":
		holder = fleet.Holder{Kind: fleet.HeldByPlacementGroups, Name: k.placementGroup, Count: 1}
	case k.actor != nil:
		holder = fleet.Holder{Kind: fleet.HeldByActors, Class: "Work"}
		reported.Actors = append(reported.Actors, raystate.Actor{ID: k.actor.id, Move: k.actor.move, Needs: k.demand})
	}
	if !slices.Contains(reported.Holders, holder) {
		reported.Holders = append(reported.Holders, holder)
	}
	reported.Available, reported.Draining = n.free, n.draining
	return reported
}

// Drivers returns the head, where all of the simulation's drivers run.
func (c rayClient) Drivers(ctx context.Context) ([]string, error) {
	return read(ctx, c.p, &c.rayService, func() ([]string, error) { return []string{c.head.node.id}, nil })
}

// EndDeadActors has nothing to do, because a simulated actor has no process that could outlive it.
func (c rayClient) EndDeadActors(context.Context, time.Time) error { return nil }

// RestartActor ends whatever actor it is told to, as Ray does. The checker judges whether that was allowed.
func (c rayClient) RestartActor(ctx context.Context, restart raystate.Restart) error {
	return do(ctx, c.p, &c.rayService, func() {
		for _, k := range c.work {
			if k.actor != nil && k.actor.id == restart.Actor && k.on != nil && k.on[0].id == restart.RayNode {
				c.restarting(c.p, k)
				k.actor.restarts++
				c.unplace(k)
			}
		}
	})
}
