package lifecycle

import (
	"context"
	"reflect"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// storedMachine is what the store has of a machine that is being looked up again. It is zero for a new machine.
type storedMachine struct {
	// settings include the inherited ones.
	settings fleet.Settings
	info     fleet.InstanceTypeInfo
}

// keepsImage reports whether the machine keeps its stored default image, so that a new release of the image or of Rayfleet replaces no node.
// Another GPU model may need another driver, so it gets the current default.
func (s storedMachine) keepsImage(info fleet.InstanceTypeInfo) bool {
	before, now := s.info.Defaults, info.Defaults
	sameGPU := (before.Resources[scheduling.GPU] > 0) == (now.Resources[scheduling.GPU] > 0) &&
		before.Labels[scheduling.LabelAccelerator] == now.Labels[scheduling.LabelAccelerator]
	return s.settings.UsesDefaultImage() && s.info.DefaultImage != "" && s.info.Architecture == info.Architecture && sameGPU
}

// describe looks a machine up in the cloud, and checks that there is an agent for its architecture.
func (b Backend) describe(ctx context.Context, machine fleet.Machine, inherited fleet.Settings, stored storedMachine) (fleet.InstanceTypeInfo, error) {
	machine.Settings = machine.Over(inherited)
	info, err := b.Cloud.Describe(ctx, machine)
	if err != nil {
		return info, err
	}
	if stored.keepsImage(info) {
		info.DefaultImage, info.DefaultImageGB = stored.info.DefaultImage, stored.info.DefaultImageGB
	}
	if stored.info.Defaults.Labels[scheduling.LabelInstanceType] == machine.InstanceType {
		// Another type of disk has another price and counts against another quota, so an upgrade must not change the type.
		info.DiskType = stored.info.DiskType
		// A failed price lookup must not lose a known price.
		info.Prices = fleet.Merge(stored.info.Prices, info.Prices)
	}
	if info.Architecture != "" {
		_, err = agentPath(info.Architecture)
	}
	return info, err
}

// DescribeHead looks the head up in the cloud and sets the spec's HeadInstanceTypeInfo. Stored is the spec that it replaces, and may be zero.
func (b Backend) DescribeHead(ctx context.Context, spec *fleet.ClusterSpec, stored fleet.ClusterSpec) (err error) {
	before := storedMachine{settings: stored.HeadSettings(), info: stored.HeadInstanceTypeInfo}
	if spec.HeadInstanceTypeInfo, err = b.describe(ctx, spec.HeadMachine(), spec.HeadInherits(), before); err == nil {
		_, err = spec.HeadTemplate()
	}
	return AtAttribute("head", err)
}

// DescribeNodeType looks a node type up in the cloud and sets its InstanceTypeInfo. Stored is the spec that it replaces, and may be zero.
func (b Backend) DescribeNodeType(ctx context.Context, spec *fleet.NodeTypeSpec, cluster fleet.ClusterSpec, stored fleet.NodeTypeSpec) (err error) {
	before := storedMachine{settings: stored.Machine.Over(cluster.Settings), info: stored.InstanceTypeInfo}
	if spec.InstanceTypeInfo, err = b.describe(ctx, spec.Machine, cluster.Settings, before); err != nil {
		return err
	}
	_, err = spec.Template(cluster)
	return AtAttribute("resources", err)
}

func completeNodeType(ctx context.Context, in parent, spec, stored fleet.NodeTypeSpec) (fleet.NodeTypeSpec, error) {
	// An unchanged machine keeps its stored InstanceTypeInfo, even if the cloud or this release would now give another.
	spec.InstanceTypeInfo = stored.InstanceTypeInfo
	if stored.Machine.Archives = nil; stored.Name == "" || !reflect.DeepEqual(stored.Machine, spec.Machine) {
		if err := in.applier.DescribeNodeType(ctx, &spec, in.spec, stored); err != nil {
			return spec, err
		}
	}
	template, err := spec.Template(in.spec)
	if err == nil {
		_, err = template.Placements(in.spec.Zones, spec.InstanceTypeInfo)
	}
	if err != nil {
		return spec, err
	}
	if err := in.uploadFiles(ctx, &spec.Machine.Settings, in.spec.Settings); err != nil {
		return spec, AtAttribute("files", err)
	}
	spec.Agent, err = in.applier.uploadAgent(ctx, in.Cluster, spec.InstanceTypeInfo)
	return spec, err
}
