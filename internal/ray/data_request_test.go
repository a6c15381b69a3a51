package ray

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

type bundle = map[string]float64

func constraintOf(bundles ...bundle) []*wire.ClusterResourceConstraint {
	constraint := &wire.ClusterResourceConstraint{}
	for _, resources := range bundles {
		constraint.Requests = append(constraint.Requests, &wire.CountedRequest{Request: &wire.Request{Resources: resources}, Count: 1})
	}
	return []*wire.ClusterResourceConstraint{constraint}
}

// busyDataset returns the request that Ray Data makes of a reported capacity and some running workers.
func busyDataset(workers ...bundle) []*wire.ClusterResourceConstraint {
	bundles := slices.Repeat(workers, 2)
	for _, group := range configOf(raystate.Capacity{CPUs: 8, Memory: 1 << 30}).GetGroups() {
		resources := group.GetResources()
		bundles = append(bundles, bundle{"CPU": float64(resources["CPU"]), "GPU": float64(resources["GPU"]), "memory": float64(resources["memory"])})
	}
	return constraintOf(bundles...)
}

func TestRayDataRequestsAreRecognised(t *testing.T) {
	worker, unallocated := bundle{"CPU": 2, "GPU": 0, "memory": 500}, bundle{"CPU": 2, "object_store_memory": 80, "node:10.0.0.2": 1}
	oneCPU := scheduling.Demand{Resources: scheduling.Resources{"CPU": scheduling.One}, Count: 1}
	workers := func(count int) scheduling.Demand {
		return scheduling.Demand{Resources: scheduling.Resources{"CPU": scheduling.Units(2), "memory": scheduling.Units(500)}, Count: count}
	}
	for name, c := range map[string]struct {
		constraints []*wire.ClusterResourceConstraint
		want        raystate.Cluster
	}{
		"a busy dataset with no worker":   {busyDataset(), raystate.Cluster{DataIsActive: true, DataNodes: []scheduling.Demand{oneCPU}}},
		"a busy dataset with a worker":    {busyDataset(worker), raystate.Cluster{DataIsActive: true, DataNodes: []scheduling.Demand{oneCPU, workers(2)}}},
		"a dataset that has enough":       {constraintOf(unallocated), raystate.Cluster{DataIsActive: true}},
		"another library's bundle":        {constraintOf(unallocated, bundle{"CPU": 1}), raystate.Cluster{DataIsActive: true, CapacityConstraints: [][]scheduling.Demand{{oneCPU}}}},
		"a user's bundle like a worker's": {constraintOf(worker), raystate.Cluster{CapacityConstraints: [][]scheduling.Demand{{workers(1)}}}},
	} {
		if diff := cmp.Diff(c.want, stateOf(&wire.State{ClusterResourceConstraints: c.constraints})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTheReportedGroupsAddUpToTheCapacity(t *testing.T) {
	for name, c := range map[string]struct {
		capacity raystate.Capacity
		want     map[string]uint64
	}{
		"no group": {raystate.Capacity{}, map[string]uint64{"CPU": 1, "GPU": unlimited, "memory": 0}},
		"some groups": {
			raystate.Capacity{CPUs: 48, Memory: 1 << 40, OtherResources: []string{"GPU", "TPU"}},
			map[string]uint64{"CPU": 48, "GPU": unlimited, "TPU": unlimited, "memory": 1 << 40},
		},
		"more than Ray can count": {raystate.Capacity{CPUs: 1e12, Memory: 1e30}, map[string]uint64{"CPU": math.MaxInt32, "GPU": unlimited, "memory": 1 << 62}},
	} {
		sums := map[string]uint64{}
		for _, group := range configOf(c.capacity).GetGroups() {
			for resource, amount := range group.GetResources() {
				sums[resource] += amount * uint64(group.GetMaxCount())
			}
		}
		if diff := cmp.Diff(c.want, sums); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// actorServer has two nodes with actors.
type actorServer struct {
	wire.UnimplementedAutoscalerStateServiceServer
	wire.UnimplementedActorInfoGcsServiceServer
	state atomic.Pointer[wire.State]
}

func (s *actorServer) GetClusterResourceState(context.Context, *wire.StateRequest) (*wire.StateReply, error) {
	return &wire.StateReply{State: s.state.Load()}, nil
}

func (s *actorServer) GetAllActorInfo(_ context.Context, request *wire.ListActorsRequest) (*wire.ListActorsReply, error) {
	actors := []*wire.Actor{
		{NodeId: []byte{1}, ClassName: "ServeReplica:app:Model", Resources: bundle{"CPU": 1, "GPU": 1}},
		{NodeId: []byte{1}, ClassName: "Counter", Resources: bundle{"CPU": 1}},
		{NodeId: []byte{2}, ClassName: "MapWorker(MapBatches(Model))", Resources: bundle{"GPU": 1}},
	}
	if request.GetFilters().GetState() != wire.Actor_ALIVE {
		actors = append(actors, &wire.Actor{NodeId: []byte{2}, ClassName: "Dead", Resources: bundle{"GPU": 1}})
	}
	return &wire.ListActorsReply{Actors: actors}, nil
}

func TestActorsAreListedOnlyWhileRayDataNeedsThem(t *testing.T) {
	fake := &actorServer{}
	client := dialFake(t, func(server *grpc.Server) {
		wire.RegisterAutoscalerStateServiceServer(server, fake)
		wire.RegisterActorInfoGcsServiceServer(server, fake)
	})
	listed := [2]raystate.NodeActors{
		{Resources: scheduling.Resources{"CPU": scheduling.Units(2), "GPU": scheduling.One}, NonDataGPU: true}, {Resources: scheduling.Resources{"GPU": scheduling.One}},
	}
	expect := func(when string, constraints []*wire.ClusterResourceConstraint, pending int64, want [2]raystate.NodeActors) {
		t.Helper()
		fake.state.Store(&wire.State{
			Nodes: []*wire.Node{{Id: []byte{1}}, {Id: []byte{2}}}, ClusterResourceConstraints: constraints, Pending: []*wire.CountedRequest{{Request: cpu(1), Count: pending}},
		})
		state, err := client.State(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, [2]raystate.NodeActors{state.Nodes[0].Actors, state.Nodes[1].Actors}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", when, diff)
		}
	}
	expect("before any dataset", nil, 1, [2]raystate.NodeActors{})
	expect("with nothing pending", busyDataset(), 0, [2]raystate.NodeActors{})
	expect("with a pending task", busyDataset(), 1, listed)
	expect("with a request for a GPU node", busyDataset(bundle{"CPU": 2, "GPU": 1, "memory": 500}), 0, listed)
	expect("between datasets", nil, 1, listed)
	client.dataSeenAt.Store(new(time.Now().Add(-dataActiveWindow)))
	expect("long after a dataset", nil, 1, [2]raystate.NodeActors{})
}
