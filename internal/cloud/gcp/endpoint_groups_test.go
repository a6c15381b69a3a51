package gcp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const ipAndPort = "GCE_VM_IP_PORT"

func (p project) proxies(t *testing.T, count int) []fleet.Proxy {
	t.Helper()
	p.launch(t, p.request(t, small, count))
	vms, err := p.vms.List(t.Context(), p.owner)
	if err != nil {
		t.Fatal(err)
	}
	return cloudtest.Proxies(vms)
}

// endpointGroups returns a new group in each zone.
func (p project) endpointGroups() (groups []fleet.BackendGroup) {
	for _, zone := range gcptest.Zones {
		groups = append(groups, fleet.BackendGroup(p.NewEndpointGroup(zone, "serve", ipAndPort, gcptest.Subnetwork)))
	}
	return groups
}

// as opens the project with a service account's permissions.
func (p project) as(t *testing.T, account string) cloud.Cloud {
	t.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", gcptest.TokenOf(account))
	_, vms := open(t, configOf(p.Emulator))
	return vms
}

func TestEndpointGroupsKeepTheContractWithTheHeadsRoles(t *testing.T) {
	p := newProject(t)
	p.GrantLoadBalancer()
	group := string(p.endpointGroups()[0])
	proxies := p.proxies(t, 3)
	cloudtest.RunLoadBalancers(t, p.as(t, gcptest.HeadAccount), p.owner, fleet.BackendGroup("https://www.googleapis.com/compute/v1/"+group), proxies, cloudtest.Balancer{
		PassChecks: func() {
			for _, proxy := range proxies {
				p.SetHealth(group, proxy.IP, "HEALTHY")
			}
		},
		Delete: func() { p.DeleteEndpointGroup(group) },
	})
}

func TestEndpointGroupMistakesHaveRemedies(t *testing.T) {
	p := newProject(t)
	balancers, groups, proxy := p.vms.(cloud.LoadBalancers), p.endpointGroups(), p.proxies(t, 1)[0]
	zones, err := p.vms.Zones(t.Context(), network())
	if err == nil {
		err = balancers.CheckBackendGroups(t.Context(), groups, zones)
	}
	if err != nil {
		t.Fatal(err)
	}
	last := gcptest.Zones[2]
	for group, remedy := range map[string]string{
		string(groups[0]): "may launch VMs in " + last + ", which has no network endpoint group",
		strings.Replace(string(groups[2]), "/serve", "/typo", 1):                "correct network_endpoint_groups",
		strings.Replace(string(groups[2]), gcptest.Project, "other", 1):         "in the cluster's project",
		p.NewEndpointGroup(last, "ip", "GCE_VM_IP", gcptest.Subnetwork):         "with the type " + ipAndPort,
		p.NewEndpointGroup(last, "far", ipAndPort, "other"):                     "with the subnetwork",
		"arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/a/0f1": "set network_endpoint_groups",
	} {
		wantRefusal(t, balancers.CheckBackendGroups(t.Context(), append(groups[:2:2], fleet.BackendGroup(group)), zones), cloud.BadRequest, remedy)
	}
	wantRefusal(t, balancers.Register(t.Context(), groups[1], proxy), cloud.BadRequest, "does not exist in the group's zone")
	wantRefusal(t, p.as(t, gcptest.HeadAccount).(cloud.LoadBalancers).Register(t.Context(), groups[0], proxy), cloud.Forbidden, "permissions in Rayfleet's Google Cloud guide")
}

func TestADetachWhoseOperationIsNotSeenToEndIsCheckedInTheGroup(t *testing.T) {
	p := newProject(t)
	balancers, group, proxies := p.vms.(cloud.LoadBalancers), p.endpointGroups()[0], p.proxies(t, 1)
	if err := balancers.Register(t.Context(), group, proxies[0]); err != nil {
		t.Fatal(err)
	}
	denied := gcptest.Fault{Status: http.StatusForbidden, Reason: "forbidden"}
	p.Fail("compute.networkEndpointGroups.detachNetworkEndpoints", denied)
	wantRefusal(t, balancers.Deregister(t.Context(), p.owner, group, proxies), cloud.Forbidden, "deregistering proxies from network endpoint group serve")
	p.Fail("compute.zoneOperations.wait", denied)
	if err := balancers.Deregister(t.Context(), p.owner, group, proxies); err != nil || len(p.EndpointsOf(string(group))) > 0 {
		t.Errorf("the endpoints are %v (%v)", p.EndpointsOf(string(group)), err)
	}
}
