package sim

import (
	"context"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// fault goes wrong now, and is over by the given time.
type fault struct {
	name   string
	inject func(w *world, until time.Time)
}

var faults = []fault{
	{"the autoscaler is killed between two effects", func(w *world, _ time.Time) {
		w.interrupt(func(p *process) { p.killed = true })
	}},
	{"the autoscaler freezes between two effects, and another starts", func(w *world, until time.Time) {
		w.interrupt(func(p *process) {
			p.frozenUntil = until.Add(pick(w.clock, 0, 0, 2*time.Minute))
			w.resumesAt = later(w.resumesAt, p.frozenUntil)
			w.spawn(func() { w.secondAutoscaler(p.head) })
		})
	}},
	{"a second autoscaler starts", func(w *world, _ time.Time) {
		if r := w.ray(); r != nil {
			w.spawn(func() { w.secondAutoscaler(r.head) })
		}
	}},
	{"the head's clock jumps", func(w *world, _ time.Time) {
		jump := w.between(0, pick(w.clock, time.Minute, 5*time.Minute, time.Hour))
		if w.headSkew+jump > time.Hour || w.headSkew-jump > -time.Hour && w.chance(0.5) {
			jump = -jump
		}
		w.headSkew, w.jumped = w.headSkew+jump, w.jumped+max(jump, 0)
		w.tracef("it is now off by %s", w.headSkew)
		w.interrupt(func(p *process) { p.killed = true })
	}},
	{"the cloud's answers are lost", func(w *world, until time.Time) { w.compute.lossyUntil = until }},
	{"the store's answers are lost", func(w *world, until time.Time) { w.bucket.lossyUntil = until }},
	{"Ray's answers are lost", func(w *world, until time.Time) { w.rayService.lossyUntil = until }},
	{"the cloud is out", func(w *world, until time.Time) { w.cut(&w.compute.service, until) }},
	{"the store is out", func(w *world, until time.Time) { w.cut(&w.bucket.service, until) }},
	{"Ray is out", func(w *world, until time.Time) { w.cut(&w.rayService, until) }},
	{"the cloud lists late", func(w *world, until time.Time) { w.compute.lateUntil = until }},
	{"the cloud launches in part", func(w *world, until time.Time) { w.compute.partialUntil = until }},
	{"the cloud throttles", func(w *world, until time.Time) { w.compute.throttledUntil = until }},
	{"a zone has no capacity", func(w *world, until time.Time) { w.compute.noCapacityUntil[pick(w.clock, "a", "a", "b")] = until }},
	{"a zone accepts launches that it has no capacity for", func(w *world, until time.Time) {
		w.compute.failsStarts = fleet.Merge(w.compute.failsStarts, map[string]time.Time{pick(w.clock, "a", "a", "b"): until})
	}},
	{"the quota runs out", func(w *world, until time.Time) {
		w.compute.quota, w.compute.quotaRefusesWhole = w.IntN(3), w.chance(0.5)
		w.after(time.Until(until), func() { w.compute.quota = -1 })
	}},
	{"VMs are slow to terminate", func(w *world, until time.Time) { w.compute.stuckUntil = until }},
	{"new nodes never join", func(w *world, until time.Time) { w.compute.badImageUntil = until }},
	{"a worker dies", func(w *world, _ time.Time) { w.onWorker(w.stop) }},
	{"a worker's Ray dies", func(w *world, _ time.Time) {
		w.onWorker(func(v *vm) {
			if v.node != nil {
				v.node.ray.lose(v.node)
			}
		})
	}},
	{"a worker is preempted", func(w *world, _ time.Time) {
		w.onWorker(func(v *vm) { w.preempt(v, pick(w.clock, 0, 30*time.Second)) })
	}},
	{"the head dies", func(w *world, _ time.Time) {
		if r := w.ray(); r != nil {
			w.losing(r.head)
			pick(w.clock, w.stop, w.end)(r.head)
		}
	}},
	{"Ray lists no nodes for a while", func(w *world, until time.Time) {
		if r := w.ray(); r != nil {
			r.blankUntil = until
		}
	}},
	{"the head restarts Ray in place", (*world).restartRay},
	{"a document is damaged", func(w *world, until time.Time) {
		entries, _ := w.bucket.List(context.Background(), pick(w.clock, "spec/", "spec/", "status/", "status/", "heads/"))
		if len(entries) > 0 {
			key := pick(w.clock, entries...).Key
			w.tracef("it is %s", key)
			w.after(time.Until(until), w.bucket.damage(key))
		}
	}},
	{"a stranger's node joins Ray", func(w *world, _ time.Time) {
		if r := w.ray(); r != nil {
			r.addNode(fleet.Shape{Resources: scheduling.Resources{scheduling.CPU: scheduling.One}})
		}
	}},
}

func (w *world) interrupt(how func(*process)) {
	if len(w.autoscalers) == 0 {
		return
	}
	p := pick(w.clock, w.autoscalers...)
	p.afterEffects(1+w.IntN(6), func() {
		w.tracef("%s is interrupted", p.name)
		how(p)
	})
}

// secondAutoscaler runs an autoscaler that nothing restarts.
func (w *world) secondAutoscaler(head *vm) {
	if w.rays[head.ID] != nil {
		w.runAutoscaler(head)
	}
}

func (w *world) cut(s *service, until time.Time) {
	end := pick(w.clock, &s.downUntil, &s.hangsUntil)
	*end = later(*end, until)
}

func later(times ...time.Time) time.Time {
	return slices.MaxFunc(times, time.Time.Compare)
}

func (w *world) onWorker(inject func(*vm)) {
	if running := slices.DeleteFunc(w.workers(), func(v *vm) bool { return !v.runs() }); len(running) > 0 {
		v := pick(w.clock, running...)
		w.tracef("it is %s", v.ID)
		inject(v)
	}
}

// addForeignVMs makes VMs that differ from the cluster's in one ID alone, and that never join it.
func (w *world) addForeignVMs() {
	otherStore, otherCluster := w.owner, w.owner
	otherStore.StoreID, otherCluster.Cluster.ID = "other", "other"
	for _, owner := range []cloud.Owner{otherStore, otherCluster} {
		for _, group := range []string{fleet.HeadGroup, groupNames[0]} {
			tags := cloud.Tags{Owner: owner, Group: group, Epoch: 1}
			w.compute.vms = append(w.compute.vms, &vm{VM: cloud.VM{ID: group + "-" + owner.StoreID + "-" + owner.Cluster.ID, Tags: tags}})
		}
	}
}
