package aws_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestContract(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	for _, market := range []fleet.Market{fleet.OnDemand, fleet.Spot} {
		cloudtest.Run(t, a.vms, fleet.Machine{InstanceType: small.InstanceType, Settings: fleet.Settings{Market: market}}, a.network())
	}
}

func TestRepeatedLaunchIsIdempotent(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	request := a.request(small, 3)
	a.CapLaunches(2)
	a.Fail("RunInstances", awstest.Fault{Status: http.StatusServiceUnavailable, Code: "Unavailable", AfterEffect: true})
	ids := a.launch(request)
	if len(ids) != 2 {
		t.Fatalf("a partial launch made %v", ids)
	}
	replay := func(when string, request cloud.LaunchRequest) {
		t.Helper()
		if got := a.launch(request); !slices.Equal(got, ids) || len(a.Instances()) != len(ids) {
			t.Fatalf("%s the replay gave %v of %d VMs, want %v", when, got, len(a.Instances()), ids)
		}
	}
	_, a.vms = open(t, a.config())
	replay("from another process", request)

	reworded := request
	reworded.HeadAddress = "10.0.0.1:6379"
	replay("in other words", reworded)

	check(t, a.vms.Terminate(t.Context(), ids[:1]))
	ids = ids[1:]
	replay("with one VM gone", request)

	reworded.Template.Image = "ami-0dead000000000000"
	got, err := a.vms.Launch(t.Context(), reworded)
	if wantRefusal(t, err, cloud.BadRequest, "InvalidAMIID.NotFound"); !slices.Equal(got, ids) {
		t.Errorf("with the image gone the replay gave %v, want %v", got, ids)
	}

	check(t, a.vms.Terminate(t.Context(), ids))
	_, err = a.vms.Launch(t.Context(), request)
	wantRefusal(t, err, cloud.NoCapacity, "IdempotentInstanceTerminated")
}

func TestVMsThatAreNotVisibleYet(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	visible := a.launch(a.request(small, 1))
	reveal := a.HideLaunches()
	request := a.request(small, 2)
	hidden := a.launch(request)
	if listed := cloud.IDs(a.list()); !slices.Equal(listed, visible) {
		t.Fatalf("listed %v, want %v", listed, visible)
	}

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	request.HeadAddress = "10.0.0.1:6379"
	go func() { _, err := a.vms.Launch(ctx, request); done <- err }()
	await(t, "the replay has looked twice", func() bool { return len(a.CallsOf("DescribeInstances")) > 2 })
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Fatalf("a replay that could not see its VMs gave %v", err)
	}

	go func() { done <- a.vms.Terminate(t.Context(), slices.Concat(hidden, visible)) }()
	await(t, "the visible VM is gone", func() bool { return len(a.Instances()) == len(hidden) })
	reveal()
	if err := <-done; err != nil || len(a.Instances()) > 0 {
		t.Fatalf("%d VMs are left: %v", len(a.Instances()), err)
	}
}

func TestTerminateContinuesAfterOneVMFails(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	aws.SetConsistencyTimeout(a.vms, 0)
	a.AllowAnyTermination()
	ids := a.launch(a.request(small, 4))
	check(t, a.vms.Terminate(t.Context(), []string{"i-0123456789abcdef0", ids[0]}))

	a.Fail("TerminateInstances", awstest.Fault{Status: http.StatusBadRequest, Code: "InvalidInstanceID.NotFound", Message: "It names none."})
	check(t, a.vms.Terminate(t.Context(), []string{ids[1], "i-0123456789abcdef0"}))

	protected := awstest.Fault{Status: http.StatusBadRequest, Code: "OperationNotPermitted"}
	a.Fail("TerminateInstances", protected, protected)
	wantRefusal(t, a.vms.Terminate(t.Context(), ids[2:]), cloud.Forbidden, protected.Code)
	if left := cloud.IDs(a.list()); !slices.Equal(left, ids[2:3]) {
		t.Fatalf("%v are left, want %v", left, ids[2:3])
	}

	a.Query("ec2", "StopInstances", "InstanceId.1", ids[2])
	if vm := a.list()[0]; !vm.Stopped || vm.Ending {
		t.Errorf("a stopped VM is listed as %+v", vm)
	}
}

