package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// headFaults each strike the active head or another.
var headFaults = []fault{
	onHead("a head is killed", func(a *agent, _ time.Time) {
		a.losing(a.head)
		pick(a.clock, a.stop, a.end)(a.head)
	}),
	onHead("a head stops, and the cloud lists it as running", func(a *agent, _ time.Time) {
		a.losing(a.head)
		a.kill()
	}),
	onHead("a head is paused", func(a *agent, until time.Time) {
		a.frozenUntil = later(a.frozenUntil, until)
		for _, p := range a.autoscalers {
			if p.head == a.head {
				p.frozenUntil = later(p.frozenUntil, until)
			}
		}
	}),
	onHead("a head is cut from the other", func(a *agent, until time.Time) { a.cutFrom(until, &a.heads.network) }),
	onHead("a head is cut from the store", func(a *agent, until time.Time) { a.cutFrom(until, &a.bucket.service) }),
	onHead("a head is cut from the cloud", func(a *agent, until time.Time) { a.cutFrom(until, &a.compute.service) }),
	onHead("a head is cut from the other and the store", func(a *agent, until time.Time) { a.cutFrom(until, &a.heads.network, &a.bucket.service) }),
	onHead("a head is cut from everything", func(a *agent, until time.Time) {
		a.cutFrom(until, &a.heads.network, &a.bucket.service, &a.compute.service)
	}),
	{"replication stalls", func(w *world, until time.Time) {
		for _, a := range w.heads.agents {
			a.replicationCutUntil = until
		}
	}},
}

func onHead(name string, inject func(a *agent, until time.Time)) fault {
	return fault{name, func(w *world, until time.Time) {
		if len(w.heads.agents) == 0 {
			return
		}
		a := pick(w.clock, w.heads.agents...)
		if active := w.activeAgent(); active != nil && w.chance(0.4) {
			a = active
		}
		// The loss of the only head ends all that a run could show of takeovers, so it is rare.
		if len(w.heads.agents) > 1 || w.chance(0.1) {
			w.tracef("it is %s", a.head.ID)
			inject(a, until)
		}
	}}
}

func (a *agent) cutFrom(until time.Time, services ...*service) {
	for _, s := range services {
		a.cutUntil[s] = later(a.cutUntil[s], until)
	}
}

// withHighAvailability returns the steps of a user who has a standby head. It also has that user act in the middle of takeovers.
func (u *user) withHighAvailability(activityEndsAt time.Time, inject func()) []func() {
	u.heads.onChange = func() {
		if time.Now().Before(activityEndsAt) && u.chance(0.4) {
			u.after(u.between(0, 15*time.Second), pick(u.clock, inject, inject, u.suspend, u.addJob, u.editHead, u.destroySoon))
		}
	}
	return []func(){inject, u.editHead, u.requestResources}
}

func (u *user) mayApply() bool { return u.applying == 0 && !u.destroying }

func (u *user) suspend() {
	if u.mayApply() {
		cluster := *u.specs().Cluster
		cluster.Suspension = u.drawSuspension()
		u.start("suspend the cluster", putCluster(cluster))
	}
}

func (u *user) destroySoon() {
	if u.mayApply() {
		u.destroying = true
		u.applying++
		u.spawn(func() {
			u.destroy()
			u.applying--
		})
	}
}

func (u *user) editHead() {
	if !u.mayApply() {
		return
	}
	switch cluster := *u.specs().Cluster; {
	case cluster.HighAvailability == nil:
		cluster.HighAvailability = &fleet.HighAvailability{}
		u.start("turn high availability on", inTurn(u.restartForStandby(cluster), putCluster(cluster)))
	case u.chance(0.15):
		cluster.HighAvailability = nil
		u.start("turn high availability off", putCluster(cluster))
	case u.chance(0.5):
		cluster.Head = &fleet.Machine{InstanceType: fmt.Sprint("head", cluster.Generation)}
		u.start("edit the head", putCluster(cluster))
	}
}

// restartForStandby replaces a head that cannot have a standby, as an update does before it stores the spec.
func (u *user) restartForStandby(spec fleet.ClusterSpec) change {
	spec.Generation++
	return func(ctx context.Context, c lifecycle.Cluster) error {
		head, err := c.Head(ctx)
		if err != nil || !head.Runs || head.HighAvailability || spec.Suspension.On {
			return err
		}
		u.heads.replacedEpoch = u.heads.record.Epoch
		return c.LaunchHead(ctx, head, spec, "")
	}
}

func (u *user) requestResources() {
	if r := u.ray(); r != nil && r.head.agent != nil && r.request.cpus == 0 && u.chance(0.3) {
		r.requestCPUs(1 + u.IntN(6))
		u.tracef("request_resources asks for %d %s", r.request.cpus, scheduling.CPU)
	}
}

// clearRequest ends a capacity request, which would keep idle workers for ever.
func (u *user) clearRequest() {
	if r := u.ray(); r != nil && (r.request.cpus > 0 || len(u.ledger.Recovery.CapacityConstraints) > 0) {
		r.requestCPUs(0)
	}
}
