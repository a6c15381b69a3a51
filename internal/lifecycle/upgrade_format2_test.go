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

func (f *fixture) requireFormatRaised(want bool) {
	f.Helper()
	record, _, err := f.Docs.Store.Get(f.Context(), "heads/"+f.Docs.Name+"/head.json")
	f.must(err)
	if raised := bytes.HasPrefix(record, []byte(`{"format":2`)); raised != want {
		f.Fatalf("the format should be raised: %t, but the head record is %s", want, record)
	}
}

func TestTheFormatIsRaisedOnlyAfterTheHeadConfirmsTheUpgrade(t *testing.T) {
	withFixture(t, func(f *fixture) {
		if err := f.upgrade(); !errors.Is(err, ErrUpgradePending) {
			f.Fatalf("a silent head gave %v", err)
		}
		f.requireFormatRaised(false)
		for _, failure := range []string{"it is broken", ""} {
			time.AfterFunc(10*time.Second, func() {
				spec, _, err := f.Docs.Spec().Read(f.Context())
				f.must(err)
				write(f, f.Docs.UpgradeResult(), fleet.UpgradeResult{ID: spec.Upgrade.ID, Failure: failure})
			})
			if err := f.upgrade(); (err == nil) != (failure == "") {
				f.Fatalf("the answer %q gave %v", failure, err)
			}
			f.requireFormatRaised(failure == "")
		}
	})
}

func TestTheFormatIsRaisedWhenNoHeadRunsAndStaysRaised(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report(fleet.Report{HeadListed: true})
		f.must(f.terminateMatching(f.Context(), cloud.VM.IsHead))
		f.must(f.upgrade())
		f.requireFormatRaised(true)
		f.must(f.launchHead())
		f.requireFormatRaised(true)
	})
}
