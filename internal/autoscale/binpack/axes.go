package binpack

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	gpuAxis = iota
	// pinAxis stands for every node:IP resource. Which machine has which is matched like a label.
	pinAxis
	firstNamedAxis
)

// axes numbers the resources that are asked for, so that a machine's room is a short vector.
type axes struct {
	named map[string]int
	pins  map[string]bool
}

// need is an amount on one axis.
type need struct {
	axis   int
	amount int64
	size   float64 // the amount again, to spare the search a conversion
}

func isPin(resource string) bool { return strings.HasPrefix(resource, scheduling.NodePrefix) }

func newAxes(demands []scheduling.Demand) axes {
	a := axes{named: map[string]int{}, pins: map[string]bool{}}
	for _, d := range demands {
		for name, amount := range d.Resources {
			switch {
			case amount <= 0 || name == scheduling.GPU:
			case isPin(name):
				a.pins[name] = true
			default:
				a.named[name] = 0
			}
		}
	}
	for i, name := range slices.Sorted(maps.Keys(a.named)) {
		a.named[name] = firstNamedAxis + i
	}
	return a
}

func (a axes) vector(resources scheduling.Resources) []int64 {
	vector := make([]int64, firstNamedAxis+len(a.named))
	vector[gpuAxis] = max(0, int64(resources[scheduling.GPU]))
	for name, amount := range resources {
		if axis, asked := a.named[name]; asked {
			vector[axis] = max(0, int64(amount))
		} else if a.pins[name] && amount > 0 {
			vector[pinAxis] = min(cmp.Or(vector[pinAxis], int64(amount)), int64(amount))
		}
	}
	return vector
}

func (a axes) needs(resources scheduling.Resources) []need {
	vector := a.vector(resources)
	for name, amount := range resources {
		if a.pins[name] {
			vector[pinAxis] = max(vector[pinAxis], int64(amount))
		}
	}
	var needs []need
	for axis, amount := range vector {
		if amount > 0 {
			needs = append(needs, need{axis, amount, float64(amount)})
		}
	}
	return needs
}
