// Package generate draws random problems of the kinds that the packer is measured and tested on.
package generate

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Kind is a distribution of problems. The same seed draws the same problem.
type Kind struct {
	Name string
	Draw func(seed uint64) binpack.Problem
}

// Kinds lists the distributions, from the smallest to the largest.
func Kinds() []Kind {
	return []Kind{
		{"small", func(seed uint64) binpack.Problem { return Mixed(seed, 5, 8) }},
		{"mixed", func(seed uint64) binpack.Problem { return Mixed(seed, 20, 60) }},
		{"skewed", func(seed uint64) binpack.Problem { return Skewed(seed, 400) }},
		{"skewed-full", func(seed uint64) binpack.Problem { return Skewed(seed, 8000) }},
		{"offerings", func(seed uint64) binpack.Problem { return Flexible(seed, 800, 8000) }},
		{"backlog", Backlog},
		{"tenth", func(seed uint64) binpack.Problem { return Busy(seed, 1_000, 100) }},
		{"huge", func(seed uint64) binpack.Problem { return Busy(seed, 10_000, 1_000) }},
	}
}

const (
	gib         = 1 << 30
	mib         = 1 << 20
	accelerator = "accelerator"
	zone        = "zone"
)

type instanceType struct {
	name            string
	cpus, gibs, gpu int64
	accelerator     string
	price           float64
}

// instanceTypes are EC2 shapes at their on-demand prices in us-east-1, in USD an hour.
var instanceTypes = []instanceType{
	{"c6i-xlarge", 4, 8, 0, "", 0.17},
	{"c6i-4xlarge", 16, 32, 0, "", 0.68},
	{"c6i-12xlarge", 48, 96, 0, "", 2.04},
	{"m6i-xlarge", 4, 16, 0, "", 0.192},
	{"m6i-4xlarge", 16, 64, 0, "", 0.768},
	{"m6i-16xlarge", 64, 256, 0, "", 3.072},
	{"r6i-2xlarge", 8, 64, 0, "", 0.504},
	{"r6i-8xlarge", 32, 256, 0, "", 2.016},
	{"g4dn-xlarge", 4, 16, 1, "T4", 0.526},
	{"g4dn-12xlarge", 48, 192, 4, "T4", 3.912},
	{"g5-2xlarge", 8, 32, 1, "A10G", 1.212},
	{"g5-12xlarge", 48, 192, 4, "A10G", 5.672},
	{"g5-48xlarge", 192, 768, 8, "A10G", 16.288},
}

func (t instanceType) group(inZone string) binpack.Group {
	g := binpack.Group{
		Name: t.name + "-" + inZone, Labels: scheduling.Labels{zone: inZone}, HourlyPrice: &t.price, Max: 1_000_000,
		Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(t.cpus), scheduling.Memory: scheduling.Units(t.gibs * gib)},
	}
	if t.gpu > 0 {
		g.Resources[scheduling.GPU], g.Labels[accelerator] = scheduling.Units(t.gpu), t.accelerator
	}
	return g
}

func groupsIn(zones ...string) []binpack.Group {
	var groups []binpack.Group
	for _, z := range zones {
		for _, t := range instanceTypes {
			groups = append(groups, t.group(z))
		}
	}
	return groups
}

type random struct{ *rand.Rand }

func newRandom(seed uint64) random { return random{rand.New(rand.NewPCG(seed, 0))} }

func oneOf[T any](r random, options ...T) T { return options[r.IntN(len(options))] }

func (r random) chance(probability float64) bool { return r.Float64() < probability }

// task draws a shape of 1 to 8 CPUs, often with GPUs, and sometimes with conditions on accelerator and zone.
func (r random) task(zones []string) scheduling.Demand {
	cpus := oneOf[int64](r, 1, 1, 2, 3, 4, 6, 8)
	task := scheduling.Demand{Resources: scheduling.Resources{
		scheduling.CPU: scheduling.Units(cpus), scheduling.Memory: scheduling.Units(cpus * oneOf[int64](r, 1, 2, 4, 6, 8, 14) * gib / 2),
	}}
	var constraints []scheduling.Constraint
	if r.chance(0.45) {
		task.Resources[scheduling.GPU] = scheduling.Units(oneOf[int64](r, 1, 1, 2))
		if r.chance(0.7) {
			constraints = append(constraints, oneOf(r,
				scheduling.NewConstraint(accelerator, false, "T4"), scheduling.NewConstraint(accelerator, true, "T4"),
				scheduling.NewConstraint(accelerator, false, "A10G"), scheduling.NewConstraint(accelerator, false, "T4", "A10G")))
		}
	}
	if r.chance(0.3) {
		constraints = append(constraints, scheduling.NewConstraint(zone, r.chance(0.5), oneOf(r, zones...)))
	}
	task.Selectors = scheduling.Preferring(scheduling.NewSelector(constraints...), nil)
	return task
}

