package fleet

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// keptRetired bounds the head record. The autoscaler launches no standby while several retired heads still run.
const keptRetired = 10

// HighAvailability is the high_availability of a cluster. It has no options.
type HighAvailability struct{}

// CanHandOverTo reports whether the workers of a head can go on under an edited head. They keep its port, and must match its Python.
func (m Machine) CanHandOverTo(edited Machine) bool {
	port, _ := OptionValue(m.RayStartFlags, "--port")
	editedPort, _ := OptionValue(edited.RayStartFlags, "--port")
	return port == editedPort && m.PythonVersion == edited.PythonVersion
}

// AwaitsHandover reports whether the spec's head has been edited since the active head was launched.
func (r HeadRecord) AwaitsHandover(spec ClusterSpec) bool {
	return spec.HighAvailability != nil && r.HighAvailability() && spec.Generation >= r.Generation &&
		r.Launch.Template.Declaration != spec.HeadMachine().declaration()
}

// IsRetired reports whether a head VM may never become the active head.
func (r HeadRecord) IsRetired(vm string) bool {
	return slices.Contains(r.Retired, vm) || r.Takeover != nil && r.Takeover.From == vm
}

// Retire keeps a VM from ever becoming the active head.
func (r *HeadRecord) Retire(vm string) {
	if !slices.Contains(r.Retired, vm) {
		r.Retired = append(slices.Clone(r.Retired[max(len(r.Retired)+1-keptRetired, 0):]), vm)
	}
	if r.Standby != nil && r.Standby.VM == vm {
		r.Standby = nil
	}
	if r.HandOverTo == vm {
		r.HandOverTo = ""
	}
}

// OtherHeads is what the ledger stores about the head VMs other than the active one. Their launches are among the ledger's.
type OtherHeads struct {
	// Standby is nil unless one has been launched, and is neither lost nor being removed.
	Standby *StandbyLaunch `json:"standby,omitzero"`
	// Removals are keyed by VM.
	Removals map[string]Removal `json:"removals,omitempty"`
	// Backoff delays the next standby. It is dropped when the cluster's spec is no longer of this Generation.
	Backoff    *Backoff `json:"backoff,omitzero"`
	Generation int      `json:"generation,omitzero"`
}

// StandbyLaunch identifies the standby that the autoscaler keeps.
type StandbyLaunch struct {
	Token string `json:"token"`
	// Hash and Agent are those that it boots with.
	Hash  string `json:"hash"`
	Agent Digest `json:"agent,omitzero"`
	// VM is empty until the cloud has listed it.
	VM string `json:"vm,omitzero"`
	// HasSynced says that it has been in sync, so its loss is no failure to launch.
	HasSynced bool `json:"has_synced,omitzero"`
	// TakesOver says that an event has announced the handover to it.
	TakesOver bool `json:"takes_over,omitzero"`
}

// Recovery is what the ledger stores so that the autoscaler can go on when Ray's control service starts again in the same session.
type Recovery struct {
	// HeadNodes are the live Ray nodes on the head's VM. A new one shows that the control service may have started again, and sets At.
	HeadNodes []string  `json:"head_nodes,omitempty"`
	At        time.Time `json:"at,omitzero"`
	// CapacityConstraints are those of the last request_resources(), which Ray keeps only in memory.
	CapacityConstraints [][]scheduling.Demand `json:"capacity_constraints,omitempty"`
}

// StandbyState is how far a cluster is from having a standby that could take over without losing work.
type StandbyState string

// The states of the standby.
const (
	StandbyMissing   StandbyState = "missing"
	StandbyLaunching StandbyState = "launching"
	StandbyBooting   StandbyState = "booting"
	StandbySyncing   StandbyState = "syncing"
	StandbyInSync    StandbyState = "in_sync"
	// StandbyNotNeeded means that the head is about to be terminated, for a suspension or a job's clean-up.
	StandbyNotNeeded StandbyState = "not_needed"
)

// StandbyStates lists them all.
var StandbyStates = []StandbyState{StandbyMissing, StandbyLaunching, StandbyBooting, StandbySyncing, StandbyInSync, StandbyNotNeeded}

// StandbyReport is the autoscaler's view of the standby.
type StandbyReport struct {
	// Generation is that of the cluster's spec that the autoscaler acts on.
	Generation int          `json:"generation"`
	State      StandbyState `json:"state"`
	// VM is empty until the cloud lists the standby.
	VM      string   `json:"vm,omitzero"`
	Backoff *Backoff `json:"backoff,omitzero"`
	// Obstacle is why none is launched, other than the back-off.
	Obstacle string `json:"obstacle,omitzero"`
}

// Escalated returns the back-off for a failure that follows some rounds of others. The wait doubles from first up to longest.
func (b Backoff) Escalated(now time.Time, rounds int, first, longest time.Duration) Backoff {
	b.Rounds, b.FailedAt, b.RetryAt = rounds+1, now, now.Add(min(first<<min(rounds, 16), longest))
	return b
}
