package fleet

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// minStartingDeadline leaves the autoscaler time to notice a due time.
const minStartingDeadline = 10 * time.Second

// Overlap is what a schedule does when a run is due and an earlier one has not finished. The empty value is OverlapSkip.
type Overlap string

// The ways to handle an overlap.
const (
	OverlapSkip    Overlap = "skip"
	OverlapReplace Overlap = "replace"
	OverlapAllow   Overlap = "allow"
)

// Overlaps lists them.
var Overlaps = []Overlap{OverlapSkip, OverlapReplace, OverlapAllow}

// Schedule runs a job at each time that a cron expression names.
type Schedule struct {
	Cron string `json:"cron"`
	// TimeZone is empty for UTC.
	TimeZone string  `json:"time_zone,omitzero"`
	Overlap  Overlap `json:"overlap,omitzero"`
	// StartingDeadline is how long after its due time a run may still start. It is empty for no limit.
	StartingDeadline Duration `json:"starting_deadline,omitzero"`
	// Since is when Terraform created or resumed the job, or edited Cron or TimeZone. No earlier time is due.
	Since time.Time `json:"since"`
}

// CheckStartingDeadline refuses a deadline that runs would miss for no other reason.
func CheckStartingDeadline(text string) error {
	if err := CheckDuration(text); err != nil || Duration(text).Length() >= minStartingDeadline {
		return err
	}
	return fmt.Errorf("%q is too short, because a run starts a few seconds after it is due; write %q or more", text, minStartingDeadline)
}

// check leaves the expression and the zone to package cron.
func (s *Schedule) check() error {
	switch {
	case s == nil:
		return nil
	case s.Cron == "" || s.Since.IsZero():
		return errors.New("its schedule has no expression or no start")
	case s.Overlap != "" && !slices.Contains(Overlaps, s.Overlap):
		return fmt.Errorf("its schedule has the unknown overlap %q", s.Overlap)
	default:
		return s.StartingDeadline.check()
	}
}

// HandledUntil returns the time up to which no due time of a job's schedule is left to run.
func (s Schedule) HandledUntil(series RunSeries) time.Time {
	if series.LastDue.After(s.Since) {
		return series.LastDue
	}
	return s.Since
}

// HasActiveSchedule reports whether the job has a schedule that is in force.
func (j JobSpec) HasActiveSchedule() bool { return j.Schedule != nil && !j.Suspend && !j.Deleting }

// HasSchedule reports whether any job needs the head to keep time.
func HasSchedule(jobs map[string]JobSpec) bool {
	for _, spec := range jobs {
		if spec.HasActiveSchedule() {
			return true
		}
	}
	return false
}
