package jobs

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const headKeptForSchedule = "the head keeps running for a scheduled job, and for a few minutes after its deletion"

// cleanUp ends the current clean-up when there is new work. When there is no work at all, it applies the deletion rules that are due.
func (s *step) cleanUp() {
	hasWork := s.HasServices || fleet.Ledger{Jobs: s.out.Records, RunSeries: s.out.Series}.HasWork(s.Specs)
	if current := s.out.CleanUp; current != nil {
		// A short job may have started and ended between two listings.
		isNew := func(job fleet.RayJob) bool { return !job.Status.Finished() || job.StartedAt.After(current.At) }
		if hasWork || s.Listing != nil && slices.ContainsFunc(s.Listing.Jobs, isNew) {
			s.note(current.Job, fleet.EventCleanUpEnded, "a new job, driver or service arrived, so workers may launch again")
			s.out.CleanUp = nil
			// A driver that Rayfleet did not submit only delays the shutdown. The policy must apply again, or the cluster would run for ever.
			if record, found := s.out.Records[current.Job]; found && !hasWork && current.Policy.EndsHead() {
				record.AppliedPolicy = ""
				s.out.Records[current.Job] = record
			}
		}
	}
	keepsHead := slices.ContainsFunc(slices.Collect(maps.Values(s.out.Series)), fleet.RunSeries.HasSchedule)
	if keepsHead {
		s.keepHead()
	}
	quiet := !hasWork && s.SpecsComplete && s.Listing != nil && !s.Listing.Busy()
	for _, name := range slices.Sorted(maps.Keys(s.out.Records)) {
		record := s.out.Records[name]
		due := s.overdue(s.Specs[name], record)
		reason := "the job has finished, and its deletion policy is " + string(due)
		if keepsHead && due.EndsHead() {
			due, reason = fleet.DeleteWorkers, reason+", but "+headKeptForSchedule
		}
		if quiet && due.Strength() > record.AppliedPolicy.Strength() {
			s.note(name, fleet.EventCleanUpStarted, reason)
			s.applyPolicy(name, due, record.AppliedPolicy)
			record.AppliedPolicy = due
		}
		if purge := (Action{Verb: Purge, Job: name, RunID: record.RunID}); record.AppliedPolicy == fleet.DeleteSelf && !record.Purged {
			if _, record.Purged = s.answered(purge); !record.Purged {
				s.out.Actions = append(s.out.Actions, purge)
			}
		}
		s.out.Records[name] = record
	}
}

// keepHead limits the current clean-up to the workers. The rest of its policy applies again when no schedule is left.
func (s *step) keepHead() {
	current := s.out.CleanUp
	if current == nil || !current.Policy.EndsHead() {
		return
	}
	s.note(current.Job, fleet.EventCleanUpStarted, "only the workers are kept at zero, because "+headKeptForSchedule)
	s.out.CleanUp = &fleet.CleanUp{Policy: fleet.DeleteWorkers, Job: current.Job, At: current.At}
	if record, found := s.out.Records[current.Job]; found {
		record.AppliedPolicy = fleet.DeleteWorkers
		s.out.Records[current.Job] = record
	}
}

// overdue returns the strongest policy whose TTL has passed.
func (s *step) overdue(spec fleet.JobSpec, record fleet.JobRecord) (strongest fleet.Policy) {
	for _, rule := range spec.Rules() {
		if rule.On == record.Status && s.Now.Sub(record.FinishedAt) >= rule.TTL.Length() && rule.Policy.Strength() > strongest.Strength() {
			strongest = rule.Policy
		}
	}
	return strongest
}

func (s *step) applyPolicy(name string, policy, earlier fleet.Policy) {
	// A run puts the cluster to sleep only once. Its delete_self rule may come due after another job has woken the cluster.
	if earlier.EndsHead() {
		return
	}
	if current := s.out.CleanUp; current == nil || policy.Strength() > current.Policy.Strength() {
		s.out.CleanUp = &fleet.CleanUp{Policy: policy, Job: name, At: s.Now}
	}
}
