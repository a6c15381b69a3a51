package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// jobStep advances the runs of one job.
type jobStep struct {
	*step
	name string
	// spec is zero unless the job is declared.
	spec     fleet.JobSpec
	declared bool
	series   fleet.RunSeries
}

// advance stores a job's next records and series in the output.
func (s *step) advance(name string) {
	j := &jobStep{step: s, name: name}
	j.spec, j.declared = s.Specs[name]
	var records []fleet.JobRecord
	records, j.series = fleet.Ledger{Jobs: s.Records, RunSeries: s.Series}.RecordsOf(name)
	for i, record := range records {
		records[i] = j.follow(record)
	}
	records = slices.DeleteFunc(records, func(record fleet.JobRecord) bool { return record.Attempt == nil && j.isWithdrawn(record) })

	j.followSchedule()
	// The runs of an earlier spec end before any of this spec begins.
	if j.exists() && !slices.ContainsFunc(records, j.isWithdrawn) {
		switch {
		case j.spec.HasActiveSchedule():
			records = j.startDueRun(records)
		case j.spec.Schedule == nil && len(records) == 0:
			records = []fleet.JobRecord{{RunID: j.spec.RunID}}
		}
		for i, record := range records {
			records[i] = j.proceed(record, slices.ContainsFunc(records[:i], isBeingReplaced))
		}
	}

	if j.series.Earlier = nil; len(records) > 0 {
		last := len(records) - 1
		s.out.Records[name] = records[last]
		for _, record := range records[:last] {
			if isUnfinished(record) {
				j.series.Earlier = append(j.series.Earlier, record)
			}
		}
	}
	j.updateSeries(records)
}

func (s *jobStep) exists() bool { return s.declared && !s.spec.Deleting }

// isDeleted is false while the job's spec may only be unreadable.
func (s *jobStep) isDeleted() bool { return s.spec.Deleting || !s.declared && s.SpecsComplete }

// isWithdrawn reports whether a run belongs to a job that has been deleted or replaced.
func (s *jobStep) isWithdrawn(record fleet.JobRecord) bool {
	return s.isDeleted() || s.declared && record.RunID != s.spec.RunID
}

func (s *jobStep) nextNumber() int {
	s.series.LastRun++
	return s.series.LastRun
}

// updateSeries has the history saved when it has changed, and deleted some time after its job.
func (s *jobStep) updateSeries(records []fleet.JobRecord) {
	series := s.series
	if series.LastRun+series.Revision == 0 && series.LastDue.IsZero() && !series.HasSchedule() {
		return
	}
	series.Since = cmp.Or(series.Since, s.Now)
	switch {
	case s.exists():
		if series.KeepRuns != s.spec.KeepRuns {
			series.Revision++
		}
		series.KeepRuns, series.DeletedAt = s.spec.KeepRuns, time.Time{}
	case len(records) > 0 || !s.isDeleted():
	case series.DeletedAt.IsZero():
		series.DeletedAt = s.Now
	case series.LastRun > 0 && s.Now.Sub(series.DeletedAt) >= fleet.DeletedJobRetention:
		// Saving a new, empty series deletes the history and its logs.
		series = fleet.RunSeries{Since: s.Now, Revision: series.Revision + 1, DeletedAt: series.DeletedAt}
	}

	// The ledger must not grow while the history cannot be written.
	series.Unsaved = series.Kept(series.Unsaved, records)
	save := Action{Verb: SaveRuns, Job: s.name, Revision: series.Revision}
	if slices.ContainsFunc(s.Answers, func(answer Answer) bool { return answer.Action == save }) {
		series.Unsaved, series.SavedRevision = nil, series.Revision
	}
	if series.Revision > series.SavedRevision {
		s.out.Actions = append(s.out.Actions, save)
	} else if series.LastRun == 0 && s.isDeleted() && !series.HasSchedule() {
		return
	}
	s.out.Series[s.name] = series
}
