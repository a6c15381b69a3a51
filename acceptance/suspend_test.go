//go:build acceptance

package acceptance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func (w workspace) apply(config string) string {
	w.Helper()
	w.write(config)
	return w.run(succeeds, "apply", "-auto-approve")
}

func (s *fixture) awaitDraining(vm, reason string) {
	s.Helper()
	s.eventually(vm+" drains, and status says "+reason, func() bool {
		return slices.ContainsFunc(s.status().Nodes, func(node fleet.NodeReport) bool { return node.ID == vm && strings.Contains(node.Reason, reason) })
	})
}

// drainPreempted is Ray's AUTOSCALER_DRAIN_PREEMPTED.
const drainPreempted = 3

// awaitDrainDeadline waits until Ray has one draining node, whose deadline is this many whole hours away. Zero is no deadline.
func (d *driver) awaitDrainDeadline(away time.Duration) {
	d.Helper()
	d.eventually("Ray's drain deadline is "+away.String()+" away", func() bool {
		deadlines := ask[[]int64](d, `list(ray._private.state.state.get_draining_nodes().values())`)
		if away == 0 {
			return slices.Equal(deadlines, []int64{0})
		}
		return len(deadlines) == 1 && time.Until(time.UnixMilli(deadlines[0])).Round(time.Hour) == away
	})
}

func (s *fixture) awaitNoVM(phase lifecycle.Phase) {
	s.Helper()
	s.awaitPhase(phase)
	s.eventually("no VM is left", func() bool {
		return len(s.processes()) == 0 && !slices.ContainsFunc(s.files(), func(file string) bool { return strings.HasPrefix(file, "vms/") })
	})
}

func TestSuspendingAndRolling(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	const fixed, floating = "autoscaling = false\n replicas = 1\n", "min_replicas = 1\n idle_timeout = \"1h\"\n"
	w := s.newWorkspace(s.oneGroup("", fixed))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	d := s.startDriver()

	// With no options the node goes when its work ends, and demand waits.
	busy := d.occupy("first", 1)[0]
	w.apply(s.oneGroup("", fixed+"suspend = true"))
	s.awaitDraining(busy, "suspended; waiting for its work to end")
	d.do("waiting = labels.remote()")
	s.awaitUnmet(scheduling.ReasonSuspended)
	d.finish("first")
	s.awaitSize("cpu", 0)
	w.requireEmptyPlans()
	w.apply(s.oneGroup("", floating))
	d.do("get(waiting)")

	// A grace period outlives the autoscaler, and its edits reach Ray.
	busy = d.occupy("second", 1)[0]
	w.apply(s.oneGroup("", floating+`suspend = true`+"\n"+`suspend_options = { grace_period = "1h" }`))
	s.awaitDraining(busy, "until")
	d.awaitDrainDeadline(time.Hour)
	w.apply(s.oneGroup("", floating+`suspend = true`+"\n"+`suspend_options = { grace_period = "3h" }`))
	d.awaitDrainDeadline(3 * time.Hour)
	s.kill("", "rayfleet autoscaler")
	w.apply(s.oneGroup("", floating+`suspend = true`))
	d.awaitDrainDeadline(0)
	w.apply(s.oneGroup("", floating+`suspend = true`+"\n"+`suspend_options = { grace_period = "2s" }`))
	s.awaitSize("cpu", 0)
	// That deadline had passed already. Ray counts the loss as a preemption only if it was told before the termination.
	s.eventually("Ray counts the node as preempted", func() bool {
		return ask[bool](d, `any(n["Labels"].get("rayfleet.io/hostname") == %q and n["DeathReason"] == %d for n in ray.nodes())`, busy, drainPreempted)
	})
	w.apply(s.oneGroup("", floating))

	// A new price replaces nothing. A new label replaces the node, after its work.
	busy = d.occupy("third", 1)[0]
	withType := func(cluster, attributes string) string {
		return strings.Replace(s.oneGroup(cluster, floating), `name    = "cpu"`, `name = "cpu"`+"\n"+attributes, 1)
	}
	if output := w.apply(withType("", "hourly_price = 1")); strings.Contains(output, "will be replaced") {
		t.Fatalf("a price rolls the group:\n%s", output)
	}
	s.requireNodes("cpu", busy)
	const relabelled = `labels = { generation = "2" }`
	s.requireContains(w.apply(withType("", relabelled)), "Warning: Nodes will be replaced", "group cpu", "1 changed, 0 destroyed")
	s.awaitDraining(busy, "its node type has changed")
	d.do(`get(labels.options(label_selector={"generation": "2"}).remote())`)
	d.finish("third")
	s.awaitSize("cpu", 1)

	// A suspended cluster's head waits for its driver, unless it is forced.
	w.apply(withType("suspend = true", relabelled))
	s.eventually("only the driver keeps the head", func() bool { return strings.Contains(s.status().Detail, "jobs and drivers") })
	d.stop()
	s.awaitNoVM(lifecycle.Suspended)
	w.requireEmptyPlans()
	w.apply(withType("", relabelled))
	s.startDriver().occupy("fourth", 1)
	w.apply(withType("suspend = true\n suspend_options = { force = true }", relabelled))
	s.awaitNoVM(lifecycle.Suspended)
}
