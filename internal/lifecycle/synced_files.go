package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/doctor"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// clusterFolder holds the synced archives of the cluster and of its head.
const clusterFolder = "cluster"

func nodeTypeFolder(name string) string { return "node-type-" + name }

// deleteOldArchives deletes the archives in a resource's folder that none of the settings name.
// After an edit those include the settings from before it, because a node may be about to download one of their archives.
// A failure is ignored: what is left is deleted after the next edit, or with the cluster.
func (c Cluster) deleteOldArchives(ctx context.Context, folder string, kept ...fleet.Settings) {
	var archives []fleet.SyncedArchive
	for _, settings := range kept {
		archives = slices.AppendSeq(archives, maps.Values(settings.SyncedArchives))
	}
	_ = c.Docs.DeleteSyncedArchives(ctx, folder, archives)
}

func tidyNodeType(ctx context.Context, c Cluster, spec, before fleet.NodeTypeSpec) {
	if before.Name != "" {
		c.deleteOldArchives(ctx, nodeTypeFolder(spec.Name), spec.Machine.Settings, before.Machine.Settings)
	}
}

func (c Cluster) deleteNodeType(ctx context.Context, spec fleet.NodeTypeSpec) error {
	err := c.Docs.NodeType(spec.Name).Delete(ctx)
	if err == nil && len(spec.Machine.SyncedArchives) > 0 {
		c.deleteOldArchives(ctx, nodeTypeFolder(spec.Name))
	}
	return err
}

// AwaitSyncedFiles returns when every node that has finished booting has the synced files of the stored specs, or cannot get them.
// The error names the nodes that lack them.
func (c Cluster) AwaitSyncedFiles(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	seen, err := c.observe(ctx)
	if err != nil || !seen.headRuns() || !seen.reported() {
		return err
	}
	var report *fleet.SyncReport
	progress := c.startWait(ctx, "the nodes to copy synced_files")
	done, err := c.awaitAutoscaler(ctx, 0, func(seen observation) bool {
		// The specs are read each time, because the same apply may be editing another resource's files. A failed read is repeated.
		specs, err := c.Specs(ctx)
		if report = seen.report.SyncedFiles; err != nil || specs.Cluster == nil {
			return false
		}
		if report == nil {
			return !specs.HasSyncedFiles()
		}
		if report.Version != specs.SyncedFiles().Version() {
			report = nil
			return false
		}
		progress(fmt.Sprintf("%d left", len(report.Copying())))
		return len(report.Copying()) == 0
	})
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if lags := syncWarnings(report); len(lags) > 0 {
		return errors.New(strings.Join(lags, "; and "))
	}
	if !done {
		return errors.New("the autoscaler has not confirmed the edit; the nodes get it once the autoscaler works")
	}
	return nil
}

// syncWarnings has a sentence for each cause for which nodes lack the latest synced files. The report may be nil.
func syncWarnings(report *fleet.SyncReport) (warnings []string) {
	if report == nil {
		return nil
	}
	for _, lag := range report.Behind {
		nodes := doctor.List(lag.Nodes)
		switch lag.Reason {
		case fleet.SyncFailed:
			warnings = append(warnings, fmt.Sprintf("the copy of synced_files failed on %s, and is tried again: %s", nodes, lag.Detail))
		case fleet.SyncOldAgent:
			warnings = append(warnings, fmt.Sprintf("synced_files cannot reach %s, which Rayfleet %s launched; to replace a worker, use rayfleet drain; %s",
				nodes, firstRelease, NewHeadAdvice))
		default:
			warnings = append(warnings, fmt.Sprintf("the latest synced_files are not yet confirmed on %s", nodes))
		}
	}
	return warnings
}
