package autoscale

import (
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func cpus(count int64) scheduling.Resources {
	return scheduling.Resources{scheduling.CPU: scheduling.Units(count)}
}

func groupSpec(name string) fleet.GroupSpec {
	return fleet.GroupSpec{
		Identity: fleet.Identity{Name: name}, UID: name, NodeType: name, Autoscaling: true, IdleTimeout: "60s", DrainTimeout: "5m", BootTimeout: "10m", MaxUnavailable: 1,
	}
}

func nodeTypeSpec(name string) fleet.NodeTypeSpec {
	return fleet.NodeTypeSpec{Identity: fleet.Identity{Name: name}, Machine: fleet.Machine{InstanceType: name}, InstanceTypeInfo: fleet.InstanceTypeInfo{Defaults: fleet.Shape{Resources: cpus(1)}}}
}
