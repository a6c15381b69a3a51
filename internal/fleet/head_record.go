package fleet

import (
	"slices"
	"time"
)

// keptHeadEvents bounds the head record while one head follows another.
const keptHeadEvents = 40

// HeadRecord says which head is the cluster's. It is written before that head is launched.
// With high availability the heads' agents write it too, so every writer must use compare-and-swap and keep the fields that it does not own.
type HeadRecord struct {
	ClusterID string `json:"cluster_id"`
	// Epoch rises with each launch. VMs of an older one belong to a Ray that is gone.
	Epoch int `json:"epoch"`
	// Launch is written again when the cloud has answered, with the head as its one unlisted VM.
	// A takeover replaces it with the standby's launch, so its token and template are always those of the active head.
	Launch Launch `json:"launch"`
	// EarlierEvents are the last events of the heads before this one. A head that dies has no autoscaler to record that, so the next one does.
	EarlierEvents []Event `json:"earlier_events,omitempty"`

	// The rest is zero without high availability.

	// Generation is that of the cluster's spec from which Terraform launched the epoch's first head. Terraform stores that spec only afterwards.
	Generation int `json:"generation,omitzero"`
	// Term rises with each takeover or handover, within an epoch.
	Term int `json:"term,omitzero"`
	// Renewals is the active head's lease. It rises with each write by an agent, and holds no time because the heads' clocks may differ.
	Renewals int64 `json:"renewals,omitzero"`
	// IP is the private address of the active head's VM. It is empty until the first head's agent has written it.
	IP string `json:"ip,omitzero"`
	// Listener is where the first head of the epoch listened. Later heads inherit it if they share that head's machine.
	Listener Listener `json:"listener,omitzero"`
	// Standby is written by the active head. It is nil until a standby has finished its set-up, and again once that has fallen silent.
	Standby *Standby `json:"standby,omitzero"`
	// HandOverTo asks the active head to hand over to this VM once that is the standby and in sync. The next term clears it.
	HandOverTo string `json:"hand_over_to,omitzero"`
	// Retired are the latest heads that the autoscaler has decided to terminate. It writes this first, and none of them may take over.
	Retired []string `json:"retired,omitempty"`
	// Takeover is how the present term began. It is nil in term 0.
	Takeover *Takeover `json:"takeover,omitzero"`
}

// VM returns the ID of the active head, which may be gone, or "" if none was made.
func (r HeadRecord) VM() string {
	if len(r.Launch.Unlisted) == 0 {
		return ""
	}
	return r.Launch.Unlisted[0]
}

// AddEvents appends to EarlierEvents, and drops the oldest of too many.
func (r *HeadRecord) AddEvents(events ...Event) {
	all := slices.Concat(r.EarlierEvents, events)
	r.EarlierEvents = all[max(len(all)-keptHeadEvents, 0):]
}

// LastFailover returns the event of the last takeover from a lost head, or the zero event. A handover was asked for, and does not count.
func (r HeadRecord) LastFailover() Event {
	for _, event := range slices.Backward(r.EarlierEvents) {
		if event.Kind == EventTookOver {
			return event
		}
	}
	return Event{}
}

// HighAvailability reports whether the epoch's head was launched to run with a standby.
func (r HeadRecord) HighAvailability() bool { return r.Launch.Template.HighAvailability }

// StandbyInSync reports whether a takeover would keep Ray's session.
func (r HeadRecord) StandbyInSync() bool { return r.Standby != nil && r.Standby.InSync }

// IsStandby reports whether the VM is the recorded standby.
func (r HeadRecord) IsStandby(vm string) bool { return r.Standby != nil && r.Standby.VM == vm }

// IsSyncedStandby reports whether the VM is the recorded standby, and is in sync.
func (r HeadRecord) IsSyncedStandby(vm string) bool { return r.IsStandby(vm) && r.Standby.InSync }

// Listener is the address and the ports of a head's Ray.
type Listener struct {
	IP            string `json:"ip"`
	Port          int    `json:"port"`
	DashboardPort int    `json:"dashboard_port"`
	ClientPort    int    `json:"client_port"`
}

// Standby is the head VM that may take over from the active one.
type Standby struct {
	VM          string    `json:"vm"`
	IP          string    `json:"ip"`
	LaunchToken string    `json:"launch_token"`
	LaunchHash  string    `json:"launch_hash"`
	Placement   Placement `json:"placement"`
	// InSync says that its replica has the active head's recent writes.
	InSync bool `json:"in_sync,omitzero"`
}

// Takeover is a change of the active head.
type Takeover struct {
	// From is the VM that was the active head. It never becomes a standby, and must be terminated.
	From string `json:"from"`
	// At is by the clock of the head that wrote it, and is only for display.
	At time.Time `json:"at"`
	// Handover says that the earlier head stopped Ray itself, because HandOverTo asked for that.
	Handover bool `json:"handover,omitzero"`
	// KeepsSession says that the replica was in sync. Otherwise the new head starts a new Ray session.
	KeepsSession bool `json:"keeps_session,omitzero"`
	// Pending is set until the new head has promoted or emptied its replica.
	Pending bool `json:"pending,omitzero"`
}
