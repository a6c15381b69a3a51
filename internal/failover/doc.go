// Package failover decides which of a cluster's two heads runs Ray. docs/guides/failover.md explains the protocol.
//
// The active head is the one that the head record names. The standby replicates its Valkey, and probes it.
// The standby takes over once, for takeoverAfter by its own clock, no probe has been answered and the record has not changed.
// So the active head knows that nobody has taken over for that long after either of two moments: when it began a write of the record
// that succeeded, and when it sent an answer that a later probe acknowledged. It stops Ray serveFor after the later one.
// Each head measures only lengths of time, so their clocks need not agree.
//
// The package does no I/O of its own. It waits only in the Clock and in the interfaces of Config, and holds no lock meanwhile,
// so a deterministic simulation can run it.
package failover
