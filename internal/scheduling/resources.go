package scheduling

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"
)

// Resource names that Ray gives a meaning.
const (
	CPU               = "CPU"
	GPU               = "GPU"
	Memory            = "memory"
	ObjectStoreMemory = "object_store_memory"

	// AcceleratorPrefix starts the resource that a task's accelerator_type asks for.
	AcceleratorPrefix = "accelerator_type:"
	// NodePrefix starts the resources that only one machine has, such as node:10.0.0.7.
	NodePrefix = "node:"
)

const (
	// Below this, an amount of memory was almost certainly meant as GiB or MiB.
	leastPlausibleMemory = 1 << 20
	// Ray does not start with a smaller object store.
	leastObjectStore = 75 << 20
)

// Resources maps Ray's resource names to amounts. A missing name is zero.
type Resources map[string]Quantity

// IsAccelerator reports whether a resource counts GPUs or other accelerators.
func IsAccelerator(name string) bool {
	return slices.Contains([]string{GPU, "TPU", "NPU", "HPU", "neuron_cores"}, name)
}

// HasAccelerator reports whether r has some of a resource for which IsAccelerator holds.
func (r Resources) HasAccelerator() bool {
	for name, amount := range r {
		if amount > 0 && IsAccelerator(name) {
			return true
		}
	}
	return false
}

// Plus returns the sum of both in a new map.
func (r Resources) Plus(other Resources) Resources {
	sum := make(Resources, len(r))
	maps.Copy(sum, r)
	for name, amount := range other {
		sum[name] += amount
	}
	return sum
}

// Covers reports whether r has at least the wanted amount of everything.
func (r Resources) Covers(wanted Resources) bool {
	for name, amount := range wanted {
		if r[name] < amount {
			return false
		}
	}
	return true
}

// String lists the amounts by name, as in "CPU=4 GPU=0.5". Equal resources give equal text.
func (r Resources) String() string {
	parts := make([]string, 0, len(r))
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if r[name] != 0 {
			parts = append(parts, name+"="+r[name].String())
		}
	}
	return strings.Join(parts, " ")
}

// misspelledResources holds, in lower case, what users type when they mean a built-in resource.
var misspelledResources = map[string]string{
	"cpu": CPU, "cpus": CPU, "num_cpus": CPU, "vcpu": CPU, "vcpus": CPU,
	"gpu": GPU, "gpus": GPU, "num_gpus": GPU, "nvidia.com/gpu": GPU,
	"memory": Memory, "object_store_memory": ObjectStoreMemory,
}

// CheckResourceName refuses a name that Ray reserves or that no task would ask for.
func CheckResourceName(name string) error {
	meant, builtIn := misspelledResources[strings.ToLower(name)]
	switch {
	case name == "":
		return errors.New("a resource name cannot be empty")
	case builtIn && meant != name:
		return fmt.Errorf("%q would be a custom resource that ordinary tasks never ask for, "+
			"because Ray's resource names are case-sensitive; write %q", name, meant)
	case strings.HasPrefix(name, NodePrefix):
		return fmt.Errorf("names that start with %q are reserved by Ray; choose another, or use a label", NodePrefix)
	case strings.ContainsFunc(name, func(r rune) bool { return r == ',' || unicode.IsSpace(r) || !unicode.IsPrint(r) }):
		return fmt.Errorf("%q has a comma, a space or a control character, which Ray cannot pass to a node; remove it", name)
	case strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }):
		return fmt.Errorf("%q has a character outside ASCII, so Ray would fail every task that asks for it; rename it", name)
	}
	if accelerator, ok := strings.CutPrefix(name, AcceleratorPrefix); ok && !labelWord.MatchString(accelerator) {
		return fmt.Errorf("the accelerator type %q also becomes a label value, so it %s", accelerator, labelWordRule)
	}
	return nil
}

// CheckAmount refuses an amount that cannot be what the user meant.
func CheckAmount(name string, amount float64) error {
	switch {
	case amount < 0:
		return fmt.Errorf("%s cannot be negative", name)
	case amount > MaxAmount:
		return fmt.Errorf("%s is above Ray's limit of %g", name, MaxAmount)
	case amount > 0 && QuantityOf(amount) == 0:
		return fmt.Errorf("%s is below 0.0001, the smallest amount that Ray counts", name)
	case (name == Memory || name == ObjectStoreMemory) && amount > 0 && amount < leastPlausibleMemory:
		return fmt.Errorf("%[1]s is in bytes, so this asks for %[2]s bytes; for %[2]s GiB write %[2]s * 1024 * 1024 * 1024",
			name, QuantityOf(amount))
	}
	return nil
}

// CheckNodeAmount is CheckAmount for what a node offers, where Ray is stricter.
func CheckNodeAmount(name string, amount float64) error {
	if err := CheckAmount(name, amount); err != nil {
		return err
	}
	switch {
	case amount != math.Trunc(amount):
		return fmt.Errorf("%s must be a whole number: Ray lets a task ask for a fraction, but a node cannot have one", name)
	case name == ObjectStoreMemory && amount < leastObjectStore:
		return fmt.Errorf("%s must be at least %d bytes (75 MiB), or Ray does not start", name, leastObjectStore)
	}
	return nil
}

// IsCapacity reports whether work reserves a resource in order to use it. The others only steer where work is placed, or are the object store.
func IsCapacity(name string) bool {
	return name != ObjectStoreMemory && !strings.HasPrefix(name, NodePrefix) && !strings.HasPrefix(name, AcceleratorPrefix) && !IsImplicit(name)
}
