package autoscale

import "github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"

// offerImplicitResources gives new and booting nodes the implicit resources that are asked for, so that the packer
// can treat them like any other. Nodes that have joined have them already, less what their replicas hold.
func (p *packing) offerImplicitResources() {
	names := scheduling.ImplicitNamesOf(p.problem.Demands)
	for i := range p.problem.Groups {
		group := &p.problem.Groups[i]
		group.Resources = group.Resources.WithImplicit(names)
	}
	for i := range p.problem.Nodes {
		if node := &p.problem.Nodes[i]; p.rayNodes[i] == nil {
			node.Total, node.Available = node.Total.WithImplicit(names), node.Available.WithImplicit(names)
		}
	}
}
