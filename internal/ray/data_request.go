package ray

import (
	"context"
	"encoding/hex"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// dataActorClass is part of the class name of every actor in which Ray Data runs a user's code.
const dataActorClass = "MapWorker"

// dataActiveWindow is how long Ray Data counts as active after its last request.
// It covers the gap between a program's datasets, because each makes its first request only after 10 seconds.
const dataActiveWindow = 5 * time.Minute

// isDataRequest reports whether Ray Data made a call of request_resources().
// Ray does not name the caller, so this looks for a bundle that no user would write.
func isDataRequest(requests []*wire.CountedRequest) bool {
	return slices.ContainsFunc(requests, func(counted *wire.CountedRequest) bool {
		request := counted.GetRequest()
		return isCPUPlaceholder(request) || isUnlimitedPlaceholder(request) || isUnallocatedNodeResources(request)
	})
}

// splitDataRequest separates the nodes that Ray Data asks for from what other libraries ask for through its coordinator.
func splitDataRequest(requests []*wire.CountedRequest) (dataNodes, others []*wire.CountedRequest) {
	for _, counted := range requests {
		switch request := counted.GetRequest(); {
		case isUnlimitedPlaceholder(request), isUnallocatedNodeResources(request):
		case isNodeShape(request):
			dataNodes = append(dataNodes, counted)
		default:
			others = append(others, counted)
		}
	}
	return dataNodes, others
}

// isNodeShape reports whether a bundle is written as Data writes a node: with CPU, GPU and memory, even those that are zero.
func isNodeShape(request *wire.Request) bool {
	names := slices.Sorted(maps.Keys(request.GetResources()))
	return slices.Equal(names, []string{scheduling.CPU, scheduling.GPU, scheduling.Memory}) && len(selectorsOf(request.GetSelectors())) == 0
}

func isCPUPlaceholder(request *wire.Request) bool {
	return isNodeShape(request) && maps.Equal(request.GetResources(), map[string]float64{scheduling.CPU: 1, scheduling.GPU: 0, scheduling.Memory: 0})
}

func isUnlimitedPlaceholder(request *wire.Request) bool {
	return isNodeShape(request) && request.GetResources()[scheduling.GPU] == unlimited
}

// isUnallocatedNodeResources reports whether a bundle is a running node's whole list of resources, minus what Ray Data has already allocated.
// A dataset that needs no more nodes sends these only to renew its registration with Data's coordinator.
func isUnallocatedNodeResources(request *wire.Request) bool {
	names := slices.Collect(maps.Keys(request.GetResources()))
	return slices.Contains(names, scheduling.ObjectStoreMemory) &&
		slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, scheduling.NodePrefix) })
}

// addRayDataState keeps DataIsActive set between datasets, and adds the nodes' actors.
// The list of actors can be large, so it is read only when the autoscaler may need it.
func (c *Client) addRayDataState(ctx context.Context, state *raystate.Cluster) error {
	if state.DataIsActive {
		c.dataSeenAt.Store(new(time.Now()))
	} else if seen := c.dataSeenAt.Load(); seen != nil {
		state.DataIsActive = time.Since(*seen) < dataActiveWindow
	}
	asksForGPUs := slices.ContainsFunc(state.DataNodes, func(node scheduling.Demand) bool { return node.Resources[scheduling.GPU] > 0 })
	if !state.DataIsActive || !asksForGPUs && len(state.Demands) == 0 {
		return nil
	}
	actors, err := c.listActors(ctx, math.MaxInt32, wire.Actor_ALIVE)
	if err != nil {
		return err
	}
	byNode := actorsByNode(actors)
	for i := range state.Nodes {
		state.Nodes[i].Actors = byNode[state.Nodes[i].ID]
	}
	return nil
}

func actorsByNode(actors []*wire.Actor) map[string]raystate.NodeActors {
	byNode := map[string]raystate.NodeActors{}
	for _, actor := range actors {
		id, held := hex.EncodeToString(actor.GetNodeId()), resourcesOf(actor.GetResources())
		byNode[id] = raystate.NodeActors{
			Resources:  byNode[id].Resources.Plus(held),
			NonDataGPU: byNode[id].NonDataGPU || held[scheduling.GPU] > 0 && !strings.Contains(actor.GetClassName(), dataActorClass),
		}
	}
	return byNode
}
