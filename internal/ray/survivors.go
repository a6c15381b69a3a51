package ray

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
)

// When Ray's control service starts from Valkey, it forgets which raylet runs each actor (Ray 2.52 to 2.54).
// It then marks such an actor dead when it is killed or goes out of scope, but never ends its process.
// That process would keep its resources, and so its VM, for ever.

const (
	// clockSlackMs allows for the clocks of two heads, and for the time between the starts of a head's control service and its raylet.
	clockSlackMs  = 60_000
	rayletTimeout = 10 * time.Second
	// Ray reads all of its actors to find one, so more than mostLookups are found with one listing.
	mostLookups = 50
)

// survivors are the actors that are older than the head's Ray, and whose processes may still run.
type survivors struct {
	mu sync.Mutex
	// recoveredAt identifies the start of Ray for which they were listed.
	recoveredAt time.Time
	byWorker    map[string]*wire.Actor
}

func workerOf(actor *wire.Actor) string { return string(actor.GetAddress().GetWorkerId()) }

func rayNodeOf(actor *wire.Actor) string { return string(actor.GetAddress().GetNodeId()) }

func (s *survivors) has(actor *wire.Actor) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byWorker[workerOf(actor)] != nil
}

// EndDeadActors ends the processes of the actors that are older than the head's Ray, and that Ray has since marked dead.
// It lists those actors again when recoveredAt changes. It makes no call once all of them have ended.
func (c *Client) EndDeadActors(ctx context.Context, recoveredAt time.Time) (err error) {
	c.survivors.mu.Lock()
	watched, listed := maps.Clone(c.survivors.byWorker), c.survivors.recoveredAt.Equal(recoveredAt)
	c.survivors.mu.Unlock()
	if !listed {
		if watched, err = c.listSurvivors(ctx); err != nil {
			return err
		}
	}
	if len(watched) > 0 {
		err = c.endDead(ctx, watched)
	}
	c.survivors.mu.Lock()
	defer c.survivors.mu.Unlock()
	c.survivors.byWorker, c.survivors.recoveredAt = watched, recoveredAt
	return err
}

func (c *Client) findActors(ctx context.Context, filters *wire.ListActorsRequest_Filters) ([]*wire.Actor, error) {
	reply, err := wire.NewActorInfoGcsServiceClient(c.conn).GetAllActorInfo(ctx, &wire.ListActorsRequest{Filters: filters})
	if err != nil {
		return nil, fmt.Errorf("listing Ray's actors: %w", err)
	}
	return reply.GetActors(), nil
}

func (c *Client) liveNodes(ctx context.Context) ([]*wire.ListNodesReply_Node, error) {
	reply, err := wire.NewNodeInfoGcsServiceClient(c.conn).GetAllNodeInfo(ctx, &wire.ListNodesRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing Ray's nodes: %w", err)
	}
	return slices.DeleteFunc(reply.GetNodes(), (*wire.ListNodesReply_Node).GetDead), nil
}

// listSurvivors includes dead actors, because some may have been killed while no autoscaler ran.
func (c *Client) listSurvivors(ctx context.Context) (map[string]*wire.Actor, error) {
	nodes, err := c.liveNodes(ctx)
	if err != nil {
		return nil, err
	}
	var headStartMs uint64
	for _, node := range nodes {
		if node.GetHead() {
			headStartMs = max(headStartMs, node.GetStartMs())
		}
	}
	if headStartMs == 0 {
		return nil, errors.New("the head is missing from Ray's list of nodes")
	}
	isOlder := func(startMs uint64) bool { return startMs > 0 && startMs < headStartMs+clockSlackMs }
	olderNodes := map[string]bool{}
	for _, node := range nodes {
		if !node.GetHead() && isOlder(node.GetStartMs()) {
			olderNodes[string(node.GetId())] = true
		}
	}
	if len(olderNodes) == 0 {
		return nil, nil
	}
	actors, err := c.findActors(ctx, nil)
	found := map[string]*wire.Actor{}
	for _, actor := range actors {
		// An actor has no start until its constructor has returned.
		survives := actor.GetState() != wire.Actor_ALIVE || isOlder(actor.GetStartMs())
		if actor.GetState() == wire.Actor_DEAD {
			// As it starts, Ray itself ends the processes of the dead actors that cannot restart.
			survives = isOlder(actor.GetStartMs()) && (actor.GetEndMs()+clockSlackMs > headStartMs || actor.GetMaxRestarts() != 0)
		}
		if survives && workerOf(actor) != "" && olderNodes[rayNodeOf(actor)] {
			found[workerOf(actor)] = actor
		}
	}
	return found, err
}

