package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (r *rig) job(status fleet.JobStatus, log string) {
	put(r, r.Docs.Job("train"), fleet.JobSpec{Identity: identity("train"), RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}})
	put(r, r.Docs.Ledger(), fleet.Ledger{Jobs: map[string]fleet.JobRecord{"train": {RunID: "run", Status: status, Message: "exit code 2"}}})
	if log != "" {
		put(r, r.Docs.JobLog("train"), fleet.JobLog{RunID: "run", Text: log})
	}
}

func TestTheAutoscalersLogIsPickedFromTheHeads(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run("logs", "demo").exits(exitFailed).says("has not booted yet")
		const (
			others = "2000-01-01T00:00:00.000Z [INFO]  node: booting\nRay runtime started.\n  To terminate it, run\n"
			entry  = "2000-01-01T00:00:01.000Z [WARN]  autoscaler: will try again:\n  error=\n  | one\n"
			crash  = "panic: oh\n\ngoroutine 1\n2000-01-01T00:00:02.000Z [WARN]  node: the autoscaler ended (exit status 2)\n"
			whole  = others + entry + "Ray again\n" + crash + others
		)
		put(r, r.Docs.Log(headID), fleet.NodeLog{Tail: whole})
		r.run("logs", "demo").exits(0).prints(entry + crash)
		r.run("logs", "--node", "head", "demo").exits(0).prints(whole)
	})
}

func TestANodesLogIsFollowedAsItsStartIsCutOff(t *testing.T) {
	withRig(t, func(r *rig) {
		lines := func(from, to int) (text string) {
			for i := from; i < to; i++ {
				text += fmt.Sprintf("this is line number %d\n", i)
			}
			return text
		}
		r.report()
		r.run("logs", "--follow", "--node", "vm-typo", "demo").exits(exitFailed).says("no log of a node vm-typo")
		r.run("logs", "--node", "../../secrets/demo/token", "demo").exits(exitFailed).says("not the ID of a node")

		following := r.run("logs", "--follow", "--node", workerID, "demo").says("has no log yet")
		for _, log := range []fleet.NodeLog{{Tail: lines(0, 10)}, {Tail: lines(0, 12)}, {Tail: lines(6, 20)}, {Tail: lines(30, 40), Cause: "it failed"}} {
			put(r, r.Docs.Log(workerID), log)
			r.refresh()
		}
		following.exits(0).prints(lines(0, 20) + lines(30, 40))
		if warnings := following.stderr.String(); strings.Count(warnings, "has lost lines") != 1 {
			r.Fatalf("it warned:\n%s", warnings)
		}
	})
}

func TestFollowingAJobEndsWithItsResult(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run("logs", "--follow", "--job", "train", "demo").exits(exitFailed).says("no job named train")
		r.job(fleet.JobPending, "")
		r.run("logs", "--job", "train", "demo").exits(exitFailed).says("it has not started")
		following := r.run("logs", "--follow", "--job", "train", "demo")
		r.job(fleet.JobRunning, "one\n")
		r.refresh()
		r.job(fleet.JobFailed, "one\ntwo\n")
		r.refresh()
		following.exits(exitJobFailed).prints("one\ntwo\n").says("job train failed: exit code 2")
		r.run("logs", "--job", "train", "demo").exits(0).prints("one\ntwo\n")

		r.job(fleet.JobSucceeded, "\x1b[1;32mdone\x1b[0m\n")
		r.run("logs", "--follow", "--job", "train", "demo").exits(0).prints("done\n")

		r.job(fleet.JobRunning, "again\n")
		following = r.run("logs", "--follow", "--job", "train", "demo")
		r.must(r.Docs.Job("train").Delete(r.Context()))
		r.refresh()
		following.exits(exitFailed).says("has been deleted")
	})
}
