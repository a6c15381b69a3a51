package fleet

import "time"

// RunOutcomes are what a job's finished runs leave for alerts, while its next run is already going.
type RunOutcomes struct {
	// Failure is the latest run that failed, until a later one succeeds.
	Failure     RunFailure `json:"failure,omitzero"`
	SucceededAt time.Time  `json:"succeeded_at,omitzero"`
}

// RunFailure is a run that has failed after all of its retries, or has passed its deadline.
type RunFailure struct {
	Run        int       `json:"run"`
	RunID      string    `json:"run_id"`
	FinishedAt time.Time `json:"finished_at"`
	Message    string    `json:"message"`
}

// with takes in a run. One that was stopped to make way for another, or because its job was deleted, is neither a failure nor a success.
func (o RunOutcomes) with(run Run) RunOutcomes {
	switch {
	case run.Status == JobSucceeded:
		// Runs can overlap, so an earlier one may end last.
		if o.SucceededAt = run.FinishedAt; run.Number > o.Failure.Run {
			o.Failure = RunFailure{}
		}
	case run.Status == JobFailed && (run.Stopped == "" || run.Stopped == StopDeadline) && run.Number > o.Failure.Run:
		o.Failure = RunFailure{Run: run.Number, RunID: run.RunID, FinishedAt: run.FinishedAt, Message: run.Message}
	}
	return o
}

// Failing reports whether the Failure calls for an alert. It does not once the user has suspended the job, or changed what it runs.
func (o RunOutcomes) Failing(spec JobSpec) bool {
	return o.Failure.Run > 0 && o.Failure.RunID == spec.RunID && !spec.Suspend && !spec.Deleting
}

// JobReport is the part of a job's state that the metrics show.
type JobReport struct {
	Name        string    `json:"name"`
	Failing     bool      `json:"failing,omitzero"`
	SucceededAt time.Time `json:"succeeded_at,omitzero"`
}
