package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// invalidValue is a value that is valid JSON of the right type, but that the scenario does not allow.
type invalidValue struct {
	at      jsontext.Pointer
	message string
}

// translator turns a scenario into a problem, and keeps the first invalid value that it finds.
type translator struct {
	invalid   *invalidValue
	resources map[string]bool
}

func (t *translator) refuse(at jsontext.Pointer, format string, args ...any) {
	if t.invalid == nil {
		t.invalid = &invalidValue{at, fmt.Sprintf(format, args...)}
	}
}

func entry(list jsontext.Pointer, index int) jsontext.Pointer {
	return list.AppendToken(strconv.Itoa(index))
}

func (s Scenario) problem() (binpack.Problem, *invalidValue) {
	t := translator{resources: map[string]bool{}}
	p := binpack.Problem{
		Groups: t.groups(s.Groups),
		Limits: binpack.Limits{MaxResources: s.MaxResources, MaxHourlyCost: s.MaxHourlyCost},
	}
	if s.MaxWorkers != nil {
		p.Limits.MaxWorkers = new(int(*s.MaxWorkers))
	}
	groups := groupsByName(p.Groups)
	for i, n := range s.Nodes {
		node := t.node(entry("/nodes", i), n, groups[n.Group])
		if group := groups[n.Group]; group != nil {
			if group.Staying += node.Count; len(group.InstanceTypes) > 0 {
				p.InUse.AddNode(group, node)
			}
		}
		p.Nodes = append(p.Nodes, node)
	}
	for i, g := range s.Groups {
		group := &p.Groups[i]
		counted := 0
		if len(group.InstanceTypes) > 0 {
			counted = group.Staying
		}
		group.Staying = g.Staying.or(group.Staying)
		p.InUse.Add(group.Staying+group.Departing-counted, group.Resources, group.HourlyPrice)
		if p.InUse.Workers > MaxCount {
			t.refuse(entry("/groups", i), "the groups can have at most %d machines in all", MaxCount)
		}
	}
	if s.InUse != nil {
		p.InUse = binpack.Usage{Workers: int(s.InUse.Workers), Resources: s.InUse.Resources, HourlyCost: s.InUse.HourlyCost}
	}
	p.Demands = t.demands("/demands", s.Demands)
	for i, g := range s.PlacementGroups {
		p.PlacementGroups = append(p.PlacementGroups, t.placementGroup(entry("/gangs", i), g))
	}
	for i, c := range s.CapacityConstraints {
		p.CapacityConstraints = append(p.CapacityConstraints, binpack.CapacityConstraint{Name: c.Name, Demands: t.demands(entry("/floors", i)+"/demands", c.Demands)})
	}
	return p, t.invalid
}

func (t *translator) groups(groups []Group) []binpack.Group {
	if groups == nil {
		t.refuse("", `"groups" is required`)
	}
	var translated []binpack.Group
	names := map[string]bool{}
	for i, g := range groups {
		at := entry("/groups", i)
		group := binpack.Group{
			Name: g.Name, Resources: g.Resources, Labels: scheduling.Labels{scheduling.LabelGroup: g.Name},
			HourlyPrice: g.HourlyPrice, Priority: g.Priority, Fixed: g.FixedSize,
			Min: int(g.MinReplicas), Max: g.MaxReplicas.or(MaxCount), Departing: int(g.Departing),
			InstanceTypes: t.instanceTypes(at+"/instance_types", g), Spread: g.Spread,
		}
		maps.Copy(group.Labels, g.Labels)
		if g.Suspended {
			group.Blocked = scheduling.ReasonSuspended
		} else if g.BackedOff {
			group.Blocked = scheduling.ReasonBackedOff
		}
		switch {
		case g.Name == "":
			t.refuse(at+"/name", "a group needs a name")
		case names[g.Name]:
			t.refuse(at+"/name", "an earlier group is also named %q", g.Name)
		case group.Min > group.Max:
			t.refuse(at+"/min_replicas", "%d is above max_replicas, %d", group.Min, group.Max)
		}
		t.checkPrice(at, g.HourlyPrice)
		for _, key := range slices.Sorted(maps.Keys(g.Labels)) {
			// A group's name is free text here, and a snapshot repeats it as a label.
			isName := key == scheduling.LabelGroup && g.Labels[key] == g.Name
			if err := cmp.Or(scheduling.CheckLabelKey(key), scheduling.CheckLabelValue(g.Labels[key])); err != nil && !isName {
				t.refuse((at + "/labels").AppendToken(key), "%v", err)
			}
		}
		names[g.Name] = true
		translated = append(translated, group)
	}
	return translated
}

