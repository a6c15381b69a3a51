package fleet

import (
	"encoding/json"
	"testing"
)

func TestEventKeepsItsReleasedJSON(t *testing.T) {
	for stored, want := range map[string]Event{
		`"what":"launching 12","group":"a","reason":"r"`:            {Kind: EventLaunching, Count: 12, Group: "a", Reason: "r"},
		`"what":"job failed","job":"j","reason":""`:                 {Kind: EventJobFailed, Job: "j"},
		`"what":"draining","node":"n","reason":"","removal":"idle"`: {Kind: EventDraining, Node: "n", Removal: "idle"},
		`"what":"launching a standby","reason":""`:                  {Kind: "launching a standby"},
	} {
		stored = `{"number":0,"at":"0001-01-01T00:00:00Z",` + stored + "}"
		var got Event
		if err := json.Unmarshal([]byte(stored), &got); err != nil || got != want {
			t.Errorf("%s was read as %+v (%v), want %+v", stored, got, err, want)
		}
		if written, err := json.Marshal(want); err != nil || string(written) != stored {
			t.Errorf("%+v was written as %s (%v), want %s", want, written, err, stored)
		}
	}
}
