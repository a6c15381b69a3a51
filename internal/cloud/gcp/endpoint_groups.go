package gcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/googleapi"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	endpointType = "GCE_VM_IP_PORT"
	// maxEndpointsPerCall is Compute Engine's limit for one attach or detach.
	maxEndpointsPerCall = 500
	// detachTimeout is short, because a detach does not finish until the backend service's connection draining has.
	detachTimeout = 10 * time.Second
)

var _ cloud.LoadBalancers = (*engine)(nil)

func (e *engine) CheckBackendGroups(ctx context.Context, groups []fleet.BackendGroup, zones []fleet.Zone) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	covered := map[string]bool{}
	for _, group := range groups {
		parts := group.Parts()
		if parts.Zone == "" {
			return cloud.Refuse(cloud.BadRequest, "%s is not a network endpoint group; on Google Cloud, set network_endpoint_groups in serve", group)
		}
		if parts.Project != e.project {
			return cloud.Refuse(cloud.BadRequest, "%s is in the project %s; create it in the cluster's project, %s", group.Label(), parts.Project, e.project)
		}
		request := &computepb.GetNetworkEndpointGroupRequest{Project: parts.Project, Zone: parts.Zone, NetworkEndpointGroup: parts.Name}
		found, err := e.endpointGroups.Get(ctx, request, withRetries)
		if err != nil {
			return classifyForGroup("looking up", group, err)
		}
		if found.GetNetworkEndpointType() != endpointType {
			return cloud.Refuse(cloud.BadRequest, "%s has the type %s; create it with the type %s", group.Label(), found.GetNetworkEndpointType(), endpointType)
		}
		for _, zone := range zones {
			if zone.Name == parts.Zone && path.Base(found.GetSubnetwork()) != path.Base(zone.Subnet) {
				return cloud.Refuse(cloud.BadRequest, "%s is not in the cluster's subnetwork; create it with the subnetwork %s", group.Label(), zone.Subnet)
			}
		}
		covered[parts.Zone] = true
	}
	for _, zone := range zones {
		if !covered[zone.Name] {
			return cloud.Refuse(cloud.BadRequest, "the cluster may launch VMs in %s, which has no network endpoint group; "+
				"add one for that zone to network_endpoint_groups, or leave the zone out of the cluster's zones", zone.Name)
		}
	}
	return nil
}

func classifyForGroup(doing string, group fleet.BackendGroup, err error) error {
	if f, _ := callFailure(err); f.status == http.StatusNotFound {
		return cloud.Refuse(cloud.BadRequest, "%s %s: %s; create the group, or correct network_endpoint_groups", doing, group.Label(), f)
	}
	return classify(doing+" "+group.Label(), err)
}

// Register lists the group first, so that it can be repeated whatever Compute Engine makes of a second attach.
func (e *engine) Register(ctx context.Context, group fleet.BackendGroup, proxy fleet.Proxy) error {
	const doing = "registering a proxy with"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	health, err := e.readHealth(ctx, group, []fleet.Proxy{proxy})
	if err != nil {
		return classifyForGroup(doing, group, err)
	}
	if health[proxy].State != fleet.TargetAbsent {
		return nil
	}
	parts := group.Parts()
	started, err := e.endpointGroups.AttachNetworkEndpoints(ctx, &computepb.AttachNetworkEndpointsNetworkEndpointGroupRequest{
		Project: parts.Project, Zone: parts.Zone, NetworkEndpointGroup: parts.Name, RequestId: new(uuid.NewString()),
		NetworkEndpointGroupsAttachEndpointsRequestResource: &computepb.NetworkEndpointGroupsAttachEndpointsRequest{NetworkEndpoints: endpointsOf(proxy)},
	}, withRetries)
	if err != nil {
		return classifyForGroup(doing, group, err)
	}
	return e.finish(ctx, doing, group, started)
}

func (e *engine) Deregister(ctx context.Context, _ cloud.Owner, group fleet.BackendGroup, proxies []fleet.Proxy) error {
	const doing = "deregistering proxies from"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// One endpoint that is not attached would fail the whole call.
	attached, err := e.attached(ctx, group, proxies)
	if err != nil {
		return classifyForGroup(doing, group, err)
	}
	parts := group.Parts()
	for batch := range slices.Chunk(attached, maxEndpointsPerCall) {
		started, err := e.endpointGroups.DetachNetworkEndpoints(ctx, &computepb.DetachNetworkEndpointsNetworkEndpointGroupRequest{
			Project: parts.Project, Zone: parts.Zone, NetworkEndpointGroup: parts.Name, RequestId: new(uuid.NewString()),
			NetworkEndpointGroupsDetachEndpointsRequestResource: &computepb.NetworkEndpointGroupsDetachEndpointsRequest{NetworkEndpoints: endpointsOf(batch...)},
		}, withRetries)
		if err != nil {
			err = classifyForGroup(doing, group, err)
		} else {
			waiting, cancel := context.WithTimeout(ctx, detachTimeout)
			err = e.finish(waiting, doing, group, started)
			cancel()
		}
		if err == nil {
			continue
		}
		// The endpoints may be draining, or their VMs may have been deleted meanwhile.
		if left, listErr := e.attached(ctx, group, batch); listErr != nil || len(left) > 0 {
			return err
		}
	}
	return nil
}

