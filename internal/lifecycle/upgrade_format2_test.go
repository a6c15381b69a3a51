//go:build format2

package lifecycle

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (r *rig) requireFormatRaised(want bool) {
	r.Helper()
	record, _, err := r.Docs.Store.Get(r.Context(), "heads/"+r.Docs.Name+"/head.json")
	r.must(err)
	if raised := bytes.HasPrefix(record, []byte(`{"format":2`)); raised != want {
		r.Fatalf("the format should be raised: %t, but the head record is %s", want, record)
	}
}

func TestTheFormatIsRaisedOnlyAfterTheHeadConfirmsTheUpgrade(t *testing.T) {
	withRig(t, func(r *rig) {
		if err := r.upgrade(); !errors.Is(err, ErrUpgradePending) {
			r.Fatalf("a silent head gave %v", err)
		}
		r.requireFormatRaised(false)
		for _, failure := range []string{"it is broken", ""} {
			time.AfterFunc(10*time.Second, func() {
				spec, _, err := r.Docs.Spec().Read(r.Context())
				r.must(err)
				write(r, r.Docs.UpgradeResult(), fleet.UpgradeResult{ID: spec.Upgrade.ID, Failure: failure})
			})
			if err := r.upgrade(); (err == nil) != (failure == "") {
				r.Fatalf("the answer %q gave %v", failure, err)
			}
			r.requireFormatRaised(failure == "")
		}
	})
}

func TestTheFormatIsRaisedWhenNoHeadRunsAndStaysRaised(t *testing.T) {
	withRig(t, func(r *rig) {
		r.report(fleet.Report{HeadListed: true})
		r.must(r.terminateMatching(r.Context(), cloud.VM.IsHead))
		r.must(r.upgrade())
		r.requireFormatRaised(true)
		r.must(r.launchHead())
		r.requireFormatRaised(true)
	})
}
