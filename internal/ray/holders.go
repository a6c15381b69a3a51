package ray

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	// maxListedActors limits the load on Ray's control service, and the size of its reply: about a kilobyte for each actor.
	maxListedActors = 10_000
	holdersPerKind  = 3
	maxNameLength   = 64
)

// Work returns what keeps each live node in use, by VM. It reads the nodes again, so that they and the actors are of the same moment.
func (c *Client) Work(ctx context.Context) (map[string]raystate.NodeWork, error) {
	// The order is that of an actor's life, so an actor that starts between two calls is listed twice and not missed.
	waiting, err := c.listActors(ctx, maxListedActors, wire.Actor_DEPENDENCIES_UNREADY, wire.Actor_RESTARTING, wire.Actor_PENDING_CREATION)
	if err != nil {
		return nil, err
	}
	state, err := c.service.GetClusterResourceState(ctx, &wire.StateRequest{})
	if err != nil {
		return nil, fmt.Errorf("reading Ray's state: %w", err)
	}
	alive, err := c.listActors(ctx, maxListedActors, wire.Actor_ALIVE)
	if err != nil {
		return nil, err
	}
	return workByVM(state.GetState().GetNodes(), alive, waiting), nil
}

// listActors returns up to limit actors of each state.
func (c *Client) listActors(ctx context.Context, limit int64, states ...wire.Actor_State) (actors []*wire.Actor, err error) {
	for _, state := range states {
		request := &wire.ListActorsRequest{Limit: limit, Filters: &wire.ListActorsRequest_Filters{State: state.Enum()}}
		reply, err := wire.NewActorInfoGcsServiceClient(c.conn).GetAllActorInfo(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("listing Ray's actors: %w", err)
		}
		actors = append(actors, reply.GetActors()...)
	}
	return actors, nil
}

// workByVM takes the live actors, and those that are waiting to start. Both kinds die with their owner, unless they are detached.
func workByVM(nodes []*wire.Node, actors, waiting []*wire.Actor) map[string]raystate.NodeWork {
	byNode, owners := map[string][]*wire.Actor{}, map[string]bool{}
	for _, actor := range slices.Concat(actors, waiting) {
		if !actor.GetDetached() {
			owners[string(actor.GetOwner().GetNodeId())] = true
		}
	}
	for _, actor := range actors {
		byNode[string(actor.GetNodeId())] = append(byNode[string(actor.GetNodeId())], actor)
	}
	// If the list of actors was truncated, resources that seem to be used by tasks may be used by unlisted actors.
	rest := fleet.HeldByTasks
	if len(actors) >= maxListedActors {
		rest = fleet.HeldByWork
	}
	work, shapes := map[string]raystate.NodeWork{}, actorShapes{}
	for _, node := range nodes {
		if id := string(node.GetId()); node.GetStatus() != wire.Node_DEAD && (node.GetStatus() != wire.Node_IDLE || owners[id]) {
			work[node.GetInstanceId()] = raystate.NodeWork{
				Holders: holdersOf(node, byNode[id], rest).Abridged(holdersPerKind), Actors: shapes.actorsOf(byNode[id]),
				Available: resourcesOf(node.GetAvailable()), Draining: node.GetStatus() == wire.Node_DRAINING,
				OwnsActors: owners[id], Incomplete: rest == fleet.HeldByWork,
			}
		}
	}
	return work
}

// holdersOf infers the holders from the resources in use, because Ray stops updating a node's activity when the node becomes idle or drains.
func holdersOf(node *wire.Node, actors []*wire.Actor, rest fleet.HolderKind) fleet.Holders {
	holders := actorHolders(actors)
	for _, label := range slices.Sorted(maps.Keys(node.GetDynamicLabels())) {
		if id, ok := strings.CutPrefix(label, placementGroupLabelPrefix); ok {
			holders = append(holders, fleet.Holder{Kind: fleet.HeldByPlacementGroups, Name: id, Count: 1})
		}
	}
	if pinned := node.GetTotal()[scheduling.ObjectStoreMemory] - node.GetAvailable()[scheduling.ObjectStoreMemory]; pinned > 0 {
		holders = append(holders, fleet.Holder{Kind: fleet.HeldByObjects, Bytes: int64(pinned)})
	}
	// A task that asks for no resources shows only as activity. A node that has just joined also has the status RUNNING, but no activity.
	if runsTasks(node, actors) || len(holders) == 0 && node.GetStatus() == wire.Node_RUNNING && len(node.GetActivity()) > 0 {
		holders = slices.Insert(holders, 0, fleet.Holder{Kind: rest})
	}
	return holders
}

// actorHolders counts the actors by class and name. Named ones come first, because those are the ones that a user can look up and kill.
func actorHolders(actors []*wire.Actor) fleet.Holders {
	counts := map[fleet.Holder]int{}
	for _, actor := range actors {
		counts[fleet.Holder{Kind: fleet.HeldByActors, Class: truncateName(actor.GetClassName()), Name: truncateName(actor.GetName())}]++
	}
	var holders fleet.Holders
	for holder, count := range counts {
		holder.Count = count
		holders = append(holders, holder)
	}
	slices.SortFunc(holders, func(a, b fleet.Holder) int {
		return cmp.Or(min(len(b.Name), 1)-min(len(a.Name), 1), b.Count-a.Count, cmp.Compare(a.Class, b.Class), cmp.Compare(a.Name, b.Name))
	})
	return holders
}

func truncateName(name string) string {
	if len(name) <= maxNameLength {
		return name
	}
	return strings.ToValidUTF8(name[:maxNameLength], "") + "…"
}

// runsTasks reports whether more of some resource is in use than the node's actors and placement groups account for.
func runsTasks(node *wire.Node, actors []*wire.Actor) bool {
	unexplained := map[string]scheduling.Quantity{}
	for name, total := range node.GetTotal() {
		inBundle := bundleResource.FindStringSubmatch(name)
		// A bundle's resource is listed for its index and for its whole group, and work in the bundle always uses the latter.
		if name == scheduling.ObjectStoreMemory || inBundle != nil && inBundle[1] != "" {
			continue
		}
		unexplained[name] += scheduling.QuantityOf(total) - scheduling.QuantityOf(node.GetAvailable()[name])
		if inBundle != nil {
			unexplained[strings.TrimSuffix(name, inBundle[0])] -= scheduling.QuantityOf(total)
		}
	}
	for _, actor := range actors {
		for name, amount := range actor.GetResources() {
			unexplained[name] -= scheduling.QuantityOf(amount)
		}
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(unexplained)), func(amount scheduling.Quantity) bool { return amount > 0 })
}
