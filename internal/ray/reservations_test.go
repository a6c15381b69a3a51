package ray

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
)

// workServer is Ray's control service with one node of 8 CPUs and 2 GPUs. Its IDs and names have the forms that Ray 2.54 gave.
type workServer struct {
	wire.UnimplementedAutoscalerStateServiceServer
	wire.UnimplementedActorInfoGcsServiceServer
	wire.UnimplementedJobInfoGcsServiceServer
	wire.UnimplementedTaskInfoGcsServiceServer

	used    map[string]float64
	bundles map[string]float64
	drivers []*wire.ListDriversReply_Driver
	alive   []*wire.Actor
	// starting are the actors whose constructor has not returned.
	starting []*wire.Actor
	// tasks is nil if they must not be listed.
	tasks []*wire.Task
}

var theNode = []byte("node")

func (s *workServer) GetClusterResourceState(context.Context, *wire.StateRequest) (*wire.StateReply, error) {
	node := &wire.Node{Id: theNode, InstanceId: "vm", Status: wire.Node_RUNNING, Available: map[string]float64{}}
	node.Total = map[string]float64{"CPU": 8, "GPU": 2, "object_store_memory": 8e7, "node:10.0.0.1": 1}
	for name, total := range node.GetTotal() {
		node.Available[name] = total - s.used[name]
	}
	for name, amount := range s.bundles {
		node.Total[name], node.Total[strings.Replace(name, "_group_", "_group_0_", 1)] = amount, amount
	}
	return &wire.StateReply{State: &wire.State{Nodes: []*wire.Node{node}}}, nil
}

func (s *workServer) GetAllActorInfo(_ context.Context, request *wire.ListActorsRequest) (*wire.ListActorsReply, error) {
	byState := map[wire.Actor_State][]*wire.Actor{wire.Actor_ALIVE: s.alive, wire.Actor_PENDING_CREATION: s.starting}
	return &wire.ListActorsReply{Actors: byState[request.GetFilters().GetState()]}, nil
}

func (s *workServer) GetAllJobInfo(context.Context, *wire.ListDriversRequest) (*wire.ListDriversReply, error) {
	return &wire.ListDriversReply{Drivers: s.drivers}, nil
}

func (s *workServer) GetTaskEvents(context.Context, *wire.ListTasksRequest) (*wire.ListTasksReply, error) {
	if s.tasks == nil {
		return nil, fmt.Errorf("the tasks were listed needlessly")
	}
	return &wire.ListTasksReply{Tasks: s.tasks}, nil
}

