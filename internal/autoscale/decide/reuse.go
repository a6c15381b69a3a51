package decide

import (
	"reflect"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// idleDecisionLife is the longest that a decision is reused. It bounds the delay of any timeout that KeepIfIdle does not check.
	idleDecisionLife = 30 * time.Second
	// waitingDecisionLife applies while something may be waiting for a timer.
	waitingDecisionLife = time.Second
)

// IdleDecision is a decision that found nothing to do. A decision takes time for every group, even an empty one,
// so the loop uses this one again until something that it read changes. The zero value is never used again.
type IdleDecision struct {
	snapshot Snapshot
	decision Decision
	until    time.Time
}

// KeepIfIdle returns the zero value if the decision changed anything, or if work or VMs are waiting for something.
func KeepIfIdle(snapshot Snapshot, decision Decision) IdleDecision {
	ledger := decision.Ledger
	active := !decision.Actions.Empty() || len(decision.Events) > 0 || len(ledger.Launches)+len(ledger.Removals)+len(ledger.Disruptions) > 0 || ledger.Stopping != nil ||
		len(snapshot.Ray.Demands)+len(snapshot.Ray.PlacementGroups) > 0 || !decision.State.aboveLimitSince.IsZero() ||
		slices.ContainsFunc(decision.Report.Nodes, func(node fleet.NodeReport) bool { return node.State != fleet.NodeReady })
	if active || !fleet.SameDocument(ledger, snapshot.Ledger) {
		return IdleDecision{}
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
	shorten(decision.State.survey.WakeAt.Sub(snapshot.Now))
	for _, w := range view.Workers(snapshot.Listing.VMs, snapshot.Ray, snapshot.HeadVM, ledger.Lease.Epoch) {
		record := ledger.Groups[w.Group]
		shorten(disrupt.RollDelay - snapshot.Now.Sub(record.ConfiguredAt))
		if w.Is(raystate.Idle) {
			shorten(disrupt.IdleTimeLeft(snapshot.Now, w, snapshot.Specs.Groups[w.Group], record))
			shorten(ledger.Recovery.At.Add(snapshot.Specs.Groups[w.Group].IdleTimeout.Length()).Sub(snapshot.Now))
		}
	}
	return IdleDecision{snapshot: snapshot, decision: decision, until: snapshot.Now.Add(life)}
}

func mayAwaitTimer(snapshot Snapshot, decision Decision) bool {
	ledger := decision.Ledger
	groupWaits := func(group fleet.GroupReport) bool {
		record := ledger.Groups[group.Name]
		return record.Backoff != nil || record.Target > 0 || group.WaitingKind != "" && record.SuspendedSince.IsZero()
	}
	for _, record := range ledger.Services {
		if record.Status != fleet.ServiceHealthy {
			return true
		}
	}
	standby := decision.Report.Standby
	awaitsServe := snapshot.Serve != nil && !snapshot.Serve.At.After(decision.State.serveAnsweredAt)
	return snapshot.NeedsJobs() || awaitsServe || standby != nil && standby.State != fleet.StandbyInSync || isRecovering(ledger.Recovery, snapshot.Now) ||
		!ledger.Balancing.IsSettled() || len(decision.Report.Unmet)+len(ledger.UnavailableOfferings)+len(decision.State.drainRefusedAt) > 0 ||
		slices.ContainsFunc(decision.Report.Groups, groupWaits)
}

// Reuse returns the kept decision, and reports whether it is still valid for the snapshot.
func (i IdleDecision) Reuse(snapshot Snapshot) (Decision, bool) {
	return i.decision, snapshot.Now.Before(i.until) && snapshot.Ledger.Revision == i.snapshot.Ledger.Revision &&
		reflect.DeepEqual(withoutTimes(snapshot), withoutTimes(i.snapshot))
}

// withoutTimes returns what a snapshot has read from outside, less what changes only because time passes.
func withoutTimes(s Snapshot) Snapshot {
	s.Now, s.SpecsReadAt, s.Listing.At, s.Ledger, s.State = time.Time{}, time.Time{}, time.Time{}, fleet.Ledger{}, TickState{}
	s.Work.ReadAt, s.HeadRecordReadAt, s.TargetHealth.At = time.Time{}, time.Time{}, time.Time{}
	if s.Jobs != nil {
		s.Jobs = new(*s.Jobs)
		s.Jobs.At = time.Time{}
	}
	if s.Serve != nil {
		s.Serve = new(*s.Serve)
		s.Serve.At = time.Time{}
	}
	s.Ray.Nodes = slices.Clone(s.Ray.Nodes)
	for i := range s.Ray.Nodes {
		s.Ray.Nodes[i].IdleFor = 0
	}
	return s
}
