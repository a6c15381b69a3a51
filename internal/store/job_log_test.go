package store_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

func TestAWrittenJobLogIsAnOrdinaryDocument(t *testing.T) {
	docs := store.Cluster{Store: dir.New(t.TempDir()), Name: "test"}
	log := fleet.JobLog{RunID: "run", Attempt: 2, Text: "caf\xe9\x00\n", Gzip: []byte{0, 255}, Start: 7}
	if err := docs.WriteJobLog(t.Context(), "a", "id", log, store.Absent); err != nil {
		t.Fatal(err)
	}
	read, _, err := docs.AttemptLog("a", "id").Read(t.Context())
	if err != nil || read.RunID != "run" || read.Attempt != 2 || read.Text != "caf\uFFFD\x00\n" || !bytes.Equal(read.Gzip, log.Gzip) || read.Start != 7 {
		t.Errorf("it reads as %+v: %v", read, err)
	}
	if err := docs.WriteJobLog(t.Context(), "a", "id", log, store.Absent); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a stale write gave %v", err)
	}
}
