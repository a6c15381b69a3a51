//go:build acceptance

package provider

import (
	"fmt"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
)

func clusterWithServe(serve string) string {
	return fmt.Sprintf(`
resource "terraform_data" "group" { input = %q }
resource "rayfleet_cluster" "main" {
  name  = "a"
  serve = { %s }
}`, cloudtest.TargetGroup, serve)
}

func TestBackendGroupsAreCheckedAndRoundTrip(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	groups := fmt.Sprintf("target_groups = [%q]", cloudtest.TargetGroup)
	for serve, want := range map[string]string{
		`target_groups = ["serve"]`:           "write aws_lb_target_group.EXAMPLE.arn",
		`network_endpoint_groups = ["serve"]`: "write google_compute_network_endpoint_group.EXAMPLE.id",
		groups:                                "target group serve does not exist",
		groups + ", open_to_network = false":  "remove open_to_network = false",
	} {
		w.write(clusterWithServe(serve))
		w.requireFailure(want, "plan")
	}
	// The apply checks a group that the plan did not know.
	w.write(clusterWithServe("target_groups = [terraform_data.group.output]"))
	w.requireFailure("target group serve does not exist", "apply", "-auto-approve")
	w.requireStored(nil)

	w.cloud.AddBackendGroup(cloudtest.TargetGroup)
	for _, serve := range []string{"target_groups = []", groups} {
		w.apply(clusterWithServe(serve))
		w.requireEmptyPlans()
	}
	w.run("state", "rm", "rayfleet_cluster.main")
	w.run("import", "rayfleet_cluster.main", "a")
	w.run("plan", "-detailed-exitcode")
	w.cloud.DeleteBackendGroup(cloudtest.TargetGroup)
	w.destroy()
}
