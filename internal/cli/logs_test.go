package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (f *fixture) job(status fleet.JobStatus, log string) {
	put(f, f.Docs.Job("train"), fleet.JobSpec{Identity: identity("train"), RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}})
	put(f, f.Docs.Ledger(), fleet.Ledger{Jobs: map[string]fleet.JobRecord{"train": {RunID: "run", Status: status, Message: "exit code 2"}}})
	if log != "" {
		put(f, f.Docs.JobLog("train"), fleet.JobLog{RunID: "run", Text: log})
	}
}

func TestTheAutoscalersLogIsPickedFromTheHeads(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.run("logs", "demo").exits(exitFailed).says("has not written one yet")
		const (
			others = "2000-01-01T00:00:00.000Z [INFO]  node: booting\nRay runtime started.\n  To terminate it, run\n"
			entry  = "2000-01-01T00:00:01.000Z [WARN]  autoscaler: will try again:\n  error=\n  | one\n"
			crash  = "panic: oh\n\ngoroutine 1\n2000-01-01T00:00:02.000Z [WARN]  node: the autoscaler ended (exit status 2)\n"
			whole  = others + entry + "Ray again\n" + crash + others
		)
		put(f, f.Docs.Log(headID), fleet.NodeLog{Tail: whole})
		f.run("logs", "demo").exits(0).prints(entry + crash)
		f.run("logs", "--node", "head", "demo").exits(0).prints(whole)
	})
}

func TestAMissingHeadLogIsExplained(t *testing.T) {
	withFixture(t, func(f *fixture) {
		put(f, f.Docs.Ledger(), fleet.Ledger{Stopping: &fleet.Stopping{Epoch: 1, Final: true}})
		f.run("logs", "demo").exits(exitFailed).says("it deleted its log when it shut down")
		f.damage("status/demo/ledger.json")
		f.run("logs", "demo").exits(exitFailed).says("the cause is unknown", "is damaged")
		f.must(f.Docs.Head().Delete(f.Context()))
		f.run("logs", "demo").exits(exitFailed).says("has no head yet")
	})
}

func TestANodesLogIsFollowedAsItsStartIsCutOff(t *testing.T) {
	withFixture(t, func(f *fixture) {
		lines := func(from, to int) (text string) {
			for i := from; i < to; i++ {
				text += fmt.Sprintf("this is line number %d\n", i)
			}
			return text
		}
		f.report()
		f.run("logs", "--follow", "--node", "vm-typo", "demo").exits(exitFailed).says("no log for node vm-typo")
		f.run("logs", "--node", "../../secrets/demo/token", "demo").exits(exitFailed).says("not the ID of a node")

		following := f.run("logs", "--follow", "--node", workerID, "demo").says("has no log yet")
		for _, log := range []fleet.NodeLog{{Tail: lines(0, 10)}, {Tail: lines(0, 12)}, {Tail: lines(6, 20)}, {Tail: lines(30, 40), Cause: "it failed"}} {
			put(f, f.Docs.Log(workerID), log)
			f.refresh()
		}
		following.exits(0).prints(lines(0, 20) + lines(30, 40))
		if warnings := following.stderr.String(); strings.Count(warnings, "lines may be missing") != 1 {
			f.Fatalf("it warned:\n%s", warnings)
		}
	})
}

func TestFollowingAJobEndsWithItsResult(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.run("logs", "--follow", "--job", "train", "demo").exits(exitFailed).says("no job named train")
		f.job(fleet.JobPending, "")
		f.run("logs", "--job", "train", "demo").exits(exitFailed).says("it has not started")
		following := f.run("logs", "--follow", "--job", "train", "demo")
		f.job(fleet.JobRunning, "one\n")
		f.refresh()
		f.job(fleet.JobFailed, "one\ntwo\n")
		f.refresh()
		following.exits(exitJobFailed).prints("one\ntwo\n").says("job train failed: exit code 2")
		f.run("logs", "--job", "train", "demo").exits(0).prints("one\ntwo\n")

		f.job(fleet.JobSucceeded, "\x1b[1;32mdone\x1b[0m\n")
		f.run("logs", "--follow", "--job", "train", "demo").exits(0).prints("done\n")

		f.job(fleet.JobRunning, "again\n")
		following = f.run("logs", "--follow", "--job", "train", "demo")
		f.must(f.Docs.Job("train").Delete(f.Context()))
		f.refresh()
		following.exits(exitFailed).says("has been deleted")
	})
}
