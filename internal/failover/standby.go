package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// minFailedProbes keeps a standby that was itself paused from taking its one overdue probe for the head's silence.
const minFailedProbes = 3

// standby is a head VM that is not the active head. It does one thing at a time, so it makes no promise while it takes over.
type standby struct {
	*Head
	began time.Time

	// record is the latest of this epoch. It has had this version since changedAt or earlier.
	record            fleet.HeadRecord
	version           store.Version
	changedAt, readAt time.Time
	listedAt          time.Time

	// answeredAt is when the last answer arrived. At first it is when this process began, because an earlier one may have made a promise.
	answeredAt   time.Time
	failedProbes int
	received     Stamp
	// awaited are the answers that the replica has yet to reach, oldest first, and replicated is the last that it has reached.
	awaited    []Answer
	replicated Answer

	probeFailures, storeFailures failures
}

// standBy returns once the record names this VM as the active head, the earlier head's lease has lapsed, and Valkey is ready for Ray.
func (h *Head) standBy(ctx context.Context) (fleet.HeadRecord, error) {
	s := &standby{Head: h, began: h.Clock.Now(), answeredAt: h.Clock.Now()}
	for {
		if !s.isActive() {
			s.probe(ctx)
			err := withTimeout(ctx, callTimeout, s.checkRecord)
			if errors.Is(err, ErrNotNeeded) {
				return s.record, err
			}
			s.storeFailures.note(h, "cannot tell whether to take over", err)
		}
		if s.isActive() {
			ready, err := within(ctx, callTimeout, s.prepare)
			if ready {
				return s.record, nil
			}
			s.storeFailures.note(h, "cannot prepare Valkey for Ray", err)
		}
		if s.since(s.answeredAt) >= noHeadTimeout && s.failedProbes >= minFailedProbes {
			return s.record, fmt.Errorf("%w for %s, and could not take over; check that the heads can reach each other", ErrNoHead, noHeadTimeout)
		}
		if ctx.Err() != nil || !h.Clock.Pause(ctx, tick) {
			return s.record, context.Canceled
		}
	}
}

func (s *standby) self() fleet.Standby {
	return fleet.Standby{VM: s.Self.ID, IP: s.Self.IP, LaunchToken: s.Self.Tags.LaunchToken, LaunchHash: s.Self.Tags.LaunchHash, Placement: s.Self.Placement}
}

func (s *standby) probe(ctx context.Context) {
	if s.record.IP == "" {
		s.failedProbes++
		return
	}
	s.checkReplica(ctx)
	probe := Probe{Cluster: s.Self.Tags.Cluster, Epoch: s.Self.Tags.Epoch, From: s.self(), Received: s.received, Replicated: s.replicated.Stamp}
	answer, err := within(ctx, shortTimeout, func(ctx context.Context) (Answer, error) { return s.Peer.Probe(ctx, s.record.IP, probe) })
	if s.probeFailures.note(s.Head, "the active head "+s.record.VM()+" does not answer", err); err != nil {
		s.failedProbes++
		return
	}
	s.answeredAt, s.failedProbes, s.received = s.Clock.Now(), 0, answer.Stamp
	if answer.Position == (Position{}) {
		return
	}
	if len(s.awaited) > 0 || s.replicated == (Answer{}) {
		// The replica may be following nobody, or an earlier head. A call that fails is repeated after the next answer.
		_ = withTimeout(ctx, shortTimeout/2, func(ctx context.Context) error { return s.Valkey.Follow(ctx, s.record.IP) })
	}
	// An older answer could no longer show that the replica is in sync.
	s.awaited = append(s.awaited[max(len(s.awaited)-int(MaxLag/tick), 0):], answer)
}

// checkReplica finds the latest answer that the replica has reached.
func (s *standby) checkReplica(ctx context.Context) {
	position, err := within(ctx, shortTimeout/2, s.Valkey.Position)
	if err != nil {
		return
	}
	if !position.Includes(s.replicated.Position) {
		s.replicated = Answer{}
	}
	for i, answer := range slices.Backward(s.awaited) {
		if position.Includes(answer.Position) {
			s.replicated, s.awaited = answer, s.awaited[i+1:]
			return
		}
	}
}

// checkRecord reads the record if that is due, and takes over if the head is lost.
func (s *standby) checkRecord(ctx context.Context) error {
	interval := s.RecordPoll
	switch {
	case s.failedProbes > 0 && s.since(s.answeredAt) < 3*takeoverAfter:
		interval = 0
	case s.failedProbes > 0:
		interval = min(interval, retryDelay)
	}
	if s.since(s.readAt) < interval {
		return nil
	}
	if err := s.read(ctx); err != nil || s.isActive() {
		return err
	}
	switch record := s.record; {
	case record.IsRetired(s.Self.ID):
		return notNeeded("it has been retired, and %s is the active head", record.VM())
	case s.failedProbes < minFailedProbes || s.since(s.answeredAt) < takeoverAfter || s.since(s.changedAt) < takeoverAfter:
		return nil
	}
	if err := s.checkClusterNeedsHead(ctx); err != nil {
		return err
	}
	if !s.record.IsStandby(s.Self.ID) {
		// The active head holds no lease against a VM that the record does not name.
		if gone, err := s.otherHeadsAreGone(ctx); !gone {
			return err
		}
	}
	return s.takeOver(ctx)
}

