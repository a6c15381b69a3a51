package aws_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (a *account) balancers() cloud.LoadBalancers { return a.vms.(cloud.LoadBalancers) }

func (a *account) proxies(count int) []fleet.Proxy {
	a.launch(a.request(small, count))
	return cloudtest.Proxies(a.list())
}

func TestTargetGroupsKeepTheContract(t *testing.T) {
	for _, targetType := range []string{"instance", "ip"} {
		t.Run(targetType, func(t *testing.T) {
			a := newAccount(t)
			arn := a.NewTargetGroup("serve", targetType)
			cloudtest.RunLoadBalancers(t, a.vms, a.owner, fleet.BackendGroup(arn), a.proxies(3), cloudtest.Balancer{
				PassChecks: func() {
					for _, target := range a.Targets(arn) {
						a.SetHealth(arn, target.Address, awstest.Healthy)
					}
				},
				Delete: func() { a.DeleteTargetGroup(arn) },
			})
		})
	}
}

func TestAnAddressThatAnotherClusterNowHasStaysRegistered(t *testing.T) {
	a := newAccount(t)
	group, theirs := fleet.BackendGroup(a.NewTargetGroup("serve", "ip")), a.proxies(1)[0]
	check(t, a.balancers().Register(t.Context(), group, theirs))
	lost := fleet.Proxy{VM: "i-0123456789abcdef0", IP: theirs.IP, Port: theirs.Port}
	check(t, a.balancers().Deregister(t.Context(), cloudtest.NewOwner(), group, []fleet.Proxy{lost}))
	if left := a.Targets(string(group)); len(left) != 1 {
		t.Errorf("the targets are %v", left)
	}
}

func TestAnUntaggedInstanceStaysRegisteredUnlessItIsTheProxysOwn(t *testing.T) {
	a := newAccount(t)
	group, untagged := fleet.BackendGroup(a.NewTargetGroup("serve", "ip")), a.proxies(1)[0]
	a.Untag(untagged.VM, cloud.TagClusterID)
	check(t, a.balancers().Register(t.Context(), group, untagged))
	lost := fleet.Proxy{VM: "i-0123456789abcdef0", IP: untagged.IP, Port: untagged.Port}
	check(t, a.balancers().Deregister(t.Context(), a.owner, group, []fleet.Proxy{lost}))
	if left := a.Targets(string(group)); len(left) != 1 {
		t.Fatalf("the targets are %v", left)
	}
	check(t, a.balancers().Deregister(t.Context(), a.owner, group, []fleet.Proxy{untagged}))
	if left := a.Targets(string(group)); len(left) != 0 {
		t.Errorf("the targets are %v", left)
	}
}

func TestTargetGroupMistakesHaveRemedies(t *testing.T) {
	a := newAccount(t)
	zones, err := a.vms.Zones(t.Context(), a.network())
	check(t, err)
	arn, proxy := a.NewTargetGroup("serve", "instance"), a.proxies(1)[0]
	checkGroup := func(group string) error {
		return a.balancers().CheckBackendGroups(t.Context(), []fleet.BackendGroup{fleet.BackendGroup(group)}, zones)
	}
	check(t, checkGroup(arn))
	_, elsewhere, _ := strings.Cut(a.Query("ec2", "CreateVpc", "CidrBlock", "10.9.0.0/16"), "<vpcId>")
	elsewhere, _, _ = strings.Cut(elsewhere, "<")
	_, otherVPC, _ := strings.Cut(a.Query("elasticloadbalancing", "CreateTargetGroup",
		"Version", "2015-12-01", "Name", "far", "Protocol", "HTTP", "Port", "80", "VpcId", elsewhere), "<TargetGroupArn>")
	otherVPC, _, _ = strings.Cut(otherVPC, "<")
	for group, remedy := range map[string]string{
		strings.Replace(arn, "/serve/", "/typo/", 1):         "correct the ARN in target_groups",
		strings.Replace(arn, awstest.Region, "eu-west-1", 1): "in the cluster's region",
		a.NewTargetGroup("function", "lambda"):               "instance or ip",
		otherVPC:                                             "in the cluster's VPC",
		"projects/p/zones/z/networkEndpointGroups/serve":     "on AWS, set target_groups",
	} {
		wantRefusal(t, checkGroup(group), cloud.BadRequest, remedy)
	}

	group := fleet.BackendGroup(arn)
	a.Fail("RegisterTargets", awstest.Fault{Status: http.StatusForbidden, Code: "AccessDenied"})
	wantRefusal(t, a.balancers().Register(t.Context(), group, proxy), cloud.Forbidden, "grant the permission")
	check(t, a.balancers().Register(t.Context(), group, proxy))
	a.SetHealth(arn, a.Targets(arn)[0].Address, awstest.TimedOut)
	if health, err := a.balancers().TargetHealth(t.Context(), group, []fleet.Proxy{proxy}); !strings.Contains(health[proxy].Detail, "security groups") {
		t.Errorf("the health is %v (%v)", health, err)
	}
}
