package ray

import (
	"context"
	"slices"
	"testing"

	"google.golang.org/grpc"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestHowAnActorCanBeMoved(t *testing.T) {
	for name, test := range map[string]struct {
		actor *wire.Actor
		want  raystate.ActorMove
	}{
		"default":             {&wire.Actor{}, raystate.NoMove},
		"unlimited":           {&wire.Actor{MaxRestarts: -1, Restarts: 9}, raystate.MoveByRestart},
		"used up":             {&wire.Actor{MaxRestarts: 2, Restarts: 2}, raystate.NoMove},
		"only moved so far":   {&wire.Actor{MaxRestarts: 1, Restarts: 5, PreemptionRestarts: 5}, raystate.MoveByRestart},
		"marked":              {&wire.Actor{MaxRestarts: -1, LabelSelector: map[string]string{scheduling.LabelDoNotDisturb: "!false"}}, raystate.MoveForbidden},
		"proxy":               {&wire.Actor{ClassName: "ProxyActor"}, raystate.EndsWithReplicas},
		"replica":             {&wire.Actor{MaxRestarts: -1, ClassName: "ServeReplica:app:Model"}, raystate.MoveByServe},
		"unreadable selector": {&wire.Actor{MaxRestarts: -1, LabelSelector: map[string]string{"zone": "in(a"}}, raystate.NoMove},
	} {
		if got := (actorShapes{}).actorsOf([]*wire.Actor{test.actor})[0].Move; got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestOnlyActorsThatAreNotDetachedKeepTheirOwnersNode(t *testing.T) {
	idle := func(id string) *wire.Node { return &wire.Node{Id: []byte(id), InstanceId: id, Status: wire.Node_IDLE} }
	work := workByVM([]*wire.Node{idle("a"), idle("b"), idle("c")}, []*wire.Actor{
		{Owner: &wire.WorkerAddress{NodeId: []byte("a")}}, {Owner: &wire.WorkerAddress{NodeId: []byte("b")}, Detached: true},
	}, []*wire.Actor{{Owner: &wire.WorkerAddress{NodeId: []byte("c")}, NodeId: []byte("c")}})
	if !work["a"].OwnsActors || work["b"].OwnsActors || !work["c"].OwnsActors || len(work["c"].Actors) > 0 {
		t.Errorf("the work is %+v", work)
	}
}

// movingActorServer has one actor, which is on the next node after each kill.
type movingActorServer struct {
	wire.UnimplementedActorInfoGcsServiceServer
	kills []*wire.KillActorRequest
}

func (s *movingActorServer) GetAllActorInfo(context.Context, *wire.ListActorsRequest) (*wire.ListActorsReply, error) {
	return &wire.ListActorsReply{Actors: []*wire.Actor{{Id: []byte{0xaa}, NodeId: []byte{byte(len(s.kills))}, MaxRestarts: -1}}}, nil
}

func (s *movingActorServer) KillActorViaGcs(_ context.Context, request *wire.KillActorRequest) (*wire.KillActorReply, error) {
	s.kills = append(s.kills, request)
	return &wire.KillActorReply{}, nil
}

func TestARepeatedRestartLeavesTheActorOnItsNewNode(t *testing.T) {
	actors := &movingActorServer{}
	client := dialFake(t, func(server *grpc.Server) { wire.RegisterActorInfoGcsServiceServer(server, actors) })
	for range 2 {
		if err := client.RestartActor(t.Context(), raystate.Restart{Actor: "aa", RayNode: "00"}); err != nil {
			t.Fatal(err)
		}
	}
	if len(actors.kills) != 1 || actors.kills[0].GetNoRestart() || !slices.Equal(actors.kills[0].GetId(), []byte{0xaa}) {
		t.Errorf("the kills are %v", actors.kills)
	}
}
