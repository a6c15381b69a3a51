package lifecycle

import (
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (f *fixture) headVM() string {
	vm, err := f.HeadVM(f.Context())
	f.must(err)
	return vm
}

// requireDeaths requires one event for each reason, and no other.
func (f *fixture) requireDeaths(reasons ...string) {
	f.Helper()
	events, err := f.Events(f.Context())
	if err != nil || len(events) != len(reasons) {
		f.Fatalf("the events are %+v (%v), want %q", events, err, reasons)
	}
	for i, event := range events {
		if event.Kind != fleet.EventHeadDied || event.Number != int64(i+1) || !strings.Contains(event.Reason, reasons[i]) {
			f.Fatalf("the events are %+v, want %q", events, reasons)
		}
	}
}

func TestAHeadsDeathIsAnEvent(t *testing.T) {
	withFixture(t, func(f *fixture) {
		const cause = "the raylet of Ray died"
		death := fleet.Event{At: time.Now().UTC(), Kind: fleet.EventHeadDied, Group: fleet.HeadGroup, Reason: cause}
		write(f, f.Docs.Log(f.headVM()), fleet.NodeLog{Cause: cause, Events: []fleet.Event{death}})
		f.must(f.terminateMatching(f.Context(), cloud.VM.IsHead))
		f.requireDeaths(cause)
		f.must(f.launchHead())
		f.requireDeaths(cause)

		// A running head that is replaced has not died.
		f.must(f.launchHead())
		f.requireDeaths(cause)

		f.must(f.terminateMatching(f.Context(), cloud.VM.IsHead))
		time.Sleep(time.Hour)
		f.must(f.launchHead())
		f.requireDeaths(cause, "its log gives no cause")
	})
}

// editSettings stores a spec with other settings than the head was launched with.
func (f *fixture) editSettings(settings fleet.Settings) fleet.ClusterSpec {
	spec := fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: f.Owner.Cluster.ID, Name: f.Docs.Name}, Settings: settings}
	write(f, f.Docs.Spec(), spec)
	return spec
}

func (f *fixture) requireWarning(want string) {
	f.Helper()
	status, err := f.Status(f.Context())
	if got := strings.Join(status.Warnings, "\n"); err != nil || !strings.Contains(got, want) || (got == "") != (want == "") || len(status.Problems) > 0 {
		f.Fatalf("the warnings are %q and the problems %q (%v), want the warning %q", status.Warnings, status.Problems, err, want)
	}
}

func TestStatusNamesTheSettingsThatTheHeadLacks(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report(fleet.Report{})
		f.requireWarning("")
		f.editSettings(fleet.Settings{Env: map[string]string{}, Market: fleet.Spot, FilesExclude: []string{"*.log"}})
		f.requireWarning("")
		f.editSettings(fleet.Settings{Env: map[string]string{"A": "b"}, Docker: &fleet.Docker{Image: "ray"}})
		f.requireWarning("it still has the earlier docker, env; " + NewHeadAdvice)
	})
}

func TestStatusWarnsThatAnOldHeadMayHideDemand(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report(fleet.Report{Load: &fleet.Load{AtDefaultLimit: true}})
		f.requireWarning("at most 100 shapes and 1000 placement groups; " + NewHeadAdvice)
		// A head of a later version logs its files.
		write(f, f.Docs.Log(f.headVM()), fleet.NodeLog{Files: &fleet.HeadFiles{}})
		f.requireWarning("")
	})
}

func TestApplyWaitsUntilTheHeadHasTheEditedFiles(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report(fleet.Report{})
		archives := map[string]fleet.Digest{"app": fleet.Digest(strings.Repeat("a", 64))}
		spec := f.editSettings(fleet.Settings{Archives: archives})
		logFiles := func(files fleet.HeadFiles) { write(f, f.Docs.Log(f.headVM()), fleet.NodeLog{Files: &files}) }

		f.requireWarning("does not update its files")
		f.must(f.AwaitHeadFiles(f.Context(), spec))

		logFiles(fleet.HeadFiles{})
		f.requireWarning("it lacks the edits to app, and is about to copy them")
		time.AfterFunc(10*time.Second, func() { logFiles(fleet.HeadFiles{Failed: archives["app"], Failure: "the disk is full"}) })
		if err := f.AwaitHeadFiles(f.Context(), spec); err == nil || err.Error() != "the disk is full" {
			f.Fatalf("the wait ended with %v", err)
		}
		f.requireWarning("because the disk is full")

		logFiles(fleet.HeadFiles{Archives: archives})
		f.must(f.AwaitHeadFiles(f.Context(), spec))
		f.requireWarning("")
	})
}

func TestAHeadThatRestartsRayIsDegradedAndNeedsNoRepair(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report(fleet.Report{Stalled: "connection refused"})
		event := fleet.Event{At: time.Now().UTC(), Kind: fleet.EventRayRestarting, Group: fleet.HeadGroup}
		write(f, f.Docs.Log(f.headVM()), fleet.NodeLog{Restart: &fleet.RayRestart{Count: 2, Cause: "the raylet died"}, Events: []fleet.Event{event}})
		status, err := f.Status(f.Context())
		if err != nil || status.Phase != Degraded || !strings.HasSuffix(status.Detail, "needs no apply: the raylet died (restart 2 of at most 5)") {
			f.Errorf("the status is %+v (%v)", status, err)
		}
		if head, err := f.Head(f.Context()); err != nil || !head.Runs {
			f.Errorf("the head is %+v (%v)", head, err)
		}
		f.requireLastEvent(fleet.EventRayRestarting, "")
	})
}
