package aws

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// typesPerPage is EC2's limit.
const typesPerPage = 100

// regionTypes are the instance types of a region.
type regionTypes struct {
	types []types.InstanceTypeInfo
	zones map[string][]string
}

// Catalog filters the region's instance types here. EC2's own search by requirements returns only names, which would have to be described anyway.
func (c *ec2Cloud) Catalog(ctx context.Context, machine fleet.Machine) (fleet.Catalog, error) {
	if err := c.checkRegion(); err != nil {
		return nil, err
	}
	region, err := c.regionTypes.Get("", func() (regionTypes, error) { return c.listTypes(ctx) })
	if err != nil {
		return nil, err
	}
	if machine.Requirements != nil {
		// A plan may not know the cluster's market, and must count the same types as the apply.
		machine.Market = ""
	}
	catalog := fleet.Catalog{}
	var images cloud.TTLCache[string]
	for _, listed := range region.types {
		name, info := string(listed.InstanceType), c.infoOf(listed)
		candidate := fleet.Candidate{Name: name, Info: info, SharedCPU: aws.ToBool(listed.BurstablePerformanceSupported), BareMetal: aws.ToBool(listed.BareMetal)}
		if info.Zones = region.zones[name]; len(info.Zones) == 0 || info.Architecture == "" || !isLaunchable(listed) || !machine.Allows(candidate) {
			continue
		}
		one := machine.OfType(name)
		if err := checkMachine(one, listed, info.Architecture); err != nil {
			return nil, err
		}
		kind := info.Architecture
		if suitsGPUImage(listed) {
			kind += " with GPUs"
		}
		if info.DefaultImage, err = images.Get(kind, func() (string, error) { return c.checkedDefaultImage(ctx, one, listed, info.Architecture) }); err != nil {
			return nil, err
		}
		catalog[name] = info
	}
	return catalog, nil
}

// isLaunchable leaves out the types that are sold only as Capacity Blocks, and those too old to boot a current image.
func isLaunchable(info types.InstanceTypeInfo) bool {
	return slices.Contains(info.SupportedUsageClasses, types.UsageClassTypeOnDemand) &&
		slices.Contains(info.SupportedVirtualizationTypes, types.VirtualizationTypeHvm)
}

func (c *ec2Cloud) listTypes(ctx context.Context) (region regionTypes, err error) {
	for pages := ec2.NewDescribeInstanceTypesPaginator(c.api.ec2, &ec2.DescribeInstanceTypesInput{MaxResults: aws.Int32(typesPerPage)}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return region, classify("listing the instance types", err)
		}
		region.types = append(region.types, slices.DeleteFunc(page.InstanceTypes, isIncomplete)...)
	}
	region.zones, err = c.zonesByType(ctx)
	return region, err
}
