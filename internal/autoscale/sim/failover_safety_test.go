package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	oneActiveHead      rule = "there are never two active heads"
	keepsReachableHead rule = "no head is ended that its standby can reach"
	promotesNoStale    rule = "no stale replica is promoted"
	keepsWorkers       rule = "no worker is removed because of a failover"
	healsItself        rule = "a cluster that loses one head at a time regains both"
	revivesNothing     rule = "no standby revives a cluster that is asleep or being destroyed"
)

const (
	// A standby's last probe can wait this long for an answer, so a head that has come back since then is not known to it.
	lastProbe = 2*time.Second + 2*headStep
	// longestTakeover bounds the time from a standby's read of the spec to its write of the head record.
	longestTakeover = 16 * time.Second
)

// checkOneActiveHead allows a paused agent, which cannot stop its Ray, a moment to do so when it resumes. That Ray may not write.
func (w *world) checkOneActiveHead() {
	for i, a := range w.heads.agents {
		for _, b := range w.heads.agents[:i] {
			serves := func(a *agent) bool { return a.run != nil && time.Since(a.frozenUntil) > 2*headStep || a.mayWrite() }
			if a.head.Epoch == b.head.Epoch && serves(a) && serves(b) {
				w.violate(oneActiveHead, "%s and %s both run Ray", a.head.ID, b.head.ID)
			}
		}
	}
}

func (w *world) trackReach() {
	active := w.activeAgent()
	for _, a := range w.heads.agents {
		if !a.linkedTo(active) || !active.answers {
			a.reachesHeadSince = time.Time{}
		} else if a.reachesHeadSince.IsZero() {
			a.reachesHeadSince = time.Now()
		}
	}
}

// agentStore checks a takeover by what the standby could reach when it sent the write.
type agentStore struct {
	storeClient
	a *agent
}

func (s agentStore) Put(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	a := s.a
	since, wasActive := a.reachesHeadSince, a.heads.isActive(a.head)
	reachedFor := time.Since(since)
	version, err := s.storeClient.Put(ctx, key, data, expected)
	if !wasActive && a.heads.isActive(a.head) && !a.heads.record.Takeover.Handover && !since.IsZero() && reachedFor > lastProbe {
		a.violate(keepsReachableHead, "%s took over from a head that it had reached for %s", a.head.ID, reachedFor)
	}
	return version, err
}

func (w *world) promoted(a *agent) {
	s := w.heads.sessions[a.head.Epoch]
	if s == nil || !w.heads.isActive(a.head) {
		return
	}
	maxLag := failover.MaxLag + headStep
	if w.heads.record.Takeover.Handover {
		maxLag = 0
	}
	if err := a.valkey.CheckPromotion(s.writes, maxLag); err != nil {
		w.violate(promotesNoStale, "%s is promoted, but %v", a.head.ID, err)
	}
	s.writes = a.valkey.Writes
}

func (w *world) headRecordWritten(p *process) {
	before := w.heads.record
	w.wakeAgents(time.Now())
	w.heads.record, _, _ = w.docs().Head().Read(context.Background())
	switch after := w.heads.record; {
	case p.head != nil && (after.Epoch != before.Epoch || !before.HighAvailability()):
		w.violate(ownersWrite, "%s wrote the head record of epoch %d", p.name, before.Epoch)
	case after.Epoch > before.Epoch:
		if before.Term > 0 && w.agentOf(before.VM()) != nil && !w.headDied && !w.ledger.HeadHasStopped(before.Epoch) {
			w.violate(keepsWorkers, "Terraform replaces %s, which has taken over", before.VM())
		}
		if before.StandbyInSync() && w.agentOf(before.Standby.VM) != nil && !w.headDied {
			w.violate(keepsWorkers, "Terraform replaces the head, although the standby %s is in sync", before.Standby.VM)
		}
	case after.Epoch == before.Epoch && after.Term != before.Term:
		w.termBegan(before, after)
	case before.Standby != nil && after.Standby == nil && w.activeAgent() == nil:
		// The head was lost while this write travelled.
		w.headDied = true
	}
}

func (w *world) termBegan(before, after fleet.HeadRecord) {
	w.tracef("term %d: %s is the active head, after %+v", after.Term, after.VM(), *after.Takeover)
	w.noteChange()
	wasAlive := func(d declaration) bool { return d.Cluster != nil && !d.Cluster.Deleting }
	switch {
	case after.Takeover.KeepsSession && (!before.StandbyInSync() || before.Standby.VM != after.VM()):
		w.violate(promotesNoStale, "%s keeps the session, but was not recorded as in sync", after.VM())
	case w.ledger.HeadHasStopped(after.Epoch):
		w.violate(revivesNothing, "%s took over from a head that had gone to sleep", after.VM())
	case !after.Takeover.Handover && !slices.ContainsFunc(w.declaredSince(time.Now().Add(-longestTakeover)), wasAlive):
		w.violate(revivesNothing, "%s took over during a destroy", after.VM())
	}
	// The standby may have been lost while this write travelled.
	w.headDied = w.headDied || w.activeAgent() == nil
	w.heads.onChange()
}

