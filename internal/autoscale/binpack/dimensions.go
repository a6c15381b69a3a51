package binpack

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	gpuDimension = iota
	// nodeResourceDimension stands for every node:IP resource. The node class says which of them a machine has.
	nodeResourceDimension
	firstNamedDimension
)

// dimensions numbers the requested resources, so that a machine's free capacity is a short vector.
type dimensions struct {
	named         map[string]int
	nodeResources map[string]bool
}

// requirement is the amount that an item needs in one dimension.
type requirement struct {
	dimension   int
	amount      int64
	floatAmount float64 // amount as a float, which saves a conversion in the knapsack search
}

func isNodeResource(resource string) bool { return strings.HasPrefix(resource, scheduling.NodePrefix) }

func newDimensions(demands []scheduling.Demand) dimensions {
	dims := dimensions{named: map[string]int{}, nodeResources: map[string]bool{}}
	for _, d := range demands {
		for name, amount := range d.Resources {
			switch {
			case amount <= 0 || name == scheduling.GPU:
			case isNodeResource(name):
				dims.nodeResources[name] = true
			default:
				dims.named[name] = 0
			}
		}
	}
	for i, name := range slices.Sorted(maps.Keys(dims.named)) {
		dims.named[name] = firstNamedDimension + i
	}
	return dims
}

func (dims dimensions) vector(resources scheduling.Resources) []int64 {
	vector := make([]int64, firstNamedDimension+len(dims.named))
	vector[gpuDimension] = max(0, int64(resources[scheduling.GPU]))
	for name, amount := range resources {
		if dimension, asked := dims.named[name]; asked {
			vector[dimension] = max(0, int64(amount))
		} else if dims.nodeResources[name] && amount > 0 {
			vector[nodeResourceDimension] = min(cmp.Or(vector[nodeResourceDimension], int64(amount)), int64(amount))
		}
	}
	return vector
}

func (dims dimensions) requirements(resources scheduling.Resources) []requirement {
	vector := dims.vector(resources)
	for name, amount := range resources {
		if dims.nodeResources[name] {
			vector[nodeResourceDimension] = max(vector[nodeResourceDimension], int64(amount))
		}
	}
	var requirements []requirement
	for dimension, amount := range vector {
		if amount > 0 {
			requirements = append(requirements, requirement{dimension, amount, float64(amount)})
		}
	}
	return requirements
}
