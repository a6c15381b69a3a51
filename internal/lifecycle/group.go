package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// A wait gives up after this many failed rounds of launches. The autoscaler keeps trying.
	maxFailedRounds = 3
	// An autoscaler that has not reported for this long counts as dead.
	autoscalerTimeout = 4 * fleet.ReportInterval
)

// Shortfall is a wait that ended with a group below its minimum.
type Shortfall struct {
	Group          string
	Joined, Wanted int
	Cause          string
}

func (s *Shortfall) Error() string {
	return fmt.Sprintf("group %q: %d of %d required nodes joined Ray: %s", s.Group, s.Joined, s.Wanted, s.Cause)
}

// reportOn returns what the autoscaler says of the group, if it has seen this very spec.
func (o observation) reportOn(spec fleet.GroupSpec) (fleet.GroupReport, bool) {
	report := o.report.Group(spec.Name)
	if report.UID != spec.UID || report.Generation < spec.Generation {
		return fleet.GroupReport{}, false
	}
	return report, true
}

// groupWaitsFor says what a group below its minimum waits for.
func (o observation) groupWaitsFor(report fleet.GroupReport, booting string) string {
	switch {
	case booting != "":
		return booting + " is booting"
	case report.Backoff != nil:
		return report.Backoff.Cause
	case report.Launching > 0:
		return fmt.Sprintf("%d launching", report.Launching)
	default:
		return cmp.Or(report.Waiting, o.report.Stalled, "the autoscaler has launched nothing yet")
	}
}

// AwaitGroup returns when the group's minimum has joined Ray, or when a suspension or a job's clean-up keeps the group empty.
// If the minimum will not join in time, it fails with a Shortfall.
func (c Cluster) AwaitGroup(ctx context.Context, spec fleet.GroupSpec) error {
	cluster, _, err := c.Docs.Spec().Read(ctx)
	if err != nil || cluster.Suspension.On || spec.Suspension.On {
		return err
	}
	var (
		seen    observation
		report  fleet.GroupReport
		joined  int
		booting string
	)
	shortfall := func(sentence, vm string) error {
		return &Shortfall{Group: spec.Name, Joined: joined, Wanted: spec.Minimum(), Cause: c.explain(ctx, sentence, vm)}
	}
	progress := c.startWait(ctx, "the minimum of group "+spec.Name+" to join Ray")
	err = c.poll(ctx, func() (done bool, err error) {
		if seen, err = c.observe(ctx); err != nil {
			return false, err
		}
		joined, booting = 0, ""
		for _, node := range seen.nodes() {
			if node.Group == spec.Name && node.State == fleet.NodeReady {
				joined++
			} else if node.Group == spec.Name && node.State == fleet.NodePending {
				booting = node.ID
			}
		}
		report, _ = seen.reportOn(spec)
		failure := report.Backoff
		switch {
		case joined >= spec.Minimum() || seen.ledger.CleanUp != nil:
			return true, nil
		case !seen.headRuns():
			cause := c.explainDeadHead(ctx, "the head is dead, and the next apply will repair it", seen.head)
			return false, &Shortfall{Group: spec.Name, Joined: joined, Wanted: spec.Minimum(), Cause: cause}
		case failure != nil && booting == "" && report.Launching == 0 && (failure.Permanent || failure.Rounds >= maxFailedRounds):
			return false, shortfall(failure.Cause, failure.VM)
		default:
			progress(fmt.Sprintf("%d of %d joined; %s", joined, spec.Minimum(), seen.groupWaitsFor(report, booting)))
			return false, nil
		}
	})
	const late = "the wait timed out, and "
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	case report.Backoff != nil:
		return shortfall(late+report.Backoff.Cause, report.Backoff.VM)
	case booting != "":
		return shortfall(late+booting+" is still booting; if it is only slow, raise the group's timeouts", booting)
	case report.Waiting != "":
		return shortfall(late+report.Waiting, "")
	default:
		return shortfall(late+cmp.Or(seen.report.Stalled, strings.Join(seen.report.Problems, "; "), "the autoscaler has launched nothing for it"), seen.head.ID)
	}
}

