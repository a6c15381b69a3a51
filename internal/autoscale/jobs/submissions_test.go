package jobs

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestAnOldSubmissionIsDeletedOnlyWhenNoRepeatOfItCanArrive(t *testing.T) {
	s := newSchedule(t, fleet.JobSpec{KeepRuns: 1}, fleet.Schedule{Overlap: fleet.OverlapAllow})
	s.edit(func(j *fleet.JobSpec) { j.RunID = "0123456789abcdef" })
	s.InFlightFor = time.Minute
	const first, second = "rayfleet-a-0123456789abcdef-20260101T0100Z-1", "rayfleet-a-0123456789abcdef-20260101T0200Z-1"
	s.tick(time.Hour, "pending: submit 1")
	s.tick(time.Hour, "pending: submit 1: submit 1")
	s.Listing.Jobs = []fleet.RayJob{
		{SubmissionID: first, Status: fleet.JobSucceeded, LogURL: "url"},
		{SubmissionID: second, Status: fleet.JobSucceeded},
		{SubmissionID: "rayfleet-a-0123456789abcdef-20251231T0100Z-1", Status: fleet.JobRunning},
		{SubmissionID: "rayfleet-a-fedcba9876543210-1", Status: fleet.JobSucceeded},
		{SubmissionID: "by-hand", Status: fleet.JobSucceeded},
	}
	s.tick(0, "succeeded: save 1")
	s.tick(2*time.Minute, "succeeded: save 1")
	s.done()
	s.tick(0, "succeeded")
	s.tick(0, "succeeded")
	s.tick(time.Minute, "succeeded")

	// A new autoscaler begins the wait again.
	s.ExpiredSince = nil
	s.tick(time.Second, "succeeded")
	s.tick(time.Minute+time.Second, "succeeded: delete 1")
	if id := s.last.Actions[0].SubmissionID; id != first || s.last.NeedsHead() {
		t.Errorf("%s is deleted, and NeedsHead is %t", id, s.last.NeedsHead())
	}
	s.Listing.Jobs = s.Listing.Jobs[1:]
	s.tick(0, "succeeded")
	s.tick(10*time.Minute, "succeeded")
}
