package ray

import (
	"context"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
)

const takeoverMs = 1_000_000

// recoveredRay is a control service that has started from Valkey, and the raylet of its one worker.
type recoveredRay struct {
	wire.UnimplementedActorInfoGcsServiceServer
	wire.UnimplementedNodeInfoGcsServiceServer
	wire.UnimplementedNodeManagerServiceServer
	rayletPort int32
	actors     []*wire.Actor
	// omitsAlive makes the list of live actors empty.
	omitsAlive bool
	killed     []string
}

func (r *recoveredRay) GetAllNodeInfo(context.Context, *wire.ListNodesRequest) (*wire.ListNodesReply, error) {
	return &wire.ListNodesReply{Nodes: []*wire.ListNodesReply_Node{
		{Head: true, StartMs: takeoverMs}, {Id: []byte("worker"), StartMs: 1, RayletHost: "127.0.0.1", RayletPort: r.rayletPort},
	}}, nil
}

func (r *recoveredRay) GetAllActorInfo(_ context.Context, request *wire.ListActorsRequest) (*wire.ListActorsReply, error) {
	filters := request.GetFilters()
	return &wire.ListActorsReply{Actors: slices.DeleteFunc(slices.Clone(r.actors), func(actor *wire.Actor) bool {
		byState := filters != nil && filters.State != nil
		return byState && (r.omitsAlive || actor.GetState() != filters.GetState()) || filters.GetId() != nil && !slices.Equal(actor.GetId(), filters.GetId())
	})}, nil
}

func (r *recoveredRay) KillLocalActor(_ context.Context, request *wire.KillLocalActorRequest) (*wire.KillActorReply, error) {
	r.killed = append(r.killed, string(request.GetId()))
	return &wire.KillActorReply{}, nil
}

func (r *recoveredRay) add(name string, state wire.Actor_State, startMs, endMs uint64) *wire.Actor {
	actor := &wire.Actor{Id: []byte(name), State: state, StartMs: startMs, EndMs: endMs, Address: &wire.WorkerAddress{NodeId: []byte("worker"), WorkerId: []byte(name)}}
	r.actors = append(r.actors, actor)
	return actor
}

func TestOnlyDeadActorsFromBeforeATakeoverAreEnded(t *testing.T) {
	fake := &recoveredRay{}
	client := dialFake(t, func(server *grpc.Server) {
		wire.RegisterActorInfoGcsServiceServer(server, fake)
		wire.RegisterNodeInfoGcsServiceServer(server, fake)
		wire.RegisterNodeManagerServiceServer(server, fake)
	})
	_, portText, _ := net.SplitHostPort(client.conn.Target()[len("passthrough:///"):])
	port, err := strconv.ParseInt(portText, 10, 32)
	if err != nil {
		t.Fatal(err)
	}
	fake.rayletPort = int32(port)
	requireKilled := func(want ...string) {
		t.Helper()
		if err := client.EndDeadActors(t.Context(), time.UnixMilli(takeoverMs)); err != nil || !slices.Equal(fake.killed, want) {
			t.Fatalf("ended %v, want %v: %v", fake.killed, want, err)
		}
	}
	fake.add("ended by the former head", wire.Actor_DEAD, 1, 2)
	fake.add("younger", wire.Actor_DEAD, 2*takeoverMs, 3*takeoverMs)
	fake.add("killed early", wire.Actor_DEAD, 1, takeoverMs+1)
	later := fake.add("killed later", wire.Actor_ALIVE, 1, 0)
	starting, reconstructed := fake.add("starting", wire.Actor_PENDING_CREATION, 0, 0), fake.add("reconstructed", wire.Actor_ALIVE, 1, 0)
	requireKilled("killed early")
	fake.omitsAlive = true
	requireKilled("killed early")
	later.State = wire.Actor_DEAD
	requireKilled("killed early", "killed later")
	starting.State = wire.Actor_DEAD
	requireKilled("killed early", "killed later", "starting")
	reconstructed.State, reconstructed.Address = wire.Actor_RESTARTING, nil
	requireKilled("killed early", "killed later", "starting", "reconstructed")
	requireKilled("killed early", "killed later", "starting", "reconstructed")
}
