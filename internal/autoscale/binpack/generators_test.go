package binpack_test

import (
	"fmt"
	"maps"

	"pgregory.net/rapid"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// bounds limit the size and the features of a generated problem.
type bounds struct {
	groups, nodes, demands, count, placementGroups, capacityConstraints int
	// plain leaves out what bruteForce ignores: priorities, preferences, minimums and unknown prices.
	plain bool
}

var (
	anyProblem  = bounds{groups: 4, nodes: 5, demands: 5, count: 9, placementGroups: 3, capacityConstraints: 2}
	tinyProblem = bounds{groups: 3, nodes: 2, demands: 3, count: 2, plain: true}
)

type generator struct {
	*rapid.T
	bounds
}

func (gen generator) between(least, most int) int {
	return rapid.IntRange(least, most).Draw(gen.T, "number")
}

func (gen generator) oneIn(n int) bool { return gen.between(1, n) == n }

func pick[T any](gen generator, options ...T) T { return options[gen.between(0, len(options)-1)] }

func (b bounds) draw(t *rapid.T) binpack.Problem {
	gen := generator{t, b}
	var p binpack.Problem
	for i := range gen.between(1, b.groups) {
		p.Groups = append(p.Groups, gen.group(i))
	}
	for i := range gen.between(0, b.nodes) {
		p.Nodes = append(p.Nodes, gen.node(i, p.Groups[gen.between(0, len(p.Groups)-1)]))
	}
	p.Demands = gen.demandList(1, b.demands, b.count)
	for i := range gen.between(0, b.placementGroups) {
		strategy := pick(gen, scheduling.Pack, scheduling.Spread, scheduling.StrictPack, scheduling.StrictSpread)
		p.PlacementGroups = append(p.PlacementGroups, scheduling.PlacementGroup{ID: fmt.Sprint("pg", i), Strategy: strategy, Bundles: gen.demandList(1, 2, 3)})
	}
	for range gen.between(0, b.capacityConstraints) {
		p.CapacityConstraints = append(p.CapacityConstraints, binpack.CapacityConstraint{Demands: gen.demandList(1, 2, 3)})
	}
	if gen.oneIn(4) {
		p.Limits.MaxWorkers = new(gen.between(0, 12))
	}
	if gen.oneIn(6) {
		p.Limits.MaxHourlyCost = new(float64(gen.between(0, 100)) / 10)
	}
	if gen.oneIn(6) {
		p.Limits.MaxResources = scheduling.Resources{pick(gen, scheduling.CPU, scheduling.GPU): scheduling.Units(int64(gen.between(0, 40)))}
	}
	return withUsage(p)
}

func (gen generator) group(number int) binpack.Group {
	g := binpack.Group{
		Name:        fmt.Sprint("group", number),
		Resources:   gen.capacity(),
		Labels:      scheduling.Labels{"zone": pick(gen, "a", "b", "c")},
		HourlyPrice: new(float64(gen.between(0, 30)) / 10),
		Max:         pick(gen, 1000, 1000, 4, 2, 1),
		Departing:   pick(gen, 0, 0, 0, 1),
		Blocked:     pick(gen, "", "", "", "", "", scheduling.ReasonSuspended, scheduling.ReasonBackedOff),
	}
	if gen.oneIn(2) {
		g.Labels["disk"] = pick(gen, "ssd", "hdd")
	}
	if !gen.plain {
		g.Priority, g.Min = pick(gen, 0, 0, 0, 1, -1), min(g.Max, pick(gen, 0, 0, 0, 1, 2))
		if gen.oneIn(4) {
			g.HourlyPrice = nil
		}
	}
	if gen.oneIn(2) {
		g.Resources, g.HourlyPrice, g.Spread = nil, nil, !gen.plain && gen.oneIn(2)
		delete(g.Labels, "zone")
		for i := range gen.between(1, 3) {
			g.InstanceTypes = append(g.InstanceTypes, gen.instanceType(i))
		}
	}
	return g
}

func (gen generator) capacity() scheduling.Resources {
	return resources(pick(gen, 8.0, 4, 16, 6), pick(gen, 0.0, 1, 2, 4), pick(gen, 32.0, 16, 64))
}

func (gen generator) instanceType(number int) binpack.InstanceType {
	t := binpack.InstanceType{Name: fmt.Sprint("type", number), Resources: gen.capacity(), Labels: scheduling.Labels{"zone": pick(gen, "a", "b", "c")}}
	price := float64(gen.between(0, 30)) / 10
	for i := range gen.between(1, 4) {
		o := binpack.Offering{
			Zone: []string{"east", "west"}[i%2], Market: []string{binpack.SpotMarket, "on-demand"}[i/2],
			HourlyPrice: new(price * pick(gen, 1, 1.02, 2)), Unavailable: gen.oneIn(5),
		}
		if !gen.plain {
			o.Fallback, o.Reclaimed, o.Nodes = i >= 2 && gen.oneIn(2), gen.oneIn(8), gen.between(0, 2)
		}
		t.Offerings = append(t.Offerings, o)
	}
	return t
}

func (gen generator) node(number int, g binpack.Group) binpack.Node {
	t := pick(gen, g.Types()...)
	o := pick(gen, t.Offerings...)
	n, _ := g.NewNode(binpack.OfferingID{InstanceType: t.Name, Zone: o.Zone, Market: o.Market})
	n.ID, n.Count, n.Total, n.Available = fmt.Sprint("node", number), gen.between(1, 2), maps.Clone(n.Total), maps.Clone(n.Total)
	if gen.oneIn(2) {
		n.Count, n.Labels[scheduling.LabelNodeID] = 1, n.ID
		n.Total[scheduling.NodePrefix+n.ID], n.Available[scheduling.NodePrefix+n.ID] = scheduling.One, scheduling.One
	}
	if gen.oneIn(2) {
		for _, name := range []string{scheduling.CPU, scheduling.GPU, scheduling.Memory} {
			n.Available[name] = n.Total[name] / 4 * scheduling.Quantity(gen.between(0, 4))
		}
		n.PlacementGroups = pick(gen, nil, []string{"pg0"}, []string{"pg1", "other"})
	} else {
		n.Spare = gen.oneIn(3)
	}
	return n
}

func (gen generator) demandList(least, most, mostEach int) []scheduling.Demand {
	var demands []scheduling.Demand
	for range gen.between(least, most) {
		demand := scheduling.Demand{
			Resources: resources(pick(gen, 1.0, 2, 3, 0.5, 5, 8, 0), pick(gen, 0.0, 0, 0, 1, 0.6, 0.25, 2), pick(gen, 0.0, 4, 10, 20)),
			Count:     gen.between(1, mostEach),
		}
		if gen.oneIn(16) {
			demand.Resources[scheduling.NodePrefix+pick(gen, "node0", "node1")] = scheduling.One / 1000
		}
		var required, preferred scheduling.Selector
		if gen.oneIn(2) {
			required = gen.selector()
		}
		if !gen.plain && gen.oneIn(3) {
			preferred = gen.selector()
		}
		demand.Selectors = scheduling.Preferring(required, preferred)
		demands = append(demands, demand)
	}
	return demands
}

func (gen generator) selector() scheduling.Selector {
	return selector(pick(gen,
		"zone=a", "zone=!a", "zone=in(a,b)", "zone=!in(b,c)", "disk=exists()", "disk=!exists()", "disk=!hdd", "disk=ssd zone=!c",
		scheduling.LabelZone+"=west", scheduling.LabelZone+"=east", scheduling.LabelMarket+"=!spot",
		"ray.io/node-id=node0", "ray.io/node-id=!node0", "rayfleet.io/ip=exists()"))
}
