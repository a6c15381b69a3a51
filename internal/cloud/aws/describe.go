package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	// Ray's resource and accelerator type for Inferentia and Trainium.
	neuronResource, neuronAccelerator = "neuron_cores", "aws-neuron-core"
	// EC2 rejects a maximum spot price below this.
	minSpotPrice = 0.001
)

var architectures = map[string]string{"x86_64": "amd64", "arm64": "arm64"}

func (c *ec2Cloud) Describe(ctx context.Context, machine fleet.Machine) (fleet.InstanceTypeInfo, error) {
	if err := c.checkRegion(); err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	info, err := c.instanceType(ctx, machine.InstanceType)
	if err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	offer := c.infoOf(info)
	if err := checkMachine(machine, info, offer.Architecture); err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	if offer.DefaultImage, err = c.checkedDefaultImage(ctx, machine, info, offer.Architecture); err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	zones, err := c.zonesByType(ctx, filter("instance-type", machine.InstanceType))
	if offer.Zones = zones[machine.InstanceType]; len(offer.Zones) == 0 {
		return fleet.InstanceTypeInfo{}, cmp.Or(err, c.notOffered(machine.InstanceType))
	}
	// The autoscaler retries the lookup of a missing price, and reports the error.
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	quotes, _ := c.Prices(ctx, []fleet.PriceQuery{{Key: machine.InstanceType, InstanceType: machine.InstanceType}})
	offer.Prices = quotes[machine.InstanceType].Prices
	return offer, nil
}

// infoOf returns what needs no further lookup.
func (c *ec2Cloud) infoOf(listed types.InstanceTypeInfo) fleet.InstanceTypeInfo {
	info := fleet.InstanceTypeInfo{Defaults: c.shapeOf(listed), Measured: memoryOf(listed), NoGPUDriver: listed.GpuInfo != nil && !suitsGPUImage(listed)}
	for _, supported := range listed.ProcessorInfo.SupportedArchitectures {
		info.Architecture = cmp.Or(info.Architecture, architectures[string(supported)])
	}
	return info
}

// checkedDefaultImage checks the machine's own image, if it has one. The default image may then be empty, because no VM boots it.
func (c *ec2Cloud) checkedDefaultImage(ctx context.Context, machine fleet.Machine, listed types.InstanceTypeInfo, architecture string) (string, error) {
	if machine.UsesDefaultImage() {
		return c.defaultImage(ctx, listed, architecture)
	}
	if err := c.checkImage(ctx, machine, architecture); err != nil {
		return "", err
	}
	image, _ := c.defaultImage(ctx, listed, architecture)
	return image, nil
}

func isIncomplete(listed types.InstanceTypeInfo) bool {
	return listed.VCpuInfo == nil || listed.ProcessorInfo == nil
}

func (c *ec2Cloud) instanceType(ctx context.Context, name string) (types.InstanceTypeInfo, error) {
	var none types.InstanceTypeInfo
	if name == "" {
		return none, cloud.Refuse(cloud.BadRequest, `instance_type is required on AWS; set it to one such as "m6i.large"`)
	}
	found, err := c.api.ec2.DescribeInstanceTypes(ctx, &ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{types.InstanceType(name)}})
	if err != nil && !strings.HasPrefix(codeOf(err), "InvalidInstanceType") {
		return none, classify("looking up the instance type "+name, err)
	}
	if err != nil || len(found.InstanceTypes) == 0 || isIncomplete(found.InstanceTypes[0]) {
		return none, c.notOffered(name)
	}
	return found.InstanceTypes[0], nil
}

func (c *ec2Cloud) notOffered(instanceType string) error {
	return cloud.Refuse(cloud.BadRequest, "EC2 has no instance type %q in %s (InvalidInstanceType); check its spelling, and that the region offers it", instanceType, c.region)
}

func checkMachine(machine fleet.Machine, info types.InstanceTypeInfo, architecture string) error {
	switch {
	case machine.GPUs != nil:
		return cloud.Refuse(cloud.BadRequest, `EC2 cannot attach GPUs; remove gpus and choose an instance type that has them, such as "g6.xlarge"`)
	case architecture == "":
		return cloud.Refuse(cloud.BadRequest, "%s does not run Linux on x86_64 or arm64; choose another instance type", machine.InstanceType)
	case machine.Market == fleet.Spot && !slices.Contains(info.SupportedUsageClasses, types.UsageClassTypeSpot):
		return cloud.Refuse(cloud.BadRequest, "EC2 does not sell %s as spot; change market or the instance type", machine.InstanceType)
	case machine.SpotMaxPrice != nil && *machine.SpotMaxPrice < minSpotPrice:
		return cloud.Refuse(cloud.BadRequest, "EC2 does not accept a spot_max_price below %g; raise or remove it", minSpotPrice)
	}
	return nil
}

func (c *ec2Cloud) shapeOf(info types.InstanceTypeInfo) fleet.Shape {
	shape := fleet.Shape{
		Resources: scheduling.Resources{scheduling.CPU: units(info.VCpuInfo.DefaultVCpus)},
		Labels:    scheduling.Labels{scheduling.LabelRegion: c.region, scheduling.LabelInstanceType: string(info.InstanceType)},
	}
	if info.GpuInfo != nil {
		for _, gpu := range info.GpuInfo.Gpus {
			// A slice of a GPU has a count of zero, and is one device to the VM.
			shape.Resources[scheduling.GPU] += max(units(gpu.Count), units(gpu.LogicalGpuCount), scheduling.One)
			if label := strings.Join(strings.Fields(aws.ToString(gpu.Name)), "-"); label != "" && scheduling.CheckLabelValue(label) == nil {
				shape.Labels[scheduling.LabelAccelerator] = acceleratorOf(label)
			}
		}
	}
	if info.NeuronInfo != nil {
		for _, device := range info.NeuronInfo.NeuronDevices {
			if device.CoreInfo != nil {
				shape.Resources[neuronResource] += scheduling.Units(int64(aws.ToInt32(device.Count) * aws.ToInt32(device.CoreInfo.Count)))
				shape.Labels[scheduling.LabelAccelerator] = neuronAccelerator
			}
		}
	}
	return shape
}

// acceleratorOf turns EC2's name for a GPU into Ray's. Most are the same.
func acceleratorOf(gpu string) string {
	switch gpu {
	case "T4g":
		return "T4G"
	case "Gaudi-HL-205":
		return "Intel-GAUDI"
	}
	return gpu
}

func memoryOf(info types.InstanceTypeInfo) scheduling.Resources {
	if info.MemoryInfo == nil {
		return nil
	}
	return scheduling.Resources{scheduling.Memory: scheduling.Units(aws.ToInt64(info.MemoryInfo.SizeInMiB) << 20)}
}

func units(count *int32) scheduling.Quantity { return scheduling.Units(int64(aws.ToInt32(count))) }

// zonesByType returns the sorted zones that offer each instance type.
func (c *ec2Cloud) zonesByType(ctx context.Context, filters ...types.Filter) (map[string][]string, error) {
	zones := map[string][]string{}
	pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(c.api.ec2, &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: types.LocationTypeAvailabilityZone, Filters: filters,
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify("looking up the zones that offer each instance type", err)
		}
		for _, offering := range page.InstanceTypeOfferings {
			name := string(offering.InstanceType)
			zones[name] = append(zones[name], aws.ToString(offering.Location))
		}
	}
	for _, names := range zones {
		slices.Sort(names)
	}
	return zones, nil
}
