package view

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// TargetTimeout is how long a group keeps trying to reach a target. After that, the work that needed the nodes has moved on.
const TargetTimeout = 10 * time.Minute

// Target is a size that a group reaches once and need not keep. A Size of zero is no target.
type Target struct {
	Size  int
	Until time.Time
	Kind  fleet.TargetKind
	// InitialSizeUsed says that the group has had its initial size as a target, which happens only once.
	InitialSizeUsed bool
}

// Targets are keyed by group.
type Targets map[string]Target

// With returns the target at another size and time.
func (t Target) With(kind fleet.TargetKind, size int, until time.Time) Target {
	if size == 0 {
		return t.Cleared()
	}
	return Target{Size: size, Until: until, Kind: kind, InitialSizeUsed: t.InitialSizeUsed}
}

// Cleared returns no target.
func (t Target) Cleared() Target { return Target{InitialSizeUsed: t.InitialSizeUsed} }

// Replacing returns a target that brings the group back to at least the size that it had before it lost a node.
func (t Target) Replacing(size int, until time.Time) Target {
	if size > t.Size {
		return t.With(fleet.TargetReplacement, size, until)
	}
	return t.With(t.Kind, t.Size, until)
}
