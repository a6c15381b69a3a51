package provision

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Launches are those in the ledger from which a VM may yet appear.
type Launches struct {
	Open []fleet.Launch
	// Unlisted VMs count as capacity.
	Unlisted view.Unlisted
	// abandoned counts, by group, the VMs that may yet come of launches that are no longer repeated. They count only against the limits.
	abandoned map[string]int
}

// Unanswered returns the launches that must be requested from the cloud, for the first time or again.
func (l Launches) Unanswered() []fleet.Launch {
	return slices.DeleteFunc(slices.Clone(l.Open), func(launch fleet.Launch) bool { return !awaitsAnswer(launch) })
}

func awaitsAnswer(launch fleet.Launch) bool { return launch.AnsweredAt.IsZero() && !launch.Abandoned }

// LaunchAnswer is a launch whose outcome is certain.
type LaunchAnswer struct {
	Token string
	VMs   []string
	// Refusal, if any, is why there are fewer VMs than were asked for.
	Refusal *cloud.Refusal
}

// SettleInput is what is known of the launches of earlier ticks.
type SettleInput struct {
	Launches []fleet.Launch
	Answers  []LaunchAnswer
	Backoffs Backoffs
	// ListedAt is when the listing of the VMs began, and ListingDelay how long the cloud may take to list a new VM.
	ListedAt     time.Time
	ListingDelay time.Duration
}

// Settled is the result of SettleLaunches.
type Settled struct {
	Launches Launches
	Backoffs Backoffs
	Events   []fleet.Event
}

// SettleLaunches records the cloud's answers, and drops each launch once no more VMs can come of it.
func SettleLaunches(c *view.Cluster, in SettleInput) Settled {
	out := Settled{Launches: Launches{Unlisted: view.Unlisted{}, abandoned: map[string]int{}}, Backoffs: in.Backoffs}
	if len(in.Launches) == 0 {
		return out
	}
	out.Backoffs = in.Backoffs.clone()
	listed := make(map[string]bool, len(c.Workers))
	for _, w := range c.Workers {
		listed[w.ID] = true
	}
	for _, launch := range in.Launches {
		answer := slices.IndexFunc(in.Answers, func(answer LaunchAnswer) bool { return answer.Token == launch.Token })
		if answer >= 0 && launch.AnsweredAt.IsZero() {
			out.Events = append(out.Events, out.Backoffs.recordAnswer(c, launch, in.Answers[answer])...)
			launch = answered(c, launch, in.Answers[answer])
		}
		launch.Unlisted = slices.DeleteFunc(slices.Clone(launch.Unlisted), func(id string) bool { return listed[id] })
		unlisted := countUnlisted(c, launch)
		mayStillBeListed := unlisted > 0 && in.ListedAt.Sub(cmp.Or(launch.AnsweredAt, launch.InFlightUntil)) <= in.ListingDelay
		switch {
		case mayStillBeListed && launch.Abandoned:
			out.Launches.Open = append(out.Launches.Open, launch)
			out.Launches.abandoned[launch.Group] += unlisted
		case mayStillBeListed || awaitsAnswer(launch):
			out.Launches.Open = append(out.Launches.Open, launch)
			out.Launches.Unlisted[launch.Group] += unlisted
		case unlisted > 0 && !launch.Abandoned:
			failure := fleet.Backoff{Cause: "the cloud said that it launched " + launch.Unlisted[0] + ", but never listed that VM"}
			out.Events = append(out.Events, out.Backoffs.recordFailure(c, launch.Group, launch.At, failure))
		}
	}
	return out
}

func (b *Backoffs) recordAnswer(c *view.Cluster, launch fleet.Launch, answer LaunchAnswer) []fleet.Event {
	switch {
	case answer.Refusal != nil:
		return []fleet.Event{b.recordRefusal(c, launch, answer.Refusal.Kind, fleet.Backoff{Cause: answer.Refusal.Error()})}
	case len(answer.VMs) == 0:
		return []fleet.Event{b.recordFailure(c, launch.Group, launch.At, fleet.Backoff{Cause: "the cloud launched no VM and gave no reason"})}
	case len(answer.VMs) == launch.Count:
		b.recordSuccess(c.Now, launch)
	default:
		// The missing VMs are requested again at once, and the cloud will then say what it lacks.
	}
	return nil
}

// answered returns the launch with its answer. If a quota has refused all of it, that is a new launch of half as many VMs.
func answered(c *view.Cluster, launch fleet.Launch, answer LaunchAnswer) fleet.Launch {
	// A cloud may forget a token that it has refused, and then grant the same launch to an earlier autoscaler.
	if launch.Abandoned = len(answer.VMs) == 0 && !launch.InFlightUntil.IsZero(); launch.Abandoned {
		return launch
	}
	g := c.Group(launch.Group)
	stillWanted := g != nil && !launch.At.Before(g.Record.ConfiguredAt) && c.CleanUp == nil
	if answer.Refusal != nil && answer.Refusal.Kind == cloud.OverQuota && len(answer.VMs) == 0 && launch.Count > 1 && stillWanted {
		return fleet.Launch{Token: fleet.DeriveID(launch.Token), Group: launch.Group, Count: (launch.Count + 1) / 2, Order: launch.Order, At: launch.At}
	}
	launch.AnsweredAt, launch.Unlisted = c.Now, answer.VMs
	return launch
}

// countUnlisted counts the VMs that a launch has made, or may yet make, and that are not listed.
func countUnlisted(c *view.Cluster, launch fleet.Launch) int {
	if !launch.AnsweredAt.IsZero() {
		return len(launch.Unlisted)
	}
	count := launch.Count
	for _, w := range c.Workers {
		if w.LaunchToken == launch.Token {
			count--
		}
	}
	return max(count, 0)
}

// AddLaunches adds a plan's scale-ups, in batches that the cloud accepts. The lease's holder and the ledger's revision make their tokens unique.
func AddLaunches(c *view.Cluster, launches Launches, scaleUps []ScaleUp, holder string, revision int64) (Launches, []fleet.Event) {
	launches.Open, launches.Unlisted = slices.Clone(launches.Open), fleet.Merge(launches.Unlisted)
	var events []fleet.Event
	for _, up := range scaleUps {
		g := up.Group
		for made := 0; made < up.Count; made += cloud.MaxBatch {
			launches.Open = append(launches.Open, fleet.Launch{
				Token: fleet.DeriveID(holder, strconv.FormatInt(revision, 10), g.Name, strconv.Itoa(len(launches.Open))),
				Group: g.Name, Count: min(up.Count-made, cloud.MaxBatch), At: c.Now,
				Order: c.Spec.Order(up.Type.Template, up.Placement, up.Type.Agent),
			})
		}
		launches.Unlisted[g.Name] += up.Count
		events = append(events, fleet.Event{Kind: fleet.EventLaunching, Count: up.Count, Group: g.Name, Reason: up.describe()})
	}
	return launches, events
}

// describe returns the reason, and also the offering if the group had a choice of instance types.
func (up ScaleUp) describe() string {
	if !up.Group.IsFlexible() {
		return up.Reason
	}
	_, offering := offeringKeys(up.Type.Template, up.Placement)
	return up.Reason + " (" + offering + ")"
}
