//go:build acceptance

package acceptance

import (
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

var otherRay = flag.String("other-ray", "", "the ray command of another version, for the tests that change ray_version")

// otherRayCommand returns the flag's Ray and its version. Without the flag, the tested Ray only reports another version.
func (s *fixture) otherRayCommand() (path, version string) {
	if path = *otherRay; path == "" {
		path = s.script("ray", fmt.Sprintf(`[ "$1" = --version ] && echo ray, version 2.99.0 && exit; exec %q "$@"`, rayPath))
	}
	output, err := exec.Command(path, "--version").Output()
	s.must(err)
	version, err = ray.CheckInstalled(string(output), fleet.RayVersion{})
	s.must(err)
	return path, version
}

func TestAnotherRayVersionKeepsTheCluster(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	finished, requireFinished := s.counted("finished", "true")
	running, requireRunning := s.counted("running", "sleep 3604")
	config := func(attributes string) string {
		return s.oneGroup(attributes, "min_replicas = 1") +
			job("finished", finished, "wait_for_completion = true") + job("running", running, "max_retries = 1")
	}
	w := s.newWorkspace(config(""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	requireRunning(1)
	historyStart := func() (start time.Time) {
		s.eventually("the history of the spend is stored", func() bool {
			history, _ := store.Cluster{Store: dir.New(s.store), Name: s.name}.History().Read(t.Context())
			if len(history.Periods) > 0 {
				start = history.Periods[0].Start
			}
			return !start.IsZero()
		})
		return start
	}
	before, oldVMs, began := s.status(), s.vms(), historyStart()

	var version string
	s.ray, version = s.otherRayCommand()
	s.requireContains(w.apply(config(fmt.Sprintf("ray_version = %q", version))), "Warning: Ray will restart", "every VM is replaced", "0 added, 1 changed, 0 destroyed")
	s.awaitSize("cpu", 1)
	requireRunning(2)
	requireFinished(1)
	s.awaitEvent(before.Nodes[0].ID, fleet.EventJoined)
	after := s.status()
	if after.ID != before.ID || s.job("finished").Status != fleet.JobSucceeded || !historyStart().Equal(began) ||
		slices.ContainsFunc(s.vms(), func(vm string) bool { return slices.Contains(oldVMs, vm) }) {
		t.Errorf("the cluster went from %+v to %+v", before, after)
	}
	w.requireEmptyPlans()
}
