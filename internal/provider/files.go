package provider

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func useGitignoreAttribute(from string) schema.Attribute {
	return schema.BoolAttribute{
		MarkdownDescription: "Whether to leave out of " + from + " the files that Git ignores. With `false` they are uploaded. If this is not set, " +
			"they are uploaded and the plan warns of them.",
		Optional: true,
	}
}

func filesDigestAttribute(whose string) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: "Changes with the content of " + whose + ", so that an edit to a file shows in the plan.", Computed: true}
}

func filesDigest(settings ...fleet.Settings) types.String {
	var parts []string
	for _, each := range settings {
		for _, target := range slices.Sorted(maps.Keys(each.Archives)) {
			parts = append(parts, target, string(each.Archives[target]))
		}
	}
	if len(parts) == 0 {
		return types.StringNull()
	}
	return types.StringValue(fleet.DeriveID(parts...))
}

// digestNow returns the files_digest that the uploads would have, and unknown if they cannot be read.
func digestNow(uploads []lifecycle.Upload) (types.String, error) {
	packed := make([]fleet.Settings, len(uploads))
	for i, each := range uploads {
		archives, err := each.Digests()
		if err != nil {
			return types.StringUnknown(), err
		}
		packed[i].Archives = archives
	}
	return filesDigest(packed...), nil
}

// planFilesDigest plans files_digest, and reports whether the files may have changed. The digest is
// known only if the resource is not changing, because the same apply may write the files before they are read.
func (c *connection) planFilesDigest(ctx context.Context, resp *resource.ModifyPlanResponse,
	prior types.String, filesKnown bool, uploads ...lifecycle.Upload,
) bool {
	now := types.StringUnknown()
	if filesKnown {
		var err error
		if now, err = digestNow(uploads); err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.reportUnreadable(ctx, resp, "files", "Cannot read the files", err)
		}
		warnOfFiles(&resp.Diagnostics, uploads)
	}
	changed := !now.Equal(prior)
	if now.IsNull() {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("files_digest"), now)...)
	} else if changed {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("files_digest"), types.StringUnknown())...)
	}
	return changed
}

// reportUnreadable reports local files that cannot be packed. Before a destroy, Terraform makes an ordinary plan that a provider
// cannot tell from any other, and an error would stop the destroy. So the plan fails only if the store is known to have no cluster.
func (c *connection) reportUnreadable(ctx context.Context, resp *resource.ModifyPlanResponse, attribute, summary string, err error) {
	if c != nil && c.hasNoCluster(ctx) {
		failed(&resp.Diagnostics, summary, lifecycle.AtAttribute(attribute, err))
		return
	}
	resp.Diagnostics.AddAttributeWarning(path.Root(attribute), summary, sentence(err)+" Apply will fail until this is fixed.")
}

func (c *connection) hasNoCluster(ctx context.Context) bool {
	names, err := store.ClusterNames(ctx, c.Store)
	return len(names) == 0 && (err == nil || errors.Is(err, store.ErrNoStore))
}