func TestTerminatingUnderTheExamplesTagCondition(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	aws.SetConsistencyTimeout(a.vms, 0)
	ids := a.launch(a.request(small, 4))
	// More than one filter can name.
	var forgotten []string
	for n := range 250 {
		forgotten = append(forgotten, fmt.Sprintf("i-%017x", n))
	}
	check(t, a.vms.Terminate(t.Context(), append(forgotten, ids[0])))
	if calls := len(a.CallsOf("TerminateInstances")); len(a.Instances()) != 3 || calls != 2 {
		t.Fatalf("%d VMs are left after %d calls", len(a.Instances()), calls)
	}

	a.Untag(ids[1], awstest.ClusterTag)
	wantRefusal(t, a.vms.Terminate(t.Context(), append(ids, forgotten[0])), cloud.Forbidden, ids[1]+": UnauthorizedOperation")
	if left := cloud.IDs(a.list()); !slices.Equal(left, ids[1:2]) {
		t.Fatalf("%v are left, want %v", left, ids[1:2])
	}
}

func TestServerErrorsAreRetried(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"DescribeImages", "DescribeInstances", "TerminateInstances"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			a := newAccount(t)
			a.Fail(action, awstest.Fault{Status: http.StatusInternalServerError, Code: "InternalError"})
			a.launch(a.request(small, 1))
			check(t, a.vms.Terminate(t.Context(), cloud.IDs(a.list())))
			if calls := len(a.CallsOf(action)); len(a.Instances()) > 0 || calls < 2 {
				t.Errorf("%d VMs are left after %d calls", len(a.Instances()), calls)
			}
		})
	}
}

func TestAVMThatEC2EndsAfterItsLaunchHasAReason(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	order := a.request(small, 1).Order
	for reason, want := range map[awstest.StateReason]cloud.StopReason{
		awstest.NoCapacity: {Kind: cloud.NoCapacity, Message: awstest.NoCapacity.Message + " (allow more zones"},
		awstest.KeyDenied:  {Kind: cloud.Forbidden, Message: awstest.KeyDenied.Message + " (check that the KMS key"},
		awstest.PoweredOff: {Message: awstest.PoweredOff.Message},
		{Code: "Server.InternalError", Message: "Client.InternalError: Client error on launch"}: {Kind: cloud.Forbidden, Message: "Client.InternalError"},
		{Code: "Client.VolumeLimitExceeded", Message: "Volume limit exceeded"}:                  {Kind: cloud.OverQuota, Message: "Client.VolumeLimitExceeded: Volume"},
	} {
		a.owner = cloudtest.NewOwner()
		a.FailStarts(order.Placement.Zone.Name, reason)
		request := cloudtest.Request(a.owner, order, 1)
		a.launch(request)
		if first, second := a.list(), a.list(); len(first) != 1 || !first[0].Pending || first[0].Stopped || len(second) > 0 {
			t.Fatalf("listed %+v, and then %+v", first, second)
		}
		ended, err := a.vms.ListTerminated(t.Context(), a.owner)
		if err != nil || len(ended) != 1 || ended[0].StopReason.Kind != want.Kind || !strings.HasPrefix(ended[0].StopReason.Message, want.Message) {
			t.Errorf("%s gave %+v (%v), want %+v", reason.Code, ended, err, want)
		}
		_, err = a.vms.Launch(t.Context(), request)
		wantRefusal(t, err, cmp.Or(want.Kind, cloud.NoCapacity), want.Message)
	}
}

