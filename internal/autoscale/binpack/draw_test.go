package binpack_test

import (
	"fmt"
	"maps"

	"pgregory.net/rapid"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// bounds say how large a drawn problem may be, and what it may hold.
type bounds struct {
	groups, nodes, demands, count, gangs, floors int
	// plain leaves out what the brute force does not weigh: priorities, preferences, minimums and unknown prices.
	plain bool
}

var (
	anyProblem  = bounds{groups: 4, nodes: 5, demands: 5, count: 9, gangs: 3, floors: 2}
	tinyProblem = bounds{groups: 3, nodes: 2, demands: 3, count: 2, plain: true}
)

type drawer struct {
	*rapid.T
	bounds
}

func (d drawer) between(least, most int) int { return rapid.IntRange(least, most).Draw(d.T, "number") }

func (d drawer) oneIn(n int) bool { return d.between(1, n) == n }

func pick[T any](d drawer, options ...T) T { return options[d.between(0, len(options)-1)] }

func (b bounds) draw(t *rapid.T) binpack.Problem {
	d := drawer{t, b}
	var p binpack.Problem
	for i := range d.between(1, b.groups) {
		p.Groups = append(p.Groups, d.group(i))
	}
	for i := range d.between(0, b.nodes) {
		p.Nodes = append(p.Nodes, d.node(i, p.Groups[d.between(0, len(p.Groups)-1)]))
	}
	p.Demands = d.demandList(1, b.demands, b.count)
	for i := range d.between(0, b.gangs) {
		strategy := pick(d, scheduling.Pack, scheduling.Spread, scheduling.StrictPack, scheduling.StrictSpread)
		p.PlacementGroups = append(p.PlacementGroups, scheduling.PlacementGroup{ID: fmt.Sprint("gang", i), Strategy: strategy, Bundles: d.demandList(1, 2, 3)})
	}
	for range d.between(0, b.floors) {
		p.CapacityConstraints = append(p.CapacityConstraints, binpack.CapacityConstraint{Demands: d.demandList(1, 2, 3)})
	}
	if d.oneIn(4) {
		p.Limits.MaxWorkers = new(d.between(0, 12))
	}
	if d.oneIn(6) {
		p.Limits.MaxHourlyCost = new(float64(d.between(0, 100)) / 10)
	}
	if d.oneIn(6) {
		p.Limits.MaxResources = scheduling.Resources{pick(d, scheduling.CPU, scheduling.GPU): scheduling.Units(int64(d.between(0, 40)))}
	}
	return counted(p)
}

func (d drawer) group(number int) binpack.Group {
	g := binpack.Group{
		Name:        fmt.Sprint("group", number),
		Resources:   resources(pick(d, 8.0, 4, 16, 6), pick(d, 0.0, 1, 2, 4), pick(d, 32.0, 16, 64)),
		Labels:      scheduling.Labels{"zone": pick(d, "a", "b", "c")},
		HourlyPrice: new(float64(d.between(0, 30)) / 10),
		Max:         pick(d, 1000, 1000, 4, 2, 1),
		Departing:   pick(d, 0, 0, 0, 1),
		Blocked:     pick(d, "", "", "", "", "", scheduling.ReasonSuspended, scheduling.ReasonBackedOff),
	}
	if d.oneIn(2) {
		g.Labels["disk"] = pick(d, "ssd", "hdd")
	}
	if !d.plain {
		g.Priority, g.Min = pick(d, 0, 0, 0, 1, -1), min(g.Max, pick(d, 0, 0, 0, 1, 2))
		if d.oneIn(4) {
			g.HourlyPrice = nil
		}
	}
	return g
}

func (d drawer) node(number int, g binpack.Group) binpack.Node {
	n := binpack.Node{
		ID: fmt.Sprint("node", number), Group: g.Name, Count: d.between(1, 2),
		Total: maps.Clone(g.Resources), Available: maps.Clone(g.Resources), Labels: maps.Clone(g.Labels),
	}
	if d.oneIn(2) {
		n.Count, n.Labels[scheduling.LabelNodeID] = 1, n.ID
		n.Total[scheduling.NodePrefix+n.ID], n.Available[scheduling.NodePrefix+n.ID] = scheduling.One, scheduling.One
	}
	if d.oneIn(2) {
		for _, name := range []string{scheduling.CPU, scheduling.GPU, scheduling.Memory} {
			n.Available[name] = n.Total[name] / 4 * scheduling.Quantity(d.between(0, 4))
		}
		n.PlacementGroups = pick(d, nil, []string{"gang0"}, []string{"gang1", "other"})
	} else {
		n.Spare = d.oneIn(3)
	}
	return n
}

func (d drawer) demandList(least, most, mostEach int) []scheduling.Demand {
	var demands []scheduling.Demand
	for range d.between(least, most) {
		demand := scheduling.Demand{
			Resources: resources(pick(d, 1.0, 2, 3, 0.5, 5, 8, 0), pick(d, 0.0, 0, 0, 1, 0.6, 0.25, 2), pick(d, 0.0, 4, 10, 20)),
			Count:     d.between(1, mostEach),
		}
		if d.oneIn(16) {
			demand.Resources[scheduling.NodePrefix+pick(d, "node0", "node1")] = scheduling.One / 1000
		}
		var required, preferred scheduling.Selector
		if d.oneIn(2) {
			required = d.selector()
		}
		if !d.plain && d.oneIn(3) {
			preferred = d.selector()
		}
		demand.Selectors = scheduling.Preferring(required, preferred)
		demands = append(demands, demand)
	}
	return demands
}

func (d drawer) selector() scheduling.Selector {
	return selector(pick(d,
		"zone=a", "zone=!a", "zone=in(a,b)", "zone=!in(b,c)", "disk=exists()", "disk=!exists()", "disk=!hdd", "disk=ssd zone=!c",
		"ray.io/node-id=node0", "ray.io/node-id=!node0", "rayfleet.io/ip=exists()"))
}
