package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (r *rig) addEvents(log *fleet.EventLog, events ...fleet.Event) {
	for _, event := range events {
		event.At = time.Now()
		log.Add(event)
	}
	put(r, r.Docs.Events().Main, *log)
}

func TestEventsCanBeFiltered(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run("events", "demo").exits(0).prints("").says("no such events")
		log := fleet.EventLog{ClusterID: clusterID}
		r.addEvents(&log, fleet.Event{What: "launching 2", Group: "gpu", Reason: "for\ndemand"})
		time.Sleep(48 * time.Hour)
		r.addEvents(&log, fleet.Event{What: "draining", Group: "cpu", Node: "vm-7", Reason: "idle"}, fleet.Event{What: "job failed", Job: "train"})
		const (
			launch = "2000-01-01T00:00:00Z  launching 2         gpu: for demand\n"
			drain  = "2000-01-03T00:00:00Z  draining            cpu vm-7: idle\n"
			job    = "2000-01-03T00:00:00Z  job failed          job train\n"
		)
		for flags, want := range map[string]string{
			"": launch + drain + job, "--group gpu": launch, "--node vm-7": drain, "--job train": job, "--since 1d": drain + job, "--since 2000-01-02": drain + job,
			"--json --node vm-7": `{"number":2,"at":"2000-01-03T00:00:00Z","what":"draining","group":"cpu","node":"vm-7","reason":"idle"}` + "\n",
		} {
			r.run(strings.Fields("events demo " + flags)...).exits(0).prints(want)
		}
		put(r, r.Docs.Events().Backup, log)
		r.damage("status/demo/events.json")
		r.run("events", "demo").exits(0).prints(launch + drain + job).says("events may be missing")
	})
}

func TestFollowedEventsComeOnceEach(t *testing.T) {
	withRig(t, func(r *rig) {
		log := fleet.EventLog{ClusterID: clusterID}
		r.addEvents(&log, fleet.Event{What: "first"})
		following := r.run("events", "--follow", "demo")
		r.addEvents(&log, fleet.Event{What: "dropped"}, fleet.Event{What: "second"})
		log.Events = log.Events[2:]
		r.addEvents(&log)
		r.refresh()
		r.addEvents(&fleet.EventLog{ClusterID: clusterID}, fleet.Event{What: "afresh"})
		r.refresh()
		r.refresh()
		following.says("1 event before this one no longer kept")
		if words := strings.Fields(following.stdout.String()); len(words) != 6 || words[1]+words[3]+words[5] != "firstsecondafresh" {
			r.Fatalf("it printed %q", words)
		}
	})
}

func TestFollowedEventsSurviveAClockThatGoesBack(t *testing.T) {
	withRig(t, func(r *rig) {
		log := fleet.EventLog{ClusterID: clusterID}
		log.Add(fleet.Event{What: "first", At: time.Now().Add(time.Hour)})
		r.addEvents(&log, fleet.Event{What: "second"})
		following := r.run("events", "--follow", "demo")
		r.refresh()
		r.refresh()
		if printed := following.stdout.String(); strings.Count(printed, "\n") != 2 {
			r.Fatalf("it printed %q", printed)
		}
	})
}

func TestReportNeedsNoHead(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run("report", "demo").exits(0).says("No history")
		r.history()
		r.report()
		r.must(r.fake.Terminate(r.Context(), []string{headID, workerID}))
		r.run("report", "--json", "demo").exits(0).says(`"spend": 3,`)
		r.run("report", "--json", "--since", "30m", "demo").exits(0).says(`"spend": 0.75,`)

		file := filepath.Join(r.TempDir(), "page.html")
		r.run("report", "-o", file, "demo").exits(0).prints("")
		if page, err := os.ReadFile(file); !strings.Contains(string(page), "Nodes per group") {
			r.Fatalf("it wrote %s: %v", page, err)
		}
		r.run("report", "-o", file+"/below", "demo").exits(exitFailed).says("--output")
		r.damage("status/demo/history.json")
		r.run("report", "demo").exits(0).says("may be incomplete")
	})
}

func TestNamesAreCompleted(t *testing.T) {
	withRig(t, func(r *rig) {
		r.job(fleet.JobRunning, "")
		put(r, r.Docs.Log(workerID), fleet.NodeLog{})
		r.addEvents(&fleet.EventLog{ClusterID: clusterID}, fleet.Event{Node: "vm-gone"})
		for typed, want := range map[string]string{
			"status d": "demo\n", "status x": "", "status demo d": "", "status --store /missing d": "",
			"logs demo --job t": "train\n", "logs --job t": "train\n", "logs demo --node v": workerID + "\n", "logs demo --node h": "head\n",
			"events demo --node v": "vm-gone\n", "events demo --group g": "gpu\n",
		} {
			r.run(strings.Fields("__complete " + typed)...).exits(0).prints(want + ":4\n")
		}
		r.run("completion", "bash").exits(0).says("__start_rayfleet rayfleet")
	})
}
