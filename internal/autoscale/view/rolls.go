package view

// Roll is the progress of a group whose nodes are being replaced because its node type has changed.
type Roll struct {
	// Outdated counts the nodes that were neither replaced nor departing when the tick began.
	Outdated int
	// Halted says that no more nodes are drained until a new one has joined Ray.
	Halted bool
}

// Rolls are keyed by group.
type Rolls map[string]Roll
