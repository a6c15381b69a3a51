package ray

import (
	"cmp"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// placementGroupLabelPrefix starts the label with which Ray marks a placement group's nodes and bundles.
const placementGroupLabelPrefix = "_PG_"

// implicitPrefix starts Ray's name for what scheduling.ImplicitPrefix describes.
const implicitPrefix = "node:__internal_implicit_resource_"

// bundleResource matches the resources that Ray creates for a placed bundle, such as CPU_group_0_ID.
var bundleResource = regexp.MustCompile(`_group_(\d+_)?[0-9a-f]{36}$`)

func isBundleResource(name string) bool {
	return strings.Contains(name, "_group_") && bundleResource.MatchString(name)
}

// stateOf translates Ray's state. Ray's order varies between calls, so the result is sorted.
func stateOf(state *wire.State) raystate.Cluster {
	translated := raystate.Cluster{Session: state.GetSessionName(), Demands: demandsOf(state.GetPending())}
	implicit := scheduling.ImplicitNamesOf(translated.Demands)
	for _, node := range state.GetNodes() {
		translated.Nodes = append(translated.Nodes, withImplicit(nodeOf(node), implicit))
	}
	slices.SortFunc(translated.Nodes, func(a, b raystate.Node) int { return strings.Compare(a.ID, b.ID) })
	for _, pending := range state.GetPendingPlacementGroups() {
		if group := placementGroupOf(pending); len(group.Bundles) > 0 {
			translated.PlacementGroups = append(translated.PlacementGroups, group)
		}
	}
	slices.SortStableFunc(translated.PlacementGroups, func(a, b scheduling.PlacementGroup) int { return strings.Compare(a.ID, b.ID) })
	for _, constraint := range state.GetClusterResourceConstraints() {
		requests := constraint.GetRequests()
		translated.CapacityWasCleared = len(requests) == 0
		if isDataRequest(requests) {
			var dataNodes []*wire.CountedRequest
			dataNodes, requests = splitDataRequest(requests)
			translated.DataNodes, translated.DataIsActive = append(translated.DataNodes, demandsOf(dataNodes)...), true
		}
		if demands := demandsOf(requests); len(demands) > 0 {
			translated.CapacityConstraints = append(translated.CapacityConstraints, demands)
		}
	}
	return translated
}

func nodeOf(node *wire.Node) raystate.Node {
	translated := raystate.Node{
		ID: hex.EncodeToString(node.GetId()), VM: node.GetInstanceId(), Labels: node.GetLabels(),
		Total: resourcesOf(node.GetTotal()), Available: resourcesOf(node.GetAvailable()),
	}
	switch node.GetStatus() {
	case wire.Node_IDLE:
		translated.Status, translated.IdleFor = raystate.Idle, time.Duration(node.GetIdleMs())*time.Millisecond
	case wire.Node_DRAINING:
		translated.Status = raystate.Draining
	case wire.Node_DEAD:
		translated.Status = raystate.Dead
	default:
		// A status that this release does not know must not get a node removed.
		translated.Status = raystate.Busy
	}
	for label := range node.GetDynamicLabels() {
		if id, ok := strings.CutPrefix(label, placementGroupLabelPrefix); ok {
			translated.PlacementGroups = append(translated.PlacementGroups, id)
		}
	}
	slices.Sort(translated.PlacementGroups)
	return translated
}

// withImplicit adds the implicit resources that Ray omits. Ray lists one only after it has been used, and never in the node's total.
func withImplicit(node raystate.Node, asked []string) raystate.Node {
	if node.Status != raystate.Dead {
		node.Available = node.Available.WithImplicit(asked)
		node.Total = node.Total.WithImplicit(node.Available.ImplicitNames())
	}
	return node
}

func resourcesOf(amounts map[string]float64) scheduling.Resources {
	resources := make(scheduling.Resources, len(amounts))
	for name, amount := range amounts {
		quantity := scheduling.QuantityOf(amount)
		if deployment, implicit := strings.CutPrefix(name, implicitPrefix); implicit {
			// Zero is kept, because a node has the whole of an implicit resource that is not listed.
			resources[scheduling.ImplicitPrefix+deployment] = quantity
		} else if quantity > 0 && !isBundleResource(name) {
			resources[name] = quantity
		}
	}
	return resources
}

// demandsOf merges entries of one shape. It leaves out tasks that wait inside a placement group, which no new node can help.
func demandsOf(requests []*wire.CountedRequest) []scheduling.Demand {
	demands := make([]scheduling.Demand, 0, len(requests))
	for _, counted := range requests {
		request := counted.GetRequest()
		if counted.GetCount() <= 0 || slices.ContainsFunc(slices.Collect(maps.Keys(request.GetResources())), isBundleResource) {
			continue
		}
		demands = append(demands, scheduling.Demand{
			Resources: resourcesOf(request.GetResources()), Selectors: selectorsOf(request.GetSelectors()), Count: int(counted.GetCount()),
		})
	}
	return scheduling.MergeDemands(demands)
}

func selectorsOf(selectors []*wire.Selector) []scheduling.Selector {
	var translated []scheduling.Selector
	for _, selector := range selectors {
		var constraints []scheduling.Constraint
		for _, constraint := range selector.GetConstraints() {
			negated := constraint.GetOperator() == wire.Constraint_NOT_IN
			constraints = append(constraints, scheduling.NewConstraint(constraint.GetKey(), negated, constraint.GetValues()...))
		}
		translated = append(translated, scheduling.NewSelector(constraints...))
	}
	if len(translated) > 0 && len(translated[0]) == 0 {
		return nil
	}
	return translated
}

func placementGroupOf(group *wire.PlacementGroup) scheduling.PlacementGroup {
	bundles := group.GetBundles()
	if selectors := group.GetBundleSelectors(); len(selectors) > 0 {
		bundles = selectors[0].GetBundles()
	}
	id, described, _ := strings.Cut(group.GetDetails(), ":")
	translated := scheduling.PlacementGroup{ID: id, Strategy: scheduling.Pack}
	if strings.HasPrefix(described, string(scheduling.Spread)) {
		translated.Strategy = scheduling.Spread
	}
	counted := make([]*wire.CountedRequest, len(bundles))
	for i, bundle := range bundles {
		counted[i] = &wire.CountedRequest{Request: bundle, Count: 1}
		for _, placement := range bundle.GetPlacements() {
			translated.Strategy = scheduling.StrictPack
			if placement.GetAntiAffinity() != nil {
				translated.Strategy = scheduling.StrictSpread
			}
			label := cmp.Or(placement.GetAntiAffinity(), placement.GetAffinity())
			translated.ID = strings.TrimPrefix(label.GetName(), placementGroupLabelPrefix)
		}
	}
	translated.Bundles = demandsOf(counted)
	return translated
}
