package view

import (
	"fmt"
	"reflect"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Templates keeps the groups' templates, by group, from one tick to the next.
// Hashing hundreds of templates would otherwise take most of a tick.
type Templates map[string]groupTemplates

// groupTemplates is what follows from a group's specs alone.
type groupTemplates struct {
	cluster  fleet.ClusterSpec
	nodeType fleet.NodeTypeSpec
	types    []typeTemplate
}

type typeTemplate struct {
	// spec has one instance type.
	spec       fleet.NodeTypeSpec
	template   fleet.Template
	hash       string
	placements []fleet.Placement
	// unusable completes a sentence that begins with the node type's name.
	unusable error
}

// of returns a group's templates, which it builds again if a spec has changed.
func (earlier Templates) of(group string, cluster fleet.ClusterSpec, nodeType fleet.NodeTypeSpec) groupTemplates {
	// This is quick, because the store's reader returns the same maps until a document changes.
	if kept, found := earlier[group]; found && reflect.DeepEqual(kept.nodeType, nodeType) && reflect.DeepEqual(kept.cluster, cluster) {
		return kept
	}
	built := groupTemplates{cluster: cluster, nodeType: nodeType}
	for _, spec := range nodeType.PerInstanceType() {
		built.types = append(built.types, newTypeTemplate(group, cluster, spec))
	}
	return built
}

func newTypeTemplate(group string, cluster fleet.ClusterSpec, spec fleet.NodeTypeSpec) typeTemplate {
	template, err := spec.Template(cluster)
	if err != nil {
		return typeTemplate{spec: spec, unusable: fmt.Errorf("is not valid with the cluster's settings: %w", err)}
	}
	t := typeTemplate{spec: spec, template: template.InGroup(group)}
	t.hash = t.template.Hash()
	if t.placements, err = t.template.Placements(cluster.Zones, spec.InstanceTypeInfo); err != nil {
		t.unusable = fmt.Errorf("does not fit the cluster: %w", err)
	}
	return t
}
