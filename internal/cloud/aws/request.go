package aws

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const defaultDiskGB = 100

// runInput is deterministic, because EC2 requires a repeated launch to have the same parameters.
func runInput(request cloud.LaunchRequest, b base, userData string) *ec2.RunInstancesInput {
	input := &ec2.RunInstancesInput{
		ClientToken:         &request.Tags.LaunchToken,
		MinCount:            aws.Int32(1),
		MaxCount:            aws.Int32(int32(min(request.Count, cloud.MaxBatch))),
		InstanceType:        types.InstanceType(request.Template.InstanceType),
		ImageId:             b.image.ImageId,
		LaunchTemplate:      b.template.reference,
		KeyName:             optional(request.Network.SSHKey),
		IamInstanceProfile:  profileOf(request),
		NetworkInterfaces:   interfacesOf(request, b.template),
		BlockDeviceMappings: disksOf(b, request.Template.DiskGB),
		UserData:            aws.String(base64.StdEncoding.EncodeToString([]byte(userData))),
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint: types.InstanceMetadataEndpointStateEnabled, HttpTokens: types.HttpTokensStateRequired,
		},
		InstanceInitiatedShutdownBehavior: types.ShutdownBehaviorTerminate,
	}
	if aws.ToBool(b.template.DisableApiTermination) {
		input.DisableApiTermination = aws.Bool(false)
	}
	if options := b.template.MetadataOptions; options != nil {
		input.MetadataOptions.HttpPutResponseHopLimit = options.HttpPutResponseHopLimit
	}
	if request.Placement.Market == fleet.Spot {
		spot := &types.SpotMarketOptions{
			SpotInstanceType: types.SpotInstanceTypeOneTime, InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate,
		}
		if limit := request.Template.SpotMaxPrice; limit != nil {
			spot.MaxPrice = aws.String(strconv.FormatFloat(*limit, 'f', -1, 64))
		}
		input.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot, SpotOptions: spot}
	}
	tags := encodeTags(allTags(request.Tags, request.Network.Tags))
	for _, resource := range []types.ResourceType{types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface} {
		input.TagSpecifications = append(input.TagSpecifications, types.TagSpecification{ResourceType: resource, Tags: tags})
	}
	return input
}

func profileOf(request cloud.LaunchRequest) *types.IamInstanceProfileSpecification {
	profile := request.Network.AWS.WorkerInstanceProfile
	if request.Tags.IsHead() {
		profile = request.Network.AWS.HeadInstanceProfile
	}
	if arn.IsARN(profile) {
		return &types.IamInstanceProfileSpecification{Arn: &profile}
	}
	return &types.IamInstanceProfileSpecification{Name: &profile}
}

func securityGroupsOf(request cloud.LaunchRequest) []string {
	if own := request.Network.AWS.HeadSecurityGroupIDs; request.Tags.IsHead() && len(own) > 0 {
		return own
	}
	return request.Network.AWS.SecurityGroupIDs
}

// interfacesOf attaches the launch template's interfaces, such as EFAs, to the cluster's subnet. Without a template it adds one interface.
// A subnet's default of assigning a public address can only be overridden on an interface.
func interfacesOf(request cloud.LaunchRequest, template launchTemplate) []types.InstanceNetworkInterfaceSpecification {
	declared := template.NetworkInterfaces
	if len(declared) == 0 {
		declared = make([]types.LaunchTemplateInstanceNetworkInterfaceSpecification, 1)
	}
	interfaces := make([]types.InstanceNetworkInterfaceSpecification, len(declared))
	for i, card := range declared {
		interfaces[i] = types.InstanceNetworkInterfaceSpecification{
			DeviceIndex: cmp.Or(card.DeviceIndex, aws.Int32(0)), NetworkCardIndex: card.NetworkCardIndex, InterfaceType: card.InterfaceType,
			SubnetId: &request.Placement.Zone.Subnet, Groups: securityGroupsOf(request), DeleteOnTermination: aws.Bool(true),
		}
	}
	// EC2 gives no public address to a VM with several interfaces, and refuses to be asked for one.
	if len(interfaces) == 1 || request.Network.PublicIP {
		interfaces[0].AssociatePublicIpAddress = &request.Network.PublicIP
	}
	return interfaces
}

// disksOf sizes the boot disk, and has every disk of the image and the template deleted with the VM.
func disksOf(b base, diskGB int) []types.BlockDeviceMapping {
	disks := map[string]*types.EbsBlockDevice{}
	for _, mapping := range b.image.BlockDeviceMappings {
		if mapping.Ebs != nil {
			disks[aws.ToString(mapping.DeviceName)] = &types.EbsBlockDevice{}
		}
	}
	root := aws.ToString(b.image.RootDeviceName)
	disks[root] = &types.EbsBlockDevice{}
	var mappings []types.BlockDeviceMapping
	for _, mapping := range b.template.BlockDeviceMappings {
		if device, ebs := aws.ToString(mapping.DeviceName), mapping.Ebs; ebs != nil {
			disks[device] = &types.EbsBlockDevice{
				Encrypted: ebs.Encrypted, KmsKeyId: ebs.KmsKeyId, Iops: ebs.Iops, Throughput: ebs.Throughput, SnapshotId: ebs.SnapshotId,
				VolumeSize: ebs.VolumeSize, VolumeType: ebs.VolumeType, VolumeInitializationRate: ebs.VolumeInitializationRate,
			}
		} else if device != root {
			delete(disks, device)
			mappings = append(mappings, types.BlockDeviceMapping{DeviceName: mapping.DeviceName, NoDevice: mapping.NoDevice, VirtualName: mapping.VirtualName})
		}
	}
	boot := disks[root]
	// EC2 refuses a disk smaller than its image. A disk_gb that suits plain Ubuntu can be too small for the default GPU image.
	boot.VolumeSize = aws.Int32(max(cmp.Or(int32(diskGB), aws.ToInt32(boot.VolumeSize), defaultDiskGB), b.imageGB()))
	boot.VolumeType, boot.Encrypted = cmp.Or(boot.VolumeType, types.VolumeTypeGp3), cmp.Or(boot.Encrypted, aws.Bool(true))
	for _, device := range slices.Sorted(maps.Keys(disks)) {
		disks[device].DeleteOnTermination = aws.Bool(true)
		mappings = append(mappings, types.BlockDeviceMapping{DeviceName: &device, Ebs: disks[device]})
	}
	return mappings
}
