package fleet

import (
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// TestDamageThatWouldEndWorkIsRefused has the values that an ordinary read would take for zero, or pass to a VM.
func TestDamageThatWouldEndWorkIsRefused(t *testing.T) {
	named, run := Identity{Name: "a"}, JobRun{Entrypoint: "true"}
	garbled := Suspension{On: true, Options: &SuspendOptions{GracePeriod: "10 min"}}
	for name, spec := range map[string]interface{ Check() error }{
		"a cluster's grace period": ClusterSpec{Identity: named, Suspension: garbled},
		"a group's grace period":   GroupSpec{Identity: named, NodeType: "t", IdleTimeout: "1s", DrainTimeout: "1s", BootTimeout: "1s", Suspension: garbled},
		"a job's deadline":         JobSpec{Identity: named, RunID: "r", Run: run, ActiveDeadline: "10 min"},
		"a job's time to live":     JobSpec{Identity: named, RunID: "r", Run: run, DeletionPolicy: DeleteCluster, TTLAfterFinished: "10 min"},
		"a rule's time to live":    JobSpec{Identity: named, RunID: "r", Run: run, DeletionRules: []DeletionRule{{JobFailed, DeleteSelf, "10 min"}}},
		"an agent's digest":        NodeTypeSpec{Identity: named, InstanceTypeInfo: InstanceTypeInfo{Defaults: Shape{Resources: scheduling.Resources{}}}, Agent: "10 min"},
	} {
		if err := spec.Check(); err == nil || !strings.HasPrefix(err.Error(), `"10 min" is not a`) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
