// Package jobs decides when to submit, stop and retry a cluster's jobs, and when they clean up. It is pure.
package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Input is all that a step depends on.
type Input struct {
	Now         time.Time
	Epoch, Term int
	// Session is Ray's, and Ray is the ID of the head's Ray node.
	Session, Ray string
	Specs        map[string]fleet.JobSpec
	// SpecsComplete is false while some spec is unreadable, and so may only seem to be missing.
	SpecsComplete bool
	// Paused says that the cluster is suspended. Running attempts continue, and no new one begins.
	Paused  bool
	Records map[string]fleet.JobRecord
	CleanUp *fleet.CleanUp
	// Listing is nil unless Ray's jobs were read whole, and lately.
	Listing *Listing
	Answers []Answer
	// Draining are the Ray nodes that are being drained.
	Draining []string
	// Dead gives the VM of each Ray node that is dead.
	Dead map[string]string
}

// Listing is every job that Ray has.
type Listing struct {
	// At is when the read began.
	At   time.Time
	Jobs []fleet.RayJob
}

// Busy reports whether any job or driver has not ended.
func (l Listing) Busy() bool {
	return slices.ContainsFunc(l.Jobs, func(job fleet.RayJob) bool { return !job.Status.Finished() })
}

// Verb is a kind of action. Its value completes the error "could not ... job NAME".
type Verb string

// The actions on a job.
const (
	Submit Verb = "submit"
	Stop   Verb = "stop"
	Purge  Verb = "purge"
	// CopyLog and CopyLogOften copy the log of a running job. A copy that began before the job ended never counts as the last.
	CopyLog      Verb = "copy the log of"
	CopyLogOften Verb = "keep copying the log of"
	// SaveLog makes the last copy from the job's node, and RecoverLog from what a drained node has left in the store.
	SaveLog    Verb = "save the log of"
	RecoverLog Verb = "recover the log of"
)

// Action repeats in every Output until it has taken effect.
type Action struct {
	Verb                     Verb
	Job, RunID, SubmissionID string
	Attempt                  int
	// Session is the only one that the attempt may be submitted to.
	Session string
	// A log is read from its LogURL, or from what its VM has left.
	LogURL, VM string
}

func (a Action) with(verb Verb) Action {
	a.Verb = verb
	return a
}

// Answer says that an action has finished.
type Answer struct {
	Action
	// Rejection is why Ray will never take a submission, or never give a log.
	Rejection string
}

// Output is the outcome of a step.
type Output struct {
	Records map[string]fleet.JobRecord
	CleanUp *fleet.CleanUp
	Actions []Action
	Events  []fleet.Event
	// LogNodes are the Ray nodes that serve a log which is not saved yet.
	LogNodes []string
}

type step struct {
	Input
	out Output
}

