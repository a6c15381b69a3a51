//go:build acceptance

package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

const withStandby = "high_availability = {}\n"

// requireStandby returns the two heads. It does not wait, because apply has.
func (s *fixture) requireStandby() (head, standby string) {
	s.Helper()
	status := s.status()
	if status.Standby == nil || status.Standby.ID == "" || len(nodes(status, fleet.HeadGroup)) > 0 {
		s.Fatalf("the standby is %+v, and the nodes are %+v", status.Standby, status.Nodes)
	}
	return status.HeadID, status.Standby.ID
}

// awaitPair returns the two heads, once the standby is in sync and neither is the VM that was lost.
func (s *fixture) awaitPair(lost string) (active, standby string) {
	s.Helper()
	s.eventually("the cluster has a standby in sync", func() bool {
		status := s.status()
		if status.Standby == nil || status.Standby.State != fleet.StandbyInSync || status.Phase != lifecycle.Ready {
			return false
		}
		active, standby = status.HeadID, status.Standby.ID
		return active != lost && standby != lost
	})
	return active, standby
}

func TestHighAvailabilityIsSwitchedOnUpgradedAndSwitchedOff(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := s.newWorkspace(s.oneGroup("", ""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	defer s.logConsoles()
	w.run(succeeds, "apply", "-auto-approve")
	plain := s.status().HeadID

	s.requireContains(w.apply(s.oneGroup(withStandby, "")), "Ray will restart", "0 added, 1 changed, 0 destroyed")
	head, standby := s.requireStandby()
	if head == plain || len(s.vms()) != 2 {
		t.Fatalf("the head %s became %s, and the VMs are %v", plain, head, s.vms())
	}
	s.awaitEvent(standby, fleet.EventStandbyInSync)
	s.requireContains(s.printed("status"), "Standby head: "+standby)
	s.requireContains(s.printed("logs", "--node", "standby"), standby)
	s.requireContains(s.fetch(s.status().MetricsURL), `rayfleet_standby{state="in_sync"}`)
	w.requireEmptyPlans()

	// After an upgrade, a takeover starts the new autoscaler.
	agent := w.switchTo(laterVersion)
	w.run(succeeds, "apply", "-auto-approve")
	upgradedHead, upgradedStandby := s.requireStandby()
	if upgradedHead != head || upgradedStandby == standby {
		t.Fatalf("the upgrade changed the heads %s and %s to %s and %s", head, standby, upgradedHead, upgradedStandby)
	}
	s.killVM(head)
	s.eventually("the standby runs the autoscaler", func() bool { return s.head() == upgradedStandby })
	s.requireAutoscaler(s.store, agent)
	s.awaitPair(head)

	gcs, _ := s.findProcess("", "gcs_server")
	output := w.apply(s.oneGroup("", ""))
	if now, _ := s.findProcess("", "gcs_server"); now.PID != gcs.PID || strings.Contains(output, "Warning") || s.status().Standby != nil {
		t.Fatalf("switching the option off restarted Ray, or kept the standby:\n%s", output)
	}
	s.eventually("only the head is left", func() bool { return slices.Equal(s.vms(), []string{upgradedStandby}) })
	s.requireCheck(0)
}

func TestHighAvailabilityLeavesNoHeadWhileSuspendedOrAsleep(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := s.newWorkspace(s.oneGroup(withStandby, ""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	defer s.logConsoles()
	w.run(succeeds, "apply", "-auto-approve")
	s.requireStandby()

	w.apply(s.oneGroup(withStandby+"suspend = true", ""))
	s.awaitNoVM(lifecycle.Suspended)
	s.requireCheck(0)
	w.requireEmptyPlans()

	w.apply(s.oneGroup(withStandby, ""))
	s.requireStandby()

	w.apply(s.oneGroup(withStandby, "") + job("last", "true", `deletion_policy = "delete_cluster"`))
	s.awaitNoVM(lifecycle.Sleeping)
	w.requireEmptyPlans()

	// Destroy meets a standby that is still booting.
	w.apply(s.oneGroup(withStandby, "") + job("next", "sleep 3600", ""))
	s.eventually("a standby is launched", func() bool { return len(s.vms()) == 2 })
}

func TestHighAvailabilityEndsTheJobsOfALostHeadAndKeepsItsRequests(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	wait, end := s.gate("retried")
	entrypoint, requireStarts := s.counted("retried", wait)
	base := s.oneGroup(withStandby, `idle_timeout = "1s"`)
	w := s.newWorkspace(base + job("retried", entrypoint, "max_retries = 1") + job("failed", "sleep 3600", ""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	defer s.logConsoles()
	w.run(succeeds, "apply", "-auto-approve")
	s.rayCommand("job", "submit", "--no-wait", "--submission-id", "by-hand", "--", "sleep", "3600")
	d := s.startDriver()
	d.do("request_resources(num_cpus=1)")
	d.stop()
	worker := s.awaitSize("cpu", 1)
	requireStarts(1)
	s.awaitJob("failed", fleet.JobRunning)
	// Ray fails a job that is still pending only after 15 minutes.
	s.eventually("the job from ray job submit runs", func() bool { return strings.Contains(s.rayCommand("job", "status", "by-hand"), "RUNNING") })

	head, _ := s.awaitPair("")
	s.killVM(head)
	s.awaitJob("failed", fleet.JobFailed)
	requireStarts(2)
	end()
	s.awaitJob("retried", fleet.JobSucceeded)
	s.eventually("the job from ray job submit has failed", func() bool { return strings.Contains(s.rayCommand("job", "status", "by-hand"), "failed") })
	s.awaitPair(head)
	s.requireNodes("cpu", worker...)
	failover := s.status().LastFailover
	if failover == nil || !failover.Recent {
		t.Fatalf("status has the failover %+v", failover)
	}
	s.requireContains(s.fetch(s.status().MetricsURL), fmt.Sprint("rayfleet_last_failover_timestamp_seconds ", float64(failover.At.Unix())))
	w.requireEmptyPlans()

	s.startDriver().do("request_resources(num_cpus=0)")
	s.awaitSize("cpu", 0)
}

// The emulator of Google Cloud lets the VMs do only what the foundation module grants.
func TestHighAvailabilityOnTheClouds(t *testing.T) {
	onEachEmulator(t, func(s cloudFixture) {
		if google, ok := s.emulator.(*gcptest.Emulator); ok {
			google.GrantHighAvailability()
		}
		s.bootVMs()
		w := s.newWorkspace(s.cluster(withStandby))
		defer w.run(succeeds, "destroy", "-auto-approve")
		w.run(succeeds, "apply", "-auto-approve")
		head, standby := s.requireStandby()
		if zone := s.instance(head).Zone; s.instance(standby).Zone == zone {
			s.Fatalf("both heads are in %s", zone)
		}
		s.instance(head).Machine.Unplug()
		if active, _ := s.awaitPair(head); active != standby {
			s.Fatalf("the head is %s, not the standby %s", active, standby)
		}
		s.eventually("the former head is terminated", func() bool { return len(s.emulator.Instances()) == 2 })
		w.requireEmptyPlans()
	})
}
