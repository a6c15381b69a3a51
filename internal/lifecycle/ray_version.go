package lifecycle

import (
	"cmp"
	"context"
)

// RayVersion returns the Ray that the latest head or its workers have reported.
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
	python, _, err := c.Docs.Python().ReadOrZero(ctx)
	if err != nil {
		return "", false, err
	}
	spec, _, err := c.Docs.Spec().ReadOrZero(ctx)
	return cmp.Or(python.Ray, spec.Ray.Current().Version), python.Ray != "", err
}
