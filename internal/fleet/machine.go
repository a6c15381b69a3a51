package fleet

import (
	"maps"
	"strconv"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Amounts are resources as the user wrote them, before rounding.
type Amounts map[string]float64

// Resources rounds the amounts to Ray's steps.
func (a Amounts) Resources() scheduling.Resources {
	resources := make(scheduling.Resources, len(a))
	for name, amount := range a {
		resources[name] = scheduling.QuantityOf(amount)
	}
	return resources
}

// Machine is what the user declares of a head or a node type.
type Machine struct {
	InstanceType string `json:"instance_type,omitzero"`
	// InstanceTypes or Requirements stand in for InstanceType in a node type that allows several.
	InstanceTypes []string      `json:"instance_types,omitzero"`
	Requirements  *Requirements `json:"instance_requirements,omitzero"`

	GPUs      *GPUs             `json:"gpus,omitzero"`
	Resources Amounts           `json:"resources,omitzero"`
	Labels    scheduling.Labels `json:"labels,omitzero"`
	// RunTasks makes a head offer its instance type's CPUs and GPUs, as a worker always does.
	RunTasks *bool `json:"run_tasks,omitzero"`
	Settings
}

// RunsTasks reports whether RunTasks is set and true.
func (m Machine) RunsTasks() bool { return orZero(m.RunTasks) }

// Equivalent reports whether two declarations make the same VMs, as a null map and an empty one do. It ignores the content of files.
func (m Machine) Equivalent(other Machine) bool { return m.declaration() == other.declaration() }

// declaration is a hash of what is declared of a machine. Heads store it, so it must not change between releases.
func (m Machine) declaration() string {
	m.Archives = nil
	// An invalid machine is reported when it is looked up.
	template, _ := m.Template(Settings{}, RayVersion{}, InstanceTypeInfo{})
	return DeriveID(template.Hash(), strconv.FormatBool(m.RunsTasks()))
}

// GPUs are attached to a GCE instance type that has none of its own.
type GPUs struct {
	// Type is Google's name, such as nvidia-tesla-t4.
	Type  string `json:"type"`
	Count int    `json:"count"`
}

// Digest is the SHA-256, in hexadecimal, that names a blob in the store.
type Digest string

// Merge returns a new map in which later layers win.
func Merge[M ~map[K]V, K comparable, V any](layers ...M) M {
	merged := M{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

func mergeOrNil[M ~map[string]V, V any](layers ...M) M {
	if merged := Merge(layers...); len(merged) > 0 {
		return merged
	}
	return nil
}
