package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/archive"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// Upload is the local files of a cluster, a head or a node type. A cluster inherits nothing.
type Upload struct{ Own, Inherited fleet.Settings }

// HasOwnFilter reports whether the upload filters files differently from its cluster.
func (u Upload) HasOwnFilter() bool { return len(u.Own.FilesExclude) > 0 || u.Own.UseGitignore != nil }

// Filter returns the filter that decides which files are uploaded.
func (u Upload) Filter() archive.Filter {
	merged := u.Own.Over(u.Inherited)
	return archive.FilesFilter(merged.FilesExclude, merged.UseGitignore != nil && *merged.UseGitignore)
}

// Digests reads the files and returns the digests that their archives would have. It uploads nothing.
func (u Upload) Digests() (map[string]fleet.Digest, error) {
	return u.pack(func(packed []byte) (fleet.Digest, error) { return store.DigestOf(packed), nil })
}

// pack passes each archive to save, and returns the digests by destination.
// A machine with its own filter packs the cluster's files again, and those archives replace the cluster's on its nodes.
func (u Upload) pack(save func([]byte) (fleet.Digest, error)) (archives map[string]fleet.Digest, err error) {
	files, filter := u.Own.Files, u.Filter()
	if u.HasOwnFilter() {
		files = fleet.Merge(u.Inherited.Files, files)
	}
	for _, target := range slices.Sorted(maps.Keys(files)) {
		packed, err := filter.Pack(files[target], target)
		if err != nil {
			return nil, fmt.Errorf("packing the files for %s: %w", target, err)
		}
		digest, err := save(packed)
		if err != nil {
			return nil, err
		}
		archives = fleet.Merge(archives, map[string]fleet.Digest{target: digest})
	}
	return archives, nil
}

// uploadFiles stores the files that the settings name, and sets their Archives.
func (c Cluster) uploadFiles(ctx context.Context, settings *fleet.Settings, inherited fleet.Settings) (err error) {
	settings.Archives, err = Upload{*settings, inherited}.pack(func(packed []byte) (fleet.Digest, error) { return c.Docs.PutBlob(ctx, packed) })
	return err
}

func (c Cluster) uploadClusterFiles(ctx context.Context, spec *fleet.ClusterSpec) error {
	if spec.Head != nil {
		if err := c.uploadFiles(ctx, &spec.Head.Settings, spec.Settings); err != nil {
			return AtAttribute("head", err)
		}
	}
	return AtAttribute("files", c.uploadFiles(ctx, &spec.Settings, fleet.Settings{}))
}