func (s *standby) isActive() bool { return s.Self.Tags.IsActiveHeadOf(s.record) }

func (s *standby) read(ctx context.Context) error {
	if s.failedProbes == 0 && s.version != store.Absent {
		// The next probe must not be late, or the head would have to renew its lease in the store.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, shortTimeout/2)
		defer cancel()
	}
	s.readAt = s.Clock.Now()
	record, version, err := s.docs.Head().ReadOrZero(ctx)
	if err != nil {
		return err
	}
	if !s.Self.Tags.InEpochOf(record) {
		// Terraform restores the record if the cloud refuses the new head, so this VM stays while its own head answers.
		if s.failedProbes >= minFailedProbes && s.since(s.answeredAt) >= takeoverAfter {
			return notNeeded("the head record is missing, or is that of another epoch")
		}
		return errors.New("the head record is missing, or is that of another epoch")
	}
	if version != s.version {
		s.changedAt = s.Clock.Now()
	}
	if record.Term != s.record.Term {
		s.awaited, s.replicated = nil, Answer{}
	}
	s.record, s.version = record, version
	return nil
}

// checkClusterNeedsHead returns ErrNotNeeded if the head is gone on purpose, or the cluster is being destroyed.
// A suspension is no reason: until the ledger says that the head has stopped, workers may be finishing work, and only a head terminates them.
func (s *standby) checkClusterNeedsHead(ctx context.Context) error {
	switch spec, _, err := s.docs.Spec().ReadOrZero(ctx); {
	case err != nil:
		return err
	case spec.ClusterID != s.Self.Tags.Cluster.ID || spec.Deleting:
		return notNeeded("the cluster is being destroyed")
	}
	// A head that goes to sleep has just written the ledger, so a damaged one is no sign of that.
	switch ledger, _, err := s.docs.Ledger().ReadOrZero(ctx); {
	case err != nil && !errors.Is(err, store.ErrDamaged):
		return err
	case ledger.HeadHasStopped(s.Self.Tags.Epoch):
		return notNeeded("the cluster has gone to sleep")
	}
	return nil
}

// otherHeadsAreGone reports whether the cloud shows that neither the active head nor the recorded standby runs.
func (s *standby) otherHeadsAreGone(ctx context.Context) (bool, error) {
	if s.since(s.listedAt) < retryDelay {
		return false, nil
	}
	// Both were launched before this process began, so after this long a listing cannot lack them because they are new.
	complete := s.since(s.began) >= s.Cloud.Traits().ListingDelay
	s.listedAt = s.Clock.Now()
	vms, err := s.Cloud.List(ctx, s.Self.Tags.Owner)
	if err != nil {
		return false, err
	}
	gone := func(launchToken string) bool {
		i := slices.IndexFunc(vms, func(vm cloud.VM) bool { return vm.LaunchToken == launchToken })
		return i < 0 && complete || i >= 0 && vms[i].Stopped
	}
	return gone(s.record.Launch.Token) && (s.record.Standby == nil || gone(s.record.Standby.LaunchToken)), nil
}

// takeOver writes the next term, unless the record has changed since it was read.
func (s *standby) takeOver(ctx context.Context) error {
	position, err := s.Valkey.Position(ctx)
	if err != nil {
		return err
	}
	inSync := s.record.IsSyncedStandby(s.Self.ID) && position.Includes(s.replicated.Position)
	// The calls since the last probe may have been slow.
	if s.probe(ctx); s.failedProbes == 0 {
		return nil
	}
	record := nextTerm(s.record, s.self(), s.Template, fleet.Takeover{At: s.Clock.Now().UTC(), KeepsSession: inSync})
	version, err := s.docs.Head().Write(ctx, record, s.version)
	if err == nil {
		s.record, s.version = record, version
	}
	return err
}

// prepare finishes a takeover, which an earlier process on this VM may have begun.
func (s *standby) prepare(ctx context.Context) (ready bool, err error) {
	takeover := s.record.Takeover
	switch {
	case takeover == nil || !takeover.Pending:
		return true, nil
	case !takeover.Handover && s.since(s.answeredAt) < takeoverAfter:
		// A write that seemed to fail was applied, and this VM has made promises since.
		return false, nil
	case takeover.KeepsSession:
		s.Log.Warn("taking over from "+takeover.From+", with Ray's session", "term", s.record.Term)
		err = s.Valkey.Promote(ctx)
	default:
		s.Log.Warn("taking over from "+takeover.From+"; the replica is not in sync, so Ray starts a new session", "term", s.record.Term)
		err = s.Valkey.Reset(ctx)
	}
	return err == nil, err
}
