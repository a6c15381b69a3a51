package ray

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const groupID = "0123456789abcdef0123456789abcdef0123"

func cpu(amount float64, selectors ...*wire.Selector) *wire.Request {
	return &wire.Request{Resources: map[string]float64{"CPU": amount}, Selectors: selectors}
}

func zone(operator wire.Constraint_Operator, values ...string) *wire.Selector {
	return &wire.Selector{Constraints: []*wire.Constraint{{Key: "zone", Operator: operator, Values: values}}}
}

func TestStateIsTranslated(t *testing.T) {
	spread := cpu(1)
	spread.Placements = []*wire.Placement{{AntiAffinity: &wire.Placement_Label{Name: "_PG_" + groupID}}}
	got := stateOf(&wire.State{
		Nodes: []*wire.Node{
			{Id: []byte{2}, Status: 99},
			{
				Id: []byte{1}, InstanceId: "vm", Status: wire.Node_IDLE, IdleMs: 1500, DynamicLabels: map[string]string{"_PG_" + groupID: ""},
				Total: map[string]float64{"CPU": 2, "CPU_group_" + groupID: 1}, Available: map[string]float64{"CPU": 0.30000000000000004},
			},
		},
		Pending: []*wire.CountedRequest{
			{Request: cpu(1, zone(wire.Constraint_IN, "b", "a")), Count: 2},
			{Request: cpu(1, &wire.Selector{}), Count: 1},
			{Request: cpu(1, zone(wire.Constraint_IN, "a", "b")), Count: 3},
			{Request: cpu(1), Count: 4},
			{Request: &wire.Request{Resources: map[string]float64{"CPU_group_0_" + groupID: 1}}, Count: 9},
		},
		PendingPlacementGroups: []*wire.PlacementGroup{
			{BundleSelectors: []*wire.PlacementGroup_BundleSelector{{Bundles: []*wire.Request{spread, spread}}}},
			{Details: "ff:SPREAD|PENDING", Bundles: []*wire.Request{cpu(2, zone(wire.Constraint_NOT_IN, "a"))}},
			{Details: "ee:PACK|RESCHEDULING"},
		},
		ClusterResourceConstraints: []*wire.ClusterResourceConstraint{{}, {Requests: []*wire.CountedRequest{{Request: cpu(1), Count: 8}}}},
	})
	one := scheduling.Resources{"CPU": scheduling.One}
	if diff := cmp.Diff(raystate.Cluster{
		Nodes: []raystate.Node{
			{
				ID: "01", VM: "vm", Status: raystate.Idle, IdleFor: 1500 * time.Millisecond, PlacementGroups: []string{groupID},
				Total: scheduling.Resources{"CPU": scheduling.Units(2)}, Available: scheduling.Resources{"CPU": 3000},
			},
			{ID: "02", Status: raystate.Busy, Total: scheduling.Resources{}, Available: scheduling.Resources{}},
		},
		Demands: []scheduling.Demand{
			{Resources: one, Count: 5},
			{Resources: one, Count: 5, Selectors: []scheduling.Selector{{scheduling.NewConstraint("zone", false, "a", "b")}}},
		},
		PlacementGroups: []scheduling.PlacementGroup{
			{ID: groupID, Strategy: scheduling.StrictSpread, Bundles: []scheduling.Demand{{Resources: one, Count: 2}}},
			{ID: "ff", Strategy: scheduling.Spread, Bundles: []scheduling.Demand{
				{Resources: scheduling.Resources{"CPU": scheduling.Units(2)}, Count: 1, Selectors: []scheduling.Selector{{scheduling.NewConstraint("zone", true, "a")}}},
			}},
		},
		CapacityConstraints: [][]scheduling.Demand{{{Resources: one, Count: 8}}},
	}, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// stateServer numbers its states and drops outdated reports as Ray does. Its state is larger than gRPC allows by default.
type stateServer struct {
	wire.UnimplementedAutoscalerStateServiceServer
	wire.UnimplementedNodeResourceInfoGcsServiceServer

	mu             sync.Mutex
	authorizations []string
	version        int64
	shown          *wire.Progress
}

func (s *stateServer) register(server *grpc.Server) {
	wire.RegisterAutoscalerStateServiceServer(server, s)
	wire.RegisterNodeResourceInfoGcsServiceServer(server, s)
}

func (s *stateServer) GetClusterResourceState(ctx context.Context, _ *wire.StateRequest) (*wire.StateReply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.authorizations = metadata.ValueFromIncomingContext(ctx, "authorization")
	s.version++
	return &wire.StateReply{State: &wire.State{Version: s.version, Nodes: []*wire.Node{
		{Id: []byte{1}, Status: wire.Node_DRAINING},
		{Id: []byte{2}, Status: wire.Node_DRAINING, InstanceId: strings.Repeat("x", 8<<20)},
	}}}, nil
}

func (*stateServer) GetDrainingNodes(context.Context, *wire.DrainingNodesRequest) (*wire.DrainingNodesReply, error) {
	return &wire.DrainingNodesReply{Nodes: []*wire.DrainingNodesReply_Node{{Id: []byte{2}}, {Id: []byte{1}, DeadlineMs: 1500}}}, nil
}

func (s *stateServer) ReportAutoscalingState(_ context.Context, request *wire.ProgressRequest) (*wire.ProgressReply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.GetProgress().GetVersion() >= s.shown.GetVersion() {
		s.shown = request.GetProgress()
	}
	return &wire.ProgressReply{}, nil
}

// dialFake returns a client of a server on loopback, which has the services that register gives it.
func dialFake(t *testing.T, register func(*grpc.Server)) *Client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	client, err := Dial(listener.Addr().String(), "secret")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestTheClientAuthenticatesAndReadsDrainDeadlines(t *testing.T) {
	fake := &stateServer{}
	state, err := dialFake(t, fake.register).State(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if first, second := state.Nodes[0].DrainDeadline, state.Nodes[1].DrainDeadline; first.UnixMilli() != 1500 || !second.IsZero() {
		t.Errorf("the deadlines are %v and %v", first, second)
	}
	fake.mu.Lock()
	defer fake.mu.Unlock()
	if !slices.Equal(fake.authorizations, []string{"Bearer secret"}) {
		t.Errorf("sent the authorization %q", fake.authorizations)
	}
}

func TestRayKeepsTheFirstReportOfARestartedAutoscaler(t *testing.T) {
	fake := &stateServer{}
	tick := func(client *Client, group string) {
		_, err := client.State(t.Context())
		if err := errors.Join(err, client.Show(t.Context(), raystate.Progress{Launching: []raystate.Launch{{Group: group}}})); err != nil {
			t.Fatal(err)
		}
	}
	first := dialFake(t, fake.register)
	tick(first, "old")
	tick(first, "old")
	tick(dialFake(t, fake.register), "new")

	fake.mu.Lock()
	defer fake.mu.Unlock()
	if got := fake.shown.GetLaunching()[0].GetGroup(); got != "new" {
		t.Errorf("Ray still shows the %s report", got)
	}
}

func TestEveryLiveNodeHasTheImplicitResourcesThatAreAskedFor(t *testing.T) {
	const asked, other = implicitPrefix + "app:Model", implicitPrefix + "app:Other"
	state := stateOf(&wire.State{
		Nodes: []*wire.Node{
			{Id: []byte{1}, Available: map[string]float64{asked: 0}},
			{Id: []byte{2}, Available: map[string]float64{other: 0.5}},
			{Id: []byte{3}, Status: wire.Node_DEAD},
		},
		Pending: []*wire.CountedRequest{{Request: &wire.Request{Resources: map[string]float64{"CPU": 1, asked: 0.1666}}, Count: 1}},
	})
	const model, second = scheduling.ImplicitPrefix + "app:Model", scheduling.ImplicitPrefix + "app:Other"
	if diff := cmp.Diff([]raystate.Node{
		{ID: "01", Total: scheduling.Resources{model: scheduling.One}, Available: scheduling.Resources{model: 0}},
		{ID: "02", Total: scheduling.Resources{model: scheduling.One, second: scheduling.One}, Available: scheduling.Resources{model: scheduling.One, second: scheduling.One / 2}},
		{ID: "03", Status: raystate.Dead, Total: scheduling.Resources{}, Available: scheduling.Resources{}},
	}, state.Nodes); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := state.Demands[0].Shape(); got != "CPU=1 (app:Model, max_replicas_per_node=6)" {
		t.Errorf("the demand reads %q", got)
	}
}

func TestRayReportsAllDemandUnlessTheUserSetsALimit(t *testing.T) {
	const shapes, groups = "RAY_max_resource_shapes_per_load_report", "RAY_max_placement_group_load_report_size"
	var start Start
	if env := start.Env(""); !slices.Contains(env, shapes+"=-1") || !slices.Contains(env, groups+"=2147483647") {
		t.Errorf("by default Ray gets %q", env)
	}
	start.Template.Env = map[string]string{shapes: "5", groups: "5"}
	if env := strings.Join(start.Env(""), " "); strings.Contains(env, shapes) || strings.Contains(env, groups) {
		t.Errorf("the user's limits are overridden by %q", env)
	}
}

func TestOnlyWorkersWithAStandbyHeadWaitLongerForTheGCS(t *testing.T) {
	const longer = "RAY_gcs_rpc_server_connect_timeout_s=20"
	for _, group := range []string{fleet.HeadGroup, "cpu"} {
		for _, standby := range []bool{false, true} {
			var start Start
			start.Self.Tags.Group, start.Self.HighAvailability = group, standby
			if got, want := slices.Contains(start.Env(""), longer), standby && group == "cpu"; got != want {
				t.Errorf("group %s, high availability %t: the longer wait is set: %t, want %t", group, standby, got, want)
			}
		}
	}
}

func TestCheckInstalled(t *testing.T) {
	for output, want := range map[string]string{
		"ray, version 2.52.0":                           "",
		"a warning\nray, version 2.100.1":               "",
		"ray, version 3.0.0.dev0":                       "",
		"python -m ray.scripts.scripts, version 2.54.0": "",
		"ray, version 2.9.3":                            "needs 2.52 or later",
		"No module named ray":                           "No module named ray",
	} {
		_, err := CheckInstalled(output, fleet.RayVersion{Version: DefaultVersion})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", output, err, want)
		}
	}
	if _, err := CheckInstalled("ray, version 2.53.0", fleet.RayVersion{Version: "2.54.0", Required: true}); err == nil {
		t.Error("another version than the required one will do")
	}
}

func TestTheDashboardIsOnLoopbackUnlessAFlagMovesIt(t *testing.T) {
	start := Start{Settings: cloud.RaySettings{DashboardHost: "127.0.0.1", Port: 6379, DashboardPort: 8265}}
	start.Self.IP = "10.0.0.1"
	if got := start.Endpoints(); got != (fleet.Endpoints{Ray: "10.0.0.1:6379", DashboardURL: "http://127.0.0.1:8265"}) {
		t.Errorf("by default the endpoints are %+v", got)
	}
	start.Template.RayStartFlags = []string{"--port=1", "--dashboard-host=0.0.0.0", "--port=2"}
	if got := start.Endpoints(); got != (fleet.Endpoints{Ray: "10.0.0.1:2", DashboardURL: "http://10.0.0.1:8265"}) {
		t.Errorf("with flags the endpoints are %+v", got)
	}
}

func TestAHeadThatRayKnowsByNameIsStillReachedByItsIP(t *testing.T) {
	for nodeAddress, want := range map[string]string{"head.internal": "10.0.0.2:6379", "127.1.1.2": "127.1.1.2:6379"} {
		start := Start{Self: cloud.Self{Identity: cloud.Identity{IP: "10.0.0.2"}}, Settings: cloud.RaySettings{Port: 6379}, NodeAddress: nodeAddress}
		args, err := start.Args()
		if got := start.Endpoints().Ray; err != nil || got != want || !slices.Contains(args, "--node-ip-address="+nodeAddress) {
			t.Errorf("the head %s is reached at %s, want %s; it starts with %v, %v", nodeAddress, got, want, args, err)
		}
	}
}
