package fleet

import (
	"fmt"
	"slices"
	"strings"
)

// HolderKind is a kind of thing that keeps a node in use.
type HolderKind string

// The kinds of holder.
const (
	HeldByTasks           HolderKind = "tasks"
	HeldByActors          HolderKind = "actors"
	HeldByPlacementGroups HolderKind = "placement_groups"
	HeldByObjects         HolderKind = "objects"
	// HeldByWork stands for tasks or actors while Ray's list of actors is missing or incomplete.
	HeldByWork HolderKind = "tasks_or_actors"
	// Only a head is held by jobs and drivers.
	HeldByJobs    HolderKind = "jobs"
	HeldByDrivers HolderKind = "drivers"
)

// Holder is something that keeps a node in use, or several alike.
type Holder struct {
	Kind HolderKind `json:"kind"`
	// Class is the actors'. Name is an actor's name, or the ID of a placement group or a job. An entry with neither sums up the rest of its kind.
	Class string `json:"class,omitzero"`
	Name  string `json:"name,omitzero"`
	// Count is zero for tasks and objects, which Ray does not count by node.
	Count int `json:"count,omitzero"`
	// Bytes is the size of the objects.
	Bytes int64 `json:"bytes,omitzero"`
}

func (h Holder) String() string {
	noun := strings.ReplaceAll(string(h.Kind), "_", " ")
	switch {
	case h.Bytes > 0:
		return fmt.Sprintf("%s (%.1f MB)", noun, float64(h.Bytes)/1e6)
	case h.Count == 0:
		return noun
	case h.Count == 1:
		noun = strings.TrimSuffix(noun, "s")
	}
	switch {
	case h.Class != "" && h.Name != "":
		return fmt.Sprintf("%s %q (%s)", noun, h.Name, h.Class)
	case h.Name != "":
		return noun + " " + h.Name
	case h.Class != "":
		return fmt.Sprintf("%d %s (%s)", h.Count, noun, h.Class)
	default:
		return fmt.Sprintf("%d %s", h.Count, noun)
	}
}

// Holders are all that keeps a node in use.
type Holders []Holder

func (h Holders) String() string {
	parts := make([]string, len(h))
	for i, holder := range h {
		parts[i] = holder.String()
	}
	return strings.Join(parts, ", ")
}

// Has reports whether any holder is of one of the kinds.
func (h Holders) Has(kinds ...HolderKind) bool {
	return slices.ContainsFunc(h, func(holder Holder) bool { return slices.Contains(kinds, holder.Kind) })
}

// Abridged keeps the first few entries of each kind, and sums up the rest of that kind in one more. Entries of one kind must be adjacent.
func (h Holders) Abridged(perKind int) Holders {
	var abridged Holders
	seen := 0
	for i, holder := range h {
		if seen++; i > 0 && holder.Kind != h[i-1].Kind {
			seen = 1
		}
		switch {
		case seen <= perKind:
			abridged = append(abridged, holder)
		case seen == perKind+1:
			abridged = append(abridged, Holder{Kind: holder.Kind, Count: holder.Count, Bytes: holder.Bytes})
		default:
			abridged[len(abridged)-1].Count += holder.Count
		}
	}
	return abridged
}
