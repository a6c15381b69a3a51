package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/standby"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// boot does what the node role does on a real VM.
func (w *world) boot(v *vm) {
	if !v.IsHead() && time.Now().Before(w.compute.badImageUntil) {
		if w.chance(0.5) {
			w.after(w.compute.bootTime, func() { w.stop(v) })
		}
		return
	}
	length := w.between(w.compute.bootTime/2, w.compute.bootTime)
	if w.compute.exactBoots {
		length = w.compute.bootTime
	}
	w.after(length, func() { w.startRay(v, time.Now().Add(fleet.MaxJoinHold)) })
}

// startRay first waits, until the deadline at most, while the autoscaler holds the VM back.
func (w *world) startRay(v *vm, deadline time.Time) {
	holds, _, _ := w.docs().JoinHolds().Read(context.Background())
	switch {
	case !v.runs():
	case v.order.Template.HighAvailability:
		w.startAgent(v)
	case v.IsHead():
		w.rays[v.ID] = newRay(w, v)
		w.spawn(func() { w.keepAutoscaler(v) })
	case slices.Contains(holds.LaunchTokens, v.LaunchToken) && time.Now().Before(deadline):
		w.after(time.Second, func() { w.startRay(v, deadline) })
	case w.heads.sessions[v.Epoch] != nil:
		w.followHead(v, time.Now().Add(headTimeout))
	case w.rays[v.joins] != nil:
		w.rays[v.joins].join(v)
	default:
		w.orphan(v)
	}
}

// orphan has a worker notice that its head is gone. In some runs none does, so that nothing relies on it.
func (w *world) orphan(v *vm) {
	if w.orphansStop {
		w.after(time.Minute, func() { w.stop(v) })
	}
}

// stop ends all that runs on a VM.
func (w *world) stop(v *vm) {
	if !v.runs() {
		return
	}
	v.Stopped = true
	w.noteChange()
	if v.node != nil {
		v.node.ray.lose(v.node)
	}
	if v.agent != nil {
		v.agent.kill()
	}
	if !v.IsHead() || v.agent != nil {
		return
	}
	delete(w.rays, v.ID)
	for _, p := range w.autoscalers {
		p.killed = p.killed || p.head == v
	}
	for _, worker := range w.workers() {
		if worker.joins == v.ID {
			w.orphan(worker)
		}
	}
}

func (w *world) keepAutoscaler(head *vm) {
	for delay := time.Second; head.runs() && !w.over; delay = min(2*delay, 10*time.Second) {
		w.runAutoscaler(head)
		w.sleep(delay)
	}
}

func (w *world) runAutoscaler(head *vm) {
	w.started++
	p := &process{world: w, name: fmt.Sprintf("autoscaler %d", w.started), head: head, skew: w.headSkew}
	w.autoscalers = append(w.autoscalers, p)
	client := rayClient{ray: w.rays[head.ID], p: p}
	err := autoscale.Run(context.Background(), autoscale.Config{
		Head:      cloud.Self{Identity: cloud.Identity{ID: head.ID}, Boot: cloud.Boot{Tags: head.Tags}},
		Endpoints: fleet.Endpoints{Ray: head.ID},
		Store:     storeClient{&w.bucket, p}, Cloud: cloudClient{p: p}, Ray: client, Jobs: client, Serve: serveClient{client},
		Log: w.loggerFor(p), Clock: p, Program: func() (standby.Program, error) { return standby.Program{}, nil },
	})
	// The last of Run's calls may still be returning.
	w.sleep(0)
	w.autoscalers = slices.DeleteFunc(w.autoscalers, func(other *process) bool { return other == p })
	w.tracef("%s ends: %v", p.name, err)
	if errors.Is(err, autoscale.ErrAsleep) && head.runs() {
		w.sleeping(head)
		w.end(head)
	}
}

type traceWriter struct{ p *process }

func (t traceWriter) Write(line []byte) (int, error) {
	if !t.p.killed {
		t.p.tracef("%s: %s", t.p.name, line[:len(line)-1])
	}
	return len(line), nil
}

func (w *world) loggerFor(p *process) hclog.Logger {
	if w.trace == nil {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Output: traceWriter{p}, DisableTime: true})
}

// preempt gives a spot VM its notice, which it passes on to Ray, and then takes it.
func (w *world) preempt(v *vm, notice time.Duration) {
	if v.node != nil && notice > 0 {
		v.node.ray.drain(v.node, raystate.Drain{Deadline: time.Now().Add(notice)})
	}
	w.after(notice, func() { w.end(v) })
}
