// Package ray builds Ray's command line, and has the clients of Ray's autoscaler protocol and Jobs API.
package ray

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
)

// Client talks to Ray's control service. It is safe for concurrent use.
type Client struct {
	conn    *grpc.ClientConn
	service wire.AutoscalerStateServiceClient
	// stateVersion is the version of the last state that was read. Ray raises it with every read, by any client.
	stateVersion atomic.Int64
	// dataSeenAt is when the state last held a request of Ray Data.
	dataSeenAt atomic.Pointer[time.Time]
	token      string
	survivors  survivors
}

// Dial returns a client that connects when it is first used, and reconnects after a failure.
func Dial(address, token string) (*Client, error) {
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithPerRPCCredentials(bearer(token)),
		grpc.WithNoProxy(),
		// A large cluster's state is far above gRPC's default limit.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
		// With a dynamic window, gRPC would send a ping after every reply to measure the link.
		grpc.WithStaticStreamWindowSize(4<<20), grpc.WithStaticConnWindowSize(4<<20),
	)
	if err != nil {
		return nil, fmt.Errorf("connecting to Ray at %s: %w", address, err)
	}
	return &Client{conn: conn, token: token, service: wire.NewAutoscalerStateServiceClient(conn)}, nil
}

// Close closes the connection.
func (c *Client) Close() error { return c.conn.Close() }

// State returns Ray's nodes and pending demand.
func (c *Client) State(ctx context.Context) (raystate.Cluster, error) {
	reply, err := c.service.GetClusterResourceState(ctx, &wire.StateRequest{})
	if err != nil {
		return raystate.Cluster{}, fmt.Errorf("reading Ray's state: %w", err)
	}
	c.stateVersion.Store(reply.GetState().GetVersion())
	state := stateOf(reply.GetState())
	if err := c.addDrainDeadlines(ctx, state.Nodes); err != nil {
		return raystate.Cluster{}, err
	}
	err = c.addRayDataState(ctx, &state)
	return state, err
}

// addDrainDeadlines makes a call only while some node is draining.
func (c *Client) addDrainDeadlines(ctx context.Context, nodes []raystate.Node) error {
	if !slices.ContainsFunc(nodes, func(node raystate.Node) bool { return node.Status == raystate.Draining }) {
		return nil
	}
	reply, err := wire.NewNodeResourceInfoGcsServiceClient(c.conn).GetDrainingNodes(ctx, &wire.DrainingNodesRequest{})
	if err != nil {
		return fmt.Errorf("listing Ray's draining nodes: %w", err)
	}
	deadlines := map[string]time.Time{}
	for _, node := range reply.GetNodes() {
		if node.GetDeadlineMs() > 0 {
			deadlines[hex.EncodeToString(node.GetId())] = time.UnixMilli(node.GetDeadlineMs())
		}
	}
	for i := range nodes {
		nodes[i].DrainDeadline = deadlines[nodes[i].ID]
	}
	return nil
}

// Drain asks Ray to drain a node, and reports whether Ray accepted. For a node that is already draining, it replaces the deadline.
func (c *Client) Drain(ctx context.Context, drain raystate.Drain) (bool, error) {
	id, err := hex.DecodeString(drain.RayNode)
	if err != nil {
		return false, fmt.Errorf("%q is not a Ray node ID: %w", drain.RayNode, err)
	}
	request := &wire.DrainRequest{NodeId: id, Message: drain.Reason, Reason: wire.DrainRequest_IDLE_TERMINATION}
	if !drain.IfIdle {
		// Ray reads 0 as no deadline, and Go's zero time would be negative.
		request.Reason, request.DeadlineMs = wire.DrainRequest_PREEMPTION, max(drain.Deadline.UnixMilli(), 0)
	}
	reply, err := c.service.DrainNode(ctx, request)
	if err != nil {
		return false, fmt.Errorf("draining %s: %w", drain.VM, err)
	}
	return reply.GetAccepted(), nil
}

// Show tells Ray what `ray status` should print about nodes that have not joined.
func (c *Client) Show(ctx context.Context, progress raystate.Progress) error {
	// Ray ignores a report whose version is lower than the previous report's. The state's version comes from
	// Ray, so it keeps rising when the autoscaler restarts or the clock is set back.
	version := c.stateVersion.Load()
	report := &wire.Progress{StateVersion: version, Version: version}
	for _, launch := range progress.Launching {
		report.Launching = append(report.Launching, &wire.Progress_Launch{
			Group: launch.Group, Count: int32(min(launch.Count, math.MaxInt32)), RequestedAt: time.Now().Unix(),
		})
	}
	for _, node := range progress.Booting {
		report.Booting = append(report.Booting, &wire.Progress_Booting{Group: node.Group, InstanceId: node.ID, Ip: node.IP, Details: "booting"})
	}
	for _, failure := range progress.Failed {
		report.Failed = append(report.Failed, &wire.Progress_Failure{
			Group: failure.Group, Count: 1, Reason: failure.Cause, StartedAt: failure.At.Unix(), FailedAt: failure.At.Unix(),
		})
	}
	if _, err := c.service.ReportAutoscalingState(ctx, &wire.ProgressRequest{Progress: report}); err != nil {
		return fmt.Errorf("reporting the pending nodes to Ray: %w", err)
	}
	return nil
}

// killActor succeeds if there is no such actor.
func (c *Client) killActor(ctx context.Context, namespace, name string) error {
	actors := wire.NewActorInfoGcsServiceClient(c.conn)
	found, err := actors.GetNamedActorInfo(ctx, &wire.FindActorRequest{Name: name, Namespace: namespace})
	if id := found.GetActor().GetId(); len(id) > 0 {
		_, err = actors.KillActorViaGcs(ctx, &wire.KillActorRequest{Id: id, Force: true, NoRestart: true})
	}
	return err
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
