package gcp_test

import (
	"errors"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func TestTheFoundationGrantsWhatAStandbyNeedsOnlyIfAsked(t *testing.T) {
	p := newProject(t)
	standby := p.request(t, small, 1)
	standby.Tags.Group = fleet.HeadGroup
	t.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", gcptest.TokenOf(gcptest.HeadAccount))
	headsStore, headsCloud := open(t, configOf(p.Emulator))
	t.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", gcptest.TokenOf(gcptest.WorkerAccount))
	workersStore, _ := open(t, configOf(p.Emulator))
	record := func(s store.Store) store.Document[fleet.HeadRecord] { return store.Cluster{Store: s, Name: "a"}.Head() }
	write := func(s store.Store) error {
		_, err := record(s).Update(t.Context(), func(record *fleet.HeadRecord) error { record.Term++; return nil })
		return err
	}
	if err := write(p.store); err != nil {
		t.Fatal(err)
	}
	for _, granted := range []bool{false, true} {
		if granted {
			p.GrantHighAvailability()
		}
		_, _, readErr := record(workersStore).Read(t.Context())
		ids, launchErr := headsCloud.Launch(t.Context(), standby)
		for action, err := range map[string]error{
			"a head writes the record": write(headsStore), "a worker reads the record": readErr,
			"a head launches and terminates a head": errors.Join(launchErr, headsCloud.Terminate(t.Context(), ids)),
		} {
			if (err == nil) != granted {
				t.Errorf("with high_availability = %v, %s: %v", granted, action, err)
			}
		}
	}
	if err := write(workersStore); !errors.Is(err, store.ErrDenied) {
		t.Errorf("a worker writes the record: %v", err)
	}
}
