package fleet

// Upgrade asks a running head to start its autoscaler from another release.
type Upgrade struct {
	// ID is new for each try.
	ID string `json:"id"`
	// Epoch is that of the head. A later one runs the release that launched it.
	Epoch   int    `json:"epoch"`
	Version string `json:"version"`
	Agent   Digest `json:"agent"`
	// From is the release that the head ran before it was first asked to upgrade. Version 0.1.0 did not record it.
	From string `json:"from,omitzero"`
}

// UpgradeResult is the head's answer to an Upgrade.
type UpgradeResult struct {
	ID string `json:"id"`
	// Running is the release of the autoscaler now.
	Running string `json:"running"`
	// Failure is why that is not the one asked for.
	Failure string `json:"failure,omitzero"`
	// Source is the request that gave the running release. It is zero if the head booted with that release.
	Source Upgrade `json:"source,omitzero"`
}
