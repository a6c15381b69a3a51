package ray

import (
	"context"
	"encoding/binary"
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// BenchmarkTickWithConsolidation is BenchmarkTick for busy nodes that could all be consolidated. Its longest tick is the one that searches.
func BenchmarkTickWithConsolidation(b *testing.B) {
	for b.Loop() {
		ledger := measureTicks(b, 1000, &fleet.Consolidation{After: "0s", MaxNodes: 3})
		if ledger.LastConsolidation == nil {
			b.Fatal("no consolidation was started")
		}
	}
}

// withActors gives each worker one to eight actors that may restart, of twelve shapes in all, in place of the state's tasks and queue.
func withActors(b *testing.B, state *wire.State) *replayingActors {
	state.Pending = nil
	listed := &wire.ListActorsReply{}
	for i, node := range state.GetNodes()[1:] {
		node.Available = fleet.Merge(node.GetTotal())
		for j := range 1 + i%8 {
			cpus, memory := float64(1+(i+j)%4), float64(int64(1)<<(30+(i+j)%3))
			if node.Available[scheduling.CPU] < cpus {
				break
			}
			node.Available[scheduling.CPU] -= cpus
			node.Available[scheduling.Memory] -= memory
			listed.Actors = append(listed.Actors, &wire.Actor{
				Id: binary.BigEndian.AppendUint64(make([]byte, 8), uint64(len(listed.Actors))), NodeId: node.GetId(), ClassName: "Model", MaxRestarts: -1,
				JobId: benchJobID(i), Address: &wire.WorkerAddress{NodeId: node.GetId(), WorkerId: fmt.Append(nil, i, "/", j)},
				Resources: map[string]float64{scheduling.CPU: cpus, scheduling.Memory: memory},
			})
		}
	}
	b.ReportMetric(float64(len(listed.Actors)), "actors")
	encoded, err := proto.Marshal(listed)
	check(b, err)
	return &replayingActors{reply: encoded}
}

type replayingActors struct {
	wire.UnimplementedActorInfoGcsServiceServer
	wire.UnimplementedJobInfoGcsServiceServer
	reply []byte
}

// benchJobs is how many submissions own the actors.
const benchJobs = 500

func benchJobID(i int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(i%benchJobs)) }

func (*replayingActors) GetAllJobInfo(context.Context, *wire.ListDriversRequest) (*wire.ListDriversReply, error) {
	reply := &wire.ListDriversReply{}
	for i := range benchJobs {
		config := &wire.ListDriversReply_Config{Metadata: map[string]string{submissionIDKey: fmt.Sprint("raysubmit_", i)}}
		reply.Drivers = append(reply.Drivers, &wire.ListDriversReply_Driver{JobId: benchJobID(i), Config: config})
	}
	return reply, nil
}

func (s *replayingActors) GetAllActorInfo(_ context.Context, request *wire.ListActorsRequest) (*wire.ListActorsReply, error) {
	reply := &wire.ListActorsReply{}
	if request.GetFilters().GetState() == wire.Actor_ALIVE {
		reply.ProtoReflect().SetUnknown(s.reply)
	}
	return reply, nil
}
