package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// longDrain is how long a VM may wait for its work, with no deadline, before that is a problem.
	longDrain = 10 * time.Minute
	// suspensionTimeout is how long an apply waits for the autoscaler to say what a suspension leaves running.
	suspensionTimeout = 15 * time.Second
	maxHeldVMsNamed   = 5
	// actorMoveTime is how long the autoscaler may take to restart the actors of a drained node, before they count as holding it.
	actorMoveTime = time.Minute
)

// heldVM is a VM that is to be terminated when its work ends, with no deadline.
type heldVM struct {
	id, group string
	holders   fleet.Holders
	// waited is by the head's clock.
	waited    time.Duration
	suspended bool
}

// mayNeverEnd reports whether the VM is held by something other than tasks, which end by themselves.
func (h heldVM) mayNeverEnd() bool {
	return h.holders.Has(fleet.HeldByActors, fleet.HeldByPlacementGroups, fleet.HeldByObjects, fleet.HeldByJobs, fleet.HeldByDrivers)
}

// heldVMs returns the VMs that wait with no deadline, the head first.
func (o observation) heldVMs(cluster fleet.ClusterSpec) (held []heldVM) {
	if !o.headRuns() {
		return nil
	}
	if since := o.ledger.SuspendedSince; len(o.report.HeadHeldBy) > 0 && !since.IsZero() && cluster.Suspension.Deadline(since).IsZero() {
		held = append(held, heldVM{o.head.ID, fleet.HeadGroup, o.report.HeadHeldBy, o.report.At.Sub(since), true})
	}
	for _, node := range o.nodes() {
		removal, departing := o.ledger.Removals[node.ID]
		waited := o.report.At.Sub(removal.At)
		if removal.RestartsActors && waited < actorMoveTime {
			continue
		}
		// A node that nothing holds is about to leave Ray, unless its autoscaler is of a version that names no holders.
		if departing && !removal.IfIdle && removal.Deadline.IsZero() && (len(node.HeldBy) > 0 || waited > longDrain) {
			held = append(held, heldVM{node.ID, node.Group, node.HeldBy, waited, removal.Suspended})
		}
	}
	return held
}

// describeHeld names the first few VMs, what holds each, and the remedy.
func describeHeld(held []heldVM) string {
	var parts []string
	for _, vm := range held[:min(len(held), maxHeldVMsNamed)] {
		parts = append(parts, fmt.Sprintf("%s (%s) is held by %s", vm.id, vm.group, cmp.Or(vm.holders.String(), "its work")))
	}
	if more := len(held) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("%d more VMs are held", more))
	}
	remedy := "End that work, or terminate the VM yourself"
	if slices.ContainsFunc(held, func(vm heldVM) bool { return vm.suspended }) {
		remedy = `End that work, or set suspend_options = { grace_period = "10m" } or { force = true }`
	}
	return strings.Join(parts, "; ") + ". With no deadline, a held VM keeps running and is billed. " + remedy
}

// addHeld warns of the VMs that wait with no deadline. After longDrain they are a problem.
func (s *Status) addHeld(held []heldVM) {
	var overdue, recent []heldVM
	for _, vm := range held {
		if vm.waited > longDrain {
			overdue = append(overdue, vm)
		} else {
			recent = append(recent, vm)
		}
		if vm.waited > longDrain || vm.mayNeverEnd() {
			s.HeldVMs = append(s.HeldVMs, vm.id)
		}
	}
	if len(overdue) > 0 {
		s.Problems = append(s.Problems, fmt.Sprintf("a drain has lasted over %.0f minutes: %s", longDrain.Minutes(), describeHeld(overdue)))
	}
	if len(recent) > 0 {
		s.Warnings = append(s.Warnings, describeHeld(recent))
	}
}

// CheckGroupSuspended waits briefly for the autoscaler to act on a suspended group. Its error says which VMs keep running with no deadline.
func (c Cluster) CheckGroupSuspended(ctx context.Context, spec fleet.GroupSpec) error {
	return c.checkSuspended(ctx, func(group string) bool { return group == spec.Name }, func(seen observation) bool {
		_, acknowledged := seen.reportOn(spec)
		return acknowledged || !slices.ContainsFunc(seen.nodes(), func(node fleet.NodeReport) bool { return node.Group == spec.Name })
	})
}

// CheckSuspended is CheckGroupSuspended for a suspended cluster, its head included.
func (c Cluster) CheckSuspended(ctx context.Context) error {
	return c.checkSuspended(ctx, func(string) bool { return true }, func(seen observation) bool {
		return !seen.ledger.SuspendedSince.IsZero() && seen.report.HeadJobsListed
	})
}

func (c Cluster) checkSuspended(ctx context.Context, covers func(group string) bool, actedOn func(observation) bool) error {
	cluster, _, err := c.Docs.Spec().Read(ctx)
	if err != nil {
		return err
	}
	var (
		seen observation
		held []heldVM
	)
	started, progress := time.Now(), c.startWait(ctx, "the autoscaler to act on the suspension")
	err = c.poll(ctx, func() (done bool, err error) {
		if seen, err = c.observe(ctx); err != nil {
			return false, err
		}
		progress("it has not yet reported what holds the VMs")
		held = slices.DeleteFunc(seen.heldVMs(cluster), func(vm heldVM) bool { return !covers(vm.group) })
		named := !slices.ContainsFunc(held, func(vm heldVM) bool { return vm.holders.Has(fleet.HeldByWork) })
		return !seen.headRuns() || seen.report.Stalled != "" || actedOn(seen) && named || time.Since(started) > suspensionTimeout, nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("the suspension is stored, but its effect could not be read: %w", err)
	case len(held) > 0:
		return errors.New(describeHeld(held))
	case !seen.headRuns() || actedOn(seen):
		return nil
	case seen.report.Stalled != "":
		return errors.New("the autoscaler is not scaling, and keeps every VM until this is fixed: " + seen.report.Stalled)
	default:
		return fmt.Errorf("the autoscaler has not confirmed the suspension in %s, and the VMs run until it acts; run rayfleet status to follow it", suspensionTimeout)
	}
}
