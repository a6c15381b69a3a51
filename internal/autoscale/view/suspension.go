package view

import (
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// SuspensionCause is what keeps a group at zero.
type SuspensionCause int

// The causes, of which the first that applies is given.
const (
	GroupSuspended SuspensionCause = iota
	ClusterSuspended
	JobCleanedUp
)

// Suspension says why a group is kept at zero.
type Suspension struct {
	Cause SuspensionCause
	// Job is set for JobCleanedUp.
	Job string
	// Deadline is when the group's workers are terminated even if they still have work. Zero is never.
	Deadline time.Time
}

func (s Suspension) String() string {
	switch s.Cause {
	case GroupSuspended:
		return "the group is suspended"
	case ClusterSuspended:
		return "the cluster is suspended"
	default:
		return fmt.Sprintf("the clean-up of job %s keeps the group at zero until a new job starts", s.Job)
	}
}

// suspensionOf computes the deadline again at each tick, so that an edit of suspend_options takes effect during a suspension.
func suspensionOf(c *Cluster, g *Group) *Suspension {
	deadline := fleet.Earliest(g.Suspension.Deadline(g.Record.SuspendedSince), c.SuspensionDeadline())
	switch {
	case g.Deleting:
		return nil
	case g.Suspension.On:
		return &Suspension{Cause: GroupSuspended, Deadline: deadline}
	case c.Spec.Suspension.On:
		return &Suspension{Cause: ClusterSuspended, Deadline: deadline}
	case c.CleanUp != nil:
		return &Suspension{Cause: JobCleanedUp, Job: c.CleanUp.Job, Deadline: c.CleanUp.At.Add(g.DrainTimeout.Length())}
	default:
		return nil
	}
}

// SuspensionDeadline is when a suspension of the whole cluster stops waiting for work to end. Zero is never.
func (c *Cluster) SuspensionDeadline() time.Time { return c.Spec.Suspension.Deadline(c.SuspendedSince) }

// HeadMustStop reports whether the head is to be terminated after the workers, for a suspension or for a job's clean-up.
func (c *Cluster) HeadMustStop() bool {
	return c.Spec.Suspension.On || c.CleanUp != nil && c.CleanUp.Policy.EndsHead()
}
