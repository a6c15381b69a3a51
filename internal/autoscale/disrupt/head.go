package disrupt

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// jobsNamed is how many of the jobs that keep the head running are listed by name.
const jobsNamed = 3

// HeadWait is what a head that must stop is waiting for.
type HeadWait int

// A head waits for the workers first.
const (
	HeadWaitsForNothing HeadWait = iota
	HeadWaitsForWorkers
	HeadWaitsForJobs
	HeadWaitsForOtherHeads
	HeadWaitsForSpecs
	HeadWaitsForRequests
)

// String completes "the head waits for".
func (w HeadWait) String() string {
	switch w {
	case HeadWaitsForWorkers:
		return "the workers to terminate"
	case HeadWaitsForJobs:
		return "its jobs and drivers to end"
	case HeadWaitsForOtherHeads:
		return "the standby head to terminate"
	case HeadWaitsForRequests:
		return "the load balancer to finish its requests"
	case HeadWaitsForSpecs:
		return "the unreadable specs to be restored"
	default:
		return ""
	}
}

// HeadInput is what the stop of the head depends on, beside the cluster.
type HeadInput struct {
	Stopping *fleet.Stopping
	// AnnouncedAt is when this process first saw its announcement in the stored ledger.
	AnnouncedAt time.Time
	// SpecsReadAt is when the read of the specs began.
	SpecsReadAt time.Time
	// Jobs is nil unless Ray's jobs were read lately.
	Jobs *jobs.Listing
	// HasLaunches, HasHeadLaunches and HasJobActions say that this tick's decision has some.
	HasLaunches, HasHeadLaunches, HasJobActions bool
	// GetsRequests says that a load balancer may still send requests to the head.
	GetsRequests bool
}

// HeadStop is the result of StopHead. It is zero unless the head must stop.
type HeadStop struct {
	Stopping    *fleet.Stopping
	AnnouncedAt time.Time
	WaitsFor    HeadWait
	// JobsListed says that Ray's jobs are known, and HeldBy names those that have not ended.
	JobsListed bool
	HeldBy     fleet.Holders
	Events     []fleet.Event
}

// StopHead announces in the ledger that the head will stop, and makes that final once the specs and the jobs have been read again.
// The creation of a job writes its spec and then reads the ledger, so either the head sees the job or Terraform sees the announcement.
func StopHead(c *view.Cluster, in HeadInput) HeadStop {
	announced := in.Stopping != nil && in.Stopping.Epoch == c.Epoch
	if announced && in.Stopping.Final {
		return HeadStop{Stopping: in.Stopping}
	}
	if !c.HeadMustStop() {
		return HeadStop{}
	}
	out := HeadStop{JobsListed: in.Jobs != nil, HeldBy: unfinishedJobs(in.Jobs)}
	// readAt is the time of the oldest read that has found no work.
	readAt := in.SpecsReadAt
	switch deadline := c.SuspensionDeadline(); {
	case len(c.Workers) > 0 || in.HasLaunches:
		out.WaitsFor = HeadWaitsForWorkers
		return out
	case len(c.OtherHeads) > 0 || in.HasHeadLaunches:
		// Nothing would be left to terminate a standby that failed to terminate itself.
		out.WaitsFor = HeadWaitsForOtherHeads
		return out
	case in.GetsRequests:
		out.WaitsFor = HeadWaitsForRequests
		return out
	case len(c.Specs.Unreadable) > 0 && !c.Spec.Suspension.On:
		// One of them may be a new job or service, which would end the clean-up.
		out.WaitsFor = HeadWaitsForSpecs
		return out
	case !deadline.IsZero() && !c.Now.Before(deadline):
	case in.Jobs == nil || in.Jobs.Busy() || in.HasJobActions:
		out.WaitsFor = HeadWaitsForJobs
		return out
	case in.Jobs.At.Before(readAt):
		readAt = in.Jobs.At
	}
	if out.Stopping = (&fleet.Stopping{Epoch: c.Epoch}); !announced {
		return out
	}
	// The announcement was in this tick's snapshot, and so is in the store.
	if out.AnnouncedAt = cmp.Or(in.AnnouncedAt, c.Now); readAt.After(out.AnnouncedAt) {
		out.Stopping.Final = true
		if len(out.HeldBy) > 0 {
			out.Events = append(out.Events, workKilled(fleet.HeadGroup, c.Head.VM, out.HeldBy, view.Suspension{Cause: view.ClusterSuspended}.String()))
		}
		out.Events = append(out.Events, fleet.Event{Kind: fleet.EventStopping, Group: fleet.HeadGroup, Node: c.Head.VM, Reason: "the head is terminating itself, because the cluster is suspended or a job's clean-up asks for that"})
	}
	return out
}

// unfinishedJobs returns the jobs and drivers that have not ended, as far as they are known.
func unfinishedJobs(listing *jobs.Listing) fleet.Holders {
	if listing == nil {
		return nil
	}
	var ids []string
	drivers := 0
	for _, job := range listing.Jobs {
		switch {
		case job.Status.Finished():
		case job.SubmissionID == "":
			drivers++
		default:
			ids = append(ids, job.SubmissionID)
		}
	}
	slices.Sort(ids)
	var holders fleet.Holders
	for _, id := range ids {
		holders = append(holders, fleet.Holder{Kind: fleet.HeldByJobs, Name: id, Count: 1})
	}
	if drivers > 0 {
		holders = append(holders, fleet.Holder{Kind: fleet.HeldByDrivers, Count: drivers})
	}
	return holders.Abridged(jobsNamed)
}
