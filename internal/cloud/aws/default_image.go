package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

// partition is a set of regions with accounts and host names of its own.
type partition struct {
	domain string
	// canonical is the account that publishes Ubuntu. The lookup needs it because any account can publish an image with the same name.
	canonical string
}

func partitionOf(region string) partition {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return partition{domain: "amazonaws.com.cn", canonical: "837727238323"}
	case strings.HasPrefix(region, "us-gov-"):
		return partition{domain: "amazonaws.com", canonical: "513442679011"}
	}
	return partition{domain: "amazonaws.com", canonical: "099720109477"}
}

// suitsGPUImage reports whether the Deep Learning Base AMI has the driver for an instance type's GPUs.
// A slice of a GPU has a count of zero, and needs the GRID driver.
func suitsGPUImage(info types.InstanceTypeInfo) bool {
	return info.GpuInfo != nil && slices.ContainsFunc(info.GpuInfo.Gpus, func(gpu types.GpuDeviceInfo) bool {
		return aws.ToString(gpu.Manufacturer) == "NVIDIA" && aws.ToInt32(gpu.Count) > 0 && cloud.SupportsOpenDriver(aws.ToString(gpu.Name))
	})
}

// gpuImageNames are by architecture.
var gpuImageNames = map[string]string{
	"amd64": "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) ",
	"arm64": "Deep Learning ARM64 Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) ",
}

// defaultImage returns the newest Ubuntu 24.04 LTS: Canonical's, or Amazon's with NVIDIA's driver, Docker and the container toolkit.
// Amazon also names the latter in an SSM parameter, but reading that would take one more permission.
func (c *ec2Cloud) defaultImage(ctx context.Context, info types.InstanceTypeInfo, architecture string) (string, error) {
	owner, name := partitionOf(c.region).canonical, "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-"+architecture+"-server-*"
	if suitsGPUImage(info) {
		owner, name = "amazon", gpuImageNames[architecture]+"????????"
	}
	var newest types.Image
	pages := ec2.NewDescribeImagesPaginator(c.api.ec2, &ec2.DescribeImagesInput{
		Owners: []string{owner}, Filters: []types.Filter{filter("name", name), filter("state", "available")},
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", classify("looking up the default image", err)
		}
		for _, image := range page.Images {
			// A name ends in the date of its release.
			if aws.ToString(image.Name) > aws.ToString(newest.Name) {
				newest = image
			}
		}
	}
	if newest.ImageId == nil {
		return "", cloud.Refuse(cloud.BadRequest, "found no image named %q in %s; it is the default image for %s, so set image", name, c.region, info.InstanceType)
	}
	return *newest.ImageId, nil
}
