package sim

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover/failovertest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	// headTimeout is how long a worker waits for a head that does not answer.
	headTimeout = 5 * time.Minute
	// For this long after it has started from Valkey, Ray shows busy workers as free.
	misreportsFor = time.Second
)

// session is the Ray of an epoch with high availability, which outlasts its heads.
type session struct {
	ray    *ray
	writes failovertest.Writes
}

// recovery is what a Ray knows of its starts from Valkey.
type recovery struct {
	// stoppedAt is zero while a head runs it.
	stoppedAt, recoveredAt time.Time
	request                capacityRequest
}

// capacityRequest is the last call of request_resources().
type capacityRequest struct {
	cpus int
	// inMemory is false once Ray has lost it. recorded says that the autoscaler had stored it.
	inMemory, recorded bool
}

func (r *ray) requestCPUs(cpus int) {
	r.request, r.hadWork = capacityRequest{cpus: cpus, inMemory: true}, true
	r.noteChange()
}

// startRayFromValkey goes on with the session if the head's Valkey has data, and begins a new one otherwise.
func (w *world) startRayFromValkey(a *agent) {
	s, hasData := w.heads.sessions[a.head.Epoch], len(a.valkey.Writes) > 0
	if s == nil {
		s = &session{ray: newRay(w, a.head)}
		w.heads.sessions[a.head.Epoch] = s
	} else {
		s.ray.moveTo(a, hasData)
	}
	w.rays[a.head.ID], s.writes = s.ray, a.valkey.Write()
}

func (r *ray) moveTo(a *agent, keepsSession bool) {
	if r.stoppedAt.IsZero() {
		// The earlier head is paused, and the workers leave it.
		r.stopOnHead()
	}
	earlier := r.head
	r.head, r.stoppedAt = a.head, time.Time{}
	members := r.workersOf(a.head.Epoch)
	for _, v := range members {
		v.joins = a.head.ID
	}
	if keepsSession {
		if earlier != a.head {
			r.forgetJobsAfter(a.copiedAt)
		}
		r.recoverFrom(earlier.node)
		return
	}
	members = slices.DeleteFunc(members, func(v *vm) bool { return v.node == nil || v.node.lost })
	r.recovery = recovery{}
	r.restart()
	for _, v := range members {
		v.rejoins = true
		r.after(r.between(0, 20*time.Second), func() { r.followHead(v, time.Now().Add(headTimeout)) })
	}
}

func (w *world) workersOf(epoch int) []*vm {
	return slices.DeleteFunc(w.workers(), func(v *vm) bool { return v.Epoch != epoch || !v.runs() })
}

// followHead joins a worker to whichever head runs its epoch's Ray.
func (w *world) followHead(v *vm, deadline time.Time) {
	switch r := w.heads.sessions[v.Epoch].ray; {
	case !v.runs():
	case r.stoppedAt.IsZero():
		v.joins = r.head.ID
		r.join(v)
	case time.Now().After(deadline):
		w.stop(v)
	default:
		w.after(2*time.Second, func() { w.followHead(v, deadline) })
	}
}

// stopOnHead ends the head's part of Ray. The workers and their work go on, for as long as they wait for a head.
func (r *ray) stopOnHead() {
	delete(r.rays, r.head.ID)
	r.loseDrivers()
	stoppedAt := time.Now()
	r.stoppedAt = stoppedAt
	r.after(headTimeout, func() {
		for _, v := range r.workersOf(r.head.Epoch) {
			if r.stoppedAt.Equal(stoppedAt) {
				r.givingUp(v)
				r.stop(v)
			}
		}
	})
}

// loseDrivers ends the drivers, which are all on the head. A submitted job stays running until the next submission.
func (r *ray) loseDrivers() {
	for _, j := range r.jobs {
		if j.SubmissionID == "" {
			r.finish(j, fleet.JobFailed)
		} else if !j.Status.Finished() {
			j.lostDriver = true
			r.remove(j.task)
		}
	}
}

func (r *ray) failJobsWithoutDriver() {
	for _, j := range r.jobs {
		if j.lostDriver {
			j.lostDriver = false
			r.finish(j, fleet.JobFailed)
		}
	}
}

// forgetJobsAfter drops the submissions that had not reached the replica.
func (r *ray) forgetJobsAfter(copiedAt time.Time) {
	r.jobs = slices.DeleteFunc(r.jobs, func(j *job) bool { return j.submittedAt.After(copiedAt) })
}

// recoverFrom gives the head a new node. Ray lists the earlier one for some seconds more.
func (r *ray) recoverFrom(earlier *node) {
	r.tracef("Ray starts from Valkey on %s", r.head.ID)
	r.lose(earlier)
	r.join(r.head)
	r.recoveredAt, r.request.inMemory = later(time.Now(), r.rayService.downUntil), false
}

// withRecovery adds the capacity request to Ray's state, and the errors of its first replies.
func (r *ray) withRecovery(state raystate.Cluster) raystate.Cluster {
	if state.CapacityWasCleared = r.request.inMemory && r.request.cpus == 0; r.request.inMemory && r.request.cpus > 0 {
		state.CapacityConstraints = [][]scheduling.Demand{{{Resources: scheduling.Resources{scheduling.CPU: scheduling.One}, Count: r.request.cpus}}}
	}
	if time.Since(r.recoveredAt) >= misreportsFor {
		return state
	}
	for i, n := range r.nodes {
		if reported := &state.Nodes[i]; reported.Status == raystate.Busy {
			reported.Status, reported.Available, reported.IdleFor = raystate.Idle, n.total, time.Since(n.joinedAt)
		}
	}
	return state
}
