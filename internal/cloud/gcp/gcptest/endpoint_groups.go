package gcptest

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const (
	attachEndpoints = "compute.networkEndpointGroups.attachNetworkEndpoints"
	detachEndpoints = "compute.networkEndpointGroups.detachNetworkEndpoints"
)

// Endpoint is a member of a network endpoint group.
type Endpoint struct {
	// VM is the ID that cloud.Cloud lists.
	VM, IP string
	Port   int32
}

type endpointGroup struct {
	endpointType, subnetwork string
	endpoints                []Endpoint
	// health is empty for an endpoint until SetHealth is called.
	health map[Endpoint]string
}

func groupPath(zone, name string) string {
	return "projects/" + Project + "/zones/" + zone + "/networkEndpointGroups/" + name
}

// NewEndpointGroup creates a zonal network endpoint group, and returns its path.
func (e *Emulator) NewEndpointGroup(zone, name, endpointType, subnetwork string) string {
	e.locked(func() {
		e.endpointGroups[groupPath(zone, name)] = &endpointGroup{endpointType: endpointType, subnetwork: subnetwork, health: map[Endpoint]string{}}
	})
	return groupPath(zone, name)
}

// DeleteEndpointGroup deletes a group with its endpoints.
func (e *Emulator) DeleteEndpointGroup(group string) {
	e.locked(func() { delete(e.endpointGroups, group) })
}

// EndpointsOf returns a group's endpoints, oldest first.
func (e *Emulator) EndpointsOf(group string) (endpoints []Endpoint) {
	e.locked(func() { endpoints = slices.Clone(e.endpointGroups[group].endpoints) })
	return endpoints
}

// SetHealth gives the endpoints at an address a health state, such as HEALTHY.
func (e *Emulator) SetHealth(group, ip, state string) {
	e.locked(func() {
		for _, endpoint := range e.endpointGroups[group].endpoints {
			if endpoint.IP == ip {
				e.endpointGroups[group].health[endpoint] = state
			}
		}
	})
}

func (e *Emulator) endpointGroup(c call) (*endpointGroup, *apiError) {
	name := groupPath(c.path["zone"], c.path["networkEndpointGroup"])
	if group := e.endpointGroups[name]; group != nil {
		return group, nil
	}
	return nil, notFound(name)
}

func (e *Emulator) getEndpointGroup(c call) (proto.Message, *apiError) {
	group, failure := e.endpointGroup(c)
	if failure != nil {
		return nil, failure
	}
	return &computepb.NetworkEndpointGroup{
		Name: new(c.path["networkEndpointGroup"]), NetworkEndpointType: &group.endpointType,
		Subnetwork: new(projectURL + "/regions/" + Region + "/subnetworks/" + group.subnetwork),
	}, nil
}

// listEndpoints has short pages, as Google may.
func (e *Emulator) listEndpoints(c call) (proto.Message, *apiError) {
	const perPage = 2
	group, failure := e.endpointGroup(c)
	if failure != nil {
		return nil, failure
	}
	var request computepb.NetworkEndpointGroupsListEndpointsRequest
	if err := protojson.Unmarshal(c.body, &request); err != nil {
		return nil, invalid("%v", err)
	}
	var all []*computepb.NetworkEndpointWithHealthStatus
	for _, endpoint := range group.endpoints {
		listed := &computepb.NetworkEndpointWithHealthStatus{
			NetworkEndpoint: &computepb.NetworkEndpoint{Instance: &e.find(endpoint.VM).name, IpAddress: &endpoint.IP, Port: &endpoint.Port},
		}
		if state := group.health[endpoint]; state != "" && request.GetHealthStatus() == "SHOW" {
			listed.Healths = []*computepb.HealthStatusForNetworkEndpoint{{HealthState: &state}}
		}
		all = append(all, listed)
	}
	page, next := pageOf(all, c.query.Get("pageToken"), perPage)
	return &computepb.NetworkEndpointGroupsListNetworkEndpoints{Items: page, NextPageToken: &next}, nil
}

func (e *Emulator) attachEndpoints(c call) (proto.Message, *apiError) {
	return e.changeEndpoints(c, true)
}

func (e *Emulator) detachEndpoints(c call) (proto.Message, *apiError) {
	return e.changeEndpoints(c, false)
}

// changeEndpoints changes all of a request's endpoints or none. Google does not document a second attach or detach, so both are refused here.
func (e *Emulator) changeEndpoints(c call, attach bool) (proto.Message, *apiError) {
	group, failure := e.endpointGroup(c)
	if failure != nil {
		return nil, failure
	}
	requestID := c.query.Get("requestId")
	if name, repeated := e.byRequestID[requestID]; repeated && requestID != "" {
		return e.operations[name], nil
	}
	// A detach has the same fields.
	var request computepb.NetworkEndpointGroupsAttachEndpointsRequest
	if err := protojson.Unmarshal(c.body, &request); err != nil || len(request.GetNetworkEndpoints()) == 0 {
		return nil, invalid("The request must have networkEndpoints.")
	}
	var named []Endpoint
	for _, each := range request.GetNetworkEndpoints() {
		endpoint := Endpoint{VM: path.Base(each.GetInstance()) + "." + c.path["zone"], IP: each.GetIpAddress(), Port: each.GetPort()}
		switch i := e.find(endpoint.VM); {
		case i == nil:
			return nil, invalid("The instance %q does not exist in the group's zone.", each.GetInstance())
		case group.endpointType != "GCE_VM_IP_PORT" || endpoint.Port < 1 || endpoint.Port > 65535:
			return nil, invalid("The port is not valid for a group of the type %s.", group.endpointType)
		case i.ip != endpoint.IP || group.subnetwork != Subnetwork:
			return nil, invalid("The address %s does not belong to the instance and the group's subnetwork.", endpoint.IP)
		case slices.Contains(group.endpoints, endpoint) == attach:
			return nil, invalid("The endpoint %v is already attached or detached.", endpoint)
		}
		named = append(named, endpoint)
	}
	if attach {
		group.endpoints = append(group.endpoints, named...)
	} else {
		group.drop(func(endpoint Endpoint) bool { return slices.Contains(named, endpoint) })
	}
	name := fmt.Sprint("endpoints-", len(e.operations))
	e.operations[name], e.byRequestID[requestID] = &computepb.Operation{Name: &name, Status: computepb.Operation_DONE.Enum()}, name
	return &computepb.Operation{Name: &name, Status: computepb.Operation_RUNNING.Enum()}, nil
}

func (g *endpointGroup) drop(chosen func(Endpoint) bool) {
	g.endpoints = slices.DeleteFunc(g.endpoints, chosen)
	maps.DeleteFunc(g.health, func(endpoint Endpoint, _ string) bool { return chosen(endpoint) })
}
