package provider

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/archive"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// upload is the files of a cluster, a head or a node type. A cluster inherits nothing.
type upload struct{ own, inherited fleet.Settings }

// hasOwnFilter reports whether the settings filter files differently from those that they inherit.
func hasOwnFilter(settings fleet.Settings) bool {
	return len(settings.FilesExclude) > 0 || settings.UseGitignore != nil
}

func (u upload) filter() archive.Filter {
	merged := u.own.Over(u.inherited)
	return archive.FilesFilter(merged.FilesExclude, merged.UseGitignore != nil && *merged.UseGitignore)
}

// pack returns the digests of the archives, handing each to keep.
// A machine with a filter of its own packs the cluster's files again, and those archives replace the cluster's on its nodes.
func (u upload) pack(keep func([]byte) (fleet.Digest, error)) (archives map[string]fleet.Digest, err error) {
	files, filter := u.own.Files, u.filter()
	if hasOwnFilter(u.own) {
		files = fleet.Merge(u.inherited.Files, files)
	}
	for _, target := range slices.Sorted(maps.Keys(files)) {
		packed, err := filter.Pack(files[target], target)
		if err != nil {
			return nil, fmt.Errorf("packing the files for %s: %w", target, err)
		}
		digest, err := keep(packed)
		if err != nil {
			return nil, err
		}
		archives = fleet.Merge(archives, map[string]fleet.Digest{target: digest})
	}
	return archives, nil
}

// uploadFiles stores the files of some settings, and fills in their archives.
func uploadFiles(ctx context.Context, cluster lifecycle.Cluster, settings *fleet.Settings, inherited fleet.Settings) (err error) {
	settings.Archives, err = upload{*settings, inherited}.pack(func(packed []byte) (fleet.Digest, error) { return cluster.Docs.PutBlob(ctx, packed) })
	return err
}

func useGitignoreAttribute(from string) schema.Attribute {
	return schema.BoolAttribute{
		MarkdownDescription: "Leaves out of " + from + " what Git ignores. If it is not set, such files are uploaded and plan warns of them. With `false` it does not warn.",
		Optional:            true,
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
func digestNow(uploads []upload) (types.String, error) {
	packed := make([]fleet.Settings, len(uploads))
	for i, each := range uploads {
		archives, err := each.pack(func(packed []byte) (fleet.Digest, error) { return store.DigestOf(packed), nil })
		if err != nil {
			return types.StringUnknown(), err
		}
		packed[i].Archives = archives
	}
	return filesDigest(packed...), nil
}

// planFilesDigest plans files_digest, and reports whether the files may have changed. Only a resource that
// is left alone has a known digest, because the same apply may write the files before they are read.
func (c *connection) planFilesDigest(ctx context.Context, resp *resource.ModifyPlanResponse,
	prior types.String, filesKnown bool, uploads ...upload,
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
// cannot tell from any other, and an error would stop the destroy. So the plan fails only if the store surely has no cluster.
func (c *connection) reportUnreadable(ctx context.Context, resp *resource.ModifyPlanResponse, attribute, summary string, err error) {
	if c != nil && c.hasNoCluster(ctx) {
		failed(&resp.Diagnostics, summary, at(attribute, err))
		return
	}
	resp.Diagnostics.AddAttributeWarning(path.Root(attribute), summary, sentence(err)+" Apply will fail until this is fixed.")
}

func (c *connection) hasNoCluster(ctx context.Context) bool {
	names, err := store.ClusterNames(ctx, c.Store)
	return len(names) == 0 && (err == nil || errors.Is(err, store.ErrNoStore))
}