// attached returns the proxies that are in the group and not draining. A deleted group has none.
func (e *engine) attached(ctx context.Context, group fleet.BackendGroup, proxies []fleet.Proxy) ([]fleet.Proxy, error) {
	health, err := e.readHealth(ctx, group, proxies)
	if isNotFound(err) {
		return nil, nil
	}
	return slices.DeleteFunc(slices.Clone(proxies), func(proxy fleet.Proxy) bool { return health[proxy].State == fleet.TargetAbsent }), err
}

// finish waits for an attach or a detach, and returns its error.
func (e *engine) finish(ctx context.Context, doing string, group fleet.BackendGroup, started *compute.Operation) error {
	doing += " " + group.Label()
	operation, err := e.await(ctx, group.Parts().Zone, started.Proto())
	switch f := operationFailure(operation); {
	case err != nil:
		return classify(doing, err)
	case len(f.codes) == 0:
		return nil
	case f.kind() == "":
		return fmt.Errorf("%s: %s", doing, f)
	default:
		return f.refusal(doing, f.kind())
	}
}

func endpointsOf(proxies ...fleet.Proxy) (endpoints []*computepb.NetworkEndpoint) {
	for _, proxy := range proxies {
		// Compute Engine refuses the empty name of a malformed ID.
		name, _, _ := parseVMID(proxy.VM)
		endpoints = append(endpoints, &computepb.NetworkEndpoint{Instance: &name, IpAddress: &proxy.IP, Port: new(int32(proxy.Port))})
	}
	return endpoints
}

func (e *engine) TargetHealth(ctx context.Context, group fleet.BackendGroup, proxies []fleet.Proxy) (map[fleet.Proxy]fleet.TargetHealth, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	health, err := e.readHealth(ctx, group, proxies)
	if err != nil {
		return nil, classifyForGroup("reading the health of", group, err)
	}
	return health, nil
}

// readHealth returns the SDK's errors as they are.
func (e *engine) readHealth(ctx context.Context, group fleet.BackendGroup, proxies []fleet.Proxy) (map[fleet.Proxy]fleet.TargetHealth, error) {
	parts := group.Parts()
	if parts.Zone == "" {
		return nil, errors.New("it is not a network endpoint group")
	}
	health := make(map[fleet.Proxy]fleet.TargetHealth, len(proxies))
	for _, proxy := range proxies {
		health[proxy] = fleet.TargetHealth{State: fleet.TargetAbsent}
	}
	for token := ""; ; {
		page, err := e.listEndpoints(ctx, parts, token)
		if err != nil {
			return nil, err
		}
		for _, listed := range page.GetItems() {
			endpoint := listed.GetNetworkEndpoint()
			proxy := fleet.Proxy{VM: vmID(path.Base(endpoint.GetInstance()), parts.Zone), IP: endpoint.GetIpAddress(), Port: int(endpoint.GetPort())}
			if _, asked := health[proxy]; asked {
				health[proxy] = healthOf(listed.GetHealths())
			}
		}
		if token = page.GetNextPageToken(); token == "" {
			return health, nil
		}
	}
}

// listEndpoints does not use the SDK's ListNetworkEndpoints, which sends its whole request as the body, so that healthStatus is not where the API reads it.
func (e *engine) listEndpoints(ctx context.Context, group fleet.BackendGroupParts, pageToken string) (*computepb.NetworkEndpointGroupsListNetworkEndpoints, error) {
	address := fmt.Sprintf("%s/compute/v1/projects/%s/zones/%s/networkEndpointGroups/%s/listNetworkEndpoints",
		e.endpoints.url("compute"), url.PathEscape(group.Project), group.Zone, group.Name)
	if pageToken != "" {
		address += "?pageToken=" + url.QueryEscape(pageToken)
	}
	page := &computepb.NetworkEndpointGroupsListNetworkEndpoints{}
	return page, gax.Invoke(ctx, func(ctx context.Context, _ gax.CallSettings) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(`{"healthStatus": "SHOW"}`))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := e.client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if err := googleapi.CheckResponse(response); err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		}
		return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, page)
	}, withRetries)
}

// healthOf takes an endpoint's health in each backend service that uses its group.
func healthOf(healths []*computepb.HealthStatusForNetworkEndpoint) fleet.TargetHealth {
	if len(healths) == 0 {
		return fleet.TargetHealth{State: fleet.TargetUnhealthy, Detail: "no health check has reported yet; the group must be a backend of a load balancer that has one"}
	}
	health := fleet.TargetHealth{State: fleet.TargetHealthy}
	for _, each := range healths {
		switch state := each.GetHealthState(); state {
		case "HEALTHY":
		case "DRAINING":
			return fleet.TargetHealth{State: fleet.TargetAbsent}
		default:
			health = fleet.TargetHealth{State: fleet.TargetUnhealthy, Detail: "the health check says " + state + "; let Google's health checks reach Serve's port, and check the path /-/healthz"}
		}
	}
	return health
}