func (t *translator) node(at jsontext.Pointer, n Node, group *binpack.Group) binpack.Node {
	node := binpack.Node{
		ID: n.ID, Group: n.Group, Count: n.Count.or(1), Total: n.Total, Available: n.Available,
		Labels: n.Labels, PlacementGroups: n.PlacementGroups, Spare: n.Spare,
	}
	t.checkPrice(at, n.HourlyPrice)
	id := binpack.OfferingID{InstanceType: n.InstanceType, Zone: n.Zone, Market: n.Market}
	offered, found := binpack.Node{}, false
	if group != nil {
		if offered, found = group.NewNode(id); !found {
			offered.Labels = group.Labels
		}
	}
	if n.Labels == nil {
		node.Labels = offered.Labels
	}
	if node.HourlyPrice = n.HourlyPrice; id != (binpack.OfferingID{}) {
		node.HourlyPrice = cmp.Or(n.HourlyPrice, offered.HourlyPrice)
	}
	switch {
	case group != nil && !found && id != binpack.OfferingID{}:
		t.refuse(at, "group %q has no offering with instance_type %q, zone %q and market %q", n.Group, n.InstanceType, n.Zone, n.Market)
	case n.Total != nil:
	case found:
		node.Total = offered.Total
	case group != nil && group.Resources != nil:
		node.Total = group.Resources
	case group != nil:
		t.refuse(at, `a node of a group with instance types needs "total", or the "instance_type", "zone" and "market" of an offering`)
	default:
		t.refuse(at+"/group", `no group is named %q; a node outside the groups needs "total"`, n.Group)
	}
	if !node.Total.Covers(n.Available) {
		for _, name := range slices.Sorted(maps.Keys(n.Available)) {
			if n.Available[name] > node.Total[name] {
				t.refuse((at + "/available").AppendToken(name), "%s is more than the node's total of %s", n.Available[name], node.Total[name])
			}
		}
	}
	return node
}

func (t *translator) placementGroup(at jsontext.Pointer, g PlacementGroup) scheduling.PlacementGroup {
	pg := scheduling.PlacementGroup{ID: g.ID, Strategy: cmp.Or(g.Strategy, scheduling.Pack), Bundles: t.demands(at+"/bundles", g.Bundles)}
	if !slices.Contains([]scheduling.Strategy{scheduling.Pack, scheduling.Spread, scheduling.StrictPack, scheduling.StrictSpread}, pg.Strategy) {
		t.refuse(at+"/strategy", "%q is not a strategy: write PACK, SPREAD, STRICT_PACK or STRICT_SPREAD", g.Strategy)
	}
	return pg
}

func (t *translator) demands(list jsontext.Pointer, demands []Demand) []scheduling.Demand {
	var translated []scheduling.Demand
	for i, d := range demands {
		at := entry(list, i)
		selectors := scheduling.Preferring(t.selector(at+"/selector", d.Selector), t.selector(at+"/prefer", d.Prefer))
		if len(selectors) == 0 && len(d.Fallbacks) > 0 {
			selectors = []scheduling.Selector{nil}
		}
		if len(d.Fallbacks) > MaxFallbacks {
			t.refuse(at+"/fallbacks", "a demand can have at most %d fallbacks", MaxFallbacks)
		}
		for j, fallback := range d.Fallbacks {
			selectors = append(selectors, t.selector(entry(at+"/fallbacks", j), fallback))
		}
		for name := range d.Resources {
			if !strings.HasPrefix(name, scheduling.NodePrefix) {
				t.resources[name] = true
			}
		}
		if len(t.resources) > MaxResourceNames {
			t.refuse(at+"/resources", "a scenario can ask for at most %d different resources", MaxResourceNames)
		}
		translated = append(translated, scheduling.Demand{Resources: d.Resources, Selectors: selectors, Count: d.Count.or(1)})
	}
	return translated
}

func (t *translator) selector(at jsontext.Pointer, text Selector) scheduling.Selector {
	var constraints []scheduling.Constraint
	for _, key := range slices.Sorted(maps.Keys(text)) {
		for _, expression := range text[key] {
			constraint, err := scheduling.ParseConstraint(key, expression)
			if err != nil {
				t.refuse(at.AppendToken(key), "%v", err)
			}
			constraints = append(constraints, constraint)
		}
	}
	return scheduling.NewSelector(constraints...)
}
