package node

import (
	"os"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestADrainedNodeLeavesOnlyTheLogsOfTheAutoscalersJobs(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.self.ID = "vm-1"
	m.write("logs/job-driver-rayfleet-a-1.log", "caf\xe9\n")
	m.write("logs/job-driver-rayfleet-long-1.log", "")
	m.must(os.Truncate(m.root+"/logs/job-driver-rayfleet-long-1.log", fleet.MaxJobLogBytes+7))
	m.write("logs/job-driver-raysubmit_1.log", "from ray job submit")
	m.write("private", "not a log")
	m.must(os.Symlink("../private", m.root+"/logs/job-driver-rayfleet-link-1.log"))
	logDir, err := os.OpenRoot(m.root + "/logs")
	m.must(err)
	defer logDir.Close()

	m.leaveJobLogs(t.Context(), logDir)
	left, _, err := m.docs.Log("vm-1").Read(t.Context())
	m.must(err)
	text, _, err := left.JobLogs["rayfleet-a-1"].Output()
	m.must(err)
	if text != "caf\xe9\n" || left.JobLogs["rayfleet-long-1"].Start != 7 || len(left.JobLogs) != 2 {
		t.Fatalf("the node left %d logs, among them %q", len(left.JobLogs), text)
	}
}
