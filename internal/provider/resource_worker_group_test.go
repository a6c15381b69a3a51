//go:build acceptance

package provider

import (
	"strings"
	"testing"
)

func TestAGroupThatDoesNotFitItsClusterIsRefused(t *testing.T) {
	t.Parallel()
	w, config := newWorkspace(t), allAttributes("small", 1, 1)
	w.apply(config)
	before := w.stored()
	const small = "node_type = rayfleet_node_type.cpu.name\n"
	for attributes, phrases := range map[string][]string{
		"name = \"extra\"\n node_type = \"typo\"":     {`node_type = "typo"`, "no node type named typo (it has: small)"},
		small + "name = \"extra\"\n min_replicas = 1": {"min_replicas = 1", "(cpu: 1, extra: 1) add up to 2 workers", "max_workers is 1"},
		small + "name = \"cpu\"": {
			"worker group named cpu of cluster test already exists", "terraform import rayfleet_worker_group.EXAMPLE test/cpu",
		},
	} {
		w.write(config + "resource \"rayfleet_worker_group\" \"extra\" {\n cluster = rayfleet_cluster.main.id\n" + attributes + "\n}")
		w.requireContains(w.requireFailure("Cannot create the worker group", "apply", "-auto-approve"), phrases...)
		w.requireStored(before)
	}
	w.destroy()
}

func TestReplicasIsNotPlannedWhileAutoscalingIsOn(t *testing.T) {
	t.Parallel()
	w, config := newWorkspace(t), allAttributes("small", 1, 1)
	w.apply(config)
	with := func(attributes string) string { return strings.Replace(config, "replicas      = 1", attributes, 1) }
	const (
		unknownAutoscaling = "\n autoscaling = terraform_data.switch.output"
		unknownSwitch      = `resource "terraform_data" "switch" { input = true }`
	)
	w.write(with("replicas = 0"))
	w.requireContains(w.run("plan", "-detailed-exitcode"), "Warning: replicas has no effect while autoscaling is on", "set min_replicas")
	w.write(with("replicas = 0"+unknownAutoscaling) + unknownSwitch)
	w.requireFailure("Cannot plan replicas while autoscaling is unknown", "plan")
	// If replicas is unchanged, autoscaling may be unknown.
	w.apply(with("replicas = 1"+unknownAutoscaling) + unknownSwitch)
	w.requireEmptyPlans()
	w.destroy()
}
