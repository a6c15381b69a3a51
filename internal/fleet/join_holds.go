package fleet

import "time"

// MaxJoinHold is the longest that a worker which is ready to start Ray waits for other workers to join first.
const MaxJoinHold = 10 * time.Second

// JoinHolds names the booting workers that should let others join Ray first. Ray gives a new node whatever pending
// work fits it, so a large node that joins early takes the tasks for which smaller nodes were launched.
type JoinHolds struct {
	// LaunchTokens are those of the workers that should wait, sorted.
	LaunchTokens []string `json:"launch_tokens"`
}