func (s *workServer) client(t *testing.T) *Client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	wire.RegisterAutoscalerStateServiceServer(server, s)
	wire.RegisterActorInfoGcsServiceServer(server, s)
	wire.RegisterJobInfoGcsServiceServer(server, s)
	wire.RegisterTaskInfoGcsServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	client, err := Dial(listener.Addr().String(), "token")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestReservations(t *testing.T) {
	type (
		amounts = map[string]float64
		drivers = []*wire.ListDriversReply_Driver
	)
	jobID := func(job byte) []byte { return []byte{job, 0, 0, 0} }
	driver := func(job byte, namespace, submission string, dead bool) *wire.ListDriversReply_Driver {
		config := &wire.ListDriversReply_Config{Namespace: namespace, Metadata: map[string]string{submissionIDKey: submission}}
		return &wire.ListDriversReply_Driver{JobId: jobID(job), Dead: dead, Config: config}
	}
	made := byte(0)
	actor := func(job byte, class string, resources amounts, edits ...func(*wire.Actor)) *wire.Actor {
		made++
		a := &wire.Actor{
			Id: append(bytes.Repeat([]byte{made}, 12), jobID(job)...), JobId: jobID(job), ClassName: class, Resources: resources,
			Address: &wire.WorkerAddress{NodeId: theNode, WorkerId: []byte{made}},
		}
		for _, edit := range edits {
			edit(a)
		}
		return a
	}
	task := func(job byte, cpus float64, parent *wire.Actor) *wire.Task {
		info := &wire.Task_Info{Resources: amounts{"CPU": cpus}, ParentTaskId: append(make([]byte, 8), parent.GetId()...)}
		return &wire.Task{JobId: jobID(job), Info: info, State: &wire.Task_State{NodeId: theNode}}
	}
	dashboard, first, second := driver(1, "_ray_internal_dashboard", "", false), driver(2, "n", "first", false), driver(3, "n", "", false)
	replica := actor(1, "ServeReplica:api:Model", amounts{"CPU": 1})
	groupID := append(bytes.Repeat([]byte{0xab}, 14), jobID(2)...)
	inGroup := func(name string) string { return fmt.Sprintf("%s_group_%x", name, groupID) }

	for name, test := range map[string]struct {
		ray  *workServer
		want string
	}{
		"the only job has all tasks": {
			&workServer{used: amounts{"CPU": 2}, drivers: drivers{dashboard, first, driver(3, "n", "ended", true)}}, "submission/first 0.25",
		},
		"tasks divide what is in use": {
			&workServer{used: amounts{"CPU": 4}, drivers: drivers{first, second}, tasks: []*wire.Task{task(2, 6, nil), task(3, 1, nil), task(3, 1, nil)}},
			"driver/03000000 0.125, submission/first 0.375",
		},
		"tasks that Ray does not list": {&workServer{used: amounts{"CPU": 4}, drivers: drivers{first, second}, tasks: []*wire.Task{}}, "unattributed 0.5"},
		"the largest part of any resource counts": {
			&workServer{
				used: amounts{"CPU": 1, "GPU": 1, "node:10.0.0.1": 1, "object_store_memory": 8e7}, drivers: drivers{first, second},
				alive: []*wire.Actor{actor(2, "A", amounts{"CPU": 1, "GPU": 1}), actor(3, "B", amounts{"node:10.0.0.1": 1})},
			},
			"driver/03000000 0, submission/first 0.5",
		},
		"an entrypoint": {
			&workServer{used: amounts{"CPU": 1}, drivers: drivers{dashboard, second}, alive: []*wire.Actor{
				actor(1, "JobSupervisor", amounts{"CPU": 1}, func(a *wire.Actor) { a.Name = supervisorPrefix + "script" }),
			}},
			"submission/script 0.125",
		},
		"the job that patches Serve is no consumer": {
			&workServer{used: amounts{"CPU": 2}, drivers: drivers{first, driver(3, "n", fleet.ServePatchPrefix+"1", false)}, alive: []*wire.Actor{
				actor(1, "JobSupervisor", nil, func(a *wire.Actor) { a.Name = supervisorPrefix + fleet.ServePatchPrefix + "1" }),
			}},
			"submission/first 0.25",
		},
		"an actor that is starting, and one that waits for room": {
			&workServer{used: amounts{"CPU": 2}, drivers: drivers{first, second}, starting: []*wire.Actor{
				actor(2, "A", amounts{"CPU": 2}), actor(3, "B", amounts{"CPU": 8}, func(a *wire.Actor) { a.Address.WorkerId = nil }),
			}},
			"submission/first 0.25",
		},
		"a replica with its actors and tasks": {
			&workServer{used: amounts{"CPU": 4}, drivers: drivers{dashboard, first}, tasks: []*wire.Task{task(1, 1, replica)}, alive: []*wire.Actor{
				replica, actor(1, "ProxyActor", nil), actor(1, "Worker", amounts{"CPU": 2}, func(a *wire.Actor) { a.Owner = replica.GetAddress() }),
			}},
			"service/api 0.5",
		},
		"a placement group counts whole": {
			&workServer{
				used: amounts{"CPU": 4}, bundles: amounts{inGroup("CPU"): 4, inGroup("bundle"): 1000}, drivers: drivers{first, second},
				alive: []*wire.Actor{actor(2, "A", amounts{inGroup("CPU"): 1, inGroup("bundle"): 0.001})},
			},
			"submission/first 0.5",
		},
		"a replica's placement group, although a job started Serve": {
			&workServer{used: amounts{"GPU": 2}, bundles: amounts{inGroup("GPU"): 2}, drivers: drivers{first}, alive: []*wire.Actor{
				actor(2, "ServeReplica:llm:Model", nil, func(a *wire.Actor) { a.PlacementGroupId = groupID }),
			}},
			"service/llm 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			read, err := test.ray.client(t).Reservations(t.Context())
			var parts []string
			for _, reservation := range read.Nodes["vm"] {
				consumer, _ := reservation.Consumer.MarshalText()
				parts = append(parts, fmt.Sprintf("%s %g", consumer, reservation.Fraction))
			}
			if got := strings.Join(parts, ", "); got != test.want || err != nil {
				t.Errorf("got %q (%v), want %q", got, err, test.want)
			}
		})
	}
}
