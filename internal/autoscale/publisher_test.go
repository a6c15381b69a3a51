package autoscale

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Work, Drivers, Reservations and RestartActor fail the test, because the rig's nodes are never in use.
func (r *rig) Work(context.Context) (map[string]raystate.NodeWork, error) {
	r.Error("an idle cluster asked Ray what holds its nodes")
	return nil, errOutage
}

func (r *rig) Drivers(context.Context) ([]string, error) {
	r.Error("an idle cluster asked Ray for its drivers")
	return nil, errOutage
}

func (r *rig) Reservations(context.Context) (raystate.Reservations, error) {
	r.Error("an idle cluster asked Ray whose work is on its nodes")
	return raystate.Reservations{}, errOutage
}

func (r *rig) EndDeadActors(context.Context, time.Time) error { return nil }

func (r *rig) RestartActor(context.Context, raystate.Restart) error {
	r.Error("an idle cluster restarted an actor")
	return errOutage
}

func TestARefusedReportBecomesOneEventWhenTheStoreRecovers(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start()
		r.writesFail.Store(true)
		r.after(time.Minute, 0, 0)
		r.writesFail.Store(false)
		r.after(time.Minute, 0, 0)
		log, err := r.docs.Events().Read(r.Context())
		failures := slices.DeleteFunc(log.Events, func(event fleet.Event) bool { return event.Kind != fleet.EventReportFailed })
		if len(failures) != 1 || !strings.Contains(failures[0].Reason, errOutage.Error()) {
			t.Fatalf("the events are %+v (%v)", failures, err)
		}
	})
}

func TestScalingGoesOnWhileRayRefusesTheCapacity(t *testing.T) {
	withRig(t, func(r *rig) {
		r.capacityRefused.Store(true)
		r.setMinimum("a", 1)
		r.start()
		if r.after(5*time.Second, 1, 1); len(r.report().Nodes) != 1 {
			r.Fatalf("reported %+v", r.report())
		}
		r.capacityRefused.Store(false)
		r.after(5*time.Second, 1, 1)
		first := r.capacity.Load()
		r.setMinimum("b", 0)
		r.after(5*time.Second, 1, 1)
		if second := r.capacity.Load(); first == nil || second.CPUs <= first.CPUs {
			r.Fatalf("a second group took the capacity from %+v to %+v", first, second)
		}
	})
}
