package ray

import (
	"context"
	"fmt"
	"math"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// unlimited is reported as the amount of every resource but CPUs and memory. No node has this many GPUs.
const unlimited = 999_999_999

// ReportCapacity tells Ray how far the cluster can grow.
func (c *Client) ReportCapacity(ctx context.Context, capacity raystate.Capacity) error {
	if _, err := c.service.ReportClusterConfig(ctx, &wire.ConfigRequest{Config: configOf(capacity)}); err != nil {
		return fmt.Errorf("reporting the cluster's capacity to Ray: %w", err)
	}
	return nil
}

// configOf describes the capacity as two placeholder groups.
//
// Ray's libraries use the reported groups in two ways:
//   - Ray Data sizes a shuffle by the sum of the groups, and Ray Train fails if that sum is too small. So the sum must include GPUs.
//   - A busy dataset asks for one node of every group, whatever its work needs. Reporting the real groups would launch GPU nodes for CPU work.
//
// With the placeholders, a dataset asks for one CPU, and for a node that cannot exist. splitDataRequest discards that node.
func configOf(capacity raystate.Capacity) *wire.Config {
	others := map[string]uint64{scheduling.GPU: unlimited, scheduling.Memory: uint64(min(capacity.Memory, 1<<62))}
	for _, name := range capacity.OtherResources {
		others[name] = unlimited
	}
	// Ray Data divides by the number of CPUs, so report at least one. A dataset then waits for workers like any other work.
	cpus := int32(max(1, min(capacity.CPUs, math.MaxInt32)))
	return &wire.Config{Groups: []*wire.Config_Group{
		{Name: "rayfleet-cpus", Resources: map[string]uint64{scheduling.CPU: 1}, MaxCount: cpus},
		{Name: "rayfleet-other-resources", Resources: others, MaxCount: 1},
	}}
}
