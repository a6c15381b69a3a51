package ray

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"runtime/metrics"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

const (
	benchGroups = 10
	benchShapes = 100
	benchTicks  = 12
)

// BenchmarkTick runs the whole loop against a gRPC server whose nodes and queue differ at every call.
// The cluster has room to grow by a tenth, and ten times more work than that would hold. The server shares the process.
func BenchmarkTick(b *testing.B) {
	for _, nodes := range []int{1000, 3000, 10000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			for b.Loop() {
				measureTicks(b, nodes, nil)
			}
		})
	}
}

// measureTicks returns the ledger that the ticks leave.
func measureTicks(b *testing.B, nodes int, consolidation *fleet.Consolidation) fleet.Ledger {
	config, replyBytes := largeCluster(b, nodes, consolidation)
	timer := &tickTimer{}
	config.Clock = timer
	check(b, autoscale.Run(b.Context(), config))
	docs := store.Cluster{Store: config.Store, Name: config.Head.Tags.Cluster.Name}
	report, _, err := docs.Report().Read(b.Context())
	if err != nil || report.Stalled != "" || len(report.Nodes) < nodes {
		b.Fatalf("the loop reported %d nodes: %s %v", len(report.Nodes), report.Stalled, err)
	}
	// The first tick has no listing yet, and decides nothing.
	ticks := slices.Sorted(slices.Values(timer.ticks[1:]))
	b.ReportMetric(float64(ticks[len(ticks)/2].Milliseconds()), "median-ms/tick")
	b.ReportMetric(float64(ticks[len(ticks)-1].Milliseconds()), "max-ms/tick")
	b.ReportMetric(float64(timer.peakBytes)/1e6, "peak-MB")
	b.ReportMetric(float64(replyBytes)/1e6, "reply-MB")
	ledger, _, err := docs.Ledger().Read(b.Context())
	check(b, err)
	return ledger
}

