package autoscale

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// settleLaunches records the cloud's answers, and drops each launch once nothing more can come of it.
func (d *decider) settleLaunches() {
	if len(d.out.Ledger.Launches) == 0 {
		return
	}
	listed := make(map[string]bool, len(d.workers))
	for _, w := range d.workers {
		listed[w.ID] = true
	}
	var open []fleet.Launch
	for _, launch := range d.out.Ledger.Launches {
		if launch.AnsweredAt.IsZero() {
			launch = d.answered(launch)
		}
		launch.Unlisted = slices.DeleteFunc(slices.Clone(launch.Unlisted), func(id string) bool { return listed[id] })
		awaitedSince := cmp.Or(launch.AnsweredAt, launch.DoubtUntil)
		switch g, unlisted := d.groups[launch.Group], d.unlistedOf(launch); {
		case repeats(launch) || unlisted > 0 && d.Listing.At.Sub(awaitedSince) <= d.ListingDelay:
			if open = append(open, launch); g != nil && launch.Abandoned {
				g.abandoned += unlisted
			} else if g != nil {
				g.unlisted += unlisted
			}
		case unlisted > 0 && !launch.Abandoned:
			d.backOff(launch.Group, launch.At, fleet.Backoff{Cause: "the cloud accepted " + launch.Unlisted[0] + " but never listed it"})
		}
	}
	d.out.Ledger.Launches = open
}

// repeats reports whether a launch is made again and again, until the cloud answers.
func repeats(launch fleet.Launch) bool { return launch.AnsweredAt.IsZero() && !launch.Abandoned }

func (d *decider) answered(launch fleet.Launch) fleet.Launch {
	for _, answer := range d.Answers.Launches {
		if answer.Token != launch.Token {
			continue
		}
		// A cloud may forget a token that it has refused, and grant it to an earlier autoscaler.
		if launch.Abandoned = len(answer.VMs) == 0 && !launch.DoubtUntil.IsZero(); !launch.Abandoned {
			launch.AnsweredAt, launch.Unlisted = d.Now, answer.VMs
		}
		switch {
		case answer.Refusal != nil:
			d.refused(launch, answer.Refusal.Kind, fleet.Backoff{Cause: answer.Refusal.Error()})
			if answer.Refusal.Kind == cloud.OverQuota && len(answer.VMs) == 0 && d.mayHalve(launch) {
				return fleet.Launch{Token: fleet.DeriveID(launch.Token), Group: launch.Group, Count: (launch.Count + 1) / 2, Order: launch.Order, At: launch.At}
			}
		case len(answer.VMs) == 0:
			d.backOff(launch.Group, launch.At, fleet.Backoff{Cause: "the cloud made no VM, and gave no reason"})
		case len(answer.VMs) == launch.Count:
			d.granted(launch)
		default:
			// The rest is asked for again at once, and the cloud will then say what it lacks.
		}
		break
	}
	return launch
}

// mayHalve reports whether a launch that a quota has refused whole is still wanted, and so is worth asking for in part.
func (d *decider) mayHalve(launch fleet.Launch) bool {
	g := d.groups[launch.Group]
	return g != nil && launch.Count > 1 && !launch.Abandoned && !launch.At.Before(g.memory.ConfiguredAt) && d.out.Ledger.Hold == nil
}

// unlistedOf counts the VMs that a launch has made, or may yet make, and that are not listed.
func (d *decider) unlistedOf(launch fleet.Launch) int {
	if !launch.AnsweredAt.IsZero() {
		return len(launch.Unlisted)
	}
	count := launch.Count
	for _, w := range d.workers {
		if w.LaunchToken == launch.Token {
			count--
		}
	}
	return max(count, 0)
}

func (d *decider) unansweredLaunches() []fleet.Launch {
	return slices.DeleteFunc(slices.Clone(d.out.Ledger.Launches), func(launch fleet.Launch) bool { return !repeats(launch) })
}

// launch turns the plan's launches into intents.
func (d *decider) launch(p packing) {
	for _, offered := range p.problem.Groups {
		g, count := d.groups[offered.Name], p.plan.Launch[offered.Name]
		if count > 0 {
			d.note(fleet.Event{What: "launching " + strconv.Itoa(count), Group: g.Name, Reason: launchReason(p, g, offered)})
		}
		for made := 0; made < count; made += cloud.MaxBatch {
			d.out.Ledger.Launches = append(d.out.Ledger.Launches, fleet.Launch{
				Token: fleet.DeriveID(d.Ledger.Lease.Holder, strconv.FormatInt(d.Ledger.Revision, 10), g.Name, strconv.Itoa(made)),
				Group: g.Name, Count: min(count-made, cloud.MaxBatch), At: d.Now,
				Order: d.cluster.Order(g.template, g.next, g.nodeType.Agent),
			})
		}
		g.unlisted += count
	}
}

func launchReason(p packing, g *group, offered binpack.Group) string {
	switch {
	case offered.Staying < offered.Min && offered.Min > g.Minimum():
		return fmt.Sprintf("the group is to reach %d, its starting size or its size before a node was taken out", offered.Min)
	case offered.Staying < offered.Min:
		return fmt.Sprintf("the group has %d of at least %d", offered.Staying, offered.Min)
	}
	for _, placement := range p.plan.Placements {
		switch {
		case placement.Node != binpack.NewNodes || placement.Group != g.Name:
		case len(placement.Demands) > 0:
			return "pending: " + p.describe(binpack.KindDemand, placement.Demands[0].Demand)
		case len(placement.Bundles) > 0:
			return "pending: " + p.describe(binpack.KindPlacementGroup, placement.Bundles[0].PlacementGroup)
		}
	}
	return "capacity was requested"
}
