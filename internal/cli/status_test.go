package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func unmet(report *fleet.Report) {
	report.Load.Pending = 3
	report.Unmet = []fleet.Unmet{{Reason: scheduling.ReasonMaxReplicas, Count: 3, Demand: "GPU=1", Detail: "gpu is\x1b full"}}
}

func backedOff(report *fleet.Report) {
	report.Groups = []fleet.GroupReport{{Name: "gpu", Backoff: &fleet.Backoff{Rounds: 2, Cause: "it never\njoined", VM: "vm-9", RetryAt: time.Now().Add(time.Minute)}}}
}

func TestStatusIsReadable(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.history()
		f.report(unmet, backedOff)
		f.run("status", "demo").exits(0).prints(`Cluster demo is ready
Ray at 10.0.0.1:6379, dashboard at http://127.0.0.1:8265
Metrics at http://127.0.0.1:9470/metrics, served by the head vm-001
Estimated cost: 1.50 an hour (0.00 idle), 3.00 so far (0.00 idle), not counting the head, which has no price
Pending tasks, actors and bundles: 3

Unmet demand:
  3 waiting: GPU=1
    max_replicas: gpu is  full

Groups that wait:
  gpu: it never joined; no launch for 1m0s
    backed off after 2 failed rounds; see: rayfleet logs demo --node vm-9

GROUP  NODE TYPE  MIN  MAX  READY  PENDING  DRAINING  IDLE  COST/HOUR
gpu    l4         1    1    1      0        0         0     1.50

USAGE  RESOURCE
gpu    CPU       [#####...............]  1 of 4
       GPU       [####################]  1 of 1

NODE    GROUP  IP        STATE
vm-002  gpu    10.0.0.2  ready
`)
		f.run("status", "--json", "demo").exits(0).says(`"hourly": 1.5`, `"spend": 3`, `"unpriced_nodes": 1`, `"stale": false`, `"rounds": 2`)
	})
}

func TestOnlyCheckTurnsAStatusIntoAnExitCode(t *testing.T) {
	withFixture(t, func(f *fixture) {
		expect := func(code int, parts ...string) {
			f.Helper()
			f.run("status", "demo").exits(0)
			f.run("status", "--check", "demo").exits(code).says(parts...)
		}
		expect(exitWaiting, "is starting", "Cost unknown")
		f.report(unmet)
		expect(exitWaiting, "has unmet demand")
		f.report(unmet, func(report *fleet.Report) { report.Unmet[0].Infeasible = true })
		expect(exitUnhealthy, "3 can never fit: GPU=1", "has demand that can never fit")
		f.run("status", "--json", "demo").exits(0).says(`"infeasible": true`)
		f.report(backedOff)
		expect(exitWaiting, "is backed off")
		f.report()
		expect(0)
		time.Sleep(time.Minute)
		expect(exitUnhealthy, "WARNING: this status is STALE", "as of 2000-01-01T00:00:00Z")
		f.report()
		f.damage("status/demo/history.json")
		expect(exitUnhealthy, "the spend may be incomplete")
		f.history()
		f.must(f.fake.Terminate(f.Context(), []string{headID}))
		expect(exitUnhealthy, "is dead", "3.00 so far", "not counting 1 node of unknown price")
	})
}

func TestWatchPrintsChangesAndSurvivesOutages(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report()
		text, lines := f.run("status", "--watch", "demo"), f.run("status", "--watch", "--json", "demo")
		f.refresh()
		f.fake.Inject(cloudtest.Faults{BeforeList: func(context.Context) error { return errors.New("outage") }})
		f.refresh()
		f.refresh()
		f.fake.Inject(cloudtest.Faults{})
		f.report(unmet)
		f.refresh()
		f.must(f.Docs.Spec().Delete(f.Context()))
		f.refresh()
		text.exits(exitFailed).says("3 waiting", "has been destroyed")
		lines.exits(exitFailed)
		if shown := text.stdout.String(); strings.Count(shown, "Cluster demo") != 2 || strings.Contains(shown, "\x1b") ||
			strings.Count(lines.stdout.String(), "\n") != 2 || strings.Count(text.stderr.String(), "outage") != 1 {
			f.Fatalf("they printed:\n%s%s%s", shown, &text.stderr, &lines.stdout)
		}
	})
}

func TestASmallTerminalKeepsTheTopInView(t *testing.T) {
	got := screen{terminal: true, width: 10, height: 5}.redraw("a line that wraps\nb\nc\nd\ne\n")
	if !strings.HasSuffix(got, "a line that wraps\nb\n… and 3 more lines\n") {
		t.Fatalf("it drew %q", got)
	}
}

func TestListShowsEveryClusterThatItCan(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.history()
		f.report(unmet)
		f.run("list").exits(0).prints(`NAME  PHASE  WORKERS  PENDING WORK  EST. COST/HOUR  EST. SPEND
demo  ready  1        3             1.50+           3.00+

+ means that the figure leaves out nodes whose price is unknown
`)
		f.damage("spec/broken/cluster.json")
		f.run("list", "--json").exits(exitFailed).says(`"phase": "unknown"`, "is damaged", `"phase": "ready"`)

		f.Setenv("RAYFLEET_STORE", "")
		f.Setenv("XDG_STATE_HOME", f.TempDir())
		f.run("list").exits(0).prints("").says("has no clusters")
		f.run("list", "--json").exits(0).prints("[]\n")
	})
}

func TestCommandsExplainWhatIsWrong(t *testing.T) {
	t.Setenv("RAYFLEET_STORE", t.TempDir()+"/unused")
	for args, want := range map[string][]string{
		"status demo":                  {"no cluster named demo", "--store"},
		"status --json demo":           {`"phase": "absent"`, `"nodes": []`},
		"env demo":                     {"no cluster named demo"},
		"status":                       {"name of one cluster"},
		"status ../demo":               {"not a valid name"},
		"status --store ftp://x/ demo": {`unknown scheme "ftp"`},
		"events demo":                  {"no cluster named demo", "--store"},
		"logs demo":                    {"no cluster named demo"},
		"report demo":                  {"no cluster named demo"},
		"dashboard demo":               {"no cluster named demo"},
		"list":                         {"does not exist"},
		"report --since soon demo":     {"such as 30m"},
		"events --since=-1h demo":      {"such as 30m"},
		"logs --job a --node b demo":   {"[job node]"},
		"status --watch --check demo":  {"[check watch]"},
		"node":                         {"not by hand"},
	} {
		var out strings.Builder
		root := New("test")
		root.SetArgs(strings.Fields(args))
		root.SetOut(&out)
		root.SetErr(&out)
		if code := ExitCode(root.Execute()); code != exitFailed {
			t.Errorf("%s exited with %d", args, code)
		}
		for _, part := range want {
			if !strings.Contains(out.String(), part) {
				t.Errorf("%s did not print %q:\n%s", args, part, &out)
			}
		}
	}
}

func TestAWarningIsShownAndPassesTheCheck(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report(func(report *fleet.Report) { report.Warnings = []string{"the dashboard\ndied"} })
		f.run("status", "--check", "demo").exits(0).says("Warnings:\n  the dashboard died\n")
		f.run("status", "--json", "demo").exits(0).says(`"warnings": [`, `"the dashboard\ndied"`)
	})
}
