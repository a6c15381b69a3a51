package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	logLinesShown     = 20
	frozenHeadTimeout = 10 * time.Minute
	longestHeadBoot   = 2 * time.Hour
)

// observation is the cluster at one moment, as the cloud and the autoscaler tell it.
type observation struct {
	// head is zero if none was ever made, and stopped if it is gone.
	head    cloud.VM
	workers []cloud.VM
	// otherHeads are the standby and any former head.
	otherHeads []cloud.VM
	// lostHead is set if the active head is gone. The standby that will take over then stands in as head.
	lostHead string
	// report is zero until the present head's autoscaler has written one.
	report fleet.Report
	// anyRuns says that the cloud calls some VM running, even a head that counts as frozen or asleep here.
	anyRuns bool
	record  fleet.HeadRecord
	ledger  fleet.Ledger
	// ledgerDamage is why the ledger is zero, if it is there and cannot be decoded.
	ledgerDamage error
}

func (o observation) headRuns() bool { return o.head.ID != "" && !o.head.Stopped }
func (o observation) reported() bool { return !o.report.At.IsZero() }

func (c Cluster) observe(ctx context.Context) (observation, error) {
	seen, err := c.observeRecordedHead(ctx)
	if err != nil {
		return seen, err
	}
	return c.withSuccessor(ctx, seen)
}

func (c Cluster) observeRecordedHead(ctx context.Context) (observation, error) {
	var seen observation
	record, _, err := c.Docs.Head().ReadOrZero(ctx)
	if err != nil {
		return seen, err
	}
	seen.record = record
	// The report is read before the listing, so that every VM it names is listed unless it is gone.
	report, _, err := c.Docs.Report().ReadOrZero(ctx)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return seen, err
	}
	vms, err := c.VMs(ctx)
	if err != nil {
		return seen, err
	}
	// The ledger is read after it, so that a head which has gone to sleep never counts as dead.
	if seen.ledger, _, err = c.Docs.Ledger().ReadOrZero(ctx); errors.Is(err, store.ErrDamaged) {
		seen.ledgerDamage = blocksAutoscaler(err)
	} else if err != nil {
		return seen, err
	}
	for _, vm := range vms {
		seen.anyRuns = seen.anyRuns || !vm.Stopped
		switch {
		case !vm.IsHead():
			seen.workers = append(seen.workers, vm)
		case vm.LaunchToken == record.Launch.Token:
			seen.head = vm
		default:
			seen.otherHeads = append(seen.otherHeads, vm)
		}
	}
	if report.ClusterID == c.Owner.Cluster.ID && report.Epoch == record.Epoch {
		seen.report = report
	}
	if seen.head.ID == "" && record.VM() != "" && !seen.stoppedItself() {
		if seen.head, err = c.terminatedVM(ctx, record.VM()); err != nil {
			return seen, err
		}
	}
	if seen.head.ID == "" && record.VM() != "" {
		// A head that is not listed is gone, unless it is too new to be listed and has shown no sign of ending.
		wasListed := seen.report.HeadListed && seen.report.Term == record.Term
		tooNew := c.mayBeUnlisted(record) && !wasListed && c.logOf(ctx, record.VM()).Cause == ""
		seen.head = cloud.VM{ID: record.VM(), Tags: cloud.Tags{Epoch: record.Epoch}, Stopped: !tooNew}
	}
	if seen.head.Stopped = seen.head.Stopped || seen.stoppedItself(); seen.headRuns() && c.Cloud.Traits().Remote && seen.headSeemsFrozen() && !c.isRebooting(ctx, seen) {
		seen.head.Stopped, err = c.staysSilent(ctx, report)
		return seen, err
	}
	return seen, nil
}

func blocksAutoscaler(ledgerErr error) error {
	return fmt.Errorf("no autoscaler can start while its ledger cannot be read: %w. A running autoscaler rewrites the ledger within a minute. "+
		"If you delete the ledger, finished jobs may run again", ledgerErr)
}

