package sim

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// restartRay does what the agents do when the head's Ray dies or its VM reboots.
func (w *world) restartRay(until time.Time) {
	r := w.ray()
	if r == nil {
		return
	}
	// A frozen autoscaler does not outlast the restart, or it could submit a job just after it has checked the session.
	w.rayService.downUntil = later(w.rayService.downUntil, until, w.resumesAt).Add(5 * time.Second)
	if w.chance(0.3) {
		w.tracef("it is a reboot")
		for _, p := range w.autoscalers {
			p.killed = p.killed || p.head == r.head
		}
	}
	if r.head.agent != nil {
		r.loseDrivers()
		r.recoverFrom(r.head.node)
		return
	}
	members := slices.DeleteFunc(w.workers(), func(v *vm) bool {
		return !v.runs() || v.joins != r.head.ID || !v.rejoins && (v.node == nil || v.node.lost)
	})
	r.restart()
	for _, v := range members {
		w.followRestart(r, v)
	}
}

// followRestart has most workers rejoin. Some terminate themselves, as those of version 0.1.0 do, and some hang.
func (w *world) followRestart(r *ray, v *vm) {
	if v.rejoins = w.chance(0.8); !v.rejoins {
		if w.chance(0.5) {
			w.after(w.between(0, time.Minute), func() { w.stop(v) })
		}
		return
	}
	session := r.session
	w.after(time.Until(w.rayService.downUntil)+w.between(0, pick(w.clock, 20*time.Second, 4*time.Minute)), func() {
		if v.runs() && r.head.runs() && r.session == session {
			r.join(v)
		}
	})
}

// removalsByRequest are those that the user or another fault causes, whether or not Ray has restarted.
var removalsByRequest = []fleet.RemovalKind{
	disrupt.GroupGone, disrupt.GroupDeleting, disrupt.Suspended, disrupt.HeadStopping, disrupt.AboveMaximum, disrupt.AboveLimit, disrupt.Requested,
}

// checkRejoins checks what a write has added to the ledger, if it was decided in the present session.
func (c *checker) checkRejoins(before fleet.Ledger) {
	r := c.w.ray()
	if r == nil || r.session != c.ledger.Session {
		return
	}
	awaited := map[string]int{}
	for _, v := range c.w.workers() {
		_, wasDeparting := before.Removals[v.ID]
		switch removal, departing := c.ledger.Removals[v.ID]; {
		case !v.rejoins || !v.runs() || v.joins != r.head.ID || wasDeparting:
		case !departing:
			awaited[v.Group]++
		// A VM that the cloud first lists after the restart counts as booting, and a roll does not wait for such a VM.
		case removal.Kind == disrupt.Outdated && v.listedAt.After(r.head.node.joinedAt):
		case !slices.Contains(removalsByRequest, removal.Kind):
			c.violate(awaitsRejoins, "%s is removed because %s", v.ID, removal.Reason)
		}
	}
	// Without work, a target or a disruption, only a group's minimum calls for a launch.
	for _, launch := range c.ledger.Launches {
		isNew := !slices.ContainsFunc(before.Launches, func(earlier fleet.Launch) bool { return earlier.Token == launch.Token })
		if !isNew || awaited[launch.Group] == 0 || r.hadWork || len(c.ledger.Disruptions) > 0 {
			continue
		}
		needed := max(before.Groups[launch.Group].Target, c.ledger.Groups[launch.Group].Target)
		for _, d := range c.declaredSince(c.intents[launch.Token]) {
			group := d.Groups[launch.Group]
			needed = max(needed, minimumOf(group), maximumOf(group)*int(count(!before.Groups[launch.Group].InitialSizeUsed)))
		}
		if awaited[launch.Group]+launch.Count > needed {
			c.violate(awaitsRejoins, "group %s needs %d workers, and launches %d while %d rejoin", launch.Group, needed, launch.Count, awaited[launch.Group])
		}
	}
}
