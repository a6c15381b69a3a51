package autoscale

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/decide"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// lister lists the cluster's VMs. A VM that is terminated before it joins Ray can be gone between two listings,
// or before the first. The lister keeps it in the listing, with the cloud's reason, until a decision has seen it.
type lister struct {
	cloud cloud.Cloud
	owner cloud.Owner

	mu sync.Mutex
	// awaited are the VMs that were launched, have not joined, and are not being removed.
	awaited map[string]bool
}

// await takes a decision whose ledger has been recorded.
func (l *lister) await(decision decide.Decision) {
	awaited := map[string]bool{}
	for _, launch := range decision.Ledger.Launches {
		for _, id := range launch.Unlisted {
			awaited[id] = true
		}
	}
	for _, node := range decision.Report.Nodes {
		if node.State == fleet.NodePending {
			awaited[node.ID] = true
		}
	}
	if standby := decision.Report.Standby; standby != nil && standby.State == fleet.StandbyBooting {
		awaited[standby.VM] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaited = awaited
}

func (l *lister) list(ctx context.Context) ([]cloud.VM, error) {
	vms, err := l.cloud.List(ctx, l.owner)
	if err != nil {
		return nil, fmt.Errorf("listing the VMs: %w", err)
	}
	l.mu.Lock()
	missing := maps.Clone(l.awaited)
	l.mu.Unlock()
	for _, vm := range vms {
		delete(missing, vm.ID)
	}
	if len(missing) == 0 {
		return vms, nil
	}
	terminated, err := l.cloud.ListTerminated(ctx, l.owner)
	if err != nil {
		return nil, fmt.Errorf("listing the terminated VMs: %w", err)
	}
	for _, vm := range terminated {
		if missing[vm.ID] {
			vms = append(vms, vm)
		}
	}
	return vms, nil
}
