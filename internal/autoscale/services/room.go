package services

import (
	"maps"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// infeasibleTimeout gives the same apply time to create the group that a replica needs.
	infeasibleTimeout = time.Minute
	// extraRoomTimeout is how long an update waits for room for one more replica, before it stops old replicas first.
	extraRoomTimeout = 15 * time.Second
	// roomTimeout is how long a revision waits for other work to make room for the replicas that it wants.
	roomTimeout = 5 * time.Minute
)

// awaitReplicas says what a deploying application waits for, and acts if it would wait for ever.
func (v *service) awaitReplicas(app raystate.Application) {
	for _, d := range app.Deployments {
		blocked, found := v.blockedDemandOf(d)
		switch {
		case !found:
			continue
		case blocked.Infeasible:
			v.failAfter(infeasibleTimeout, "no node can run a replica of "+d.Name+": "+blocked.Detail)
		case !blocked.AtLimit || v.anyReplicaIsChanging():
			v.wait("a replica of " + d.Name + " waits for a node: " + blocked.Detail)
		case d.Running < d.Target:
			v.failAfter(roomTimeout, "the limits have no room for all replicas of "+d.Name+": "+blocked.Detail)
		default:
			reason := "the limits have no room for one more replica of " + d.Name
			if v.wait(reason); !v.record.StopsFirst && v.Now.Sub(v.record.Since) >= extraRoomTimeout {
				v.record.StopsFirst, v.record.Sent = true, false
				v.note(fleet.EventServiceDeploying, reason+", so old replicas stop first, and requests may fail")
			}
		}
		return
	}
	v.wait(progressOf(app))
}

// blockedDemandOf returns the demand of a deployment's waiting replicas, if no node will be launched for them.
// Ray does not say whose a demand is. If more of that shape is blocked than replicas wait, some is other work, and the replicas may have their nodes.
func (s *step) blockedDemandOf(d raystate.Deployment) (provision.BlockedDemand, bool) {
	waiting := 0
	for _, app := range s.Serve.Applications {
		for _, other := range app.Deployments {
			if maps.Equal(other.Needs, d.Needs) {
				waiting += other.Unplaced
			}
		}
	}
	for _, blocked := range s.Blocked {
		if d.Unplaced > 0 && maps.Equal(blocked.Resources, d.Needs) && blocked.Count <= waiting {
			return blocked, true
		}
	}
	return provision.BlockedDemand{}, false
}

// anyReplicaIsChanging reports whether room may become free, when that replica or the one that it replaces has stopped.
func (s *step) anyReplicaIsChanging() bool {
	return s.Serve.HasDeployment(func(d raystate.Deployment) bool { return d.Changing > 0 })
}
