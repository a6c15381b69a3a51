// Package scheduling has the terms in which Ray schedules work: resources, labels, label selectors and pending demand.
// It does no I/O and imports no other package of Rayfleet.
package scheduling
