package aws

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// base holds the image of a launch, and its launch template if it has one.
type base struct {
	image    types.Image
	template launchTemplate
}

// launchTemplate is one version of a template, with a reference that names it by number.
type launchTemplate struct {
	reference *types.LaunchTemplateSpecification
	types.ResponseLaunchTemplateData
}

func (c *ec2Cloud) baseOf(ctx context.Context, settings fleet.Settings) (b base, err error) {
	if reference := settings.LaunchTemplate; reference != "" {
		if b.template, err = c.templates.Get(reference, func() (launchTemplate, error) { return c.findTemplate(ctx, reference) }); err != nil {
			return b, err
		}
	}
	id := cmp.Or(settings.Image, aws.ToString(b.template.ImageId))
	if id == "" {
		return b, cloud.Refuse(cloud.BadRequest, "the launch template %q names no image; add one to it, or set image", settings.LaunchTemplate)
	}
	b.image, err = c.images.Get(id, func() (types.Image, error) { return c.findImage(ctx, id) })
	return b, err
}

func (c *ec2Cloud) findImage(ctx context.Context, id string) (types.Image, error) {
	if !strings.HasPrefix(id, "ami-") {
		return types.Image{}, cloud.Refuse(cloud.BadRequest, `the image %q is not the ID of an AMI, which starts with "ami-"; the data source aws_ami finds one by name`, id)
	}
	found, err := c.api.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}, IncludeDeprecated: aws.Bool(true)})
	if err != nil {
		return types.Image{}, classify("looking up the image "+id, err)
	}
	if len(found.Images) == 0 {
		return types.Image{}, cloud.Refuse(cloud.BadRequest, "there is no image %s in %s; set image to an AMI of this region that the account may use", id, c.region)
	}
	return found.Images[0], nil
}

// findTemplate accepts a name or an ID, optionally followed by :VERSION.
func (c *ec2Cloud) findTemplate(ctx context.Context, reference string) (launchTemplate, error) {
	template, version, _ := strings.Cut(reference, ":")
	input := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{cmp.Or(version, "$Default")}, ResolveAlias: aws.Bool(true)}
	if strings.HasPrefix(template, "lt-") {
		input.LaunchTemplateId = &template
	} else {
		input.LaunchTemplateName = &template
	}
	found, err := c.api.ec2.DescribeLaunchTemplateVersions(ctx, input)
	if err != nil {
		return launchTemplate{}, classify("looking up the launch template "+reference, err)
	}
	if len(found.LaunchTemplateVersions) == 0 || found.LaunchTemplateVersions[0].LaunchTemplateData == nil {
		return launchTemplate{}, cloud.Refuse(cloud.BadRequest, "there is no launch template %q in %s; correct launch_template", reference, c.region)
	}
	chosen := found.LaunchTemplateVersions[0]
	data := *chosen.LaunchTemplateData
	switch {
	case len(data.SecurityGroupIds)+len(data.SecurityGroups) > 0:
		return launchTemplate{}, cloud.Refuse(cloud.BadRequest, "the launch template %q has security groups; move them to the cluster's security_group_ids", reference)
	case data.InstanceMarketOptions != nil && data.InstanceMarketOptions.MarketType == types.MarketTypeSpot:
		return launchTemplate{}, cloud.Refuse(cloud.BadRequest, "the launch template %q asks for spot; remove that from it, and set market", reference)
	}
	return launchTemplate{ResponseLaunchTemplateData: data, reference: &types.LaunchTemplateSpecification{
		LaunchTemplateId: chosen.LaunchTemplateId, Version: aws.String(strconv.FormatInt(aws.ToInt64(chosen.VersionNumber), 10)),
	}}, nil
}

// checkImage finds at plan time what would otherwise fail every launch.
func (c *ec2Cloud) checkImage(ctx context.Context, machine fleet.Machine, architecture string) error {
	b, err := c.baseOf(ctx, machine.Settings)
	if err != nil {
		return err
	}
	switch id := aws.ToString(b.image.ImageId); {
	case b.image.State != types.ImageStateAvailable:
		return cloud.Refuse(cloud.BadRequest, "the image %s is %s; wait until it is available, or choose another", id, b.image.State)
	case strings.EqualFold(string(b.image.Platform), string(types.PlatformValuesWindows)):
		return cloud.Refuse(cloud.BadRequest, "the image %s is Windows; choose a Linux image", id)
	case architectures[string(b.image.Architecture)] != architecture:
		return cloud.Refuse(cloud.BadRequest, "the image %s is for %s, and %s is %s; change one of them", id, b.image.Architecture, machine.InstanceType, architecture)
	case machine.DiskGB > 0 && machine.DiskGB < int(b.imageGB()):
		return cloud.Refuse(cloud.BadRequest, "the image %s needs %d GB; raise disk_gb", id, b.imageGB())
	}
	return nil
}

func (b base) imageGB() int32 {
	for _, mapping := range b.image.BlockDeviceMappings {
		if mapping.Ebs != nil && aws.ToString(mapping.DeviceName) == aws.ToString(b.image.RootDeviceName) {
			return aws.ToInt32(mapping.Ebs.VolumeSize)
		}
	}
	return 0
}
