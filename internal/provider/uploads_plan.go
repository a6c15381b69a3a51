package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
)

// planFiles plans the files of the cluster and its head, and reports whether they may have changed.
func (r *clusterResource) planFiles(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, prior, planned clusterModel) bool {
	files := handedDown(req, planned)
	settings := files.settings
	return r.conn.planFilesDigest(ctx, resp, prior.FilesDigest, files.filterKnown && files.filesKnown && known(req.Plan, "head"),
		upload{own: settings}, upload{own: planned.Head.machine().Settings, inherited: settings})
}

// planFiles plans the node type's files, and reports whether they may have changed.
func (r *nodeTypeResource) planFiles(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, prior, planned nodeTypeModel) bool {
	files, filesKnown := upload{own: planned.settings()}, known(req.Plan, "files", "files_exclude", "use_gitignore")
	if repacks := hasOwnFilter(files.own); filesKnown && (repacks || len(files.own.Files) > 0) {
		cluster := r.inheritedSettings(ctx, planned.Cluster, prior.storeModel)
		files.inherited, filesKnown = cluster.settings, cluster.filterKnown && (!repacks || cluster.filesKnown)
		// Which files a new cluster has is only inferred, and a planned null digest could not be taken back.
		if !given(planned.Cluster) && len(files.own.Files) == 0 {
			filesKnown = false
		}
	}
	return r.conn.planFilesDigest(ctx, resp, prior.FilesDigest, filesKnown, files)
}
