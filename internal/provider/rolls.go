package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func warnOfRoll(diags *diag.Diagnostics, groups string) {
	diags.AddWarning("Nodes will be replaced",
		"This edit changes the VMs of "+groups+". After the apply, the autoscaler replaces them, max_unavailable at a time. "+
			"A busy node gets drain_timeout to finish its work.")
}

// warnOfRolls names the groups whose node types an edit changes.
func (c *connection) warnOfRolls(ctx context.Context, diags *diag.Diagnostics, id types.String, in storeModel, changes func(fleet.NodeTypeSpec) bool) {
	var rolling []string
	cluster, err := c.cluster(ctx, id, in)
	if err == nil {
		rolling, err = c.GroupsUsing(ctx, cluster, changes)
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
