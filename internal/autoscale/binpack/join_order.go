package binpack

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// CompareJoinOrder orders new nodes by when they should join Ray: small ones first, and those with accelerators last.
// A small node has few wrong ways to fill up, and the last node gets only the tasks that are left.
func CompareJoinOrder(a, b scheduling.Resources) int {
	order := cmp.Compare(estimatedPrice(a), estimatedPrice(b))
	for _, name := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))) {
		order = cmp.Or(order, cmp.Compare(a[name], b[name]))
	}
	return order
}
