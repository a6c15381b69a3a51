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
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	maxVMsNamed = 20
	// confirmationTimeout is several times what a working autoscaler takes to see a tombstone.
	confirmationTimeout = 10 * time.Second
	// lastListingTimeout bounds the listing that follows a failure, when the caller's own time may have run out.
	lastListingTimeout = 20 * time.Second
)

// ErrJobNotStopped means that a job's spec was deleted, but the autoscaler could not be reported to stop the job.
var ErrJobNotStopped = errors.New("unless its cluster is being destroyed too, stop it with ray job stop")

// Deleting runs the deletion of the cluster or of one of its resources. Terraform ends a destroy at the first failure,
// and may never reach the cluster, so the error says which VMs still run.
func (c Cluster) Deleting(ctx context.Context, remove func() error) error {
	if resumer, ok := c.Cloud.(cloud.LockResumer); ok {
		// If this fails, the first write names the process.
		_ = resumer.ResumeLockHolders(ctx, c.Owner)
	}
	err := remove()
	if err == nil || errors.Is(err, ErrJobNotStopped) || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	listing, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastListingTimeout)
	defer cancel()
	vms, listErr := c.VMs(listing)
	vms = slices.DeleteFunc(vms, func(vm cloud.VM) bool { return vm.Ending })
	switch {
	case listErr != nil:
		return fmt.Errorf("%w\n\nVMs of cluster %s may still run: %w", err, c.Docs.Name, listErr)
	case len(vms) == 0:
		return err
	case refusesWrites(err):
		return fmt.Errorf("%w\n\nThese VMs of cluster %s still run: %s. Make the store writable and try again. If you cannot, and want to destroy the whole cluster, "+
			"remove its other resources with terraform state rm and destroy again. "+
			"A rayfleet_cluster terminates its VMs even if it cannot write to the store", err, c.Docs.Name, nameVMs(vms))
	default:
		return fmt.Errorf("%w\n\nThese VMs of cluster %s still run: %s", err, c.Docs.Name, nameVMs(vms))
	}
}

// nameVMs lists VMs with their groups, the head first.
func nameVMs(vms []cloud.VM) string {
	heads, workers := slices.DeleteFunc(slices.Clone(vms), not(cloud.VM.IsHead)), slices.DeleteFunc(slices.Clone(vms), cloud.VM.IsHead)
	var names []string
	for _, vm := range slices.Concat(heads, workers)[:min(len(vms), maxVMsNamed)] {
		names = append(names, fmt.Sprintf("%s (%s)", vm.ID, vm.Group))
	}
	if more := len(vms) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more, which the status command lists", more))
	}
	return strings.Join(names, ", ")
}

// refusesWrites reports whether the store is reachable but rejects writes. It may still accept deletes.
func refusesWrites(err error) bool {
	return errors.Is(err, store.ErrUnwritable) || errors.Is(err, store.ErrDenied)
}

// markOrWait writes a tombstone with mark, and retries while the store refuses the write.
// It returns false with no error once the autoscaler counts as dead or has nothing to stop. The caller must then delete without a tombstone.
// If the autoscaler still reports, it would replace any VM that the caller terminated, so markOrWait returns the store's error.
func (c Cluster) markOrWait(ctx context.Context, mark func() error, nothingToStop func(observation) bool) (marked bool, err error) {
	if err = mark(); !refusesWrites(err) {
		return err == nil, err
	}
	var lastReport time.Time
	started, lastReportSeenAt, progress := time.Now(), time.Now(), c.startWait(ctx, "the store to accept a write")
	waitErr := c.poll(ctx, func() (bool, error) {
		progress(err.Error())
		seen, observeErr := c.observe(ctx)
		if observeErr != nil {
			return false, observeErr
		}
		if !seen.report.At.Equal(lastReport) {
			lastReport, lastReportSeenAt = seen.report.At, time.Now()
		}
		if err = mark(); !refusesWrites(err) {
			marked = err == nil
			return true, nil
		}
		if !seen.headRuns() || nothingToStop(seen) || time.Since(lastReportSeenAt) > autoscalerTimeout {
			err = nil
			return true, nil
		}
		// A report may have been in flight when the store began to refuse.
		return lastReportSeenAt.Sub(started) > autoscalerTimeout/2, nil
	})
	return marked, errors.Join(err, waitErr)
}

// markOrDrop ends a deletion whose tombstone was refused. What the caller has removed since may have made room for it.
// Otherwise it deletes the spec, which needs no room.
func markOrDrop(ctx context.Context, mark func() error, drop func(context.Context) error) (marked bool, err error) {
	if err = mark(); !refusesWrites(err) {
		return err == nil, err
	}
	return false, drop(ctx)
}

// deleteGroupUnmarked deletes a group whose tombstone the store refuses, and whose VMs no autoscaler can drain.
func (c Cluster) deleteGroupUnmarked(ctx context.Context, name string, mark func() error) error {
	inGroup := func(vm cloud.VM) bool { return vm.Group == name }
	if err := c.terminateMatching(ctx, inGroup); err != nil {
		return err
	}
	if _, err := markOrDrop(ctx, mark, c.Docs.Group(name).Delete); err != nil {
		return err
	}
	// The autoscaler may have had room to record a launch in between.
	return c.terminateMatching(ctx, inGroup)
}

// deleteJobUnmarked deletes a job whose tombstone the store refuses. Without a tombstone, no autoscaler will stop an attempt that runs.
func (c Cluster) deleteJobUnmarked(ctx context.Context, name string, mark func() error) error {
	seen, err := c.observe(ctx)
	if err != nil {
		return err
	}
	if err := c.Docs.DeleteJobFiles(ctx, name); err != nil {
		return err
	}
	marked, err := markOrDrop(ctx, mark, c.Docs.Job(name).Delete)
	if err == nil && !marked && seen.headRuns() && !jobIsIdle(name)(seen) {
		return fmt.Errorf("the store refuses writes, so job %s was deleted without being stopped; %w", name, ErrJobNotStopped)
	}
	return err
}

// groupIsEmpty returns a test of whether a group certainly has no VM and no launch in flight.
func groupIsEmpty(name string) func(observation) bool {
	return func(seen observation) bool {
		return seen.ledgerDamage == nil && !slices.ContainsFunc(seen.workers, func(vm cloud.VM) bool { return vm.Group == name }) &&
			!slices.ContainsFunc(seen.ledger.Launches, func(launch fleet.Launch) bool { return launch.Group == name })
	}
}

// jobIsIdle returns a test of whether a job certainly has no attempt that runs or is being submitted.
func jobIsIdle(name string) func(observation) bool {
	return func(seen observation) bool { return seen.ledgerDamage == nil && !seen.ledger.HasAttempt(name) }
}

// needsNoConfirmation returns a test of whether a deletion may end although the autoscaler has not confirmed it: there is nothing to stop,
// and the autoscaler is stalled or slow. The tombstone must then stay, so that the autoscaler undoes whatever it still starts from the old spec.
func needsNoConfirmation(nothingToStop func(observation) bool) func(observation) bool {
	var since time.Time
	return func(seen observation) bool {
		if !nothingToStop(seen) {
			since = time.Time{}
			return false
		}
		since = cmp.Or(since, time.Now())
		return seen.report.Stalled != "" || time.Since(since) > confirmationTimeout
	}
}
