package decide

import (
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// stepJobs advances the jobs and their clean-up. It also returns which workers must stay for a job's log.
func stepJobs(s Snapshot) (jobs.Output, disrupt.JobLogs) {
	in := jobs.Input{
		Now: s.Now, Epoch: s.Ledger.Lease.Epoch, Term: s.Ledger.Lease.Term, Session: s.Ray.Session, Specs: s.Specs.Jobs, SpecsComplete: len(s.Specs.Unreadable) == 0,
		Paused: s.Specs.Cluster.Suspension.On, Records: s.Ledger.Jobs, Series: s.Ledger.RunSeries, CleanUp: s.Ledger.CleanUp,
		Listing: s.Jobs, Answers: s.Answers.Jobs, Dead: map[string]string{}, HasServices: s.Specs.HasServices(), RecoveredAt: s.Ledger.Recovery.At,
		ExpiredSince: s.State.submissionsExpiredSince, InFlightFor: s.InFlightFor,
	}
	if head := s.HeadNode(); head != nil {
		in.Ray = head.ID
	}
	for _, node := range s.Ray.Nodes {
		switch node.Status {
		case raystate.Draining:
			in.Draining = append(in.Draining, node.ID)
		case raystate.Dead:
			in.Dead[node.ID] = node.VM
		}
	}
	stepped := jobs.Step(in)
	logs := disrupt.JobLogs{Nodes: stepped.LogNodes, Listing: s.Jobs}
	for name := range stepped.Records {
		logs.Attempting = logs.Attempting || fleet.Ledger{Jobs: stepped.Records, RunSeries: stepped.Series}.HasAttempt(name)
	}
	return stepped, logs
}
