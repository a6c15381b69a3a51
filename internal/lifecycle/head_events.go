package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// Events returns the cluster's events, oldest first. With store.ErrDamaged it returns those that it could read.
// The last events of a dead or restarting head come from its log and the head record, with the numbers that the next autoscaler will give them.
func (c Cluster) Events(ctx context.Context) ([]fleet.Event, error) {
	record, _, recordErr := c.Docs.Head().ReadOrZero(ctx)
	var unstored []fleet.Event
	if record.ClusterID == c.Owner.Cluster.ID {
		unstored = record.EarlierEvents
		if log := c.logOf(ctx, record.VM()); log.Cause != "" || log.IsRestarting() {
			unstored = slices.Concat(unstored, log.EventsOf(record.VM()))
		}
	}
	log, err := c.Docs.Events().Read(ctx)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return nil, err
	}
	if log.ClusterID != c.Owner.Cluster.ID {
		log = fleet.EventLog{}
	}
	for _, event := range unstored {
		if log.Lacks(event) {
			log.Add(event)
		}
	}
	return log.Events, errors.Join(err, recordErr)
}

// earlierEvents returns the events for the record of the head that follows the previous one.
func (c Cluster) earlierEvents(ctx context.Context, previous fleet.HeadRecord, replaced Head) []fleet.Event {
	if previous.ClusterID != c.Owner.Cluster.ID {
		return nil
	}
	vm := previous.VM()
	log := c.logOf(ctx, vm)
	previous.AddEvents(log.EventsOf(vm)...)
	if replaced.died && log.Cause == "" {
		previous.AddEvents(fleet.Event{
			At: time.Now().UTC(), Kind: fleet.EventHeadDied, Group: fleet.HeadGroup, Node: vm,
			Reason: replaced.stopReason.Explain("the VM was found stopped, frozen or terminated, and its log gives no cause"),
		})
	}
	return previous.EarlierEvents
}
