// Package autoscale is the loop on the head that launches, drains and terminates workers. It does all of the autoscaler's I/O, and decides nothing.
//
// Each tick reads a snapshot, passes it to the pure function decide.Decide, writes the resulting ledger under the lease,
// and only then has the executor start the actions that the ledger calls for. The publisher then stores the report and the events.
package autoscale
