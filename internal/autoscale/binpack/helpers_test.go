package binpack_test

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func resources(cpus, gpus, gibs float64) scheduling.Resources {
	return scheduling.Resources{
		scheduling.CPU: scheduling.QuantityOf(cpus), scheduling.GPU: scheduling.QuantityOf(gpus), scheduling.Memory: scheduling.QuantityOf(gibs * (1 << 30)),
	}
}

// selector reads constraints such as "zone=in(a,b) disk=!hdd".
func selector(text string) scheduling.Selector {
	var constraints []scheduling.Constraint
	for field := range strings.FieldsSeq(text) {
		key, expression, _ := strings.Cut(field, "=")
		constraint, err := scheduling.ParseConstraint(key, expression)
		if err != nil {
			panic(err)
		}
		constraints = append(constraints, constraint)
	}
	return scheduling.NewSelector(constraints...)
}

// withUsage computes Staying and InUse from the nodes.
func withUsage(p binpack.Problem) binpack.Problem {
	p.Groups, p.InUse = slices.Clone(p.Groups), binpack.Usage{}
	for i := range p.Groups {
		g := &p.Groups[i]
		g.Staying = 0
		for _, n := range p.Nodes {
			if n.Group == g.Name {
				g.Staying += n.Count
				p.InUse.AddNode(g, n)
			}
		}
		first := g.Types()[0]
		p.InUse.Add(g.Departing, first.Resources, first.Offerings[0].HourlyPrice)
	}
	return p
}

// group returns a group with no limit of its own.
func group(name string, capacity scheduling.Resources, price float64, changes ...func(*binpack.Group)) binpack.Group {
	g := binpack.Group{Name: name, Resources: capacity, Labels: scheduling.Labels{}, Max: math.MaxInt}
	if price != noPrice {
		g.HourlyPrice = &price
	}
	for _, change := range changes {
		change(&g)
	}
	return g
}

const noPrice = -1

func label(key, value string) func(*binpack.Group) {
	return func(g *binpack.Group) { g.Labels[key] = value }
}
func atMost(n int) func(*binpack.Group)    { return func(g *binpack.Group) { g.Max = n } }
func atLeast(n int) func(*binpack.Group)   { return func(g *binpack.Group) { g.Min = n } }
func departing(n int) func(*binpack.Group) { return func(g *binpack.Group) { g.Departing = n } }
func priority(n int) func(*binpack.Group)  { return func(g *binpack.Group) { g.Priority = n } }
func blocked(why scheduling.Reason) func(*binpack.Group) {
	return func(g *binpack.Group) { g.Blocked = why }
}

func cpus(n float64) scheduling.Resources { return resources(n, 0, 0) }

// tasks returns demand whose selectors are tried in order.
func tasks(count int, each scheduling.Resources, selectors ...string) scheduling.Demand {
	d := scheduling.Demand{Resources: each, Count: count}
	for _, text := range selectors {
		d.Selectors = append(d.Selectors, selector(text))
	}
	return d
}

func placementGroup(strategy scheduling.Strategy, bundles ...scheduling.Demand) scheduling.PlacementGroup {
	return scheduling.PlacementGroup{ID: "pg", Strategy: strategy, Bundles: bundles}
}

func capacityConstraint(demands ...scheduling.Demand) binpack.CapacityConstraint {
	return binpack.CapacityConstraint{Demands: demands}
}

// running returns one machine that has joined, with its own node ID and node:ID resource.
func running(id string, g binpack.Group, available scheduling.Resources, placementGroups ...string) binpack.Node {
	n := binpack.Node{
		ID: id, Group: g.Name, Count: 1, PlacementGroups: placementGroups,
		Total: maps.Clone(g.Resources), Available: maps.Clone(available), Labels: maps.Clone(g.Labels),
	}
	n.Labels[scheduling.LabelNodeID] = id
	n.Total[scheduling.NodePrefix+id], n.Available[scheduling.NodePrefix+id] = scheduling.One, scheduling.One
	return n
}

func spare(id string, g binpack.Group) binpack.Node {
	n := running(id, g, g.Resources)
	n.Spare = true
	return n
}

func list[T any](elements ...T) []T { return elements }
