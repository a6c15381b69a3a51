// Package fleet defines the documents that Terraform, the autoscaler and the nodes exchange through the store:
// the specs, the ledger, the report, events and logs. It does no I/O.
package fleet