func TestLaunchErrors(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	request := a.request(small, 1)
	const sdkAttempts = 3
	for _, test := range []struct {
		code          string
		status, calls int
		// kind is empty where the outcome is unknown.
		kind cloud.RefusalKind
	}{
		{"InsufficientInstanceCapacity", 500, 1, cloud.NoCapacity},
		{"SpotMaxPriceTooLow", 400, 1, cloud.NoCapacity},
		{"VcpuLimitExceeded", 400, 1, cloud.OverQuota},
		{"NetworkInterfaceLimitExceeded", 400, 1, cloud.OverQuota},
		{"UnauthorizedOperation", 403, 1, cloud.Forbidden},
		{"InvalidParameterCombination", 400, 1, cloud.BadRequest},
		{"RequestLimitExceeded", 503, sdkAttempts, cloud.Throttled},
		{"InternalError", 500, sdkAttempts, ""},
		{"", 404, 1, ""},
	} {
		before := a.Calls()
		a.Fail("RunInstances", slices.Repeat([]awstest.Fault{{Status: test.status, Code: test.code}}, test.calls)...)
		_, err := a.vms.Launch(t.Context(), request)
		if test.kind != "" {
			wantRefusal(t, err, test.kind, test.code)
		} else if _, refused := errors.AsType[*cloud.Refusal](err); refused || err == nil {
			t.Errorf("%d %s gave %v, and its outcome is unknown", test.status, test.code, err)
		}
		if len(a.Instances()) > 0 {
			t.Fatalf("%s was retried, in %d calls", test.code, a.Calls()-before)
		}
	}

	a.SellOut(request.Placement.Zone.Name, fleet.OnDemand)
	_, err := a.vms.Launch(t.Context(), request)
	wantRefusal(t, err, cloud.NoCapacity, request.Placement.Zone.Name)
	a.ExceedQuota(fleet.OnDemand)
	_, err = a.vms.Launch(t.Context(), request)
	wantRefusal(t, err, cloud.OverQuota, "Service Quotas")

	request.Placement.Market = fleet.Spot
	a.Fail("RunInstances", awstest.Fault{Status: 400, Code: "InvalidParameterValue", Message: "Invalid IAM Instance Profile name"})
	a.launch(request)

	a.Fail("DescribeInstances", awstest.Fault{Status: 403, Code: "UnauthorizedOperation"})
	_, err = a.vms.List(t.Context(), a.owner)
	wantRefusal(t, err, cloud.Forbidden, "UnauthorizedOperation")
}

// wantParameters takes "" for one that must be absent.
func wantParameters(t *testing.T, form url.Values, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got := form.Get(name); got != value {
			t.Errorf("%s is %q, want %q", name, got, value)
		}
	}
}

func TestRunInstancesParameters(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	request := a.request(small, 2)
	a.launch(request)
	wantParameters(t, a.lastCall("RunInstances").Form, map[string]string{
		"ClientToken": request.Tags.LaunchToken, "MinCount": "1", "MaxCount": "2", "InstanceType": "m6i.large", "ImageId": awstest.UbuntuImage,
		"InstanceInitiatedShutdownBehavior": "terminate", "MetadataOptions.HttpTokens": "required", "IamInstanceProfile.Name": "worker",
		"NetworkInterface.1.SubnetId": a.Network.SubnetIDs[0], "NetworkInterface.1.SecurityGroupId.1": a.Network.SecurityGroupIDs[0],
		"NetworkInterface.1.AssociatePublicIpAddress": "false", "KeyName": "", "InstanceMarketOptions.MarketType": "",
		"BlockDeviceMapping.1.DeviceName": "/dev/sda1", "BlockDeviceMapping.1.Ebs.VolumeSize": "100",
		"BlockDeviceMapping.1.Ebs.DeleteOnTermination": "true", "BlockDeviceMapping.1.Ebs.Encrypted": "true",
	})

	request = a.request(fleet.Machine{InstanceType: "g5.xlarge", Settings: fleet.Settings{
		Image: awstest.StrangersImage, DiskGB: 250, Market: fleet.Spot, SpotMaxPrice: new(0.25), Zones: a.Account().Zones[1:],
	}}, 1)
	request.Tags.Group = fleet.HeadGroup
	request.Network.SSHKey, request.Network.PublicIP, request.Network.Tags = "mine", true, map[string]string{"Cost centre": "a&b"}
	request.Network.AWS.HeadInstanceProfile = "arn:aws:iam::" + a.AccountID + ":instance-profile/head"
	a.launch(request)
	wantParameters(t, a.lastCall("RunInstances").Form, map[string]string{
		"ImageId": awstest.StrangersImage, "IamInstanceProfile.Arn": request.Network.AWS.HeadInstanceProfile, "KeyName": "mine",
		"NetworkInterface.1.SubnetId": a.Network.SubnetIDs[1], "NetworkInterface.1.AssociatePublicIpAddress": "true",
		"InstanceMarketOptions.SpotOptions.SpotInstanceType": "one-time", "InstanceMarketOptions.SpotOptions.MaxPrice": "0.25",
		"BlockDeviceMapping.1.DeviceName": "/dev/xvda", "BlockDeviceMapping.1.Ebs.VolumeSize": "250", "BlockDeviceMapping.2.DeviceName": "",
		"TagSpecification.1.ResourceType": "instance", "TagSpecification.1.Tag.1.Value": "a&b",
		"TagSpecification.2.ResourceType": "volume", "TagSpecification.2.Tag.1.Key": "Cost centre",
	})
}

