package cli

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestDrainRefusesWhatIsNoWorker(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report()
		f.run("drain", "demo").exits(1).says("give the name of a cluster and the ID of one of its workers")
		f.run("drain", "demo", "vm-001").exits(1).says("only workers can be drained")
		f.run("drain", "demo", "../cluster").exits(1).says(`has no worker "../cluster"`)
	})
}

func TestDrainWaitsForTheAutoscalersAnswer(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report()
		unanswered := f.run("drain", "demo", "vm-002")
		time.Sleep(2 * drainAnswerTimeout)
		unanswered.exits(1).says("the request is stored, but the autoscaler has not acted on it")

		f.report(func(report *fleet.Report) { report.Nodes[0].Reason = "the drain command asked for it" })
		f.run("drain", "demo", "vm-002").exits(0).prints("vm-002 is being removed: the drain command asked for it\n")
	})
}

func TestStatusAndReportShowWhatConsolidationWouldSave(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.history()
		f.report(func(report *fleet.Report) {
			report.Nodes[0].Stays, report.Load.Groups[0].ReclaimableHourlyCost = fleet.StaysNotEnabled, 1.25
		})
		f.run("status", "demo").exits(0).says("Consolidation would save 1.25 an hour", "stays: "+fleet.StaysNotEnabled.Explain())
		f.run("status", "--json", "demo").exits(0).says(`"reclaimable_hourly": 1.25`, `"stays": "consolidation_off"`)
		f.run("report", "demo").exits(0).says(fleet.StaysNotEnabled.Explain())
	})
}
