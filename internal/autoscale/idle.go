package autoscale

import (
	"reflect"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// idleDecisionLife is how late an idle cluster can be for a timer that keepIfIdle does not know of.
	idleDecisionLife = 30 * time.Second
	// waitingDecisionLife applies while something may be waiting for a timer.
	waitingDecisionLife = time.Second
)

// idleDecision is a decision that found nothing to do. A decision takes time for every group, even an empty one,
// so the loop uses this one again until something that it read changes. The zero value is never used again.
type idleDecision struct {
	snapshot Snapshot
	decision Decision
	until    time.Time
}

// keepIfIdle returns the zero value if the decision changed anything, or if work or VMs are waiting for something.
func keepIfIdle(snapshot Snapshot, decision Decision) idleDecision {
	ledger := decision.Ledger
	active := !decision.Actions.empty() || len(decision.Events) > 0 || len(ledger.Launches)+len(ledger.Removals) > 0 || ledger.Stopping != nil ||
		len(snapshot.Ray.Demands)+len(snapshot.Ray.PlacementGroups) > 0 || !decision.Memory.overLimitSince.IsZero() ||
		slices.ContainsFunc(decision.Report.Nodes, func(node fleet.NodeReport) bool { return node.State != fleet.NodeReady })
	if active || !sameDocument(ledger, snapshot.Ledger) {
		return idleDecision{}
	}
	life := idleDecisionLife
	if mayAwaitTimer(snapshot, decision) {
		life = waitingDecisionLife
	}
	shorten := func(left time.Duration) {
		if left > 0 {
			life = min(life, left)
		}
	}
	for _, w := range workersOf(snapshot) {
		memory := ledger.Groups[w.Group]
		shorten(rollDelay - snapshot.Now.Sub(memory.ConfiguredAt))
		if w.is(raystate.Idle) {
			shorten(snapshot.Specs.Groups[w.Group].IdleTimeout.Length() - min(w.node.IdleFor, snapshot.Now.Sub(memory.AutoscalingSince)))
		}
	}
	return idleDecision{snapshot: snapshot, decision: decision, until: snapshot.Now.Add(life)}
}

func mayAwaitTimer(snapshot Snapshot, decision Decision) bool {
	ledger := decision.Ledger
	groupWaits := func(group fleet.GroupReport) bool {
		memory := ledger.Groups[group.Name]
		return memory.Backoff != nil || memory.Target > 0 || group.Waiting != "" && memory.SuspendedSince.IsZero()
	}
	return wantsJobs(snapshot) || len(decision.Report.Unmet)+len(ledger.SoldOut)+len(decision.Memory.refusedAt) > 0 ||
		slices.ContainsFunc(decision.Report.Groups, groupWaits)
}

func (i idleDecision) reuse(snapshot Snapshot) (Decision, bool) {
	return i.decision, snapshot.Now.Before(i.until) && snapshot.Ledger.Revision == i.snapshot.Ledger.Revision &&
		reflect.DeepEqual(withoutTimes(snapshot), withoutTimes(i.snapshot))
}

// withoutTimes returns what a snapshot has read from outside, less what changes only because time passes.
func withoutTimes(s Snapshot) Snapshot {
	s.Now, s.SpecsReadAt, s.Listing.At, s.Ledger, s.Memory = time.Time{}, time.Time{}, time.Time{}, fleet.Ledger{}, Memory{}
	if s.Jobs != nil {
		s.Jobs = new(*s.Jobs)
		s.Jobs.At = time.Time{}
	}
	s.Ray.Nodes = slices.Clone(s.Ray.Nodes)
	for i := range s.Ray.Nodes {
		s.Ray.Nodes[i].IdleFor = 0
	}
	return s
}
