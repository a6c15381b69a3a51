package provider

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// machineChanges reports whether two declarations make different VMs, which null and an empty map, for one, do not.
// It does not look at the content of files.
func machineChanges(before, after fleet.Machine) bool {
	hash := func(machine fleet.Machine) string {
		machine.Archives = nil
		// What is wrong with a machine is reported when it is looked up.
		template, _ := machine.Template(fleet.Settings{}, fleet.RayVersion{}, fleet.InstanceTypeInfo{})
		return template.Hash()
	}
	return hash(before) != hash(after) || before.RunsTasks() != after.RunsTasks()
}

func warnOfRoll(diags *diag.Diagnostics, groups string) {
	diags.AddWarning("Nodes will be replaced",
		"This changes what the VMs of "+groups+" are. After apply the autoscaler replaces them, max_unavailable at a time. "+
			"A busy node gets drain_timeout to finish its work.")
}

// warnOfRolls names the groups whose node types an edit changes.
func (c *connection) warnOfRolls(ctx context.Context, diags *diag.Diagnostics, id types.String, in storeModel, changes func(fleet.NodeTypeSpec) bool) {
	var rolling []string
	cluster, err := c.cluster(ctx, id, in)
	if err == nil {
		err = c.withView(ctx, cluster, func(view *specView) error {
			specs := view.specs
			for _, name := range slices.Sorted(maps.Keys(specs.Groups)) {
				if nodeType, found := specs.NodeTypes[specs.Groups[name].NodeType]; found && changes(nodeType) {
					rolling = append(rolling, name)
				}
			}
			return nil
		})
	}
	switch {
	case err != nil:
		warnOfRoll(diags, "the groups that use it")
	case len(rolling) == 1:
		warnOfRoll(diags, "group "+rolling[0])
	case len(rolling) > 1:
		warnOfRoll(diags, "groups "+strings.Join(rolling, ", "))
	}
}
