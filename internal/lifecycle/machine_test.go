package lifecycle

import (
	"cmp"
	"context"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// imageCloud has instance types with and without GPUs, and a default image for each kind.
type imageCloud struct{ cloudtest.Fake }

var gpuModels = map[string]string{"a10g-small": "A10G", "a10g-large": "A10G", "l4": "L4"}

func (c *imageCloud) Describe(ctx context.Context, machine fleet.Machine) (fleet.InstanceTypeInfo, error) {
	info, err := c.Fake.Describe(ctx, machine)
	info.DefaultImage = "new-plain"
	if model := gpuModels[machine.InstanceType]; model != "" {
		info.DefaultImage, info.Defaults.Resources[scheduling.GPU], info.Defaults.Labels = "new-driver", scheduling.One, scheduling.Labels{scheduling.LabelAccelerator: model}
	}
	return info, err
}

func TestAnEditKeepsTheDefaultImageWhileItStillSuits(t *testing.T) {
	for name, test := range map[string]struct{ from, ownImage, storedDefault, to, want string }{
		"a CPU type is resized":                   {from: "cpu-small", storedDefault: "old-plain", to: "cpu-large", want: "old-plain"},
		"a GPU type is resized":                   {from: "a10g-small", storedDefault: "old-driver", to: "a10g-large", want: "old-driver"},
		"a GPU type of 0.1.0 is looked up again":  {from: "a10g-small", storedDefault: "old-plain", want: "old-plain"},
		"a GPU type of 0.1.0 drops its own image": {from: "a10g-small", ownImage: "mine", storedDefault: "old-plain", want: "new-driver"},
		"a CPU type becomes a GPU type":           {from: "cpu-small", storedDefault: "old-plain", to: "l4", want: "new-driver"},
		"a GPU type becomes a CPU type":           {from: "l4", storedDefault: "old-driver", to: "cpu-small", want: "new-plain"},
		"the GPU model changes":                   {from: "a10g-small", storedDefault: "old-driver", to: "l4", want: "new-driver"},
	} {
		t.Run(name, func(t *testing.T) {
			backend := Backend{Cloud: &imageCloud{}}
			before := fleet.Machine{InstanceType: test.from, Settings: fleet.Settings{Image: test.ownImage}}
			after := fleet.Machine{InstanceType: cmp.Or(test.to, test.from)}
			stored, err := backend.Cloud.Describe(t.Context(), before)
			if err != nil {
				t.Fatal(err)
			}
			stored.DefaultImage = test.storedDefault

			nodeType := fleet.NodeTypeSpec{Machine: after}
			err = backend.DescribeNodeType(t.Context(), &nodeType, fleet.ClusterSpec{}, fleet.NodeTypeSpec{Machine: before, InstanceTypeInfo: stored})
			if template, _ := nodeType.Template(fleet.ClusterSpec{}); err != nil || template.Image != test.want {
				t.Errorf("a worker boots %q (%v), want %q", template.Image, err, test.want)
			}
			cluster := fleet.ClusterSpec{Head: &after}
			err = backend.DescribeHead(t.Context(), &cluster, fleet.ClusterSpec{Head: &before, HeadInstanceTypeInfo: stored})
			if template, _ := cluster.HeadTemplate(); err != nil || template.Image != test.want {
				t.Errorf("the head boots %q (%v), want %q", template.Image, err, test.want)
			}
		})
	}
}

// ssdCloud names a disk type for every machine.
type ssdCloud struct{ cloudtest.Fake }

func (c *ssdCloud) Describe(ctx context.Context, machine fleet.Machine) (fleet.InstanceTypeInfo, error) {
	info, err := c.Fake.Describe(ctx, machine)
	info.DiskType, info.Defaults.Labels = "ssd", scheduling.Labels{scheduling.LabelInstanceType: machine.InstanceType}
	return info, err
}

func TestADiskTypeIsKeptUntilTheInstanceTypeChanges(t *testing.T) {
	backend := Backend{Cloud: &ssdCloud{}}
	withoutType := storedMachine{info: fleet.InstanceTypeInfo{Defaults: fleet.Shape{Labels: scheduling.Labels{scheduling.LabelInstanceType: "small"}}}}
	for _, test := range []struct {
		stored             storedMachine
		instanceType, want string
	}{{storedMachine{}, "small", "ssd"}, {withoutType, "small", ""}, {withoutType, "large", "ssd"}} {
		info, err := backend.describe(t.Context(), fleet.Machine{InstanceType: test.instanceType}, fleet.Settings{}, test.stored)
		if err != nil || info.DiskType != test.want {
			t.Errorf("%+v gives the disk type %q: %v", test, info.DiskType, err)
		}
	}
}

func TestAnUpgradeRefreshesOnlyADefaultImageThatNoNodeBoots(t *testing.T) {
	backend := Backend{Cloud: &imageCloud{}}
	for clustersImage, want := range map[string]string{"": "old-plain", "mine": "new-driver"} {
		nodeType := fleet.NodeTypeSpec{Machine: fleet.Machine{InstanceType: "l4"}}
		nodeType.InstanceTypeInfo, _ = backend.Cloud.Describe(t.Context(), nodeType.Machine)
		nodeType.InstanceTypeInfo.DefaultImage = "old-plain"
		cluster := fleet.ClusterSpec{Settings: fleet.Settings{Image: clustersImage}}
		before, _ := nodeType.Template(cluster)
		backend.refreshUnusedImage(t.Context(), &nodeType, cluster.Settings)
		if after, err := nodeType.Template(cluster); err != nil || after.Hash() != before.Hash() || nodeType.InstanceTypeInfo.DefaultImage != want {
			t.Errorf("with the cluster's image %q the default is %s, and a node goes from %+v to %+v (%v)", clustersImage, nodeType.InstanceTypeInfo.DefaultImage, before, after, err)
		}
	}
}
