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

// changesRay reports whether an update requires another Ray than the cluster runs. Every VM must then be replaced.
// It does so only if the plan has warned, which it has for an edit of ray_version and for a repair.
func (c Cluster) changesRay(ctx context.Context, prior PriorCluster, wanted fleet.RayVersion) (bool, error) {
	stored, _, err := c.Docs.Spec().ReadOrZero(ctx)
	switch version := cmp.Or(wanted.Version, stored.Ray.Current().Version); {
	case err != nil:
		return false, err
	case wanted.Required && wanted != stored.Ray.Current():
		running, _, err := c.RayVersion(ctx)
		return running != version, err
	case prior.NeedsRepair && version != "":
		head, err := c.Head(ctx)
		return head.ray.RequiresOther(version), err
	default:
		return false, nil
	}
}
