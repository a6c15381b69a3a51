//go:build acceptance

package provider

import "testing"

func TestTheStatusOfARunningAndAnAbsentCluster(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	output := w.apply(allAttributes("small", 4, 2) + `
data "rayfleet_cluster_status" "main" {
  cluster    = rayfleet_cluster.main.id
  depends_on = [rayfleet_worker_group.cpu]
}
data "rayfleet_cluster_status" "other" { name = "other" }
locals { main = data.rayfleet_cluster_status.main }
output "phase" { value = local.main.phase }
output "ready" { value = local.main.groups[0].ready }
output "second_node" { value = local.main.nodes[1].state }
output "jobs" { value = length(local.main.jobs) }
output "address" { value = local.main.head_address }
output "other" { value = data.rayfleet_cluster_status.other.phase }`)
	w.requireContains(output, `phase = "ready"`, "ready = 2", `second_node = "ready"`, "jobs = 0", `address = "`+fakeHeadAddress+`"`, `other = "absent"`)
	w.run("plan", "-detailed-exitcode")
	w.destroy()
}
