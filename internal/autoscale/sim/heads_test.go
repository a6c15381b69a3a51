package sim

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// headStep is how often Ray writes to Valkey, and how often a replica catches up.
	headStep   = 500 * time.Millisecond
	recordPoll = 15 * time.Second
	// idleAfter is long enough for the agents to read the head record, and to act on it.
	idleAfter = recordPoll + 5*time.Second
)

// heads is the part of the world that only a cluster with high availability has.
//
// The agents tick twice a second, which would be most of a run's cost. So while the heads are healthy and nothing happens to them,
// their clocks stand still, and they wait. They measure only lengths of time, so they cannot tell.
type heads struct {
	// agents are those that live.
	agents  []*agent
	network service
	// sessions are keyed by epoch.
	sessions map[int]*session
	// record is the stored one.
	record fleet.HeadRecord
	// replacedEpoch is the last whose Ray the user has agreed to end, by turning high availability on.
	replacedEpoch int
	// onChange lets a run act while a head is lost or another takes over.
	onChange func()

	watched   bool
	busyUntil time.Time
	// idleSince is zero while the agents run. idleFor is the sum of the earlier waits.
	idleSince time.Time
	idleFor   time.Duration
	waiting   []chan struct{}
}

func (h *heads) now() time.Time {
	if h.idleSince.IsZero() {
		return time.Now().Add(-h.idleFor)
	}
	return h.idleSince.Add(-h.idleFor)
}

func (w *world) waitWhileHeadsIdle() {
	if !w.heads.idleSince.IsZero() {
		woken := make(chan struct{})
		w.heads.waiting = append(w.heads.waiting, woken)
		<-woken
	}
}

// wakeAgents must precede anything that the agents could notice. They then run until some time after it is over.
func (w *world) wakeAgents(until time.Time) {
	h := &w.heads
	if h.busyUntil = later(h.busyUntil, until.Add(idleAfter)); h.idleSince.IsZero() {
		return
	}
	h.idleFor, h.idleSince = h.idleFor+time.Since(h.idleSince), time.Time{}
	for _, woken := range h.waiting {
		time.AfterFunc(w.alone(0), func() { close(woken) })
	}
	h.waiting = nil
	for _, a := range h.agents {
		a.replicate()
	}
}

// watchHeads lets Ray write and Valkey replicate, for as long as an agent lives.
func (w *world) watchHeads() {
	h := &w.heads
	if h.watched {
		return
	}
	h.watched = true
	w.spawn(func() {
		for ; len(h.agents) > 0 && !w.over; w.waitWhileHeadsIdle() {
			for _, a := range h.agents {
				a.replicate()
			}
			for _, a := range h.agents {
				if a.mayWrite() && a.run.up {
					h.sessions[a.head.Epoch].writes = a.valkey.Write()
				}
			}
			w.checkOneActiveHead()
			w.trackReach()
			if w.sleep(headStep); !w.over && time.Now().After(h.busyUntil) && w.headsAreHealthy() {
				h.idleSince = time.Now()
			}
		}
		h.watched = false
	})
}

// headsAreHealthy reports whether the active head runs Ray, and any other is its standby and in sync.
func (w *world) headsAreHealthy() bool {
	record := w.heads.record
	active := w.activeAgent()
	if active == nil || !active.mayWrite() || !active.run.up || record.HandOverTo != "" {
		return false
	}
	if record.Standby == nil {
		return len(w.heads.agents) == 1
	}
	return len(w.heads.agents) == 2 && record.Standby.InSync && w.agentOf(record.Standby.VM) != nil
}

// activeAgent returns that of the head which the record names, if it lives.
func (w *world) activeAgent() *agent {
	if i := slices.IndexFunc(w.heads.agents, func(a *agent) bool { return w.heads.isActive(a.head) }); i >= 0 {
		return w.heads.agents[i]
	}
	return nil
}

func (h *heads) isActive(v *vm) bool { return v.LaunchToken == h.record.Launch.Token }

func (h *heads) isStandby(v *vm) bool { return h.record.Standby != nil && h.record.Standby.VM == v.ID }
