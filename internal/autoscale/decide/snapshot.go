package decide

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/balancers"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/services"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/standby"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/status"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Snapshot is all that a decision depends on. If one of its parts could not be read whole, there is no snapshot and no decision.
type Snapshot struct {
	Now time.Time
	// HeadVM is the VM that the autoscaler runs on.
	HeadVM, HeadIP string
	// ListingDelay is how long the cloud may take to list a new VM.
	ListingDelay time.Duration
	// InFlightFor is how long after its decision a call can still reach Ray.
	InFlightFor time.Duration
	// Specs has a Cluster.
	Specs fleet.Specs
	// SpecsReadAt is when their read began.
	SpecsReadAt time.Time
	// Jobs is nil unless NeedsJobs is true and Ray's jobs were read in the last few seconds.
	Jobs *jobs.Listing
	// Serve is nil unless NeedsServe is true and Serve was read lately, in this Ray session.
	Serve   *raystate.Serve
	Listing Listing
	Ray     raystate.Cluster
	Ledger  fleet.Ledger
	Answers Answers
	// TargetHealth is zero while the cluster has no proxy in a load balancer.
	TargetHealth balancers.HealthRead
	// Work is what kept each VM in use a few seconds ago.
	Work raystate.Work
	// AtRisk are the spot VMs that have had a rebalance recommendation.
	AtRisk []string
	// HeadRecord is as of HeadRecordReadAt. It and Program are zero unless the head was launched with high availability.
	HeadRecord       fleet.HeadRecord
	HeadRecordReadAt time.Time
	Program          standby.Program
	// Prices answer an earlier decision's PriceQueries.
	Prices view.PriceLookups
	State  TickState
}

// HeadNode returns nil if Ray does not list the head.
func (s Snapshot) HeadNode() *raystate.Node { return view.HeadNode(s.Ray, s.HeadVM) }

// NeedsJobs reports whether Ray's jobs can affect the decision. Otherwise the loop does not ask Ray's dashboard for them.
func (s Snapshot) NeedsJobs() bool {
	return len(s.Specs.Jobs)+len(s.Ledger.Jobs) > 0 || s.Ledger.CleanUp != nil || s.Specs.Cluster.Suspension.On
}

// Listing is the cluster's VMs, as of a call that started at At.
type Listing struct {
	At  time.Time
	VMs []cloud.VM
}

// Answers are the outcomes of earlier actions that the ledger does not reflect yet.
type Answers struct {
	Launches []provision.LaunchAnswer
	// RefusedDrains are the VMs that Ray kept because they had work again.
	RefusedDrains []string
	Jobs          []jobs.Answer
	Services      []services.Answer
	Deregistered  []fleet.Registration
	// RefusedDeregistrations are also among the Failures.
	RefusedDeregistrations []fleet.Registration
	// Failures are of actions that will be repeated.
	Failures []fleet.Event
}

// TickState is what one tick hands to the next outside the ledger. A restart loses it, which only makes some waits begin again.
type TickState struct {
	templates view.Templates
	workers   status.SeenWorkers
	packing   provision.PackState
	survey    disrupt.Survey
	// session is the one in which bootingSince was recorded.
	session string
	// These are keyed by VM.
	bootingSince, drainRefusedAt, overdueSince map[string]time.Time

	standbyOutOfSyncSince time.Time
	aboveLimitSince       time.Time
	stopAnnouncedAt       time.Time
	serveAnsweredAt       time.Time
	// submissionsExpiredSince times the wait before an old submission is deleted from Ray.
	submissionsExpiredSince map[string]time.Time
}

// Decision is the outcome of one tick.
type Decision struct {
	Ledger  fleet.Ledger
	State   TickState
	Actions Actions
	// Events say what the tick decided, and why.
	Events []fleet.Event
	Report fleet.Report
	// Problem is what the packer was given.
	Problem binpack.Problem
	// JoinHolds are the booting workers that should let others join Ray first.
	JoinHolds fleet.JoinHolds
	// Capacity is what Ray is told that the cluster can grow to.
	Capacity raystate.Capacity
	// PriceQueries name the prices to keep up to date, sorted by key.
	PriceQueries []fleet.PriceQuery
}

// Actions are what the ledger still calls for. They repeat in every Decision until they have taken effect.
type Actions struct {
	Launches     []fleet.Launch
	Drains       []raystate.Drain
	Restarts     []raystate.Restart
	Terminations []string
	// Retirements are heads that are terminated once the head record keeps them from taking over.
	Retirements []string
	// HandOverTo is the standby that should become the active head, if any.
	HandOverTo string
	Jobs       []jobs.Action
	Services   []services.Action
	Register   []fleet.Target
	Deregister []fleet.Registration
	// StaleLogs are VMs that are gone, and whose logs are no longer wanted. Unlike the other actions, they are named only once.
	StaleLogs []string
}

// Empty reports whether there is nothing to do.
func (a Actions) Empty() bool {
	return len(a.Launches)+len(a.Drains)+len(a.Restarts)+len(a.Terminations)+len(a.Jobs)+len(a.Services)+len(a.StaleLogs)+len(a.Retirements) == 0 &&
		len(a.Register)+len(a.Deregister) == 0 && a.HandOverTo == ""
}
