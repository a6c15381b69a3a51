package decide

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// withJob starts a fixture in which the worker a1 is busy, and a job has been submitted.
func withJob(t *testing.T) *fixture {
	s := newFixture(t, "a")
	s.Specs.Jobs = map[string]fleet.JobSpec{"train": {RunID: "run"}}
	s.busy("a1")
	s.expect(0, "")
	return s
}

func (s *fixture) listJob(status fleet.JobStatus, node string) {
	job := fleet.RayJob{SubmissionID: s.Ledger.Jobs["train"].Attempt.SubmissionID, Status: status, Node: node, LogURL: node}
	s.Jobs = &jobs.Listing{At: s.Now, Jobs: []fleet.RayJob{job}}
}

func (s *fixture) logIsSaved() { s.Answers.Jobs = []jobs.Answer{{Action: s.last.Actions.Jobs[0]}} }

func TestAnIdleWorkerStaysUntilItsJobsLogIsSaved(t *testing.T) {
	s := withJob(t)
	// The job runs and ends on the worker after this listing.
	s.listJob(fleet.JobPending, "")
	s.idle(time.Minute, "a1")
	s.expect(time.Minute+time.Second, "")
	s.Jobs = nil
	s.expect(0, "")
	s.listJob(fleet.JobSucceeded, "a1")
	s.expect(0, "")
	s.logIsSaved()
	s.expect(0, "release a1")
}

func TestAJobThatWaitsKeepsNoIdleWorker(t *testing.T) {
	s := withJob(t)
	s.listJob(fleet.JobPending, "")
	s.idle(time.Minute, "a1")
	s.expect(time.Second, "release a1")
}

func TestDrainedWorkerGetsTimeToUploadItsJobsLog(t *testing.T) {
	for name, then := range map[string]func(*fixture){
		"it does":     func(s *fixture) { s.logIsSaved() },
		"it does not": func(s *fixture) { s.Now = s.Now.Add(time.Minute) },
		"Ray lists the job as running for ever": func(s *fixture) {
			s.Now = s.Now.Add(time.Minute)
			s.listJob(fleet.JobRunning, "a1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := withJob(t)
			s.listJob(fleet.JobRunning, "a1")
			s.edit("a", func(g *fleet.GroupSpec) { g.MaxReplicas = new(0) })
			s.expect(0, "drain a1")
			s.node("a1").Status = raystate.Dead
			s.expect(time.Second, "")
			s.listJob(fleet.JobSucceeded, "a1")
			s.expect(time.Second, "")
			then(s)
			s.expect(0, "terminate a1")
		})
	}
}