// Mixed is an empty cluster of 26 groups, asked for some shapes with up to maxEach tasks each.
func Mixed(seed uint64, shapes, maxEach int) binpack.Problem {
	r, zones := newRandom(seed), []string{"a", "b"}
	p := binpack.Problem{Groups: groupsIn(zones...)}
	for range shapes {
		task := r.task(zones)
		task.Count = 1 + r.IntN(maxEach)
		p.Demands = append(p.Demands, task)
	}
	return p
}

// Skewed is an empty cluster, asked for tasks of odd sizes: a few shapes are common and most are rare.
func Skewed(seed uint64, tasks int) binpack.Problem {
	zones := []string{"a", "b"}
	return binpack.Problem{Groups: groupsIn(zones...), Demands: newRandom(seed).skewedTasks(zones, tasks)}
}

func (r random) skewedTasks(zones []string, tasks int) []scheduling.Demand {
	const shapes, skew = 400, 1.2
	catalogue := make([]scheduling.Demand, shapes)
	for i := range catalogue {
		catalogue[i] = r.task(zones)
		catalogue[i].Resources[scheduling.CPU] += scheduling.Quantity(r.IntN(100)) * scheduling.One / 10
		catalogue[i].Resources[scheduling.Memory] += scheduling.Units(r.Int64N(32*gib/mib) * mib)
	}
	popularity := rand.NewZipf(r.Rand, skew, 2, shapes-1)
	for range tasks {
		catalogue[popularity.Uint64()].Count++
	}
	return slices.DeleteFunc(catalogue, func(task scheduling.Demand) bool { return task.Count == 0 })
}

// Backlog is 300 nearly full nodes of one group, and 3,000 equal tasks.
func Backlog(seed uint64) binpack.Problem {
	r := newRandom(seed)
	p := binpack.Problem{
		Groups:  []binpack.Group{instanceType{"m6i-4xlarge", 16, 64, 0, "", 0.768}.group("a")},
		Demands: []scheduling.Demand{{Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(2)}, Count: 3000}},
	}
	for range 300 {
		addNode(&p, 0, scheduling.Resources{scheduling.CPU: scheduling.Units(oneOf[int64](r, 0, 0, 1, 1, 2, 4)), scheduling.Memory: scheduling.Units(8 * gib)})
	}
	return p
}

// Busy is a cluster of 52 groups whose nodes are all half full or more, asked for 1,000 tasks of each shape.
func Busy(seed uint64, nodes, shapes int) binpack.Problem {
	r, zones := newRandom(seed), []string{"a", "b", "c", "d"}
	p := binpack.Problem{Groups: groupsIn(zones...)}
	for range nodes {
		group := r.IntN(len(p.Groups))
		available := scheduling.Resources{}
		for _, name := range []string{scheduling.CPU, scheduling.Memory, scheduling.GPU} {
			available[name] = scheduling.QuantityOf(math.Floor(p.Groups[group].Resources[name].Float() * r.Float64() / 2))
		}
		addNode(&p, group, available)
	}
	for range shapes {
		task := r.task(zones)
		task.Resources[scheduling.Memory] += scheduling.Units(r.Int64N(256) * mib)
		task.Count = 1000
		p.Demands = append(p.Demands, task)
	}
	return p
}

// addNode adds a running node with labels and a resource of its own, as the autoscaler sees one.
func addNode(p *binpack.Problem, group int, available scheduling.Resources) {
	g, number := &p.Groups[group], len(p.Nodes)
	id, ip := fmt.Sprintf("n%05d", number), fmt.Sprintf("10.0.%d.%d", number/256, number%256)
	n := binpack.Node{
		ID: id, Group: g.Name, Count: 1, Available: available,
		Total:  scheduling.Resources{scheduling.NodePrefix + ip: scheduling.One},
		Labels: scheduling.Labels{scheduling.LabelNodeID: id, scheduling.LabelHostname: "host-" + id, scheduling.LabelIP: ip},
	}
	available[scheduling.NodePrefix+ip] = scheduling.One
	maps.Copy(n.Total, g.Resources)
	maps.Copy(n.Labels, g.Labels)
	g.Staying++
	p.InUse.Add(1, g.Resources, g.HourlyPrice)
	p.Nodes = append(p.Nodes, n)
}
