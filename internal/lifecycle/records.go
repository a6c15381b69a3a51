package lifecycle

import (
	"context"
	"errors"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// History returns the cluster's history up to the autoscaler's last report. With store.ErrDamaged it returns the part that it could read.
func (c Cluster) History(ctx context.Context) (fleet.History, error) {
	report, _, err := c.Docs.Report().ReadOrZero(ctx)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return fleet.History{}, err
	}
	return c.historyUntil(ctx, report)
}

// historyUntil adds the time since the history was stored, which is long only while the load is steady.
func (c Cluster) historyUntil(ctx context.Context, report fleet.Report) (fleet.History, error) {
	history, err := c.Docs.History().Read(ctx)
	if history.ClusterID != c.Owner.Cluster.ID || len(history.Periods) == 0 {
		return fleet.History{}, err
	}
	if last := history.Periods[len(history.Periods)-1]; report.ClusterID == history.ClusterID && report.Epoch == history.Epoch && report.At.After(last.End) {
		history.Extend(report.At.UTC(), history.Last)
	}
	return history, err
}

// HeadVM returns the ID of the latest head, which may be gone, or "" if none was made. It does not use the cloud.
func (c Cluster) HeadVM(ctx context.Context) (string, error) {
	record, _, err := c.Docs.Head().ReadOrZero(ctx)
	if record.ClusterID != c.Owner.Cluster.ID {
		return "", err
	}
	return record.VM(), nil
}
