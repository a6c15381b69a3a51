package lifecycle

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

func TestACreateThatStillRunsIsNotAdopted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		document := store.Cluster{Store: dir.New(t.TempDir()), Name: "a"}.Spec()
		spec := fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: "id", Name: "a", Creating: 1}}
		if _, err := document.Write(t.Context(), spec, store.Absent); err != nil {
			t.Fatal(err)
		}
		neverFree := func(fleet.Identity) bool { return false }
		if adopted, _, err := adoptOrCreate(t.Context(), document, neverFree); err != nil || adopted == nil {
			t.Fatalf("a killed create was not adopted: %v", err)
		}
		err := withHeartbeat(t.Context(), document, spec.Identity, func() error {
			time.Sleep(time.Second / 2)
			_, _, err := adoptOrCreate(t.Context(), document, neverFree)
			return err
		})
		if !errors.Is(err, ErrNameTaken) {
			t.Fatalf("adopting during a create gave %v", err)
		}
		if _, _, err := adoptOrCreate(t.Context(), document, neverFree); !errors.Is(err, ErrNameTaken) {
			t.Fatalf("adopting after a create gave %v", err)
		}
	})
}
