package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Location is where a provider configuration puts VMs.
type Location struct {
	// Cloud is "local", or the name of a remote cloud such as "aws".
	Cloud string `json:"cloud"`
	// Account is the AWS account or the Google project.
	Account string `json:"account,omitzero"`
	Region  string `json:"region,omitzero"`
}

func (l Location) String() string {
	return strings.Join(strings.Fields(l.Cloud+" "+l.Account+" "+l.Region), " ")
}

// Network is how all of a cluster's VMs are attached and identified. It has a field for each cloud, and at most one of those is set.
type Network struct {
	AWS *AWSNetwork `json:"aws,omitzero"`
	GCP *GCPNetwork `json:"gcp,omitzero"`
	// SSHKey is the name of an EC2 key pair, or on GCE a line USER:PUBLIC_KEY.
	SSHKey   string `json:"ssh_key,omitzero"`
	PublicIP bool   `json:"public_ip,omitzero"`
	// Tags are the user's EC2 tags or GCE labels, for VMs and their disks.
	Tags map[string]string `json:"tags,omitzero"`
}

// Cloud returns the name of the cloud whose field is set, or "" if none is.
func (n Network) Cloud() string {
	switch {
	case n.AWS != nil:
		return "aws"
	case n.GCP != nil:
		return "gcp"
	default:
		return ""
	}
}

// AWSNetwork is the aws attribute of a cluster. A profile is a name or an ARN.
type AWSNetwork struct {
	SubnetIDs        []string `json:"subnet_ids"`
	SecurityGroupIDs []string `json:"security_group_ids"`
	// HeadSecurityGroupIDs, if there are any, stand in for SecurityGroupIDs on a head.
	HeadSecurityGroupIDs  []string `json:"head_security_group_ids,omitzero"`
	HeadInstanceProfile   string   `json:"head_instance_profile"`
	WorkerInstanceProfile string   `json:"worker_instance_profile"`
}

// GCPNetwork is the gcp attribute of a cluster.
type GCPNetwork struct {
	// Subnetwork is a name in the provider's project and region, or a path or URL.
	Subnetwork string `json:"subnetwork"`
	// Zones default to all of the region's.
	Zones                []string `json:"zones,omitzero"`
	NetworkTags          []string `json:"network_tags,omitzero"`
	HeadServiceAccount   string   `json:"head_service_account"`
	WorkerServiceAccount string   `json:"worker_service_account"`
}

// Zone is one place in a network where VMs can be launched.
type Zone struct {
	Name string `json:"name"`
	// Subnet is as the cloud's launch call takes it.
	Subnet string `json:"subnet,omitzero"`
}

// Market is how VMs are bought.
type Market string

// The markets. A VM is never SpotFirst itself: it is one of the other two.
const (
	OnDemand  Market = "on_demand"
	Spot      Market = "spot"
	SpotFirst Market = "spot_first"
)

// Placement is where, and on which market, a VM is launched.
type Placement struct {
	Zone   Zone   `json:"zone"`
	Market Market `json:"market"`
}

// Labels are those that a node has from its placement, spelled as Ray does.
func (p Placement) Labels() scheduling.Labels {
	return scheduling.Labels{scheduling.LabelZone: p.Zone.Name, scheduling.LabelMarket: p.Market.Label()}
}

// Label is the market as a node's label spells it.
func (m Market) Label() string {
	if m == OnDemand {
		return "on-demand"
	}
	return string(m)
}

// Placements lists where a template may be launched, in the order in which to try.
func (t Template) Placements(network []Zone, info InstanceTypeInfo) ([]Placement, error) {
	markets := []Market{t.Market}
	if t.Market == SpotFirst {
		markets = []Market{Spot, OnDemand}
	}
	allows := func(zones []string, zone Zone) bool { return len(zones) == 0 || slices.Contains(zones, zone.Name) }
	var placements []Placement
	for _, market := range markets {
		for _, zone := range network {
			if allows(t.Zones, zone) && allows(info.Zones, zone) {
				placements = append(placements, Placement{Zone: zone, Market: market})
			}
		}
	}
	if len(placements) > 0 {
		return placements, nil
	}
	var names []string
	for _, zone := range network {
		names = append(names, zone.Name)
	}
	return nil, fmt.Errorf("no zone is left to launch in: the cluster's network has %v, the zones attribute allows %s, and %s is offered in %s; change one of these so that they share a zone",
		names, listOrAll(t.Zones), t.InstanceType, listOrAll(info.Zones))
}

func listOrAll(zones []string) string {
	if len(zones) == 0 {
		return "all"
	}
	return fmt.Sprint(zones)
}

// Order is the whole of what a launch asks for. It is recorded first, because a replay must not differ.
type Order struct {
	Template  Template  `json:"template"`
	Placement Placement `json:"placement"`
	// Network's tags include the provider's default tags.
	Network Network `json:"network,omitzero"`
	// Agent is the blob of this program for the VM's architecture.
	Agent Digest `json:"agent,omitzero"`
}
