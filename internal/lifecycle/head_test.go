package lifecycle

import (
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (r *rig) headVM() string {
	vm, err := r.HeadVM(r.Context())
	r.must(err)
	return vm
}

// requireDeaths requires one event for each reason, and no other.
func (r *rig) requireDeaths(reasons ...string) {
	r.Helper()
	events, err := r.Events(r.Context())
	if err != nil || len(events) != len(reasons) {
		r.Fatalf("the events are %+v (%v), want %q", events, err, reasons)
	}
	for i, event := range events {
		if event.Kind != fleet.EventHeadDied || event.Number != int64(i+1) || !strings.Contains(event.Reason, reasons[i]) {
			r.Fatalf("the events are %+v, want %q", events, reasons)
		}
	}
}

func TestAHeadsDeathIsAnEvent(t *testing.T) {
	withRig(t, func(r *rig) {
		const cause = "the raylet of Ray died"
		death := fleet.Event{At: time.Now().UTC(), Kind: fleet.EventHeadDied, Group: fleet.HeadGroup, Reason: cause}
		write(r, r.Docs.Log(r.headVM()), fleet.NodeLog{Cause: cause, Events: []fleet.Event{death}})
		r.must(r.terminateMatching(r.Context(), cloud.VM.IsHead))
		r.requireDeaths(cause)
		r.must(r.launchHead())
		r.requireDeaths(cause)

		// A running head that is replaced has not died.
		r.must(r.launchHead())
		r.requireDeaths(cause)

		r.must(r.terminateMatching(r.Context(), cloud.VM.IsHead))
		time.Sleep(time.Hour)
		r.must(r.launchHead())
		r.requireDeaths(cause, "its log gives no cause")
	})
}

// editSettings stores a spec with other settings than the head was launched with.
func (r *rig) editSettings(settings fleet.Settings) fleet.ClusterSpec {
	spec := fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: r.Owner.Cluster.ID, Name: r.Docs.Name}, Settings: settings}
	write(r, r.Docs.Spec(), spec)
	return spec
}

func (r *rig) requireWarning(want string) {
	r.Helper()
	status, err := r.Status(r.Context())
	if got := strings.Join(status.Warnings, "\n"); err != nil || !strings.Contains(got, want) || (got == "") != (want == "") || len(status.Problems) > 0 {
		r.Fatalf("the warnings are %q and the problems %q (%v), want the warning %q", status.Warnings, status.Problems, err, want)
	}
}

func TestStatusNamesTheSettingsThatTheHeadLacks(t *testing.T) {
	withRig(t, func(r *rig) {
		r.report(fleet.Report{})
		r.requireWarning("")
		r.editSettings(fleet.Settings{Env: map[string]string{}, Market: fleet.Spot, FilesExclude: []string{"*.log"}})
		r.requireWarning("")
		r.editSettings(fleet.Settings{Env: map[string]string{"A": "b"}, Docker: &fleet.Docker{Image: "ray"}})
		r.requireWarning("it still has the earlier docker, env; " + NewHeadAdvice)
	})
}

func TestStatusWarnsThatAnOldHeadMayHideDemand(t *testing.T) {
	withRig(t, func(r *rig) {
		r.report(fleet.Report{Load: &fleet.Load{AtDefaultLimit: true}})
		r.requireWarning("at most 100 shapes and 1000 placement groups; " + NewHeadAdvice)
		// A head of a later version logs its files.
		write(r, r.Docs.Log(r.headVM()), fleet.NodeLog{Files: &fleet.HeadFiles{}})
		r.requireWarning("")
	})
}

func TestApplyWaitsUntilTheHeadHasTheEditedFiles(t *testing.T) {
	withRig(t, func(r *rig) {
		r.report(fleet.Report{})
		archives := map[string]fleet.Digest{"app": fleet.Digest(strings.Repeat("a", 64))}
		spec := r.editSettings(fleet.Settings{Archives: archives})
		logFiles := func(files fleet.HeadFiles) { write(r, r.Docs.Log(r.headVM()), fleet.NodeLog{Files: &files}) }

		r.requireWarning("does not update its files")
		r.must(r.AwaitHeadFiles(r.Context(), spec))

		logFiles(fleet.HeadFiles{})
		r.requireWarning("it lacks the edits to app, and is about to copy them")
		time.AfterFunc(10*time.Second, func() { logFiles(fleet.HeadFiles{Failed: archives["app"], Failure: "the disk is full"}) })
		if err := r.AwaitHeadFiles(r.Context(), spec); err == nil || err.Error() != "the disk is full" {
			r.Fatalf("the wait ended with %v", err)
		}
		r.requireWarning("because the disk is full")

		logFiles(fleet.HeadFiles{Archives: archives})
		r.must(r.AwaitHeadFiles(r.Context(), spec))
		r.requireWarning("")
	})
}