// DeleteGroup has the autoscaler drain the group, and returns when its VMs and its spec are gone.
// With no autoscaler to do it, the VMs are terminated at once. A later group of the same name is left alone.
func (c Cluster) DeleteGroup(ctx context.Context, spec fleet.GroupSpec) error {
	document := c.Docs.Group(spec.Name)
	var tombstone fleet.GroupSpec
	mark := func() (err error) {
		tombstone, err = markDeleted(ctx, document, spec, func(tombstone *fleet.GroupSpec, stored fleet.GroupSpec) {
			tombstone.UID, tombstone.Generation = stored.UID, stored.Generation+1
		})
		return err
	}
	marked, err := c.markOrWait(ctx, mark, groupIsEmpty(spec.Name))
	if err == nil && !marked {
		err = c.deleteGroupUnmarked(ctx, spec.Name, mark)
	}
	if err != nil || !marked {
		return unlessSuperseded(err)
	}
	stillOwn := func() error { return checkTombstone(ctx, document, spec.Identity) }
	inGroup := func(vm cloud.VM) bool { return vm.Group == spec.Name }
	progress := c.startWait(ctx, "group "+spec.Name+" to drain")
	drained, unconfirmed := false, needsNoConfirmation(groupIsEmpty(spec.Name))
	err = c.awaitDeletion(ctx, spec.DrainTimeout.Length(), stillOwn, func(seen observation) bool {
		report, acknowledged := seen.reportOn(tombstone)
		left := report.Launching + len(slices.DeleteFunc(seen.workers, not(inGroup)))
		progress(fmt.Sprintf("%d VMs left, which get %s to finish their work", left, spec.DrainTimeout))
		drained = acknowledged && left == 0
		return drained || unconfirmed(seen)
	})
	if err == nil && !drained {
		var vms []cloud.VM
		if vms, err = c.VMs(ctx); err == nil {
			err = errors.Join(c.terminateMatching(ctx, inGroup), c.deleteLogs(ctx, slices.DeleteFunc(vms, not(inGroup))))
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("stopped waiting for group %s to drain (%w); the autoscaler still removes its nodes, "+
			"at the latest after its drain_timeout of %s", spec.Name, ctx.Err(), spec.DrainTimeout)
	}
	if err == nil {
		err = c.dropTombstone(ctx, drained, stillOwn, document.Delete)
	}
	return unlessSuperseded(err)
}

// dropTombstone keeps the tombstone if a running autoscaler has not acted on it yet. The autoscaler terminates nothing for a spec that is only missing.
func (c Cluster) dropTombstone(ctx context.Context, actedOn bool, stillOwn func() error, drop func(context.Context) error) error {
	if !actedOn {
		if seen, err := c.observe(ctx); err != nil || seen.headRuns() {
			return err
		}
	}
	if err := stillOwn(); err != nil {
		return err
	}
	return drop(ctx)
}

// awaitAutoscaler waits until isDone is true, and returns false if the autoscaler is dead.
// A stalled autoscaler may recover, so it counts as alive for whileStalled.
func (c Cluster) awaitAutoscaler(ctx context.Context, whileStalled time.Duration, isDone func(observation) bool) (done bool, err error) {
	var lastReport time.Time
	started, lastReportSeenAt := time.Now(), time.Now()
	err = c.poll(ctx, func() (bool, error) {
		seen, err := c.observe(ctx)
		if err != nil {
			return false, err
		}
		// Reports are timed by this machine's clock, which need not agree with the head's.
		if (seen.report.Stalled == "" || time.Since(started) < whileStalled) && !seen.report.At.Equal(lastReport) {
			lastReport, lastReportSeenAt = seen.report.At, time.Now()
		}
		done = seen.headRuns() && isDone(seen)
		return done || !seen.headRuns() || time.Since(lastReportSeenAt) > autoscalerTimeout, nil
	})
	return done, err
}

func not[T any](holds func(T) bool) func(T) bool { return func(value T) bool { return !holds(value) } }
