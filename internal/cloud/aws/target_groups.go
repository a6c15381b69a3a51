package aws

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elasticloadbalancing "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	targetGroupNotFound = "TargetGroupNotFound"
	// maxTargetsPerCall is within EC2's limit on the values of a filter.
	maxTargetsPerCall = 100
)

var _ cloud.LoadBalancers = (*ec2Cloud)(nil)

var healthRemedies = map[types.TargetHealthReasonEnum]string{
	types.TargetHealthReasonEnumNotInUse:             "give the target group a listener, on a load balancer that has the node's zone",
	types.TargetHealthReasonEnumTimeout:              "let the load balancer reach Serve's port in the nodes' security groups",
	types.TargetHealthReasonEnumFailedHealthChecks:   "let the load balancer reach Serve's port, and check the path /-/healthz on the traffic port",
	types.TargetHealthReasonEnumResponseCodeMismatch: "set the health check's path to /-/healthz",
}

// targetGroup holds what cannot change in a target group.
type targetGroup struct {
	vpc  string
	byIP bool
}

// targetKey identifies a target within its group.
type targetKey struct {
	id   string
	port int32
}

func (g targetGroup) keyOf(proxy fleet.Proxy) targetKey {
	if g.byIP {
		return targetKey{proxy.IP, int32(proxy.Port)}
	}
	return targetKey{proxy.VM, int32(proxy.Port)}
}

func (g targetGroup) describe(proxies ...fleet.Proxy) (targets []types.TargetDescription) {
	for _, proxy := range proxies {
		key := g.keyOf(proxy)
		targets = append(targets, types.TargetDescription{Id: &key.id, Port: &key.port})
	}
	return targets
}

// targetGroup returns the SDK's errors as they are, so that the caller can tell a missing group.
func (c *ec2Cloud) targetGroup(ctx context.Context, group fleet.BackendGroup) (targetGroup, error) {
	return c.targetGroups.Get(string(group), func() (targetGroup, error) {
		switch region := group.Parts().Region; region {
		case "":
			return targetGroup{}, cloud.Refuse(cloud.BadRequest, "it is not a target group; on AWS, set target_groups in serve")
		case c.region:
		default:
			return targetGroup{}, cloud.Refuse(cloud.BadRequest, "it is in %s, and the cluster is in %s; choose a target group in the cluster's region", region, c.region)
		}
		found, err := c.api.elb.DescribeTargetGroups(ctx, &elasticloadbalancing.DescribeTargetGroupsInput{TargetGroupArns: []string{string(group)}})
		if err != nil {
			return targetGroup{}, err
		}
		if len(found.TargetGroups) != 1 {
			return targetGroup{}, fmt.Errorf("AWS listed %d target groups for one ARN", len(found.TargetGroups))
		}
		own := found.TargetGroups[0]
		byIP := own.TargetType == types.TargetTypeEnumIp
		if !byIP && own.TargetType != types.TargetTypeEnumInstance || own.IpAddressType == types.TargetGroupIpAddressTypeEnumIpv6 {
			return targetGroup{}, cloud.Refuse(cloud.BadRequest, "it cannot take a node; create it with the target type instance or ip, and IPv4 addresses")
		}
		return targetGroup{vpc: aws.ToString(own.VpcId), byIP: byIP}, nil
	})
}

func (c *ec2Cloud) CheckBackendGroups(ctx context.Context, groups []fleet.BackendGroup, zones []fleet.Zone) error {
	subnets := &ec2.DescribeSubnetsInput{}
	for _, zone := range zones {
		subnets.SubnetIds = append(subnets.SubnetIds, zone.Subnet)
	}
	found, err := c.api.ec2.DescribeSubnets(ctx, subnets)
	if err != nil {
		return classify("looking up subnet_ids in "+c.region, err)
	}
	for _, group := range groups {
		own, err := c.targetGroup(ctx, group)
		if err != nil {
			return classify("looking up "+group.Label(), err)
		}
		for _, subnet := range found.Subnets {
			if vpc := aws.ToString(subnet.VpcId); vpc != own.vpc {
				return cloud.Refuse(cloud.BadRequest, "%s is in %s, and the cluster's subnets are in %s; create the target group in the cluster's VPC", group.Label(), own.vpc, vpc)
			}
		}
	}
	return nil
}

func (c *ec2Cloud) Register(ctx context.Context, group fleet.BackendGroup, proxy fleet.Proxy) error {
	own, err := c.targetGroup(ctx, group)
	if err == nil {
		_, err = c.api.elb.RegisterTargets(ctx, &elasticloadbalancing.RegisterTargetsInput{TargetGroupArn: new(string(group)), Targets: own.describe(proxy)})
	}
	if err != nil {
		return classify("registering a proxy with "+group.Label(), err)
	}
	return nil
}

