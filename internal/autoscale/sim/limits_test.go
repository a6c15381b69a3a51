package sim

import (
	"reflect"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// limits say whether the specs allow some workers, of which one is new. They share no code with the loop.
var limits = []struct {
	name   string
	allows func(specs fleet.Specs, workers []*vm, added *vm) bool
}{
	{"its group's maximum", func(specs fleet.Specs, workers []*vm, added *vm) bool {
		group, declared := specs.Groups[added.Group]
		return declared && sum(workers, func(v *vm) float64 { return count(v.Group == added.Group) }) <= float64(maximumOf(group))
	}},
	{"a suspension", func(specs fleet.Specs, _ []*vm, added *vm) bool {
		return specs.Cluster != nil && !specs.Cluster.Suspension.On && !specs.Groups[added.Group].Suspension.On
	}},
	{"max_workers", func(specs fleet.Specs, workers []*vm, _ *vm) bool {
		return specs.Cluster != nil && (specs.Cluster.MaxWorkers == nil || len(workers) <= *specs.Cluster.MaxWorkers)
	}},
	{"max_resources", func(specs fleet.Specs, workers []*vm, _ *vm) bool {
		if specs.Cluster == nil {
			return false
		}
		most, limited := specs.Cluster.MaxResources[scheduling.CPU]
		return !limited || sum(workers, func(v *vm) float64 { return v.shape.Resources[scheduling.CPU].Float() }) <= most
	}},
	// The autoscaler can be an hour behind a price that has risen.
	{"max_hourly_cost", func(specs fleet.Specs, workers []*vm, _ *vm) bool {
		return specs.Cluster != nil && (specs.Cluster.MaxHourlyCost == nil || sum(workers, func(v *vm) float64 { return v.leastPrice }) <= *specs.Cluster.MaxHourlyCost)
	}},
}

func sum(workers []*vm, of func(*vm) float64) (total float64) {
	for _, v := range workers {
		total += of(v)
	}
	return total
}

func count(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func minimumOf(group fleet.GroupSpec) int {
	if group.Autoscaling {
		return group.MinReplicas
	}
	return group.Replicas
}

func maximumOf(group fleet.GroupSpec) int {
	switch {
	case group.Deleting:
		return 0
	case group.Autoscaling:
		return *group.MaxReplicas
	default:
		return group.Replicas
	}
}

func (c *checker) passed(deadline time.Time) bool {
	return !deadline.IsZero() && !time.Now().Add(c.jumped).Before(deadline)
}

// pastDeadline reports whether the user has asked for something that takes the VM away, and its time to drain is up.
func (c *checker) pastDeadline(p *process, v *vm) bool {
	declared := c.declaredSince(v.specsAsOf)
	drainTimeout := time.Duration(1 << 62)
	for _, d := range declared {
		if group, found := d.Groups[v.Group]; found {
			drainTimeout = min(drainTimeout, group.DrainTimeout.Length())
		}
	}
	for i, d := range declared {
		group := d.Groups[v.Group]
		switch {
		case d.Cluster == nil:
		case c.passed(group.Suspension.Deadline(c.suspendedSince(d, v.Group))), c.passed(d.Cluster.Suspension.Deadline(c.suspendedSince(d, ""))):
			return true
		// With no autoscaler to drain a group that is deleted, Terraform terminates its VMs.
		case group.Deleting && p.head == nil:
			return true
		case i > 0 && shrinks(declared[i-1].Specs, d.Specs, v.Group) && c.passed(d.since.Add(drainTimeout)):
			return true
		}
	}
	for _, at := range c.cleanUps {
		if at.After(v.specsAsOf) && c.passed(at.Add(drainTimeout)) {
			return true
		}
	}
	return false
}

// suspendedSince returns the first time that a group or, with no name, the cluster was suspended.
// The loop may not see a short break in a suspension.
func (c *checker) suspendedSince(upTo declaration, group string) time.Time {
	for _, d := range c.declared {
		if d.Groups[group].Suspension.On || group == "" && d.Cluster != nil && d.Cluster.Suspension.On {
			return d.since
		}
	}
	return upTo.since
}

// shrinks reports whether an edit may take nodes from a group.
func shrinks(before, after fleet.Specs, name string) bool {
	was, is := before.Groups[name], after.Groups[name]
	if before.Cluster == nil || was.Name == "" || is.Name == "" {
		return true
	}
	limitsOf := func(c *fleet.ClusterSpec) fleet.ClusterSpec {
		return fleet.ClusterSpec{MaxWorkers: c.MaxWorkers, MaxResources: c.MaxResources, MaxHourlyCost: c.MaxHourlyCost}
	}
	resumed := was.Suspension.On && !is.Suspension.On || before.Cluster.Suspension.On && !after.Cluster.Suspension.On
	return maximumOf(is) < maximumOf(was) || is.Deleting || resumed ||
		!reflect.DeepEqual(before.NodeTypes[was.NodeType], after.NodeTypes[is.NodeType]) || !reflect.DeepEqual(limitsOf(before.Cluster), limitsOf(after.Cluster))
}
