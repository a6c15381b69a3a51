package status

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// maxUnmetEntries bounds the report, which is written often. Ray sends any number of shapes and placement groups, and each is an entry.
const maxUnmetEntries = 1000

// limitUnmet replaces the entries beyond the limit with one for each reason, so that the counts still add up.
func limitUnmet(unmet []fleet.Unmet) []fleet.Unmet {
	if len(unmet) <= maxUnmetEntries {
		return unmet
	}
	byReason := map[scheduling.Reason][]fleet.Unmet{}
	for _, entry := range unmet[maxUnmetEntries:] {
		byReason[entry.Reason] = append(byReason[entry.Reason], entry)
	}
	limited := slices.Clone(unmet[:maxUnmetEntries])
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		entries := byReason[reason]
		summary := fleet.Unmet{
			Reason: reason, Demand: fmt.Sprintf("%d more shapes and placement groups", len(entries)),
			Detail: fmt.Sprintf("the first of them is %s: %s", entries[0].Demand, entries[0].Detail),
		}
		for _, entry := range entries {
			summary.Count += entry.Count
		}
		limited = append(limited, summary)
	}
	return limited
}