// endDead deletes from watched the actors whose processes have ended.
func (c *Client) endDead(ctx context.Context, watched map[string]*wire.Actor) error {
	alive, err := c.findActors(ctx, &wire.ListActorsRequest_Filters{State: wire.Actor_ALIVE.Enum()})
	if err != nil {
		return err
	}
	missing := maps.Clone(watched)
	for _, actor := range alive {
		delete(missing, workerOf(actor))
	}
	if len(missing) == 0 {
		return nil
	}
	current, err := c.lookUp(ctx, missing)
	if err != nil {
		return err
	}
	nodes, err := c.liveNodes(ctx)
	if err != nil {
		return err
	}
	failures := map[string]error{}
	for worker, actor := range missing {
		// A process is ended only if Ray itself says that its actor is dead, or has left it.
		switch now := current[string(actor.GetId())]; {
		case now == nil:
			delete(watched, worker)
		case now.GetState() != wire.Actor_DEAD && workerOf(now) == worker, failures[rayNodeOf(actor)] != nil:
		default:
			if failures[rayNodeOf(actor)] = c.killOnItsNode(ctx, actor, nodes); failures[rayNodeOf(actor)] == nil {
				delete(watched, worker)
			}
		}
	}
	return cmp.Or(slices.Collect(maps.Values(failures))...)
}

// lookUp returns Ray's present record of each of the actors, by ID. It may return others too.
func (c *Client) lookUp(ctx context.Context, actors map[string]*wire.Actor) (map[string]*wire.Actor, error) {
	lookups := []*wire.ListActorsRequest_Filters{nil}
	if len(actors) <= mostLookups {
		lookups = nil
		for _, actor := range actors {
			lookups = append(lookups, &wire.ListActorsRequest_Filters{Id: actor.GetId()})
		}
	}
	current := map[string]*wire.Actor{}
	for _, filters := range lookups {
		found, err := c.findActors(ctx, filters)
		if err != nil {
			return nil, err
		}
		for _, actor := range found {
			current[string(actor.GetId())] = actor
		}
	}
	return current, nil
}

// restartSurvivor tries twice, because a draining raylet exits with its last actor and may not reply. Ray then no longer lists it.
func (c *Client) restartSurvivor(ctx context.Context, actor *wire.Actor) (err error) {
	for range 2 {
		var nodes []*wire.ListNodesReply_Node
		if nodes, err = c.liveNodes(ctx); err != nil {
			return err
		}
		if err = c.killOnItsNode(ctx, actor, nodes); err == nil {
			break
		}
	}
	return err
}

// killOnItsNode asks the actor's raylet directly. It succeeds if the process or the node is gone.
func (c *Client) killOnItsNode(ctx context.Context, actor *wire.Actor, nodes []*wire.ListNodesReply_Node) error {
	i := slices.IndexFunc(nodes, func(node *wire.ListNodesReply_Node) bool {
		return string(node.GetId()) == rayNodeOf(actor)
	})
	if i < 0 {
		return nil
	}
	address := net.JoinHostPort(nodes[i].GetRayletHost(), strconv.Itoa(int(nodes[i].GetRayletPort())))
	raylet, err := Dial(address, c.token)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, rayletTimeout)
	defer cancel()
	request := &wire.KillLocalActorRequest{Id: actor.GetId(), WorkerId: actor.GetAddress().GetWorkerId(), Force: true}
	_, err = wire.NewNodeManagerServiceClient(raylet.conn).KillLocalActor(ctx, request)
	if status.Code(err) == codes.Aborted {
		// The raylet has passed the request on. The process has ended without a reply, or has refused because it runs something else.
		err = nil
	}
	if err = errors.Join(err, raylet.Close()); err != nil {
		return fmt.Errorf("ending actor %x on the node at %s: %w", actor.GetId(), address, err)
	}
	return nil
}
