// Package jobs decides when to schedule, submit, stop and retry a cluster's jobs, and when they clean up. It is pure.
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
	Paused bool
	// HasServices says that the cluster must stay awake, so no job may clean up.
	HasServices bool
	Records     map[string]fleet.JobRecord
	Series      map[string]fleet.RunSeries
	CleanUp     *fleet.CleanUp
	// Listing is nil unless Ray's jobs were read whole, and lately.
	Listing *Listing
	Answers []Answer
	// Draining are the Ray nodes that are being drained.
	Draining []string
	// Dead gives the VM of each Ray node that is dead.
	Dead map[string]string
	// RecoveredAt is when Ray last started from its stored state, as it does in a takeover.
	RecoveredAt time.Time
	// ExpiredSince is that of this process's last Output.
	ExpiredSince map[string]time.Time
	// InFlightFor is how long after its decision a call can still reach Ray.
	InFlightFor time.Duration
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
	// SaveRuns writes the job's history, and deletes the logs of the runs that are no longer kept.
	SaveRuns Verb = "store the runs of"
	// DeleteSubmission removes a finished attempt of an old scheduled run from Ray's list of jobs.
	DeleteSubmission Verb = "delete from Ray an old submission of"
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
	// Revision is that of the series which SaveRuns saves.
	Revision int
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
	Series  map[string]fleet.RunSeries
	CleanUp *fleet.CleanUp
	Actions []Action
	Events  []fleet.Event
	// LogNodes are the Ray nodes that serve a log which is not saved yet.
	LogNodes []string
	// Problems need the user.
	Problems []string
	// ExpiredSince is when each submission that waits to be deleted from Ray was first seen to be finished and no longer kept.
	ExpiredSince map[string]time.Time
}

// NeedsHead reports whether an action must finish before the head may stop. Runs that are not saved stay in the ledger, so they need not.
// Ray's list of jobs ends with the head.
func (o Output) NeedsHead() bool {
	return slices.ContainsFunc(o.Actions, func(action Action) bool { return action.Verb != SaveRuns && action.Verb != DeleteSubmission })
}

type step struct {
	Input
	out Output
}