func TestOnlyAHeadGetsTheHeadsSecurityGroups(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	created := a.Query("ec2", "CreateSecurityGroup", "GroupName", "heads", "GroupDescription", "heads")
	heads := regexp.MustCompile(`sg-\w+`).FindString(created)
	for group, want := range map[string]string{fleet.HeadGroup: heads, "cpu": a.Network.SecurityGroupIDs[0]} {
		request := a.request(fleet.Machine{InstanceType: "m6i.large"}, 1)
		request.Tags.Group, request.Network.AWS.HeadSecurityGroupIDs = group, []string{heads}
		a.launch(request)
		wantParameters(t, a.lastCall("RunInstances").Form, map[string]string{"NetworkInterface.1.SecurityGroupId.1": want, "NetworkInterface.1.SecurityGroupId.2": ""})
	}
}

func TestLaunchTemplate(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	const data = "LaunchTemplateData."
	a.Query("ec2", "CreateLaunchTemplate", "LaunchTemplateName", "efa", data+"ImageId", awstest.StrangersImage, data+"DisableApiTermination", "true",
		data+"NetworkInterface.1.DeviceIndex", "0", data+"NetworkInterface.1.InterfaceType", "efa",
		data+"BlockDeviceMapping.1.DeviceName", "/dev/sdf", data+"BlockDeviceMapping.1.Ebs.VolumeSize", "500",
		data+"BlockDeviceMapping.1.Ebs.DeleteOnTermination", "false")
	a.launch(a.request(fleet.Machine{InstanceType: "m6i.large", Settings: fleet.Settings{LaunchTemplate: "efa"}}, 1))
	wantParameters(t, a.lastCall("RunInstances").Form, map[string]string{
		"LaunchTemplate.Version": "1", "ImageId": awstest.StrangersImage, "DisableApiTermination": "false",
		"NetworkInterface.1.InterfaceType": "efa", "NetworkInterface.1.SubnetId": a.Network.SubnetIDs[0],
		"BlockDeviceMapping.1.Ebs.VolumeSize": "500", "BlockDeviceMapping.1.Ebs.DeleteOnTermination": "true",
		"BlockDeviceMapping.2.DeviceName": "/dev/xvda", "BlockDeviceMapping.2.Ebs.VolumeSize": "100",
	})

	a.Query("ec2", "CreateLaunchTemplate", "LaunchTemplateName", "bare", data+"KeyName", "mine")
	a.Query("ec2", "CreateLaunchTemplate", "LaunchTemplateName", "spot", data+"InstanceMarketOptions.MarketType", "spot")
	a.Query("ec2", "CreateLaunchTemplate", "LaunchTemplateName", "groups", data+"SecurityGroupId.1", a.Network.SecurityGroupIDs[0])
	for template, text := range map[string]string{"bare:1": "names no image", "spot": "set market", "groups": "security_group_ids", "missing": "NotFound"} {
		_, err := a.vms.Describe(t.Context(), fleet.Machine{InstanceType: "m6i.large", Settings: fleet.Settings{LaunchTemplate: template}})
		wantRefusal(t, err, cloud.BadRequest, text)
	}
}

func TestAThousandVMsTakeFewCalls(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	order := a.request(small, 0).Order
	_, a.vms = open(t, a.config())
	before := a.Calls()
	var ids []string
	for range 1000 / cloud.MaxBatch {
		ids = append(ids, a.launch(cloudtest.Request(a.owner, order, cloud.MaxBatch))...)
	}
	check(t, a.vms.Terminate(t.Context(), ids))
	if calls := a.Calls() - before; len(ids) != 1000 || len(a.Instances()) > 0 || calls > 20 {
		t.Errorf("%d VMs were launched and %d are left, after %d calls", len(ids), len(a.Instances()), calls)
	}
}
