package jobs

import (
	"cmp"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// LogTimeout is how long an attempt that has ended waits for a live node's log. It outlasts one call that hangs.
	LogTimeout = 3 * time.Minute
	// deadNodeLogTimeout is how long it waits for the VM of a dead node to leave the log in the store.
	deadNodeLogTimeout = 30 * time.Second
	// withdrawnLogTimeout is shorter, because an apply or a destroy waits for a job that it has deleted.
	withdrawnLogTimeout = 10 * time.Second
)

// keepNodeOf keeps the node of a job that Ray lists as running. Ray may list it so for ever, which must not keep a dead node's VM.
func (s *step) keepNodeOf(job fleet.RayJob, attempt *fleet.JobAttempt) {
	if _, dead := s.Dead[job.Node]; dead {
		attempt.NodeDiedAt = cmp.Or(attempt.NodeDiedAt, s.Now)
	}
	if attempt.NodeDiedAt.IsZero() || s.Now.Sub(attempt.NodeDiedAt) < deadNodeLogTimeout {
		s.out.LogNodes = append(s.out.LogNodes, job.Node)
	}
}

// saveLog asks for the last copy of an ended attempt's log. It reports whether the wait for that is over, and what is then missing.
func (s *step) saveLog(action Action, job fleet.RayJob, endedAt time.Time) (gap fleet.LogGap, over bool) {
	if job.LogURL == "" {
		return fleet.LogNeverStarted, true
	}
	for _, verb := range []Verb{SaveLog, RecoverLog} {
		if answer, answered := s.answered(action.with(verb)); answered && answer.Rejection != "" {
			return fleet.LogDeleted, true
		} else if answered {
			return "", true
		}
	}
	vm, dead := s.Dead[job.Node]
	switch waited := s.Now.Sub(endedAt); {
	case dead && waited >= deadNodeLogTimeout:
		return fleet.LogNodeLost, true
	case dead:
		action.Verb, action.VM = RecoverLog, vm
	case waited >= LogTimeout:
		return fleet.LogCopyFailed, true
	default:
		action.Verb, action.LogURL = SaveLog, job.LogURL
	}
	s.out.Actions, s.out.LogNodes = append(s.out.Actions, action), append(s.out.LogNodes, job.Node)
	return "", false
}
