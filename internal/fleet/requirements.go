package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// DefaultArchitecture keeps a group from mixing architectures, which the user's packages and images may not support.
const DefaultArchitecture = "amd64"

// Requirements choose instance types by what they have. A type must meet all that are set.
type Requirements struct {
	CPUs     *Range `json:"cpus,omitzero"`
	MemoryGB *Range `json:"memory_gb,omitzero"`
	GPUs     *Range `json:"gpus,omitzero"`
	// Accelerators are values of Ray's accelerator label.
	Accelerators []string `json:"accelerators,omitzero"`
	Architecture string   `json:"architecture,omitzero"`
	// Families are patterns for a type's family, and Exclude for its family or its whole name.
	Families []string `json:"families,omitzero"`
	Exclude  []string `json:"exclude,omitzero"`
}

// Range includes its bounds. A nil Range includes every amount.
type Range struct {
	Min *float64 `json:"min,omitzero"`
	Max *float64 `json:"max,omitzero"`
}

func (r *Range) includes(amount float64) bool {
	return r == nil || (r.Min == nil || amount >= *r.Min) && (r.Max == nil || amount <= *r.Max)
}

func (r *Range) check(name string) error {
	if r != nil && r.Min != nil && r.Max != nil && *r.Min > *r.Max {
		return fmt.Errorf("%s has a min of %g, which is above its max of %g; lower the min or raise the max", name, *r.Min, *r.Max)
	}
	return nil
}

// Check refuses a range that includes nothing.
func (r Requirements) Check() error {
	return errors.Join(r.CPUs.check("cpus"), r.MemoryGB.check("memory_gb"), r.GPUs.check("gpus"))
}

// CheckPattern refuses a malformed pattern for families or instance types.
func CheckPattern(pattern string) error {
	if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
		return fmt.Errorf(`%q is not a pattern; write a name, in which * stands for any characters, such as "m6*"`, pattern)
	}
	return nil
}

// Family returns the part of an instance type's name before its size: m7i-flex for m7i-flex.large, and n2 for n2-standard-4.
func Family(instanceType string) string {
	family, _, dotted := strings.Cut(instanceType, ".")
	if !dotted {
		family, _, _ = strings.Cut(instanceType, "-")
	}
	return family
}

// Candidate is an instance type that a cloud lists. Its Info needs only the resources, labels, memory, architecture and NoGPUDriver.
type Candidate struct {
	Name string
	Info InstanceTypeInfo
	// SharedCPU types, such as EC2's burstable ones, look cheap for their CPUs but cannot keep them busy.
	SharedCPU bool
	// BareMetal types take many minutes to boot.
	BareMetal bool
}

// Flexible reports whether the machine has instance_types or instance_requirements.
func (m Machine) Flexible() bool { return len(m.InstanceTypes) > 0 || m.Requirements != nil }

// Allows reports whether a flexible machine may be of an instance type.
func (m Machine) Allows(c Candidate) bool {
	if m.Requirements == nil {
		return slices.Contains(m.InstanceTypes, c.Name)
	}
	return m.Requirements.metBy(c)
}

// OfType returns the machine with one instance type.
func (m Machine) OfType(instanceType string) Machine {
	m.InstanceType, m.InstanceTypes, m.Requirements = instanceType, nil, nil
	return m
}

func (r Requirements) metBy(c Candidate) bool {
	resources, family := c.Info.Defaults.Resources, Family(c.Name)
	isItsAccelerator := func(name string) bool {
		return strings.EqualFold(name, c.Info.Defaults.Labels[scheduling.LabelAccelerator])
	}
	switch {
	case c.BareMetal, c.SharedCPU && len(r.Families) == 0, c.Info.NoGPUDriver && len(r.Accelerators) == 0:
		return false
	case matchesAny(r.Exclude, family), matchesAny(r.Exclude, c.Name), len(r.Families) > 0 && !matchesAny(r.Families, family):
		return false
	case len(r.Accelerators) > 0 && !slices.ContainsFunc(r.Accelerators, isItsAccelerator):
		return false
	case c.Info.Architecture != "" && c.Info.Architecture != cmp.Or(r.Architecture, DefaultArchitecture):
		return false
	}
	return r.CPUs.includes(resources[scheduling.CPU].Float()) && r.GPUs.includes(resources[scheduling.GPU].Float()) && r.MemoryGB.includes(c.Info.memoryGiB())
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// The provider has refused any malformed pattern.
		matches, _ := path.Match(pattern, name)
		return matches
	})
}

// memoryGiB prefers the memory that a local instance type declares to that of the machine.
func (o InstanceTypeInfo) memoryGiB() float64 {
	return cmp.Or(o.Defaults.Resources[scheduling.Memory], o.Measured[scheduling.Memory]).Float() / (1 << 30)
}
