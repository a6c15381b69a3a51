package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// otherLaunchTimeout is how long a launch of the head that someone else has recorded gets to be answered.
const otherLaunchTimeout = time.Minute

// stopping returns the present head's announcement that it will terminate itself, if it has made one.
func (o observation) stopping() *fleet.Stopping {
	if stopping := o.ledger.Stopping; stopping != nil && stopping.Epoch == o.record.Epoch {
		return stopping
	}
	return nil
}

func (o observation) stoppedItself() bool { return o.ledger.HeadHasStopped(o.record.Epoch) }

// asleep reports whether the cluster has no head and should have none. A suspended cluster stays asleep even if a job waits.
func (o observation) asleep(specs fleet.Specs) bool {
	if o.headRuns() || specs.Cluster == nil {
		return false
	}
	hold := o.ledger.CleanUp
	needsHead := o.ledger.HasWork(specs.Jobs) || fleet.HasSchedule(specs.Jobs) || specs.HasServices()
	return specs.Cluster.Suspension.On || o.stoppedItself() && hold != nil && hold.Policy.EndsHead() && !needsHead
}

// hasLeftoverVMs reports whether the cluster is asleep, yet has VMs that should have terminated themselves long ago.
func (o observation) hasLeftoverVMs(specs fleet.Specs) bool {
	return o.asleep(specs) && o.anyRuns && time.Since(o.report.At) > frozenHeadTimeout && time.Since(o.record.Launch.At) > frozenHeadTimeout
}

// Head is whether a cluster has a head, and whether it lacks one that it should have.
type Head struct {
	Runs, Missing bool
	// HighAvailability says that the running head can have a standby.
	HighAvailability bool
	// HasLeftoverVMs says that the cluster is asleep, yet has VMs that should have terminated themselves long ago.
	HasLeftoverVMs bool
	// died says that a head was launched and is gone, but did not go to sleep.
	died        bool
	stopReason  cloud.StopReason
	epoch, term int
	// ray is what the running head was launched with.
	ray fleet.RayVersion
}

// Head reads the state of the head.
func (c Cluster) Head(ctx context.Context) (Head, error) {
	seen, err := c.observe(ctx)
	if err != nil {
		return Head{}, err
	}
	return c.headOf(ctx, seen)
}

func (c Cluster) headOf(ctx context.Context, seen observation) (Head, error) {
	if seen.headRuns() {
		record := seen.record
		return Head{Runs: true, HighAvailability: record.HighAvailability(), epoch: record.Epoch, ray: record.Launch.Template.Ray}, nil
	}
	specs, err := c.Specs(ctx)
	died := seen.head.ID != "" && !seen.stoppedItself()
	return Head{
		Missing: !seen.asleep(specs), HasLeftoverVMs: seen.hasLeftoverVMs(specs),
		died: died, stopReason: seen.head.StopReason, epoch: seen.record.Epoch, term: seen.record.Term,
	}, err
}

// Wake calls launch if the cluster lacks a head that it should have, and reports whether it did. Whatever
// needs the head must be in the store first. Of several callers at once, one launches and the others see its head.
// A cluster that is to stay asleep has its leftover VMs terminated.
func (c Cluster) Wake(ctx context.Context, launch func(Head) error) (launched bool, err error) {
	progress := c.startWait(ctx, "the head to finish starting or stopping")
	err = c.poll(ctx, func() (bool, error) {
		seen, err := c.observe(ctx)
		if err != nil {
			return false, err
		}
		undecided := seen.headRuns() && seen.stopping() != nil
		if other := seen.record.Launch; undecided || other.AnsweredAt.IsZero() && time.Since(other.At) < otherLaunchTimeout && !seen.headRuns() {
			progress("the head is about to terminate itself, or another run is launching one")
			return false, nil
		}
		head, err := c.headOf(ctx, seen)
		if err == nil && head.HasLeftoverVMs {
			err = c.terminateMatching(ctx, func(vm cloud.VM) bool { return vm.Epoch <= head.epoch })
		}
		if err != nil || !head.Missing {
			return true, err
		}
		if err = launch(head); errors.Is(err, store.ErrConflict) {
			return false, nil
		}
		launched = true
		return true, err
	})
	return launched, err
}
