package decide_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/decide"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// editedSpecs is a store with one spec of each kind, in which any value can be replaced.
type editedSpecs struct {
	store.Store
	documents map[string]any
	// setters has an entry for each value, in a fixed order.
	setters []func(any)
}

func newEditedSpecs(t testing.TB, text []byte) *editedSpecs {
	var byName map[string]any
	if err := json.Unmarshal(text, &byName); err != nil {
		t.Fatal(err)
	}
	s := &editedSpecs{documents: map[string]any{}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s.documents["spec/demo/"+name+".json"] = byName[name]
		s.findValues(byName[name])
	}
	return s
}

func (s *editedSpecs) findValues(within any) {
	switch within := within.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(within)) {
			s.setters = append(s.setters, func(value any) { within[key] = value })
			s.findValues(within[key])
		}
	case []any:
		for i := range within {
			s.setters = append(s.setters, func(value any) { within[i] = value })
			s.findValues(within[i])
		}
	}
}

// set takes text that is not JSON as a string.
func (s *editedSpecs) set(place uint8, text string) {
	var value any = text
	if json.Valid([]byte(text)) {
		value = json.RawMessage(text)
	}
	s.setters[int(place)%len(s.setters)](value)
}

func (*editedSpecs) Location() string { return "memory" }

func (s *editedSpecs) List(context.Context, string) (entries []store.Entry, _ error) {
	for _, key := range slices.Sorted(maps.Keys(s.documents)) {
		entries = append(entries, store.Entry{Key: key, Version: "1"})
	}
	return entries, nil
}

func (s *editedSpecs) Get(_ context.Context, key string) ([]byte, store.Version, error) {
	data, err := json.Marshal(map[string]any{"format": 1, "data": s.documents[key]})
	return data, "1", err
}

// FuzzSpecs replaces two values of the specs. Whatever the store then lets through must be safe to decide on.
func FuzzSpecs(f *testing.F) {
	text, err := os.ReadFile("testdata/every-spec.json")
	if err != nil {
		f.Fatal(err)
	}
	for place := range newEditedSpecs(f, text).setters {
		for _, value := range []string{"null", "true", "-1", "9223372036854775807", "1e308", "", "a b"} {
			f.Add(uint8(place), value, uint8(place), value)
		}
	}
	f.Fuzz(func(t *testing.T, place uint8, value string, otherPlace uint8, otherValue string) {
		edited := newEditedSpecs(t, text)
		edited.set(place, value)
		edited.set(otherPlace, otherValue)
		specs, err := store.NewSpecReader(edited, fleet.ClusterRef{Name: "demo", ID: "c"}).Read(t.Context())
		if err == nil && specs.Cluster != nil {
			err = checkDecision(specs)
		}
		if err != nil {
			documents, _ := json.Marshal(edited.documents)
			t.Fatalf("%v\n%s", err, documents)
		}
	})
}

// checkDecision decides for a cluster with one busy worker and some pending tasks.
func checkDecision(specs fleet.Specs) error {
	now, oneGPU := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), scheduling.Resources{scheduling.GPU: scheduling.One}
	decision := decide.Decide(decide.Snapshot{
		Now: now, HeadVM: "head", Specs: specs, SpecsReadAt: now, Ledger: fleet.Ledger{Lease: fleet.Lease{Epoch: 1}},
		Listing: decide.Listing{At: now, VMs: []cloud.VM{{ID: "busy", LaunchedAt: now, Tags: cloud.Tags{Group: "gpu", Epoch: 1}}}},
		Ray: raystate.Cluster{
			Nodes:   []raystate.Node{{ID: "busy", VM: "busy", Status: raystate.Busy, Total: oneGPU}},
			Demands: []scheduling.Demand{{Resources: oneGPU, Count: 20}},
		},
	})

	group, workers := specs.Groups["gpu"], 1
	for _, launch := range decision.Actions.Launches {
		workers += launch.Count
		if most := specs.Cluster.MaxWorkers; launch.Count < 1 || workers > group.Maximum(*specs.Cluster) || most != nil && workers > *most {
			return fmt.Errorf("a launch of %d brings the workers to %d", launch.Count, workers)
		}
	}
	if len(decision.Actions.Terminations) > 0 && !hasZeroDeadline(group, specs.Cluster.Suspension) {
		return fmt.Errorf("the busy worker is terminated at once: %v", decision.Events)
	}
	if _, err := json.Marshal([]any{decision.Ledger, decision.Report}); err != nil {
		return fmt.Errorf("the decision cannot be stored: %w", err)
	}
	snapshot, err := json.Marshal(scenario.FromProblem(decision.Problem))
	if err == nil {
		_, err = scenario.Parse(bytes.NewReader(snapshot))
	}
	return err
}

// hasZeroDeadline reports whether the specs explicitly allow running work to be killed at once.
func hasZeroDeadline(group fleet.GroupSpec, ofCluster fleet.Suspension) bool {
	isZero := func(text fleet.Duration) bool {
		length, err := time.ParseDuration(string(text))
		return err == nil && length == 0
	}
	return isZero(group.DrainTimeout) || slices.ContainsFunc([]fleet.Suspension{group.Suspension, ofCluster}, func(s fleet.Suspension) bool {
		return s.On && s.Options != nil && (s.Options.Force != nil && *s.Options.Force || isZero(s.Options.GracePeriod))
	})
}
