package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (r *rig) upgrade() error {
	return r.UpgradeHead(r.Context(), "2", func() ([]byte, error) { return []byte("program"), nil })
}

func TestAnUpgradeEndsWithTheHeadsAnswer(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, failure := range []string{"it is broken", ""} {
			time.AfterFunc(10*time.Second, func() {
				spec, _, err := r.Docs.Spec().Read(r.Context())
				r.must(err)
				_, err = r.Docs.Blob(r.Context(), spec.Upgrade.Agent)
				r.must(err)
				write(r, r.Docs.UpgradeResult(), fleet.UpgradeResult{ID: spec.Upgrade.ID, Running: "1", Failure: failure})
			})
			if err := r.upgrade(); (err == nil) != (failure == "") || err != nil && !strings.Contains(err.Error(), "version 1, because "+failure) {
				r.Fatalf("the answer %q gave %v", failure, err)
			}
		}
	})
}

func TestAnUpgradeWaitsForNoHeadThatCannotAnswer(t *testing.T) {
	withRig(t, func(r *rig) {
		if err := r.upgrade(); !errors.Is(err, ErrUpgradePending) || !strings.Contains(err.Error(), "silent") {
			r.Fatalf("a silent head gave %v", err)
		}
		r.report(fleet.Report{HeadListed: true})
		r.must(r.terminateMatching(r.Context(), cloud.VM.IsHead))
		r.must(r.upgrade())
		r.requireVMs(0)
	})
}

func TestAWaitTellsEachChangeAndRepeatsItself(t *testing.T) {
	withRig(t, func(r *rig) {
		var reported []string
		r.progress = func(_ context.Context, _, awaited, state string, _ time.Duration) {
			reported = append(reported, awaited+": "+state)
		}
		time.AfterFunc(progressInterval*3/2, func() { r.launchWorker() })
		ctx, cancel := context.WithTimeout(r.Context(), 2*progressInterval)
		defer cancel()
		err := r.AwaitGroup(ctx, r.group)
		const start = "the minimum of group a to join Ray: 0 of 2 joined; "
		const nothing = start + "the autoscaler has launched nothing yet"
		if want := []string{nothing, nothing, start + "vm-002 is booting"}; !slices.Equal(reported, want) {
			r.Fatalf("the wait reported %q, and ended with %v", reported, err)
		}
	})
}