// staysSilent watches for another report, because one from a head whose clock is behind only looks old.
func (c Cluster) staysSilent(ctx context.Context, last fleet.Report) (silent bool, err error) {
	started := time.Now()
	err = c.poll(ctx, func() (bool, error) {
		report, _, err := c.Docs.Report().ReadOrZero(ctx)
		if err != nil && !errors.Is(err, store.ErrDamaged) {
			return false, err
		}
		heard := err == nil && !report.At.Equal(last.At)
		silent = !heard
		return heard || time.Since(started) > autoscalerTimeout, nil
	})
	return silent, err
}

// headSeemsFrozen reports whether a running head has not reported for a long time and has no running worker left.
func (o observation) headSeemsFrozen() bool {
	if slices.ContainsFunc(o.workers, func(vm cloud.VM) bool { return !vm.Stopped }) {
		return false
	}
	if o.reported() {
		return min(time.Since(o.report.At), time.Since(o.record.Launch.At)) > frozenHeadTimeout
	}
	return time.Since(o.record.Launch.At) > longestHeadBoot
}

// isRebooting reports whether a silent head may still be running its set-up after a reboot, which has no autoscaler to report.
func (c Cluster) isRebooting(ctx context.Context, seen observation) bool {
	log := c.logOf(ctx, seen.head.ID)
	return log.IsRestarting() && log.Restart.Rebooted && time.Since(seen.report.At) < longestHeadBoot
}

// nodes returns the live workers. The cloud says which there are, and the report what they are doing.
func (o observation) nodes() []fleet.NodeReport {
	reported := make(map[string]fleet.NodeReport, len(o.report.Nodes))
	for _, node := range o.report.Nodes {
		reported[node.ID] = node
	}
	nodes := []fleet.NodeReport{}
	for _, vm := range o.workers {
		node, known := reported[vm.ID]
		if !known {
			node = fleet.NodeReport{ID: vm.ID, Group: vm.Group, IP: vm.IP, State: fleet.NodePending}
		}
		if !o.headRuns() || vm.Epoch != o.head.Epoch {
			node.State, node.Reason, node.HeldBy, node.Stays = fleet.NodeDraining, "its head is gone", nil, ""
		}
		// The report leaves out an empty list, and the status shows it.
		node.HeldBy = append(fleet.Holders{}, node.HeldBy...)
		if !vm.Stopped {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// logOf returns what a VM left in the store, which is nothing if it cannot be read.
func (c Cluster) logOf(ctx context.Context, vm string) fleet.NodeLog {
	if vm == "" {
		return fleet.NodeLog{}
	}
	log, _, _ := c.Docs.Log(vm).Read(context.WithoutCancel(ctx))
	return log
}

// withCause adds to a sentence about a VM why the VM terminated itself, if it said.
func withCause(sentence string, log fleet.NodeLog) string {
	if log.Cause == "" {
		return sentence
	}
	return sentence + ": " + log.Cause
}

// explain is withCause followed by the end of the VM's log.
func (c Cluster) explain(ctx context.Context, sentence, vm string) string {
	log := c.logOf(ctx, vm)
	lines := lastLines(log.Tail, "  ")
	if lines == "" && vm != "" && c.Cloud.Traits().Remote {
		return sentence + ".\n\n" + vm + " left no log, so it may not have reached the store. Check that its network has a route there, " +
			"and that its identity may read blobs/ and write logs/. The VM's serial console shows its boot."
	}
	if lines == "" {
		return withCause(sentence, log) + "."
	}
	return withCause(sentence, log) + ".\n\nThe log of " + vm + " ends:\n" + lines
}

// explainDeadHead is explain with the cloud's reason. If the cloud would not run the head, its log has nothing to add.
func (c Cluster) explainDeadHead(ctx context.Context, sentence string, head cloud.VM) string {
	if sentence = head.StopReason.Explain(sentence); head.StopReason.Kind != "" {
		return sentence + "."
	}
	return c.explain(ctx, sentence, head.ID)
}

// lastLines returns the end of a log, indented and without blank lines.
func lastLines(log, indent string) string {
	var lines []string
	for line := range strings.Lines(log) {
		if line = strings.TrimRight(line, " \r\n"); line != "" {
			lines = append(lines, indent+line)
		}
	}
	return strings.Join(lines[max(len(lines)-logLinesShown, 0):], "\n")
}