// Step advances every job, and then the clean-up.
func Step(in Input) Output {
	s := &step{Input: in, out: Output{Records: map[string]fleet.JobRecord{}, CleanUp: in.CleanUp}}
	names := slices.Concat(slices.Collect(maps.Keys(in.Specs)), slices.Collect(maps.Keys(in.Records)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if record := s.advance(name); record.RunID != "" {
			s.out.Records[name] = record
		}
	}
	s.cleanUp()
	return s.out
}

func (s *step) note(job string, kind fleet.EventKind, reason string) {
	s.out.Events = append(s.out.Events, fleet.Event{Job: job, Kind: kind, Reason: reason})
}

func (s *step) answered(action Action) (Answer, bool) {
	for _, answer := range s.Answers {
		if answer.Verb == action.Verb && answer.Job == action.Job && answer.RunID == action.RunID && answer.SubmissionID == action.SubmissionID {
			return answer, true
		}
	}
	return Answer{}, false
}

// advance returns a job's next record, which is zero when there is nothing left to remember.
func (s *step) advance(name string) fleet.JobRecord {
	spec, declared := s.Specs[name]
	record := s.Records[name]
	if record.Attempt != nil {
		// A spec that is merely missing stops nothing.
		if declared && record.Attempt.Stopping == "" {
			attempt := *record.Attempt
			attempt.Stopping, record.Attempt = s.reasonToStop(spec, record), &attempt
		}
		if record = s.updateAttempt(name, spec, record); record.Attempt != nil {
			return record
		}
	}
	switch {
	case !declared && !s.SpecsComplete:
		return record
	case !declared || spec.Deleting:
		return fleet.JobRecord{}
	case record.RunID != spec.RunID:
		record = fleet.JobRecord{RunID: spec.RunID}
	}
	switch {
	case record.Status.Finished():
	case spec.Suspend:
		record.Status, record.StartedAt = fleet.JobSuspended, time.Time{}
	case s.Paused:
		record.Status = fleet.JobPending
	case s.pastDeadline(spec, record):
		record = s.finish(name, record, fleet.JobFailed, string(fleet.StopDeadline))
	default:
		record.Status, record.StartedAt, record.Attempts = fleet.JobPending, cmp.Or(record.StartedAt, s.Now), record.Attempts+1
		id := fmt.Sprintf("%s%s-%s-%d", fleet.SubmissionPrefix, name, record.RunID, record.Attempts)
		record.Attempt, record.LogGap = &fleet.JobAttempt{SubmissionID: id, Epoch: s.Epoch, Term: s.Term, Session: s.Session, Ray: s.Ray}, ""
		s.note(name, fleet.EventJobSubmitting, fmt.Sprintf("attempt %d", record.Attempts))
		record = s.updateAttempt(name, spec, record)
	}
	return record
}

func (s *step) pastDeadline(spec fleet.JobSpec, record fleet.JobRecord) bool {
	return spec.ActiveDeadline != "" && !record.StartedAt.IsZero() && s.Now.Sub(record.StartedAt) >= spec.ActiveDeadline.Length()
}

func (s *step) reasonToStop(spec fleet.JobSpec, record fleet.JobRecord) fleet.StopReason {
	switch {
	case spec.Deleting || spec.RunID != record.RunID:
		return fleet.StopWithdrawn
	case !record.Attempt.EndedAt.IsZero():
		return ""
	case s.pastDeadline(spec, record):
		return fleet.StopDeadline
	case spec.Suspend:
		return fleet.StopSuspended
	default:
		return ""
	}
}

// lossOf says why Ray has forgotten an attempt, or is empty if it has not.
func (s *step) lossOf(attempt fleet.JobAttempt) string {
	switch {
	case attempt.Epoch != s.Epoch:
		return "its head was lost"
	case attempt.Session != "" && attempt.Session != s.Session, attempt.Session == "" && attempt.Ray != "" && attempt.Ray != s.Ray:
		return "the head restarted Ray"
	default:
		return ""
	}
}

// updateAttempt updates an attempt from its status in Ray.
func (s *step) updateAttempt(name string, spec fleet.JobSpec, record fleet.JobRecord) fleet.JobRecord {
	attempt := *record.Attempt
	record.Attempt = &attempt
	action := Action{Job: name, RunID: record.RunID, SubmissionID: attempt.SubmissionID, Attempt: record.Attempts, Session: s.Session}
	want := func(verb Verb) { s.out.Actions = append(s.out.Actions, action.with(verb)) }
	if loss := s.lossOf(attempt); loss != "" {
		return s.conclude(name, spec, record, loss, fleet.LogHeadLost)
	}
	if answer, _ := s.answered(action.with(Submit)); answer.Rejection != "" && !attempt.Seen {
		return s.conclude(name, spec, record, answer.Rejection, fleet.LogNeverStarted)
	}
	if s.Listing == nil {
		return record
	}
	index := slices.IndexFunc(s.Listing.Jobs, func(job fleet.RayJob) bool { return job.SubmissionID == attempt.SubmissionID })
	if index < 0 {
		switch _, stopped := s.answered(action.with(Stop)); {
		case attempt.Term != s.Term:
			// A takeover can lose Ray's last writes, so the entrypoint may have run although Ray does not list it.
			return s.conclude(name, spec, record, "its head was lost", fleet.LogHeadLost)
		case attempt.Seen:
			return s.conclude(name, spec, record, "it was deleted from Ray", fleet.LogDeleted)
		case stopped && s.Listing.At.After(attempt.InFlightUntil):
			return s.conclude(name, spec, record, "it was never submitted", fleet.LogNeverStarted)
		case attempt.Stopping != "":
			want(Stop)
		case spec.RunID == record.RunID:
			want(Submit)
		}
		return record
	}
	job := s.Listing.Jobs[index]
	if attempt.Seen = true; !job.Status.Finished() {
		s.keepNodeOf(job, &attempt)
		action.LogURL = job.LogURL
		switch record.Status, record.Message = job.Status, job.Message; {
		case attempt.Stopping != "":
			want(Stop)
		case job.Status != fleet.JobRunning:
		case slices.Contains(s.Draining, job.Node):
			// The node may be terminated while the job still runs.
			want(CopyLogOften)
		default:
			want(CopyLog)
		}
		return record
	}
	attempt.EndedAt, attempt.Succeeded = cmp.Or(attempt.EndedAt, s.Now), job.Status == fleet.JobSucceeded
	if attempt.Stopping == fleet.StopWithdrawn {
		return s.conclude(name, spec, record, job.Message, "")
	}
	if gap, over := s.saveLog(action, job, attempt.EndedAt); over {
		return s.conclude(name, spec, record, job.Message, gap)
	}
	return record
}

// conclude ends an attempt, with a message that applies if it has not succeeded. The run continues if the attempt was only suspended, or may be retried.
func (s *step) conclude(name string, spec fleet.JobSpec, record fleet.JobRecord, message string, gap fleet.LogGap) fleet.JobRecord {
	stopping, succeeded := record.Attempt.Stopping, record.Attempt.Succeeded
	if record.Attempt, record.LogGap = nil, gap; gap != "" && gap != fleet.LogNeverStarted {
		s.note(name, fleet.EventJobLogIncomplete, string(gap))
	}
	switch {
	case succeeded:
		return s.finish(name, record, fleet.JobSucceeded, "")
	case stopping == fleet.StopSuspended:
		record.Status, record.Message = fleet.JobSuspended, ""
		return record
	case stopping != "":
		return s.finish(name, record, fleet.JobFailed, string(stopping))
	case record.Failures >= spec.MaxRetries:
		return s.finish(name, record, fleet.JobFailed, message)
	}
	s.note(name, fleet.EventJobRetrying, message)
	record.Status, record.Message, record.Failures = fleet.JobPending, "retrying after: "+message, record.Failures+1
	return record
}

func (s *step) finish(name string, record fleet.JobRecord, outcome fleet.JobStatus, message string) fleet.JobRecord {
	kind := fleet.EventJobFailed
	if outcome == fleet.JobSucceeded {
		kind = fleet.EventJobSucceeded
	}
	s.note(name, kind, cmp.Or(message, "its entrypoint exited with 0"))
	record.Status, record.Message, record.FinishedAt = outcome, message, s.Now
	return record
}
