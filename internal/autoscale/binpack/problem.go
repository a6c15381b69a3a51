package binpack

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Problem is a cluster and the demand on it.
type Problem struct {
	Groups          []Group
	Nodes           []Node
	Demands         []scheduling.Demand
	PlacementGroups []scheduling.PlacementGroup
	// CapacityConstraints must each fit, on its own, in the cluster's total capacity, whatever runs there.
	CapacityConstraints []CapacityConstraint
	Limits              Limits
	// InUse is what existing workers count against Limits, including booting and departing workers.
	InUse Usage
}

// Group is a set of nodes under one minimum and maximum.
type Group struct {
	Name string
	// InstanceTypes are what the group can launch. Among equal choices, the packer takes the first type and its first offering.
	InstanceTypes []InstanceType
	// Labels are on every new node. A new node also has a value of its own for each machine label.
	Labels scheduling.Labels
	// Resources and HourlyPrice describe the only kind of node of a group without InstanceTypes. The price is nil when unknown.
	Resources   scheduling.Resources
	HourlyPrice *float64
	// Spread divides spot launches among offerings that are equal for the demand, and nearly equal in price.
	Spread bool
	// Priority puts higher groups first, whatever the price.
	Priority int
	// Min is launched even without demand, as far as the limits allow. Max bounds Staying, Departing and launches together.
	Min, Max int
	// Fixed says that autoscaling is off and Min equals Max. It only changes the reason given for unmet demand.
	Fixed bool
	// Staying counts the group's running and booting VMs, Departing those that drain or terminate.
	Staying, Departing int
	// Blocked, if set, is why the group launches nothing now: ReasonSuspended or ReasonBackedOff.
	Blocked scheduling.Reason
}

// InstanceType is one size of node, and the places where it is sold.
type InstanceType struct {
	// Name is unique in its group.
	Name      string
	Resources scheduling.Resources
	// Labels are added to the group's.
	Labels    scheduling.Labels
	Offerings []Offering
}

// Offering is an instance type in a zone on a market.
type Offering struct {
	// Zone and Market are the values of a new node's labels for them, unless they are empty.
	Zone, Market string
	// HourlyPrice is nil when unknown.
	HourlyPrice *float64
	// Unavailable says that the cloud has lately refused the offering.
	Unavailable bool
	// Fallback ranks the offering behind its instance type's other offerings, whatever their prices.
	Fallback bool
	// Reclaimed says that the cloud has lately taken back a node of the offering.
	Reclaimed bool
	// Nodes counts the group's running and booting nodes of the offering. Only Spread reads it.
	Nodes int
}

// SpotMarket is the Market of an offering whose nodes the cloud can take back.
const SpotMarket = "spot"

// OfferingID names an offering of a group. Only Group is set for a group without InstanceTypes.
type OfferingID struct{ Group, InstanceType, Zone, Market string }

// Compare orders offerings by their names.
func (id OfferingID) Compare(other OfferingID) int {
	return cmp.Or(cmp.Compare(id.Group, other.Group), cmp.Compare(id.InstanceType, other.InstanceType),
		cmp.Compare(id.Zone, other.Zone), cmp.Compare(id.Market, other.Market))
}

// Types returns the group's InstanceTypes, or else one unnamed type with one offering.
func (g *Group) Types() []InstanceType {
	if len(g.InstanceTypes) > 0 {
		return g.InstanceTypes
	}
	return []InstanceType{{Resources: g.Resources, Offerings: []Offering{{HourlyPrice: g.HourlyPrice}}}}
}

// NewNode returns one unused node of an offering of the group. It reports false if the group has no such offering.
func (g *Group) NewNode(id OfferingID) (Node, bool) {
	for _, t := range g.Types() {
		if t.Name != id.InstanceType {
			continue
		}
		for _, o := range t.Offerings {
			if o.Zone == id.Zone && o.Market == id.Market {
				return Node{Group: g.Name, Count: 1, Total: t.Resources, Available: t.Resources, Labels: g.labelsOf(&t, &o), HourlyPrice: o.HourlyPrice}, true
			}
		}
	}
	return Node{}, false
}

// NewNode returns one unused node of an offering that a Plan for the problem names.
func (p *Problem) NewNode(id OfferingID) Node {
	node, _ := p.Groups[slices.IndexFunc(p.Groups, func(g Group) bool { return g.Name == id.Group })].NewNode(id)
	return node
}

func (g *Group) labelsOf(t *InstanceType, o *Offering) scheduling.Labels {
	labels := scheduling.Labels{}
	if o.Zone != "" {
		labels[scheduling.LabelZone] = o.Zone
	}
	if o.Market != "" {
		labels[scheduling.LabelMarket] = o.Market
	}
	maps.Copy(labels, g.Labels)
	maps.Copy(labels, t.Labels)
	return labels
}

// Node is Count identical machines that can take work, running or booting.
type Node struct {
	// ID breaks ties between nodes that are otherwise equal. It may be empty.
	ID string
	// Group is empty for the head and for nodes that Rayfleet did not launch.
	Group            string
	Count            int
	Total, Available scheduling.Resources
	// Labels may lack the machine labels, as on a booting node: it then has values of its own, like a new node.
	Labels scheduling.Labels
	// HourlyPrice is nil when unknown. A node of a group without InstanceTypes has the group's price instead.
	HourlyPrice *float64
	// PlacementGroups are the IDs of the placement groups that have a bundle here.
	PlacementGroups []string
	// Spare nodes are removed unless the plan needs them, so they are used last.
	Spare bool
}

// CapacityConstraint is one request for capacity: request_resources(), or a rayfleet_capacity_request.
type CapacityConstraint struct {
	Name    string
	Demands []scheduling.Demand
}

// Limits bound all workers together. Nil, or a missing resource, is no limit.
type Limits struct {
	MaxWorkers    *int
	MaxResources  scheduling.Resources
	MaxHourlyCost *float64
}

// Usage is a sum over workers. Its resources are floats because the memory of all workers overflows a Quantity.
type Usage struct {
	Workers    int
	Resources  map[string]float64
	HourlyCost float64
}

// Add counts n more workers of one shape.
func (u *Usage) Add(n int, resources scheduling.Resources, hourlyPrice *float64) {
	u.Workers += n
	if u.Resources == nil {
		u.Resources = map[string]float64{}
	}
	for name, amount := range resources {
		u.Resources[name] += float64(n) * amount.Float()
	}
	if hourlyPrice != nil {
		u.HourlyCost += float64(n) * *hourlyPrice
	}
}

// AddNode counts the machines of a node of a group.
func (u *Usage) AddNode(g *Group, n Node) {
	if len(g.InstanceTypes) == 0 {
		u.Add(n.Count, g.Resources, g.HourlyPrice)
	} else {
		u.Add(n.Count, n.Total, n.HourlyPrice)
	}
}
