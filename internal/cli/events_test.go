package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (f *fixture) addEvents(log *fleet.EventLog, events ...fleet.Event) {
	for _, event := range events {
		event.At = time.Now()
		log.Add(event)
	}
	put(f, f.Docs.Events().Main, *log)
}

func TestEventsCanBeFiltered(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.run("events", "demo").exits(0).prints("").says("no matching events")
		log := fleet.EventLog{ClusterID: clusterID}
		f.addEvents(&log, fleet.Event{Kind: fleet.EventLaunching, Count: 2, Group: "gpu", Reason: "for\ndemand"})
		time.Sleep(48 * time.Hour)
		f.addEvents(&log, fleet.Event{Kind: fleet.EventDraining, Group: "cpu", Node: "vm-7", Reason: "idle"}, fleet.Event{Kind: fleet.EventJobFailed, Job: "train"})
		const (
			launch = "2000-01-01T00:00:00Z  launching 2            gpu: for demand\n"
			drain  = "2000-01-03T00:00:00Z  draining               cpu vm-7: idle\n"
			job    = "2000-01-03T00:00:00Z  job failed             job train\n"
		)
		for flags, want := range map[string]string{
			"": launch + drain + job, "--group gpu": launch, "--node vm-7": drain, "--job train": job, "--since 1d": drain + job, "--since 2000-01-02": drain + job,
			"--json --node vm-7": `{"number":2,"at":"2000-01-03T00:00:00Z","what":"draining","group":"cpu","node":"vm-7","reason":"idle"}` + "\n",
		} {
			f.run(strings.Fields("events demo " + flags)...).exits(0).prints(want)
		}
		put(f, f.Docs.Events().Backup, log)
		f.damage("status/demo/events.json")
		f.run("events", "demo").exits(0).prints(launch + drain + job).says("events may be missing")
	})
}

func TestFollowPrintsEachEventOnce(t *testing.T) {
	withFixture(t, func(f *fixture) {
		log := fleet.EventLog{ClusterID: clusterID}
		f.addEvents(&log, fleet.Event{Kind: "first"})
		following := f.run("events", "--follow", "demo")
		f.addEvents(&log, fleet.Event{Kind: "dropped"}, fleet.Event{Kind: "second"})
		log.Events = log.Events[2:]
		f.addEvents(&log)
		f.refresh()
		f.addEvents(&fleet.EventLog{ClusterID: clusterID}, fleet.Event{Kind: "afresh"})
		f.refresh()
		f.refresh()
		following.says("1 event omitted here")
		if words := strings.Fields(following.stdout.String()); len(words) != 6 || words[1]+words[3]+words[5] != "firstsecondafresh" {
			f.Fatalf("it printed %q", words)
		}
	})
}

func TestFollowedEventsSurviveAClockThatGoesBack(t *testing.T) {
	withFixture(t, func(f *fixture) {
		log := fleet.EventLog{ClusterID: clusterID}
		log.Add(fleet.Event{Kind: "first", At: time.Now().Add(time.Hour)})
		f.addEvents(&log, fleet.Event{Kind: "second"})
		following := f.run("events", "--follow", "demo")
		f.refresh()
		f.refresh()
		if printed := following.stdout.String(); strings.Count(printed, "\n") != 2 {
			f.Fatalf("it printed %q", printed)
		}
	})
}

func TestReportNeedsNoHead(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.run("report", "demo").exits(0).says("No history")
		f.history()
		f.report()
		f.must(f.fake.Terminate(f.Context(), []string{headID, workerID}))
		f.run("report", "--json", "demo").exits(0).says(`"spend": 3,`)
		f.run("report", "--json", "--since", "30m", "demo").exits(0).says(`"spend": 0.75,`)

		file := filepath.Join(f.TempDir(), "page.html")
		f.run("report", "-o", file, "demo").exits(0).prints("")
		if page, err := os.ReadFile(file); !strings.Contains(string(page), "Nodes per group") {
			f.Fatalf("it wrote %s: %v", page, err)
		}
		f.run("report", "-o", file+"/below", "demo").exits(exitFailed).says("--output")
		f.damage("status/demo/history.json")
		f.run("report", "demo").exits(0).says("may be incomplete")
	})
}

func TestNamesAreCompleted(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.job(fleet.JobRunning, "")
		put(f, f.Docs.Log(workerID), fleet.NodeLog{})
		f.addEvents(&fleet.EventLog{ClusterID: clusterID}, fleet.Event{Node: "vm-gone"})
		for typed, want := range map[string]string{
			"status d": "demo\n", "status x": "", "status demo d": "", "status --store /missing d": "",
			"logs demo --job t": "train\n", "logs --job t": "train\n", "logs demo --node v": workerID + "\n", "logs demo --node h": "head\n",
			"events demo --node v": "vm-gone\n", "events demo --group g": "gpu\n",
		} {
			f.run(strings.Fields("__complete " + typed)...).exits(0).prints(want + ":4\n")
		}
		f.run("completion", "bash").exits(0).says("__start_rayfleet rayfleet")
	})
}
