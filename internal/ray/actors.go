package ray

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// RestartActor ends an actor's process, so that Ray starts it again on a node that is not draining.
// It looks at the actor first, because an actor keeps its ID, and a repeated call would otherwise end it on its new node.
func (c *Client) RestartActor(ctx context.Context, restart raystate.Restart) error {
	id, err := hex.DecodeString(restart.Actor)
	if err != nil {
		return fmt.Errorf("%q is not a Ray actor ID: %w", restart.Actor, err)
	}
	service := wire.NewActorInfoGcsServiceClient(c.conn)
	found, err := service.GetAllActorInfo(ctx, &wire.ListActorsRequest{Limit: 1, Filters: &wire.ListActorsRequest_Filters{Id: id, State: wire.Actor_ALIVE.Enum()}})
	if err != nil {
		return fmt.Errorf("looking up actor %s: %w", restart.Actor, err)
	}
	stillThere := func(actor *wire.Actor) bool {
		return slices.Equal(actor.GetId(), id) && hex.EncodeToString(actor.GetNodeId()) == restart.RayNode && moveOf(actor) == raystate.MoveByRestart
	}
	i := slices.IndexFunc(found.GetActors(), stillThere)
	if i < 0 {
		return nil
	}
	if actor := found.GetActors()[i]; c.survivors.has(actor) {
		return c.restartSurvivor(ctx, actor)
	}
	if _, err := service.KillActorViaGcs(ctx, &wire.KillActorRequest{Id: id, Force: true, NoRestart: false}); err != nil {
		return fmt.Errorf("restarting actor %s: %w", restart.Actor, err)
	}
	return nil
}

// Drivers returns the sorted IDs of the nodes on which a driver runs.
func (c *Client) Drivers(ctx context.Context) ([]string, error) {
	drivers, err := c.listDrivers(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []string
	for _, driver := range drivers {
		if !driver.GetDead() {
			nodes = append(nodes, hex.EncodeToString(driver.GetAddress().GetNodeId()))
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes), nil
}

// listDrivers returns every driver of the session, ended ones too.
func (c *Client) listDrivers(ctx context.Context) ([]*wire.ListDriversReply_Driver, error) {
	// Without the two flags, Ray would call every driver and read every submission.
	reply, err := wire.NewJobInfoGcsServiceClient(c.conn).GetAllJobInfo(ctx, &wire.ListDriversRequest{SkipSubmissions: true, SkipRunningTasks: true})
	if err != nil {
		return nil, fmt.Errorf("listing Ray's drivers: %w", err)
	}
	return reply.GetDrivers(), nil
}

// actorShapes lets the actors of one shape share their maps.
type actorShapes map[string]scheduling.Demand

func (shapes actorShapes) actorsOf(listed []*wire.Actor) (actors []raystate.Actor) {
	for _, actor := range listed {
		move, needs := moveOf(actor), scheduling.Demand{Resources: resourcesOf(actor.GetResources()), Count: 1}
		if selector, err := scheduling.SelectorText(actor.GetLabelSelector()).Parse(); err != nil && move == raystate.MoveByRestart {
			move = raystate.NoMove
		} else if len(selector) > 0 {
			needs.Selectors = []scheduling.Selector{selector}
		}
		shape := needs.Shape()
		if _, seen := shapes[shape]; !seen {
			shapes[shape] = needs
		}
		actors = append(actors, raystate.Actor{ID: hex.EncodeToString(actor.GetId()), Move: move, Needs: shapes[shape]})
	}
	slices.SortFunc(actors, func(a, b raystate.Actor) int { return strings.Compare(a.ID, b.ID) })
	return actors
}

// moveOf takes an actor that has used up its restarts as one that may not restart, although Ray can restart it after a drain.
func moveOf(actor *wire.Actor) raystate.ActorMove {
	_, marked := actor.GetLabelSelector()[scheduling.LabelDoNotDisturb]
	counted := float64(actor.GetRestarts()) - float64(actor.GetPreemptionRestarts())
	switch class := actor.GetClassName(); {
	case marked:
		return raystate.MoveForbidden
	case strings.HasPrefix(class, replicaClassPrefix):
		return raystate.MoveByServe
	case class == "ProxyActor":
		return raystate.EndsWithReplicas
	case actor.GetMaxRestarts() == -1 || counted < float64(actor.GetMaxRestarts()):
		return raystate.MoveByRestart
	default:
		return raystate.NoMove
	}
}
