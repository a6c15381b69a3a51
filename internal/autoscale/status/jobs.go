package status

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func jobReports(specs map[string]fleet.JobSpec, series map[string]fleet.RunSeries) (reports []fleet.JobReport) {
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if spec, outcomes := specs[name], series[name].Outcomes; !spec.Deleting {
			reports = append(reports, fleet.JobReport{Name: name, Failing: outcomes.Failing(spec), SucceededAt: outcomes.SucceededAt})
		}
	}
	return reports
}

// presentAttempts returns a share of zero for each attempt that runs or is being submitted.
func presentAttempts(latest map[string]fleet.JobRecord, series map[string]fleet.RunSeries) fleet.AttemptShares {
	attempts := fleet.AttemptShares{}
	for name := range latest {
		for _, record := range append(slices.Clip(series[name].Earlier), latest[name]) {
			if record.Attempt != nil {
				attempts[record.Attempt.SubmissionID] = fleet.AttemptShare{Job: name, Run: record.Number}
			}
		}
	}
	return attempts
}
