package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

func (c *ec2Cloud) Launch(ctx context.Context, request cloud.LaunchRequest) ([]string, error) {
	if err := checkNetwork(request.Network); err != nil {
		return nil, err
	}
	userData, err := c.userData(ctx, request)
	if err != nil {
		return nil, err
	}
	b, err := c.baseOf(ctx, request.Template.Settings)
	if err != nil {
		return c.afterLookupFailure(ctx, request, err)
	}
	var launched *ec2.RunInstancesOutput
	if ended := c.waits.repeat(ctx, c.waits.profile, func() bool {
		launched, err = c.api.ec2.RunInstances(ctx, runInput(request, b, userData))
		return !profileUnknown(err)
	}); ended != nil {
		return nil, fmt.Errorf("%w while waiting for the instance profile: %w", ended, err)
	}
	if strings.HasPrefix(codeOf(err), "Idempotent") {
		return c.earlierLaunch(ctx, request, codeOf(err))
	}
	if err != nil {
		return nil, classify(fmt.Sprintf("launching %s %s in %s", request.Placement.Market, request.Template.InstanceType, request.Placement.Zone.Name), err)
	}
	ids := make([]string, len(launched.Instances))
	for i, instance := range launched.Instances {
		ids[i] = aws.ToString(instance.InstanceId)
	}
	return ids, nil
}

// profileUnknown reports whether EC2 did not find the instance profile. That also happens for some seconds after IAM creates one.
func profileUnknown(err error) bool {
	return codeOf(err) == "InvalidParameterValue" && strings.Contains(strings.ToLower(err.Error()), "iam instance profile")
}

// afterLookupFailure handles a failed lookup of the image or the launch template. Either may have been deleted
// since an earlier attempt created VMs, so it returns those VMs with the refusal.
func (c *ec2Cloud) afterLookupFailure(ctx context.Context, request cloud.LaunchRequest, cause error) ([]string, error) {
	if _, definite := cloud.Definite(cause); !definite {
		return nil, cause
	}
	vms, err := c.instancesOfLaunch(ctx, request)
	return cloud.IDs(vms), cmp.Or(err, cause)
}

// earlierLaunch finds the VMs of a launch that EC2 has already carried out and refuses to repeat. EC2 refuses if one of
// the instances has terminated, or if the parameters differ, as they may in another release of Rayfleet.
func (c *ec2Cloud) earlierLaunch(ctx context.Context, request cloud.LaunchRequest, code string) (ids []string, err error) {
	var vms []cloud.VM
	if ended := c.waits.repeat(ctx, c.waits.instance, func() bool {
		vms, err = c.instancesOfLaunch(ctx, request, "terminated")
		return err != nil || len(vms) > 0 || code == "IdempotentInstanceTerminated"
	}); ended != nil || err != nil {
		return nil, cmp.Or(ended, err)
	}
	var last cloud.StopReason
	for _, vm := range vms {
		if vm.Ending {
			last = vm.StopReason
		} else {
			ids = append(ids, vm.ID)
		}
	}
	if len(ids) == 0 {
		return nil, cloud.Refuse(cmp.Or(last.Kind, cloud.NoCapacity), "%s", last.Explain(code+": the instances of this launch have already ended"))
	}
	return ids, nil
}

func (c *ec2Cloud) instancesOfLaunch(ctx context.Context, request cloud.LaunchRequest, moreStates ...string) ([]cloud.VM, error) {
	return c.find(ctx, request.Tags.Owner, filter(stateFilter, slices.Concat(existingStates, moreStates)...), filter("tag:"+cloud.TagLaunchToken, request.Tags.LaunchToken))
}