// losing is told before a fault ends a head. Unless the other head can go on, the user must apply again.
func (w *world) losing(v *vm) {
	other := w.activeAgent()
	if standby := w.heads.record.Standby; w.heads.isActive(v) {
		if other = nil; standby != nil {
			other = w.agentOf(standby.VM)
		}
	}
	if w.headDied = w.headDied || other == nil; v.agent != nil {
		w.heads.onChange()
	}
}

// terminatesFormerHead checks the termination of a head with high availability, and reports whether it needs no other check.
func (w *world) terminatesFormerHead(p *process, v *vm) bool {
	if !v.IsHead() || !v.order.Template.HighAvailability {
		return false
	}
	if p.head != nil && w.heads.isActive(v) {
		w.violate(keepsReachableHead, "%s terminated the active head %s", p.name, v.ID)
	}
	return !w.heads.isActive(v)
}

// checkFailoverRemovals checks what a write has added to the ledger, if Ray has started from Valkey in this session.
func (w *world) checkFailoverRemovals(p *process, before fleet.Ledger) {
	r := w.rays[p.head.ID]
	if r == nil || p.head.agent == nil || r.session != w.ledger.Session {
		return
	}
	if stored := w.ledger.Recovery.CapacityConstraints; len(stored) > 0 && stored[0][0].Count == r.request.cpus {
		r.request.recorded = true
	}
	if r.recoveredAt.IsZero() {
		return
	}
	stayingCPUs := 0.0
	for _, n := range r.nodes {
		// A node that joined by itself is capacity too.
		if n.vm == nil && !n.dead || n.vm != nil && w.ledger.Removals[n.vm.ID].Kind == "" {
			stayingCPUs += n.total[scheduling.CPU].Float()
		}
	}
	for _, v := range w.workersOf(p.head.Epoch) {
		n, removal := v.node, w.ledger.Removals[v.ID]
		if before.Removals[v.ID].Kind != "" || n == nil || n.lost || n.joinedAt.After(r.recoveredAt) {
			continue
		}
		switch removal.Kind {
		case disrupt.EarlierHead, disrupt.RayNodeDied, disrupt.Stopped, disrupt.RejoinTimedOut:
			w.violate(keepsWorkers, "%s is removed because %s", v.ID, removal.Reason)
		case disrupt.Idle:
			if n.bundles > 0 && n.idleSince.Before(r.recoveredAt) {
				w.violate(keepsWorkers, "%s is removed as idle, and has been busy since before Ray started again", v.ID)
			}
			allJoined := len(w.ledger.Launches) == 0 && !slices.ContainsFunc(w.workers(), func(v *vm) bool { return v.node == nil || v.node.joinedAt.After(p.rayReadAt) })
			if r.request.recorded && allJoined && stayingCPUs < float64(r.request.cpus) {
				w.violate(keepsWorkers, "%s is removed as idle, although %d CPUs were requested", v.ID, r.request.cpus)
			}
		}
	}
}

// givingUp is told of a worker that has waited in vain for a head. A fault that has lasted all that time excuses it.
func (w *world) givingUp(v *vm) {
	cluster := w.specs().Cluster
	if !w.headDied && len(w.heads.agents) == 0 && v.Epoch == w.heads.record.Epoch && cluster != nil && !cluster.Deleting {
		w.violate(keepsWorkers, "%s ends itself, because no standby took over", v.ID)
	}
}

// missingHead says what a cluster with high availability lacks at rest, or is empty.
func (w *world) missingHead(spec fleet.ClusterSpec, r *ray) string {
	record, cleanUp := w.heads.record, w.ledger.CleanUp
	switch {
	case !record.HighAvailability() || spec.Suspension.On || cleanUp != nil && cleanUp.Policy.EndsHead():
		return ""
	case r == nil:
		return "there is no active head"
	case spec.HighAvailability == nil && record.Standby != nil:
		return record.Standby.VM + " is a standby that the cluster no longer asks for"
	case spec.HighAvailability != nil && (!record.StandbyInSync() || !w.headsAreHealthy()):
		return fmt.Sprintf("%d heads run, and the standby is %+v", len(w.heads.agents), record.Standby)
	case record.AwaitsHandover(spec):
		return "the active head lacks an edit"
	default:
		return ""
	}
}