func check(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

type tickTimer struct {
	began     time.Time
	ticks     []time.Duration
	peakBytes uint64
}

func (*tickTimer) Now() time.Time { return time.Now() }

func (*tickTimer) Go(task func()) { go task() }

func (t *tickTimer) Pause(_ context.Context, length time.Duration) bool {
	t.ticks = append(t.ticks, time.Since(t.began))
	// What the runtime has mapped never shrinks, so it is the peak.
	mapped := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(mapped)
	t.peakBytes = mapped[0].Value.Uint64()
	time.Sleep(length)
	t.began = time.Now()
	return len(t.ticks) <= benchTicks
}

type replayingServer struct {
	wire.UnimplementedAutoscalerStateServiceServer
	replies [][]byte
	calls   atomic.Int64
}

func (s *replayingServer) GetClusterResourceState(context.Context, *wire.StateRequest) (*wire.StateReply, error) {
	// Bytes that a message does not know are sent as they are.
	reply := &wire.StateReply{}
	reply.ProtoReflect().SetUnknown(s.replies[s.calls.Add(1)%int64(len(s.replies))])
	return reply, nil
}

func (*replayingServer) ReportAutoscalingState(context.Context, *wire.ProgressRequest) (*wire.ProgressReply, error) {
	return &wire.ProgressReply{}, nil
}

func putSpec[T any](b *testing.B, document store.Document[T], value T) {
	_, err := document.Write(b.Context(), value, store.Overwrite)
	check(b, err)
}

func largeCluster(b *testing.B, nodes int, consolidation *fleet.Consolidation) (config autoscale.Config, replyBytes int) {
	owner, vms := cloudtest.NewOwner(), &cloudtest.Fake{Remote: true}
	docs := store.Cluster{Store: dir.New(b.TempDir()), Name: owner.Cluster.Name}
	identity := func(name string) fleet.Identity { return fleet.Identity{ClusterID: owner.Cluster.ID, Name: name} }
	cluster := fleet.ClusterSpec{Identity: identity(docs.Name), Zones: []fleet.Zone{{Name: "a"}}, MaxWorkers: new(nodes + nodes/10)}
	putSpec(b, docs.Spec(), cluster)
	putSpec(b, docs.Head(), fleet.HeadRecord{ClusterID: owner.Cluster.ID, Epoch: 1})
	shapes := map[string]fleet.Shape{}
	for i := range benchGroups {
		name := fmt.Sprint("group", i)
		resources := scheduling.Resources{scheduling.CPU: scheduling.Units(int64(8 + 8*i)), scheduling.Memory: scheduling.Units(int64(32+32*i) << 30)}
		nodeType := fleet.NodeTypeSpec{Identity: identity(name), InstanceTypeInfo: fleet.InstanceTypeInfo{Defaults: fleet.Shape{Resources: resources}}, HourlyPrice: new(float64(1 + i))}
		putSpec(b, docs.NodeType(name), nodeType)
		putSpec(b, docs.Group(name), fleet.GroupSpec{
			Identity: identity(name), NodeType: name, Autoscaling: true, IdleTimeout: "1h", DrainTimeout: "1h", BootTimeout: "1h", Consolidation: consolidation,
		})
		template, err := nodeType.Template(cluster)
		check(b, err)
		launch := fleet.Launch{Token: name, Group: name, Count: nodes / benchGroups, Order: cluster.Order(template.InGroup(name), fleet.Placement{Market: fleet.OnDemand}, "")}
		_, err = vms.Launch(b.Context(), cloud.RequestFor(owner, fleet.Lease{Epoch: 1}, launch))
		check(b, err)
		shapes[name] = launch.Template.Shape
	}
	listed, _ := vms.VMs()
	fake, server := &replayingServer{}, grpc.NewServer()
	var actors *replayingActors
	for round := range 3 {
		state := largeState(listed, shapes, round)
		if consolidation != nil {
			actors = withActors(b, state)
		}
		encoded, err := proto.Marshal(&wire.StateReply{State: state})
		check(b, err)
		fake.replies = append(fake.replies, encoded)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	wire.RegisterAutoscalerStateServiceServer(server, fake)
	if actors != nil {
		wire.RegisterActorInfoGcsServiceServer(server, actors)
		wire.RegisterJobInfoGcsServiceServer(server, actors)
	}
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(server.Stop)
	client, err := Dial(listener.Addr().String(), "token")
	check(b, err)
	b.Cleanup(func() { _ = client.Close() })
	head := cloud.Self{Identity: cloud.Identity{ID: "head"}, Boot: cloud.Boot{Tags: cloud.Tags{Owner: owner, Group: fleet.HeadGroup, Epoch: 1}}}
	return autoscale.Config{Head: head, Store: docs.Store, Cloud: vms, Ray: client, Log: hclog.NewNullLogger()}, len(fake.replies[0])
}

func largeState(vms []cloud.VM, shapes map[string]fleet.Shape, round int) *wire.State {
	state := &wire.State{Nodes: []*wire.Node{{Id: []byte("head"), InstanceId: "head", Status: wire.Node_IDLE}}}
	for i, vm := range vms {
		shape, ip := shapes[vm.Group], fmt.Sprintf("10.0.%d.%d", i/256, i%256)
		id := binary.BigEndian.AppendUint64(make([]byte, 20), uint64(i))
		total := map[string]float64{
			scheduling.CPU: shape.Resources[scheduling.CPU].Float(), scheduling.Memory: shape.Resources[scheduling.Memory].Float(), scheduling.ObjectStoreMemory: 8 << 30, scheduling.NodePrefix + ip: 1,
		}
		state.Nodes = append(state.Nodes, &wire.Node{
			Id: id, InstanceId: vm.ID, Status: wire.Node_RUNNING, Total: total,
			Available: fleet.Merge(total, map[string]float64{scheduling.CPU: float64((i + round) % 4), scheduling.Memory: float64((i*7+round)%16) * (1 << 30)}),
			Labels: fleet.Merge(shape.Labels, scheduling.Labels{
				scheduling.LabelNodeID: fmt.Sprintf("%x", id), scheduling.LabelIP: ip, scheduling.LabelHostname: "ip-" + ip,
				scheduling.LabelMarket: "on-demand", scheduling.LabelZone: "us-east-1a", scheduling.LabelRegion: "us-east-1", scheduling.LabelInstanceType: "m6i.8xlarge",
			}),
		})
	}
	for i := range benchShapes {
		request := &wire.Request{Resources: map[string]float64{scheduling.CPU: float64(1 + i%8), scheduling.Memory: float64(1+i) * (1 << 28)}}
		state.Pending = append(state.Pending, &wire.CountedRequest{Request: request, Count: int64(len(vms)/10 + round)})
	}
	return state
}