func (c *ec2Cloud) Deregister(ctx context.Context, owner cloud.Owner, group fleet.BackendGroup, proxies []fleet.Proxy) error {
	if err := c.deregister(ctx, owner, group, proxies); err != nil && codeOf(err) != targetGroupNotFound {
		return classify("deregistering proxies from "+group.Label(), err)
	}
	return nil
}

// deregister names only the targets that are registered, because one invalid target fails the whole call.
func (c *ec2Cloud) deregister(ctx context.Context, owner cloud.Owner, group fleet.BackendGroup, proxies []fleet.Proxy) error {
	own, health, err := c.readHealth(ctx, group, proxies)
	if err != nil {
		return err
	}
	registered := slices.DeleteFunc(slices.Clone(proxies), func(proxy fleet.Proxy) bool { return health[proxy].State == fleet.TargetAbsent })
	for batch := range slices.Chunk(registered, maxTargetsPerCall) {
		if own.byIP {
			if batch, err = c.withoutReusedAddresses(ctx, owner, own.vpc, batch); err != nil {
				return err
			}
		}
		if len(batch) == 0 {
			continue
		}
		input := &elasticloadbalancing.DeregisterTargetsInput{TargetGroupArn: new(string(group)), Targets: own.describe(batch...)}
		if _, err := c.api.elb.DeregisterTargets(ctx, input); err != nil {
			return err
		}
	}
	return nil
}

// withoutReusedAddresses drops the proxies whose address EC2 has since given to an instance outside the cluster, whose owner may have registered it.
func (c *ec2Cloud) withoutReusedAddresses(ctx context.Context, owner cloud.Owner, vpc string, proxies []fleet.Proxy) ([]fleet.Proxy, error) {
	var addresses []string
	for _, proxy := range proxies {
		addresses = append(addresses, proxy.IP)
	}
	holders, err := c.describeInstances(ctx, filter("vpc-id", vpc), filter("private-ip-address", addresses...), filter(stateFilter, "running"))
	return slices.DeleteFunc(proxies, func(proxy fleet.Proxy) bool {
		return slices.ContainsFunc(holders, func(vm cloud.VM) bool {
			return vm.IP == proxy.IP && vm.ID != proxy.VM && vm.Cluster.ID != owner.Cluster.ID
		})
	}), err
}

func (c *ec2Cloud) TargetHealth(ctx context.Context, group fleet.BackendGroup, proxies []fleet.Proxy) (map[fleet.Proxy]fleet.TargetHealth, error) {
	_, health, err := c.readHealth(ctx, group, proxies)
	if err != nil {
		return nil, classify("reading the health of "+group.Label(), err)
	}
	return health, nil
}

func (c *ec2Cloud) readHealth(ctx context.Context, group fleet.BackendGroup, proxies []fleet.Proxy) (targetGroup, map[fleet.Proxy]fleet.TargetHealth, error) {
	own, err := c.targetGroup(ctx, group)
	if err != nil {
		return own, nil, err
	}
	found, err := c.api.elb.DescribeTargetHealth(ctx, &elasticloadbalancing.DescribeTargetHealthInput{TargetGroupArn: new(string(group))})
	if err != nil {
		return own, nil, err
	}
	listed := map[targetKey]*types.TargetHealth{}
	for _, each := range found.TargetHealthDescriptions {
		if each.Target != nil {
			listed[targetKey{aws.ToString(each.Target.Id), aws.ToInt32(each.Target.Port)}] = each.TargetHealth
		}
	}
	health := make(map[fleet.Proxy]fleet.TargetHealth, len(proxies))
	for _, proxy := range proxies {
		health[proxy] = healthOf(listed[own.keyOf(proxy)])
	}
	return own, health, nil
}

func healthOf(listed *types.TargetHealth) fleet.TargetHealth {
	switch {
	case listed == nil || listed.Reason == types.TargetHealthReasonEnumNotRegistered || listed.State == types.TargetHealthStateEnumDraining:
		return fleet.TargetHealth{State: fleet.TargetAbsent}
	case listed.State == types.TargetHealthStateEnumHealthy:
		return fleet.TargetHealth{State: fleet.TargetHealthy}
	}
	detail := fmt.Sprintf("%s: %s", listed.Reason, aws.ToString(listed.Description))
	if remedy := healthRemedies[listed.Reason]; remedy != "" {
		detail += " (" + remedy + ")"
	}
	return fleet.TargetHealth{State: fleet.TargetUnhealthy, Detail: detail}
}
