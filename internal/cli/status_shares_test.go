package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestStatusShowsWhatEachJobAndServiceCosts(t *testing.T) {
	withFixture(t, func(f *fixture) {
		put(f, f.Docs.Job("train"), fleet.JobSpec{Identity: identity("train"), RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}})
		api := fleet.Consumer{Kind: fleet.ConsumerService, Name: "api"}
		earlier, present := busyLoad(), busyLoad()
		earlier.Shares = fleet.Shares{
			api: fleet.NodeHour(nil), {Kind: fleet.ConsumerJob, Name: "train"}: {NodeHours: 0.5, Spend: 0.75}, {Kind: fleet.ConsumerJob, Name: "deleted"}: {NodeHours: 0.5, Spend: 0.75},
		}
		present.Shares = fleet.Shares{api: fleet.NodeHour(new(1.5)), {Kind: fleet.ConsumerHead}: fleet.NodeHour(nil)}
		history := fleet.History{ClusterID: clusterID, Epoch: 1, Last: present}
		history.Begin(time.Now().Add(-3 * time.Hour))
		history.Extend(time.Now().Add(-2*time.Hour), earlier)
		put(f, f.Docs.History().Main, history)
		f.report(func(report *fleet.Report) { report.Load = &present })

		status := f.run("status", "demo").exits(0).says("job train    0.00       0.75\nservice api  1.50       3.00+\n")
		if strings.Contains(status.stdout.String(), "deleted") {
			t.Errorf("status lists a deleted job:\n%s", &status.stdout)
		}
		f.run("report", "--json", "demo").exits(0).says(`"name": "deleted"`, `"name": "api"`)
	})
}
