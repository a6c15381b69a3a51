//go:build acceptance

package provider

import (
	"fmt"
	"testing"
)

func TestAJobThatOutlastsItsCreateTimeoutIsAdopted(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	config := func(attributes string) string {
		return fmt.Sprintf(`
resource "rayfleet_cluster" "main" { name = "test" }
resource "rayfleet_job" "job" {
  cluster    = rayfleet_cluster.main.id
  name       = "job"
  entrypoint = "true"
  %s
}`, attributes)
	}
	w.write(config(`timeouts = { create = "-1s" }`))
	w.requireFailure("is negative", "plan")

	// The fake autoscaler never finishes a job.
	w.write(config("wait_for_completion = true\n timeouts = { create = \"5s\" }"))
	w.requireFailure("timeouts.create has passed", "apply", "-auto-approve")
	job := objectName{jobType, "test/job"}
	run := w.stored()[job].Work
	w.requireContains(w.apply(config("")), "1 added, 0 changed, 0 destroyed")
	if adopted := w.stored()[job].Work; run == "" || adopted != run {
		t.Fatalf("the run was %q, and is now %q", run, adopted)
	}
	w.requireEmptyPlans()
	w.destroy()
}
