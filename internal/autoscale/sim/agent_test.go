package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover/failovertest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// agent runs the real takeover protocol on a head VM with high availability. It is the protocol's Clock, Valkey, Peer and Ray.
type agent struct {
	*process
	protocol *failover.Head
	valkey   failovertest.Valkey
	// copiedAt is when its replica last caught up.
	copiedAt time.Time
	// run is nil unless the protocol has started Ray.
	run *rayRun

	// cutUntil is how long the VM cannot reach the store, the cloud or the other heads.
	cutUntil            map[*service]time.Time
	replicationCutUntil time.Time
	// reachesHeadSince is zero unless a probe from this VM would be answered. answers says that this VM would answer one.
	reachesHeadSince time.Time
	answers          bool
}

// rayRun lasts from a Start of Ray to the next Stop.
type rayRun struct{ up bool }

func (w *world) startAgent(v *vm) {
	p := &process{world: w, name: "the agent of " + v.ID, head: v, skew: time.Since(w.heads.now())}
	a := &agent{process: p, valkey: failovertest.Valkey{Stream: v.ID}, cutUntil: map[*service]time.Time{}}
	a.protocol = failover.New(failover.Config{
		Self:     cloud.Self{Identity: cloud.Identity{ID: v.ID, IP: v.ID}, Boot: cloud.Boot{Tags: v.Tags, Placement: v.order.Placement}},
		Template: v.order.Template, RecordPoll: recordPoll,
		Store: agentStore{storeClient{&w.bucket, p}, a}, Cloud: cloudClient{p: p}, Valkey: a, Ray: a, Peer: a, Clock: a, Log: w.loggerFor(p),
	})
	v.agent, w.heads.agents = a, append(w.heads.agents, a)
	if w.wakeAgents(time.Now()); len(w.heads.agents) == 1 {
		w.watchHeads()
	}
	w.spawn(func() {
		err := a.protocol.Run(context.Background())
		if !a.runs() {
			return
		}
		w.tracef("%s ends: %v", p.name, err)
		if errors.Is(err, failover.ErrNotNeeded) && !a.isCutFrom(&w.compute.service) {
			w.end(v)
		} else {
			w.stop(v)
		}
	})
}

// kill ends all that runs on the VM. The cloud need not know.
func (a *agent) kill() {
	a.wakeAgents(time.Now())
	a.stopRay()
	a.killed = true
	a.heads.agents = slices.DeleteFunc(a.heads.agents, func(other *agent) bool { return other == a })
}

// agentOf returns nil unless the VM has a live agent.
func (w *world) agentOf(vm string) *agent {
	if i := slices.IndexFunc(w.heads.agents, func(a *agent) bool { return a.head.ID == vm }); i >= 0 {
		return w.heads.agents[i]
	}
	return nil
}

func (a *agent) paused() bool { return time.Now().Before(a.frozenUntil) }

// isCutFrom applies to every process on the VM. Ray answers nothing while its writes are held back.
func (a *agent) isCutFrom(s *service) bool {
	return a.paused() || time.Now().Before(a.cutUntil[s]) || s == &a.rayService && !a.mayWrite()
}

func (a *agent) mayWrite() bool { return a.run != nil && !a.paused() && a.protocol.MayWrite() }

func (a *agent) linkedTo(other *agent) bool {
	return other != nil && !a.isCutFrom(&a.heads.network) && !other.isCutFrom(&a.heads.network)
}

func (a *agent) Now() time.Time { return a.heads.now().Add(a.skew) }

func (a *agent) Pause(_ context.Context, length time.Duration) bool {
	a.sleep(length)
	a.waitWhileHeadsIdle()
	return a.runs()
}

func (a *agent) Probe(ctx context.Context, ip string, probe failover.Probe) (failover.Answer, error) {
	return read(ctx, a.process, &a.heads.network, func() (failover.Answer, error) {
		if target := a.agentOf(ip); a.linkedTo(target) {
			return target.protocol.Answer(ctx, probe)
		}
		return failover.Answer{}, a.hang(ctx, time.Now().Add(pick(a.clock, 0, time.Minute)))
	})
}

func (a *agent) onValkey(command func()) error {
	if !a.runs() {
		return errKilled
	}
	command()
	return nil
}

func (a *agent) Position(context.Context) (position failover.Position, _ error) {
	err := a.onValkey(func() { position = failover.Position{Stream: a.valkey.Stream, Offset: int64(len(a.valkey.Writes))} })
	return position, err
}

func (a *agent) Follow(_ context.Context, ip string) error {
	return a.onValkey(func() { a.valkey.Primary = ip })
}

func (a *agent) Promote(context.Context) error {
	return a.onValkey(func() {
		a.valkey.Detach(fmt.Sprint(a.head.ID, "-", a.wakes))
		a.promoted(a)
	})
}

func (a *agent) Reset(context.Context) error {
	return a.onValkey(func() { a.valkey = failovertest.Valkey{Stream: fmt.Sprint(a.head.ID, "-", a.wakes)} })
}

func (a *agent) replicate() {
	if primary := a.agentOf(a.valkey.Primary); a.linkedTo(primary) && !time.Now().Before(a.replicationCutUntil) {
		a.valkey.CopyFrom(primary.valkey)
		a.copiedAt = time.Now()
	}
}

func (a *agent) Start(fleet.HeadRecord) {
	if !a.runs() {
		return
	}
	run := &rayRun{}
	a.run, a.answers = run, true
	a.checkOneActiveHead()
	a.spawn(func() {
		lasts := func() bool { return a.runs() && a.run == run }
		for a.sleep(a.between(time.Second, 6*time.Second)); lasts() && !a.mayWrite(); {
			a.sleep(time.Second)
		}
		if !lasts() {
			return
		}
		run.up = true
		a.startRayFromValkey(a)
		for delay := time.Second; lasts(); delay = min(2*delay, 10*time.Second) {
			a.runAutoscaler(a.head)
			a.sleep(delay)
		}
	})
}

func (a *agent) Stop() {
	if a.sleep(a.between(0, 300*time.Millisecond)); a.runs() {
		a.stopRay()
	}
}

func (a *agent) stopRay() {
	a.run = nil
	for _, p := range a.autoscalers {
		p.killed = p.killed || p.head == a.head
	}
	if r := a.rays[a.head.ID]; r != nil {
		r.stopOnHead()
	}
}
