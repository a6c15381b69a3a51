package jobs

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// deleteOldSubmissions keeps schedules from lengthening Ray's list of jobs without end. It deletes one submission of each job at a time.
//
// Ray refuses a repeated submission only while it has the ID. No autoscaler decides to submit an attempt that has left the ledger,
// and the recovery after a takeover repeats only unfinished ones. So once both have been so for InFlightFor, no submission can still arrive.
// That wait is not in the ledger, so each autoscaler begins it again by its own clock.
func (s *step) deleteOldSubmissions() {
	if s.Listing == nil {
		s.out.ExpiredSince = s.ExpiredSince
		return
	}
	s.out.ExpiredSince = map[string]time.Time{}
	listed := s.Listing.scheduledRuns()
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		oldest := ""
		for _, id := range s.expired(name, listed[name]) {
			since := cmp.Or(s.ExpiredSince[id], s.Now)
			if s.out.ExpiredSince[id] = since; oldest == "" && s.Now.Sub(since) > s.InFlightFor {
				oldest = id
			}
		}
		if oldest != "" {
			s.out.Actions = append(s.out.Actions, Action{Verb: DeleteSubmission, Job: name, SubmissionID: oldest})
		}
	}
}

// attemptsByDueTime are the submissions of one job's scheduled runs.
type attemptsByDueTime map[string][]fleet.RayJob

func (l Listing) scheduledRuns() map[string]attemptsByDueTime {
	byJob := map[string]attemptsByDueTime{}
	for _, attempt := range l.Jobs {
		if name, due, isScheduled := fleet.DueTimeOfSubmission(attempt.SubmissionID); isScheduled {
			if byJob[name] == nil {
				byJob[name] = attemptsByDueTime{}
			}
			byJob[name][due] = append(byJob[name][due], attempt)
		}
	}
	return byJob
}

// expired returns the finished submissions of a job's runs before its last keep_runs, oldest first.
// It goes by the stored ledger and not by this step's result, which may never be written.
func (s *step) expired(name string, runs attemptsByDueTime) (ids []string) {
	records, series := fleet.Ledger{Jobs: s.Records, RunSeries: s.Series}.RecordsOf(name)
	dueTimes := slices.Sorted(maps.Keys(runs))
	for _, due := range dueTimes[:max(len(dueTimes)-cmp.Or(series.KeepRuns, fleet.DefaultKeptRuns), 0)] {
		for _, attempt := range runs[due] {
			isFollowed := func(record fleet.JobRecord) bool {
				return record.Attempt != nil && record.Attempt.SubmissionID == attempt.SubmissionID
			}
			if attempt.Status.Finished() && !slices.ContainsFunc(records, isFollowed) {
				ids = append(ids, attempt.SubmissionID)
			}
		}
	}
	return ids
}
