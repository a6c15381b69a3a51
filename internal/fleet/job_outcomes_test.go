package fleet

import "testing"

func TestAFailureLastsUntilALaterRunSucceeds(t *testing.T) {
	spec := JobSpec{RunID: "run"}
	var series RunSeries
	for _, step := range []struct {
		what    string
		run     Run
		failing bool
	}{
		{"a retry", Run{Number: 1, Status: JobPending}, false},
		{"a withdrawn run", Run{Number: 1, Status: JobFailed, Stopped: StopWithdrawn}, false},
		{"a run that the next one replaced", Run{Number: 1, Status: JobFailed, Stopped: StopReplaced}, false},
		{"a failure", Run{Number: 3, Status: JobFailed}, true},
		{"the success of an earlier run", Run{Number: 2, Status: JobSucceeded}, true},
		{"the next run's retry", Run{Number: 4, Status: JobPending}, true},
		{"its success", Run{Number: 4, Status: JobSucceeded}, false},
		{"a passed deadline", Run{Number: 5, Status: JobFailed, Stopped: StopDeadline}, true},
	} {
		step.run.RunID = spec.RunID
		if series.Note(step.run); series.Outcomes.Failing(spec) != step.failing {
			t.Fatalf("after %s the outcomes are %+v", step.what, series.Outcomes)
		}
	}
	for _, edited := range []JobSpec{{RunID: "other"}, {RunID: "run", Suspend: true}, {RunID: "run", Identity: Identity{Deleting: true}}} {
		if series.Outcomes.Failing(edited) {
			t.Errorf("the failure still counts for %+v", edited)
		}
	}
}
