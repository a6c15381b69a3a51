package lifecycle

import (
	"context"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// launchAttempts bounds the replays of a launch whose outcome stays unknown.
const launchAttempts = 20

// resolveLaunch repeats a launch until its outcome is certain.
func (c Cluster) resolveLaunch(ctx context.Context, request cloud.LaunchRequest) (ids []string, err error) {
	attempts, progress := 0, c.startWait(ctx, "the cloud to answer a launch")
	if interrupted := c.poll(ctx, func() (bool, error) {
		ids, err = c.Cloud.Launch(ctx, request)
		_, definite := cloud.Definite(err)
		if attempts++; err != nil {
			progress(err.Error())
		}
		return err == nil || definite || attempts == launchAttempts, nil
	}); interrupted != nil {
		return nil, interrupted
	}
	return ids, err
}

// cancel terminates the VMs of recorded launches, which the cloud may not list yet.
// Repeating an unanswered launch is the only way to learn what it made.
func (c Cluster) cancel(ctx context.Context, lease fleet.Lease, launches []fleet.Launch) (err error) {
	var ids []string
	for _, launch := range launches {
		if launch.AnsweredAt.IsZero() {
			launch.Unlisted, err = c.resolveLaunch(ctx, cloud.RequestFor(c.Owner, lease, launch))
			if _, definite := cloud.Definite(err); err != nil && !definite {
				return err
			}
		}
		ids = append(ids, launch.Unlisted...)
	}
	if len(ids) == 0 {
		return nil
	}
	return c.Cloud.Terminate(ctx, ids)
}

// cancelHead terminates a recorded head if a listing could still miss it.
func (c Cluster) cancelHead(ctx context.Context, record fleet.HeadRecord) error {
	if !c.mayBeUnlisted(record) {
		return nil
	}
	return c.cancel(ctx, fleet.Lease{Epoch: record.Epoch}, []fleet.Launch{record.Launch})
}

func (c Cluster) mayBeUnlisted(record fleet.HeadRecord) bool {
	return record.ClusterID == c.Owner.Cluster.ID && time.Since(record.Launch.At) < c.Cloud.Traits().ListingDelay
}
