package ray

import (
	"cmp"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
)

// gangLabelPrefix starts the label with which Ray marks a placement group's nodes and bundles.
const gangLabelPrefix = "_PG_"

// implicitPrefix starts Ray's name for what fleet.ImplicitPrefix describes.
const implicitPrefix = "node:__internal_implicit_resource_"

// bundleResource matches the resources that Ray makes up for a placed bundle, such as CPU_group_0_ID.
var bundleResource = regexp.MustCompile(`_group_(\d+_)?[0-9a-f]{36}$`)

func isBundleResource(name string) bool {
	return strings.Contains(name, "_group_") && bundleResource.MatchString(name)
}

// stateOf translates Ray's state. Ray's order varies between calls, so the result is sorted.
func stateOf(state *wire.State) fleet.RayState {
	translated := fleet.RayState{Demands: demandsOf(state.GetPending())}
	implicit := fleet.ImplicitNamesOf(translated.Demands)
	for _, node := range state.GetNodes() {
		translated.Nodes = append(translated.Nodes, withImplicit(nodeOf(node), implicit))
	}
	slices.SortFunc(translated.Nodes, func(a, b fleet.RayNode) int { return strings.Compare(a.ID, b.ID) })
	for _, pending := range state.GetGangs() {
		if gang := gangOf(pending); len(gang.Bundles) > 0 {
			translated.Gangs = append(translated.Gangs, gang)
		}
	}
	slices.SortStableFunc(translated.Gangs, func(a, b fleet.Gang) int { return strings.Compare(a.ID, b.ID) })
	for _, floor := range state.GetFloors() {
		requests := floor.GetRequests()
		if isDataRequest(requests) {
			var dataNodes []*wire.CountedRequest
			dataNodes, requests = splitDataRequest(requests)
			translated.DataNodes, translated.DataIsActive = append(translated.DataNodes, demandsOf(dataNodes)...), true
		}
		if demands := demandsOf(requests); len(demands) > 0 {
			translated.Floors = append(translated.Floors, demands)
		}
	}
	return translated
}

func nodeOf(node *wire.Node) fleet.RayNode {
	translated := fleet.RayNode{
		ID: hex.EncodeToString(node.GetId()), VM: node.GetInstanceId(), Labels: node.GetLabels(),
		Total: resourcesOf(node.GetTotal()), Available: resourcesOf(node.GetAvailable()),
	}
	switch node.GetStatus() {
	case wire.Node_IDLE:
		translated.Status, translated.IdleFor = fleet.RayIdle, time.Duration(node.GetIdleMs())*time.Millisecond
	case wire.Node_DRAINING:
		translated.Status = fleet.RayDraining
	case wire.Node_DEAD:
		translated.Status = fleet.RayDead
	default:
		// A status that this release does not know must not get a node removed.
		translated.Status = fleet.RayBusy
	}
	for label := range node.GetDynamicLabels() {
		if id, ok := strings.CutPrefix(label, gangLabelPrefix); ok {
			translated.Gangs = append(translated.Gangs, id)
		}
	}
	slices.Sort(translated.Gangs)
	return translated
}

// withImplicit adds what Ray leaves out. It lists an implicit resource only once it has been used, and never in the node's total.
func withImplicit(node fleet.RayNode, asked []string) fleet.RayNode {
	if node.Status != fleet.RayDead {
		node.Available = node.Available.WithImplicit(asked)
		node.Total = node.Total.WithImplicit(node.Available.ImplicitNames())
	}
	return node
}

func resourcesOf(amounts map[string]float64) fleet.Resources {
	resources := make(fleet.Resources, len(amounts))
	for name, amount := range amounts {
		quantity := fleet.QuantityOf(amount)
		if deployment, implicit := strings.CutPrefix(name, implicitPrefix); implicit {
			// Zero is kept, because a node has the whole of an implicit resource that is not listed.
			resources[fleet.ImplicitPrefix+deployment] = quantity
		} else if quantity > 0 && !isBundleResource(name) {
			resources[name] = quantity
		}
	}
	return resources
}

// demandsOf merges entries of one shape. It leaves out tasks that wait inside a placement group, which no new node can help.
func demandsOf(requests []*wire.CountedRequest) []fleet.Demand {
	demands := make([]fleet.Demand, 0, len(requests))
	for _, counted := range requests {
		request := counted.GetRequest()
		if counted.GetCount() <= 0 || slices.ContainsFunc(slices.Collect(maps.Keys(request.GetResources())), isBundleResource) {
			continue
		}
		demands = append(demands, fleet.Demand{
			Resources: resourcesOf(request.GetResources()), Selectors: selectorsOf(request.GetSelectors()), Count: int(counted.GetCount()),
		})
	}
	return fleet.MergeDemands(demands)
}

func selectorsOf(selectors []*wire.Selector) []fleet.Selector {
	var translated []fleet.Selector
	for _, selector := range selectors {
		var constraints []fleet.Constraint
		for _, constraint := range selector.GetConstraints() {
			negated := constraint.GetOperator() == wire.Constraint_NOT_IN
			constraints = append(constraints, fleet.NewConstraint(constraint.GetKey(), negated, constraint.GetValues()...))
		}
		translated = append(translated, fleet.NewSelector(constraints...))
	}
	if len(translated) > 0 && len(translated[0]) == 0 {
		return nil
	}
	return translated
}

func gangOf(gang *wire.Gang) fleet.Gang {
	bundles := gang.GetBundles()
	if choices := gang.GetChoices(); len(choices) > 0 {
		bundles = choices[0].GetBundles()
	}
	id, described, _ := strings.Cut(gang.GetDetails(), ":")
	translated := fleet.Gang{ID: id, Strategy: fleet.Pack}
	if strings.HasPrefix(described, string(fleet.Spread)) {
		translated.Strategy = fleet.Spread
	}
	counted := make([]*wire.CountedRequest, len(bundles))
	for i, bundle := range bundles {
		counted[i] = &wire.CountedRequest{Request: bundle, Count: 1}
		for _, placement := range bundle.GetPlacements() {
			translated.Strategy = fleet.StrictPack
			if placement.GetAntiAffinity() != nil {
				translated.Strategy = fleet.StrictSpread
			}
			label := cmp.Or(placement.GetAntiAffinity(), placement.GetAffinity())
			translated.ID = strings.TrimPrefix(label.GetName(), gangLabelPrefix)
		}
	}
	translated.Bundles = demandsOf(counted)
	return translated
}
