//go:build acceptance

package acceptance

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/formattest"
)

type recordedState struct {
	Resources []struct {
		Type, Name string
		Instances  []struct{ Attributes map[string]any }
	}
}

type shownPlan struct {
	ResourceChanges []struct {
		Address string
		Change  struct {
			Actions       []string
			Before, After map[string]any
		}
	} `json:"resource_changes"`
}

// TestRecordedStatesPlanOnlyAnUpgrade refreshes the local ones from their stores. The clouds' emulators are gone, so theirs are only read.
func TestRecordedStatesPlanOnlyAnUpgrade(t *testing.T) {
	t.Parallel()
	for _, state := range formattest.Find(t, "state.json") {
		recorded := filepath.Dir(state)
		t.Run(filepath.Base(recorded), func(t *testing.T) {
			s := newFixture(t)
			w := workspace{s, t.TempDir()}
			s.must(os.CopyFS(w.path, os.DirFS(recorded)))
			local := strings.HasSuffix(recorded, "-local")
			if local {
				s.must(os.WriteFile(filepath.Join(w.path, "store_override.tf"), []byte(`provider "rayfleet" { local = { store = "store" } }`), 0o600))
			}
			s.must(os.Rename(filepath.Join(w.path, "state.json"), filepath.Join(w.path, "terraform.tfstate")))
			w.run(succeeds, "init")
			w.run(succeeds, "plan", "-out", "saved.plan", fmt.Sprint("-refresh=", local))
			var plan shownPlan
			s.must(json.Unmarshal([]byte(w.run(succeeds, "show", "-json", "saved.plan")), &plan))

			attributes := map[string]map[string]any{}
			for _, resource := range formattest.Load[recordedState](t, state).Resources {
				attributes[resource.Type+"."+resource.Name] = resource.Instances[0].Attributes
				// The store has moved.
				delete(resource.Instances[0].Attributes, "store")
			}
			if len(plan.ResourceChanges) != 5 {
				t.Fatalf("the plan should have the five resources: %+v", plan)
			}
			for _, resource := range plan.ResourceChanges {
				change, action := resource.Change, "no-op"
				formattest.RequireWhole(t, resource.Address, attributes[resource.Address], change.Before)
				if resource.Address == clusterAddress && change.Before["agent_version"] != builtVersion {
					change.Before["agent_version"], action = builtVersion, "update"
				}
				if !slices.Equal(change.Actions, []string{action}) || !reflect.DeepEqual(change.Before, change.After) {
					t.Errorf("%s is planned as %+v", resource.Address, change)
				}
			}
		})
	}
}
