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

func (c *ec2Cloud) Zones(ctx context.Context, network fleet.Network) ([]fleet.Zone, error) {
	if err := c.checkRegion(); err != nil {
		return nil, err
	}
	if err := checkNetwork(network); err != nil {
		return nil, err
	}
	found, err := c.api.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: network.AWS.SubnetIDs})
	if err != nil {
		return nil, classify("looking up subnet_ids in "+c.region, err)
	}
	var zones []fleet.Zone
	for _, id := range network.AWS.SubnetIDs {
		i := slices.IndexFunc(found.Subnets, func(subnet types.Subnet) bool { return aws.ToString(subnet.SubnetId) == id })
		if i < 0 {
			return nil, cloud.Refuse(cloud.BadRequest, "there is no subnet %q in %s; correct subnet_ids", id, c.region)
		}
		subnet, first := found.Subnets[i], found.Subnets[0]
		if aws.ToString(subnet.VpcId) != aws.ToString(first.VpcId) {
			return nil, cloud.Refuse(cloud.BadRequest, "the subnets %s and %s are in different VPCs; use subnets of one VPC in subnet_ids", id, aws.ToString(first.SubnetId))
		}
		if zone := (fleet.Zone{Name: aws.ToString(subnet.AvailabilityZone), Subnet: id}); !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	return zones, nil
}

func checkNetwork(network fleet.Network) error {
	if err := cloud.CheckNetworkCloud(network, name); err != nil {
		return err
	}
	if own := network.AWS; own == nil || len(own.SubnetIDs) == 0 || len(own.SecurityGroupIDs) == 0 || own.HeadInstanceProfile == "" || own.WorkerInstanceProfile == "" {
		return cloud.Refuse(cloud.BadRequest, "a cluster on AWS needs aws = { subnet_ids, security_group_ids, head_instance_profile, worker_instance_profile }, none of them empty")
	}
	if err := checkTags(network.Tags); err != nil {
		return &cloud.Refusal{Kind: cloud.BadRequest, Cause: err}
	}
	return nil
}
