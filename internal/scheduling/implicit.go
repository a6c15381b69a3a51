package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ImplicitPrefix starts our name for one of Ray's implicit resources. The rest of the name is APPLICATION:DEPLOYMENT.
//
// Every node has one unit of every implicit resource without declaring it. Ray Serve enforces max_replicas_per_node=N
// by giving each replica 1/N of its deployment's resource. Ray's own name starts with NodePrefix, so the packer would treat it as the resource of a single node.
const ImplicitPrefix = "max_replicas_per_node:"

// IsImplicit reports whether a resource is an implicit one.
func IsImplicit(name string) bool { return strings.HasPrefix(name, ImplicitPrefix) }

// ImplicitNames returns the sorted names of the implicit resources that r lists.
func (r Resources) ImplicitNames() (names []string) {
	for name := range r {
		if IsImplicit(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// WithImplicit returns r with a whole unit of each named resource that it does not list. An amount of zero counts as listed.
func (r Resources) WithImplicit(names []string) Resources {
	if len(names) == 0 {
		return r
	}
	filled := make(Resources, len(r)+len(names))
	for _, name := range names {
		filled[name] = One
	}
	maps.Copy(filled, r)
	return filled
}

// ImplicitNamesOf returns the sorted names of the implicit resources that the demands ask for.
func ImplicitNamesOf(demands []Demand) (names []string) {
	for _, demand := range demands {
		names = append(names, demand.Resources.ImplicitNames()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// WithoutImplicit returns the ordinary resources.
func (r Resources) WithoutImplicit() Resources {
	ordinary, _ := splitImplicit(r)
	return ordinary
}

// splitImplicit returns the ordinary resources of a demand, and its implicit ones as text that names the Serve option.
func splitImplicit(wanted Resources) (ordinary Resources, options string) {
	names := wanted.ImplicitNames()
	if len(names) == 0 {
		return wanted, ""
	}
	ordinary = maps.Clone(wanted)
	for _, name := range names {
		delete(ordinary, name)
		if share := wanted[name]; share > 0 {
			options += fmt.Sprintf(" (%s, max_replicas_per_node=%d)", strings.TrimPrefix(name, ImplicitPrefix), One/share)
		}
	}
	return ordinary, options
}
