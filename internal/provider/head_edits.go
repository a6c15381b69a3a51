package provider

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

const headDiffers = "The running head will differ from the configuration"

// warnOfHeadDifferences names the edits to the cluster's settings that a running head does not get.
func (c *connection) warnOfHeadDifferences(ctx context.Context, diags *diag.Diagnostics, plan tfsdk.Plan, prior, planned clusterModel, filesChange bool) {
	cluster, err := c.cluster(ctx, prior.ID, prior.storeModel)
	if err != nil {
		return
	}
	// The refresh has reported what is wrong with the store or the cloud.
	head, runs, _ := cluster.RunningHead(ctx)
	before, after := prior.spec(cluster.Owner.Cluster), planned.spec(cluster.Owner.Cluster)
	if !runs || after.Suspension.On {
		return
	}
	if err := head.CheckPythonEdit(before, after); err != nil {
		// An error in the plan would also stop terraform destroy.
		diags.AddAttributeWarning(path.Root("python_version"), "Apply will refuse this python_version", sentence(err))
		return
	}
	// Warn only of settings that this plan edits, and not of an edit back to the value that the head has.
	wanted := after.HeadSettings()
	differing := head.Settings.Differences(wanted)
	names := slices.DeleteFunc(before.HeadSettings().Differences(wanted), func(name string) bool { return !slices.Contains(differing, name) })
	for _, name := range fleet.SettingNames(fleet.AffectsBoot, fleet.AffectsImage) {
		if !known(plan, name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if filesChange && head.KeepsOldFiles {
		names = append(names, "files")
	}
	if slices.Sort(names); len(names) > 0 {
		diags.AddWarning(headDiffers, "The running head keeps its earlier "+strings.Join(names, ", ")+", because replacing the head would end all running work. "+
			"Drivers and jobs that run on the head do not get this edit. `rayfleet status` lists the differences; "+lifecycle.NewHeadAdvice+".")
	}
}

// awaitHeadFiles only warns, because the workers have the files and the head keeps trying.
func awaitHeadFiles(ctx context.Context, cluster lifecycle.Cluster, spec fleet.ClusterSpec, diags *diag.Diagnostics) {
	if err := cluster.AwaitHeadFiles(ctx, spec); err != nil {
		diags.AddWarning("The head has not copied the edited files",
			sentence(err)+" The head keeps trying. See `rayfleet status "+spec.Name+"` and `rayfleet logs "+spec.Name+"`.")
	}
}
