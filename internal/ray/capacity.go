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
// Ray's libraries use the groups in two ways. Data sizes a shuffle by their sum, and Train fails if the sum is too small, so GPUs
// must be in it. But a busy dataset also asks for a node of every group, whatever its work needs, so the real groups would launch GPU
// nodes for CPU work. With these groups it asks for one CPU, and for a node that cannot exist, which splitDataRequest discards.
func configOf(capacity raystate.Capacity) *wire.Config {
	others := map[string]uint64{scheduling.GPU: unlimited, scheduling.Memory: uint64(min(capacity.Memory, 1<<62))}
	for _, name := range capacity.OtherResources {
		others[name] = unlimited
	}
	// Data divides by the number of CPUs. With one, it waits for a group like any other work.
	cpus := int32(max(1, min(capacity.CPUs, math.MaxInt32)))
	return &wire.Config{Groups: []*wire.Config_Group{
		{Name: "rayfleet-cpus", Resources: map[string]uint64{scheduling.CPU: 1}, MaxCount: cpus},
		{Name: "rayfleet-other-resources", Resources: others, MaxCount: 1},
	}}
}