// Step advances every job, and then the clean-up.
func Step(in Input) Output {
	s := &step{Input: in, out: Output{Records: map[string]fleet.JobRecord{}, Series: map[string]fleet.RunSeries{}, CleanUp: in.CleanUp}}
	names := slices.Concat(slices.Collect(maps.Keys(in.Specs)), slices.Collect(maps.Keys(in.Records)), slices.Collect(maps.Keys(in.Series)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		s.advance(name)
	}
	s.cleanUp()
	s.deleteOldSubmissions()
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

// follow updates a run from Ray, and ends one that has been withdrawn between its attempts.
func (s *jobStep) follow(record fleet.JobRecord) fleet.JobRecord {
	if record.Attempt != nil {
		// A spec that is merely missing stops nothing.
		if s.declared && record.Attempt.Stopping == "" {
			attempt := *record.Attempt
			attempt.Stopping, record.Attempt = s.reasonToStop(record), &attempt
		}
		record = s.updateAttempt(record)
	}
	if record.Attempt == nil && record.Number > 0 && !record.Status.Finished() && s.isWithdrawn(record) {
		return s.stop(record, fleet.StopWithdrawn)
	}
	return record
}

// proceed begins a run's next attempt, if it needs one and may have one.
func (s *jobStep) proceed(record fleet.JobRecord, mustWait bool) fleet.JobRecord {
	switch {
	case record.Attempt != nil || record.Status.Finished():
	case record.Replaced:
		record = s.stop(record, fleet.StopReplaced)
	case s.spec.Suspend:
		record.Status, record.StartedAt = fleet.JobSuspended, time.Time{}
	case s.Paused || mustWait:
		record.Status = fleet.JobPending
	case s.pastDeadline(record):
		record = s.stop(record, fleet.StopDeadline)
	default:
		if record.Number == 0 {
			record.Number = s.nextNumber()
		}
		record.Status, record.StartedAt, record.Attempts, record.LogGap = fleet.JobPending, cmp.Or(record.StartedAt, s.Now), record.Attempts+1, ""
		record.Attempt = &fleet.JobAttempt{
			SubmissionID: record.SubmissionID(s.name, record.Attempts), StartedAt: s.Now, Epoch: s.Epoch, Term: s.Term, Session: s.Session, Ray: s.Ray,
		}
		s.note(s.name, fleet.EventJobSubmitting, fmt.Sprintf("attempt %d of run %d", record.Attempts, record.Number))
		record = s.updateAttempt(record)
	}
	return record
}

func (s *jobStep) pastDeadline(record fleet.JobRecord) bool {
	return s.spec.ActiveDeadline != "" && !record.StartedAt.IsZero() && s.Now.Sub(record.StartedAt) >= s.spec.ActiveDeadline.Length()
}

func (s *jobStep) reasonToStop(record fleet.JobRecord) fleet.StopReason {
	switch {
	case s.isWithdrawn(record):
		return fleet.StopWithdrawn
	case !record.Attempt.EndedAt.IsZero():
		return ""
	case record.Replaced:
		return fleet.StopReplaced
	case s.pastDeadline(record):
		return fleet.StopDeadline
	case s.spec.Suspend:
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
func (s *jobStep) updateAttempt(record fleet.JobRecord) fleet.JobRecord {
	attempt := *record.Attempt
	record.Attempt = &attempt
	action := Action{Job: s.name, RunID: record.RunID, SubmissionID: attempt.SubmissionID, Attempt: record.Attempts, Session: s.Session}
	want := func(verb Verb) { s.out.Actions = append(s.out.Actions, action.with(verb)) }
	if loss := s.lossOf(attempt); loss != "" {
		return s.conclude(record, loss, fleet.LogHeadLost)
	}
	if answer, _ := s.answered(action.with(Submit)); answer.Rejection != "" && !attempt.Seen {
		return s.conclude(record, answer.Rejection, fleet.LogNeverStarted)
	}
	if s.Listing == nil {
		return record
	}
	index := slices.IndexFunc(s.Listing.Jobs, func(job fleet.RayJob) bool { return job.SubmissionID == attempt.SubmissionID })
	if index < 0 {
		switch _, stopped := s.answered(action.with(Stop)); {
		case attempt.Term != s.Term:
			// A takeover can lose Ray's last writes, so the entrypoint may have run although Ray does not list it.
			return s.conclude(record, "its head was lost", fleet.LogHeadLost)
		case attempt.Seen:
			return s.conclude(record, "it was deleted from Ray", fleet.LogDeleted)
		case stopped && s.Listing.At.After(attempt.InFlightUntil):
			return s.conclude(record, "it was never submitted", fleet.LogNeverStarted)
		case attempt.Stopping != "":
			want(Stop)
		case s.spec.RunID == record.RunID:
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
	if attempt.Stopping == fleet.StopWithdrawn && s.Now.Sub(attempt.EndedAt) >= withdrawnLogTimeout {
		return s.conclude(record, job.Message, fleet.LogCopyFailed)
	}
	if gap, over := s.saveLog(action, job, attempt.EndedAt); over {
		return s.conclude(record, job.Message, gap)
	}
	return record
}

// conclude ends an attempt, with a message that applies if it has not succeeded. The run continues if the attempt was only suspended, or may be retried.
func (s *jobStep) conclude(record fleet.JobRecord, message string, gap fleet.LogGap) fleet.JobRecord {
	attempt, entry := *record.Attempt, record.AsRun().Attempts[0]
	if record.Attempt, record.LogGap = nil, gap; gap != "" && gap != fleet.LogNeverStarted {
		s.note(s.name, fleet.EventJobLogIncomplete, string(gap))
	}
	outcome := fleet.JobFailed
	switch {
	case attempt.Succeeded:
		outcome, message = fleet.JobSucceeded, ""
		record = s.finish(record, outcome, message)
	case attempt.Stopping == fleet.StopSuspended:
		outcome, message = fleet.JobSuspended, ""
		record.Status, record.Message = outcome, message
	case attempt.Stopping != "":
		record, message = s.stop(record, attempt.Stopping), string(attempt.Stopping)
	case record.Failures >= s.spec.MaxRetries:
		record = s.finish(record, outcome, message)
	default:
		s.note(s.name, fleet.EventJobRetrying, message)
		record.Status, record.Message, record.Failures = fleet.JobPending, "retrying after: "+message, record.Failures+1
	}
	run := record.AsRun()
	run.Attempts = []fleet.RunAttempt{entry.Ended(cmp.Or(attempt.EndedAt, s.Now), outcome, message, gap)}
	s.series.Note(run)
	return record
}

func (s *jobStep) stop(record fleet.JobRecord, reason fleet.StopReason) fleet.JobRecord {
	record.Stopped = reason
	return s.finish(record, fleet.JobFailed, string(reason))
}

func (s *jobStep) finish(record fleet.JobRecord, outcome fleet.JobStatus, message string) fleet.JobRecord {
	kind := fleet.EventJobFailed
	if outcome == fleet.JobSucceeded {
		kind = fleet.EventJobSucceeded
	}
	s.note(s.name, kind, cmp.Or(message, "its entrypoint exited with 0"))
	record.Status, record.Message, record.FinishedAt = outcome, message, s.Now
	s.series.Note(record.AsRun())
	return record
}
