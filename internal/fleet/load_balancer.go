package fleet

import (
	"fmt"
	"regexp"
)

var (
	targetGroupARN    = regexp.MustCompile(`^arn:aws[a-z-]*:elasticloadbalancing:([a-z0-9-]+):\d{12}:targetgroup/([A-Za-z0-9-]{1,32})/[0-9a-f]+$`)
	endpointGroupPath = regexp.MustCompile(`^(?:https://[^/]+/compute/\w+/)?projects/([^/]+)/zones/([a-z][-a-z0-9]*)/networkEndpointGroups/([a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)$`)
)

// BackendGroup is a load balancer's list of targets: the ARN of a target group on AWS, or the path or URL of a zonal network endpoint group on Google Cloud.
type BackendGroup string

// BackendGroupParts are the parts of a BackendGroup. A target group has a Region, and a network endpoint group has a Project and a Zone.
type BackendGroupParts struct{ Name, Region, Project, Zone string }

// Parts returns the zero value for a malformed group.
func (g BackendGroup) Parts() BackendGroupParts {
	if match := targetGroupARN.FindStringSubmatch(string(g)); match != nil {
		return BackendGroupParts{Region: match[1], Name: match[2]}
	}
	if match := endpointGroupPath.FindStringSubmatch(string(g)); match != nil {
		return BackendGroupParts{Project: match[1], Zone: match[2], Name: match[3]}
	}
	return BackendGroupParts{}
}

// Label names the group in a message.
func (g BackendGroup) Label() string {
	parts := g.Parts()
	if parts.Zone != "" {
		return fmt.Sprintf("network endpoint group %s in %s", parts.Name, parts.Zone)
	}
	return "target group " + parts.Name
}

// CheckTargetGroup refuses what is not the ARN of a target group.
func CheckTargetGroup(arn string) error {
	if !targetGroupARN.MatchString(arn) {
		return fmt.Errorf("%q is not the ARN of a target group; write aws_lb_target_group.EXAMPLE.arn, not a name or the load balancer's ARN", arn)
	}
	return nil
}

// CheckEndpointGroup refuses what is not the path or URL of a zonal network endpoint group.
func CheckEndpointGroup(reference string) error {
	if !endpointGroupPath.MatchString(reference) {
		return fmt.Errorf("%q is not a zonal network endpoint group; write google_compute_network_endpoint_group.EXAMPLE.id, "+
			"which is projects/PROJECT/zones/ZONE/networkEndpointGroups/NAME", reference)
	}
	return nil
}

// Proxy is where one VM's Serve proxy listens.
type Proxy struct {
	VM   string `json:"vm"`
	IP   string `json:"ip"`
	Port int    `json:"port"`
}

// TargetState is what a load balancer says of a proxy.
type TargetState string

// The states of a proxy in a load balancer.
const (
	TargetHealthy TargetState = "healthy"
	// TargetUnhealthy includes a proxy that has not been checked yet.
	TargetUnhealthy TargetState = "unhealthy"
	// TargetAbsent means that the proxy is not registered, or that the load balancer is only finishing its requests.
	TargetAbsent TargetState = "absent"
)

// TargetHealth is a TargetState and, for an unhealthy proxy, the cloud's reason and what to do.
type TargetHealth struct {
	State  TargetState `json:"state"`
	Detail string      `json:"detail,omitzero"`
}
