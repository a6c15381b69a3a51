package fleet

import (
	"errors"
	"time"
)

// Disruption is the stored intent to remove some workers after their replacements have joined Ray.
type Disruption struct {
	// Kind and Reason become those of the workers' removals.
	Kind   RemovalKind `json:"kind"`
	Reason string      `json:"reason"`
	// Nodes are the VMs to remove.
	Nodes []string `json:"nodes"`
	// Replacements counts the VMs of each launch, by its token. It is empty if the work fits on the nodes that stay.
	Replacements map[string]int  `json:"replacements,omitempty"`
	Phase        DisruptionPhase `json:"phase"`
	// Since is when the phase began.
	Since time.Time `json:"since"`
}

// DisruptionPhase is how far a Disruption has come.
type DisruptionPhase string

// The phases, in order. A disruption can be cancelled until it drains.
const (
	// PhaseLaunching lasts until every replacement has joined Ray.
	PhaseLaunching DisruptionPhase = "launching"
	// PhaseChecking waits for a read of the work that is newer than the join, and checks that the nodes can still be removed.
	PhaseChecking DisruptionPhase = "checking"
	// PhaseDraining lasts until the nodes have left Ray.
	PhaseDraining DisruptionPhase = "draining"
	// PhaseSettling keeps the replacements a little longer, while Ray restarts the work that the nodes held.
	PhaseSettling DisruptionPhase = "settling"
)

// ConsolidationAttempt keeps a consolidation that saved less than planned from being repeated at once.
type ConsolidationAttempt struct {
	// Actors identifies the restartable actors that the cluster had. Once they change, the attempt no longer delays another.
	Actors string `json:"actors"`
	// HourlyCost is what the workers were to cost afterwards.
	HourlyCost float64 `json:"hourly_cost"`
	// Rounds counts the attempts in a row with these actors.
	Rounds  int       `json:"rounds"`
	RetryAt time.Time `json:"retry_at"`
}

// Consolidation is a group's permission to restart its actors on cheaper nodes.
type Consolidation struct {
	// After is how long a node's work must have stayed the same.
	After Duration `json:"after"`
	// MaxNodes is the most nodes of the group that are removed at a time.
	MaxNodes int `json:"max_nodes"`
}

func (c *Consolidation) check() error {
	if c == nil {
		return nil
	}
	return errors.Join(CheckDuration(string(c.After)), checkRange("consolidation.max_nodes", c.MaxNodes, 1, MaxCount))
}

// DrainRequest asks the autoscaler to remove the worker that it is named after.
type DrainRequest struct {
	Identity
}
