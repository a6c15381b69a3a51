package lifecycle

import (
	"cmp"
	"context"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// RayVersion returns the Ray that the latest head must run, or that it or its workers have reported.
// If none has, it returns the one that is installed where an image has no Ray.
func (c Cluster) RayVersion(ctx context.Context) (version string, reported bool, err error) {
	record, _, err := c.Docs.Head().ReadOrZero(ctx)
	if err != nil {
		return "", false, err
	}
	if record.VM() != "" {
		log, _, err := c.Docs.Log(record.VM()).ReadOrZero(ctx)
		if err != nil || log.Python.Ray != "" {
			return log.Python.Ray, true, err
		}
	}
	if wanted := record.Launch.Template.Ray.Current(); record.VM() != "" && wanted.Required {
		return wanted.Version, true, nil
	}
	python, _, err := c.Docs.Python().ReadOrZero(ctx)
	if err != nil {
		return "", false, err
	}
	spec, _, err := c.Docs.Spec().ReadOrZero(ctx)
	return cmp.Or(python.Ray, spec.Ray.Current().Version), python.Ray != "", err
}

// changesRay reports whether an edit requires another Ray than the cluster runs.
func (c Cluster) changesRay(ctx context.Context, wanted fleet.RayVersion) (bool, error) {
	if !wanted.Required {
		return false, nil
	}
	// The plan has warned only if ray_version was edited.
	if stored, _, err := c.Docs.Spec().ReadOrZero(ctx); err != nil || stored.Ray.Current() == wanted {
		return false, err
	}
	running, _, err := c.RayVersion(ctx)
	return running != wanted.Version, err
}

// replaceHeadForRay launches a new head if one is running. Nodes with different versions of Ray cannot be in one cluster, so every VM is replaced.
func (a *Applier) replaceHeadForRay(ctx context.Context, c Cluster, spec fleet.ClusterSpec) (launched bool, err error) {
	head, err := c.Head(ctx)
	if err != nil || !head.Runs {
		return false, err
	}
	return true, a.launchHead(ctx, c, head, spec)
}
