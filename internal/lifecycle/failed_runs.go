package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// FailedRun is a job's latest failure, while it calls for an alert.
type FailedRun struct {
	Job        string    `json:"job"`
	Run        int       `json:"run"`
	FinishedAt time.Time `json:"finished_at"`
	Message    string    `json:"message"`
}

// failedRuns reads the ledger and not the report, because a failed job's clean-up may have terminated the head.
func (o observation) failedRuns(specs fleet.Specs) []FailedRun {
	failed := []FailedRun{}
	for _, name := range slices.Sorted(maps.Keys(specs.Jobs)) {
		if _, series := o.ledger.RecordsOf(name); series.Outcomes.Failing(specs.Jobs[name]) {
			failure := series.Outcomes.Failure
			failed = append(failed, FailedRun{Job: name, Run: failure.Run, FinishedAt: failure.FinishedAt, Message: failure.Message})
		}
	}
	return failed
}
