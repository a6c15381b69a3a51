package sim

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// mutation removes one safeguard from the product, by replacing some text of a file in internal/.
type mutation struct {
	safeguard        string
	file, text, with string
	// breaks is the rule that the simulation must then report as broken.
	breaks rule
}

// `make test-mutation` runs the simulation once with each of these.
var mutations = []mutation{
	{"launches count until they are listed", "autoscale/provision/launches.go", "Unlisted[launch.Group] += unlisted", "Unlisted[launch.Group] += 0", keepsLimits},
	{"departing VMs count against the maximum", "autoscale/provision/problem.go", "len(g.Workers) + in.Launches.Unlisted[g.Name] + in.Launches.abandoned[g.Name] - size", "0", keepsLimits},
	{"a launch is recorded before it is made", "autoscale/loop.go", "!due.Empty()); err != nil {", "!due.Empty()); errors.Is(err, ErrSuperseded) {", launchesOnce},
	{"the ledger is written only if it is unchanged", "autoscale/lease.go", "ledger, l.version)\n\tif l.writeUncertain", "ledger, store.Overwrite)\n\tif l.writeUncertain", ownersWrite},
	{"a node is drained before it is terminated", "autoscale/disrupt/steps.go", "case !mayFinishWork(c.Now, w, removal):", "case w.InRay() || !mayFinishWork(c.Now, w, removal):", keepsBusyNodes},
	{"a list of nodes without the head is not trusted", "autoscale/loop.go", "case snapshot.HeadNode() == nil:", "case false:", keepsBusyNodes},
	{"an attempt belongs to one Ray", "autoscale/jobs/jobs.go", `loss := s.lossOf(attempt); loss != ""`, `loss := ""; loss != ""`, submitsOnce},
	{"the last due time outlasts the autoscaler", "autoscale/decide/inherit.go", "series.Earlier = slices.Clone(series.Earlier)", "series.Earlier, series.LastDue = slices.Clone(series.Earlier), time.Time{}", runsOnce},
	{"a replaced run ends before the next begins", "autoscale/jobs/jobs.go", "s.Paused || mustWait", "s.Paused", runsOnce},
	{"runs stay in the ledger until they are saved", "autoscale/decide/inherit.go", "ledger.RunSeries[name] = series", "series.Unsaved = nil; ledger.RunSeries[name] = series", keepsRuns},
	{"workers get time to rejoin", "autoscale/view/workers.go", "(found || c.RayRestarted)", "found", awaitsRejoins},
	{"rejoining workers count towards a minimum", "autoscale/view/groups.go", "len(removals.Staying(g.Workers)) +", "len(slices.DeleteFunc(removals.Staying(g.Workers), func(w *Worker) bool { return w.Rejoining })) +", awaitsRejoins},
	{"a head reads the specs again before it sleeps", "autoscale/disrupt/head.go", "&fleet.Stopping{Epoch: c.Epoch}", "&fleet.Stopping{Epoch: c.Epoch, Final: true}", servesDemand},
	{"destroy resolves launches in flight", "lifecycle/destroy.go", "ledger.Lease, ledger.Launches)", "ledger.Lease, nil)", leaksNothing},
	{"idle nodes stay for a minimum", "autoscale/disrupt/idle.go", "surplus[g.Name] > 0 {", "surplus[g.Name] > -g.Minimum() {", holdsSteady},
	{"an edited deadline is sent to Ray", "autoscale/disrupt/steps.go", "case needsDrain(w, removal):", "case !w.Is(raystate.Draining):", tellsDeadlines},
	{"an actor that may not restart keeps its node", "autoscale/disrupt/actors.go", "case has(raystate.NoMove):", "case false:", keepsPinnedNodes},
	{"only actors that may restart are restarted", "autoscale/disrupt/actors.go", "if actor.Move != raystate.MoveByRestart {", "if false {", restartsOnlyAllowed},
	{"a service keeps its cluster awake", "autoscale/jobs/cleanup.go", "s.HasServices || ", "", runsServices},
	{"an application that was deleted by hand is deployed again", "autoscale/services/service.go", "if v.record.Sent && (!app.OfService ||", "if false && (!app.OfService ||", runsServices},
	{"an application that was deployed by hand is not replaced", "autoscale/services/service.go", "case exists && app.IsDeployedByHand():", "case exists && false:", keepsApplications},
	{"a proxy that has stopped is deregistered", "autoscale/balancers/balancers.go", `s.hasStopped(r)); reason != ""`, `s.hasStopped(r)); false`, balancesProxies},
	{"destroy deregisters the proxies", "lifecycle/load_balancers.go", "len(registrations) == 0 ||", "len(registrations) >= 0 ||", balancesProxies},
	{"a consolidation must save money", "autoscale/disrupt/savings.go", "leastSaving = 0.1", "leastSaving = -0.1", holdsSteady},
	{"a busy worker's whole price is divided", "autoscale/status/shares.go", "part = r.Fraction / reserved", "part = r.Fraction", sharesAddUp},
}

// These run with high availability in every seed.
var standbyMutations = []mutation{
	{"a head stops Ray before its lease lapses", "failover/config.go", "serveFor = 8 * time.Second", "serveFor = 80 * time.Second", oneActiveHead},
	{"an answer keeps the standby from taking over", "failover/standby.go", "= s.Clock.Now(), 0, answer.Stamp", "= s.answeredAt, s.failedProbes+1, answer.Stamp", keepsReachableHead},
	{"writes wait while a replica that counts as in sync lags", "failover/lease.go", "(!l.inSync || now.Sub(", "(true || now.Sub(", promotesNoStale},
	{"a capacity request outlasts a takeover", "autoscale/decide/recover.go", "= recovery, recovery.CapacityConstraints", "= recovery, s.Ray.CapacityConstraints", keepsWorkers},
	{"the first replies after a takeover are not trusted", "autoscale/decide/recover.go", "if recovery.At.IsZero() {", "if true {", keepsWorkers},
	{"the autoscaler terminates the heads that it has removed", "autoscale/standby/remove.go", "append(s.out.Retirements, vm.ID)", "nil", leaksNothing},
}

// apply returns the file's absolute path, and its source without the safeguard.
func (m mutation) apply(t *testing.T) (path, mutated string) {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", m.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(path)
	if count := strings.Count(string(source), m.text); err != nil || count != 1 {
		t.Fatalf("this mutation no longer applies: internal/%s must contain %q once, and contains it %d times (read error: %v).\n"+
			"Update the entry in mutations_test.go, and then run `make test-mutation`.", m.file, m.text, count, err)
	}
	return path, strings.Replace(string(source), m.text, m.with, 1)
}

func TestEveryMutationApplies(t *testing.T) {
	for _, m := range slices.Concat(mutations, standbyMutations) {
		t.Run(m.safeguard, func(t *testing.T) { m.apply(t) })
	}
}
