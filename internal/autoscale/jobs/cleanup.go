package jobs

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// cleanUp lifts the hold when there is new work, and fires overdue rules when there is no work at all.
func (s *step) cleanUp() {
	hasWork := fleet.Ledger{Jobs: s.out.Records}.HasWork(s.Specs)
	if hold := s.out.Hold; hold != nil {
		// A short job may have come and gone between two listings.
		isNew := func(job fleet.RayJob) bool { return !job.Status.Finished() || job.StartedAt.After(hold.At) }
		if hasWork || s.Listing != nil && slices.ContainsFunc(s.Listing.Jobs, isNew) {
			s.note(hold.Job, fleet.EventCleanUpEnded, "there is new work")
			s.out.Hold = nil
			// A stray driver only puts off the sleep, or the cluster would run on for ever.
			if record, found := s.out.Records[hold.Job]; found && !hasWork && hold.Policy.EndsHead() {
				record.Fired = ""
				s.out.Records[hold.Job] = record
			}
		}
	}
	quiet := !hasWork && s.SpecsComplete && s.Listing != nil && !s.Listing.Busy()
	for _, name := range slices.Sorted(maps.Keys(s.out.Records)) {
		record := s.out.Records[name]
		if due := s.overdue(s.Specs[name], record); quiet && due.Strength() > record.Fired.Strength() {
			s.fire(name, due, record.Fired)
			record.Fired = due
		}
		if purge := (Action{Verb: Purge, Job: name, RunID: record.RunID}); record.Fired == fleet.DeleteSelf && !record.Purged {
			if _, record.Purged = s.answered(purge); !record.Purged {
				s.out.Actions = append(s.out.Actions, purge)
			}
		}
		s.out.Records[name] = record
	}
}

// overdue returns the strongest policy whose time has come.
func (s *step) overdue(spec fleet.JobSpec, record fleet.JobRecord) (strongest fleet.Policy) {
	for _, rule := range spec.Rules() {
		if rule.On == record.Status && s.Now.Sub(record.FinishedAt) >= rule.TTL.Length() && rule.Policy.Strength() > strongest.Strength() {
			strongest = rule.Policy
		}
	}
	return strongest
}

func (s *step) fire(name string, policy, earlier fleet.Policy) {
	s.note(name, fleet.EventCleanUpStarted, string(policy))
	// A run puts the cluster to sleep once. Its purge may come on a later waking, which is not this run's to end.
	if earlier.EndsHead() {
		return
	}
	if hold := s.out.Hold; hold == nil || policy.Strength() > hold.Policy.Strength() {
		s.out.Hold = &fleet.Hold{Policy: policy, Job: name, At: s.Now}
	}
}
