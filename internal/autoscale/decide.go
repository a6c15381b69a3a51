// Package autoscale is the loop on the head that launches, drains and terminates workers.
//
// Each tick gathers a Snapshot, passes it to the pure function Decide, writes
// the resulting ledger, and only then starts the actions that the ledger calls for.
package autoscale

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Snapshot is all that a decision depends on. Each part is a complete read, or there is no snapshot.
type Snapshot struct {
	Now time.Time
	// HeadVM is the VM that the autoscaler runs on.
	HeadVM string
	// ListingDelay is how long the cloud may take to list a VM.
	ListingDelay time.Duration
	// Specs has a Cluster.
	Specs fleet.Specs
	// SpecsReadAt is when their read began.
	SpecsReadAt time.Time
	// Jobs is nil unless they were needed, and were read whole and lately.
	Jobs    *jobs.Listing
	Listing Listing
	Ray     raystate.Cluster
	Ledger  fleet.Ledger
	Answers Answers
	// Holders are what kept each VM in use a few seconds ago. They are only reported, and decide nothing.
	Holders map[string]fleet.Holders
	// Prices are the lookups, by instance type, that an earlier decision asked for.
	Prices map[string]PriceLookup
	Memory Memory
}

// headNode returns nil if Ray does not list the head.
func (s Snapshot) headNode() *raystate.Node {
	for i := range s.Ray.Nodes {
		if node := &s.Ray.Nodes[i]; node.VM == s.HeadVM && node.Status != raystate.Dead {
			return node
		}
	}
	return nil
}

// Listing is the cluster's VMs, as of a call that started at At.
type Listing struct {
	At  time.Time
	VMs []cloud.VM
}

// Answers are the outcomes of earlier actions that the ledger does not reflect yet.
type Answers struct {
	Launches []LaunchAnswer
	// RefusedDrains are the VMs that Ray kept because they had work after all.
	RefusedDrains []string
	Jobs          []jobs.Answer
	// Failures are of actions that will be repeated.
	Failures []fleet.Event
}

// LaunchAnswer is a launch whose outcome is certain.
type LaunchAnswer struct {
	Token string
	VMs   []string
	// Refusal, if any, is why there are fewer VMs than were asked for.
	Refusal *cloud.Refusal
}

// Memory is what one tick hands to the next. Losing it only restarts some waits.
type Memory struct {
	listed         map[string]listedWorker
	unjoinedSince  map[string]time.Time
	refusedAt      map[string]time.Time
	overdueSince   map[string]time.Time
	offers         map[string]offers
	fitting        map[string]fit
	infeasible     map[string]time.Time
	overLimitSince time.Time
	announcedAt    time.Time
}

// Decision is the outcome of one tick.
type Decision struct {
	Ledger  fleet.Ledger
	Memory  Memory
	Actions Actions
	// Events say what the tick decided, and why.
	Events []fleet.Event
	// Report lacks what the loop knows better: who wrote it and when.
	Report  fleet.Report
	Problem binpack.Problem
	// Capacity is what Ray is told that the cluster can grow to.
	Capacity raystate.Capacity
	// MissingPrices are the sorted instance types whose prices should be looked up.
	MissingPrices []string
}

// Actions are what the ledger still calls for. They repeat in every Decision until they have taken effect.
type Actions struct {
	Launches     []fleet.Launch
	Drains       []raystate.Drain
	Terminations []string
	Jobs         []jobs.Action
	// StaleLogs are VMs that are gone, and whose logs are no longer wanted. They are named only once.
	StaleLogs []string
}

// decider holds one decision in the making.
type decider struct {
	Snapshot
	cluster fleet.ClusterSpec
	workers []*worker
	groups  map[string]*group
	// logNodes are the Ray nodes that must stay until a job's log has been saved from them.
	logNodes []string
	// out starts with a copy of the ledger and an empty memory, so that the snapshot is never changed.
	out Decision
}

// Decide is pure: the same snapshot gives the same decision.
func Decide(snapshot Snapshot) Decision {
	d := &decider{Snapshot: snapshot, cluster: *snapshot.Specs.Cluster}
	d.out.Ledger = cloneLedger(snapshot.Ledger)
	d.workers = workersOf(snapshot)

	d.stepJobs()
	d.loadGroups()
	d.learnMeasured()
	d.addFoundPrices()
	d.learnKinds()
	d.trackPriceRises()
	d.settleLaunches()
	d.noteComingsAndGoings()
	d.settleRemovals()
	d.removeBroken()
	d.choosePlacements()
	d.suspendGroups()
	d.shrinkGroups()
	d.shrinkCluster()
	d.setTargets()
	d.roll()

	packing := d.pack()
	d.launch(packing)
	d.dropUnreachableTargets(packing)
	d.removeIdle(packing)
	d.makeRoomForMinimums(packing)

	d.storeGroups()
	d.out.Actions.Launches = d.unansweredLaunches()
	d.out.Actions.Drains, d.out.Actions.Terminations = d.removalActions()
	d.noteDeadlines()
	d.out.Report, d.out.Problem = d.report(packing), packing.problem
	d.out.Report.HeadListed = slices.ContainsFunc(d.Listing.VMs, func(vm cloud.VM) bool { return vm.ID == d.HeadVM })
	d.reportHolders()
	d.out.Capacity = d.capacity()
	d.stopHead()
	return d.out
}

func (d *decider) stepJobs() {
	var draining []string
	for _, node := range d.Ray.Nodes {
		if node.Status == raystate.Draining {
			draining = append(draining, node.ID)
		}
	}
	stepped := jobs.Step(jobs.Input{
		Draining: draining, Dead: d.deadNodes(),
		Now: d.Now, Epoch: d.Ledger.Lease.Epoch, Ray: cmp.Or(d.headNode(), &raystate.Node{}).ID, Specs: d.Specs.Jobs, SpecsComplete: len(d.Specs.Unreadable) == 0,
		Records: d.Ledger.Jobs, Hold: d.Ledger.Hold, Listing: d.Jobs, Answers: d.Answers.Jobs, Paused: d.cluster.Suspension.On,
	})
	d.out.Ledger.Jobs, d.out.Ledger.Hold, d.out.Actions.Jobs, d.logNodes = stepped.Records, stepped.Hold, stepped.Actions, stepped.LogNodes
	d.out.Events = append(d.out.Events, stepped.Events...)
}

func cloneLedger(ledger fleet.Ledger) fleet.Ledger {
	ledger.Launches = slices.Clone(ledger.Launches)
	ledger.KeptLogs = slices.Clone(ledger.KeptLogs)
	ledger.Removals = fleet.Merge(ledger.Removals)
	ledger.Groups = fleet.Merge(ledger.Groups)
	ledger.SoldOut = fleet.Merge(ledger.SoldOut)
	return ledger
}

func sortedValues[V any](byName map[string]V) []V {
	values := make([]V, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}
	return values
}
