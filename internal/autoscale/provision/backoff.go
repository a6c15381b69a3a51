package provision

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	firstGroupBackoff = 2 * time.Second
	// An offering waits longer at first, so that the others get their turn even where each refusal takes half a minute.
	firstOfferingBackoff = time.Minute
	longestBackoff       = 5 * time.Minute
	// A failure is forgotten this long after its back-off ran out, which is longer than a failed boot takes.
	failureLife = time.Hour
)

// Backoffs delay launches after failures. The exported functions never change the Backoffs that they are given.
type Backoffs struct {
	// Groups are the failures that no other zone or market would cure, by group.
	Groups map[string]*fleet.Backoff
	// Offerings are the refusals for capacity or quota, by the keys of offeringKeys.
	// They also hold the instance types that have failed, by failedTypeKey.
	Offerings map[string]fleet.Backoff
	// Reclaimed is when a spot VM was last lost, by reclaimedKey.
	Reclaimed map[string]time.Time
}

func (b Backoffs) clone() Backoffs {
	b.Groups, b.Offerings = fleet.Merge(b.Groups), fleet.Merge(b.Offerings)
	return b
}

func expired(backoff fleet.Backoff, now time.Time) bool {
	return now.Sub(backoff.RetryAt) > failureLife
}

// LoadBackoffs returns the ledger's back-offs, without those that an edit or a worker's join has ended.
func LoadBackoffs(c *view.Cluster, offerings map[string]fleet.Backoff, newlyJoined []*view.Worker) Backoffs {
	b := Backoffs{Groups: map[string]*fleet.Backoff{}, Offerings: fleet.Merge(offerings)}
	for _, g := range c.Groups {
		last := g.Record.Backoff
		joinedSince := func(w *view.Worker) bool { return w.InRay() && !g.Outdated(w) && w.LaunchedAt.After(last.FailedAt) }
		switch {
		case g.Edited:
			// The edit may be the cure, so it is tried at once. An apply would otherwise fail on the old refusal of a quota that has been raised.
			for t, placement := range g.Offerings {
				market, _ := offeringKeys(t.Template, placement)
				delete(b.Offerings, market)
				delete(b.Offerings, failedTypeKey(g.Name, t.Template))
			}
		case last != nil && !expired(*last, c.Now) && !slices.ContainsFunc(g.Workers, joinedSince):
			b.Groups[g.Name] = last
		}
	}
	for _, w := range newlyJoined {
		if g := c.Group(w.Group); len(b.Offerings) > 0 && g != nil && !g.Outdated(w) {
			b.recordJoin(c.Now, g, w)
		}
	}
	return b
}

// AfterFailedBoot returns the back-offs after a worker has failed before it joined Ray.
func (b Backoffs) AfterFailedBoot(c *view.Cluster, w *view.Worker, cause string) (Backoffs, []fleet.Event) {
	// A failure under a node type that has since been edited says nothing about the new one.
	g := c.Group(w.Group)
	if g == nil || g.Outdated(w) {
		return b, nil
	}
	b, cause = b.clone(), w.ID+" failed: "+cause
	t := g.TypeByHash(w.LaunchHash)
	if !w.Stopped || w.StopReason.Kind == "" {
		b.recordFailedType(c, g.Name, t.Template, cause)
		return b, []fleet.Event{b.recordFailure(c, g.Name, w.LaunchedAt, fleet.Backoff{Cause: cause, VM: w.ID})}
	}
	// The cloud accepted the launch and then would not run the VM. That is a late refusal, and the VM's log has nothing to add.
	var events []fleet.Event
	for _, placement := range t.PlacementsOf(w) {
		launch := fleet.Launch{Group: g.Name, At: w.LaunchedAt, Order: fleet.Order{Template: t.Template, Placement: placement}}
		events = append(events, b.recordRefusal(c, launch, w.StopReason.Kind, fleet.Backoff{Cause: cause, AfterLaunch: true}))
	}
	return b, events
}

// WithoutExpired leaves out the offerings whose last failure was long ago.
func (b Backoffs) WithoutExpired(now time.Time) Backoffs {
	b.Offerings = fleet.Merge(b.Offerings)
	maps.DeleteFunc(b.Offerings, func(_ string, backoff fleet.Backoff) bool { return expired(backoff, now) })
	return b
}

// escalate returns the back-off for a failure that follows some rounds of others.
func escalate(now time.Time, failure fleet.Backoff, rounds int, first time.Duration) fleet.Backoff {
	return failure.Escalated(now, rounds, first, longestBackoff)
}

// recordFailure doubles the group's wait, unless the attempt began before the last failure and so belongs to the same round.
func (b *Backoffs) recordFailure(c *view.Cluster, group string, attemptedAt time.Time, failure fleet.Backoff) fleet.Event {
	switch last := b.Groups[group]; {
	case last == nil:
		failure = escalate(c.Now, failure, 0, firstGroupBackoff)
	case attemptedAt.After(last.FailedAt):
		failure = escalate(c.Now, failure, last.Rounds, firstGroupBackoff)
	default:
		// Only the latest failures' logs are kept, so the back-off names the last VM of its round.
		failure.Rounds, failure.FailedAt, failure.RetryAt = last.Rounds, last.FailedAt, last.RetryAt
	}
	if c.Group(group) != nil {
		b.Groups[group] = &failure
	}
	return fleet.Event{Kind: fleet.EventLaunchFailed, Group: group, Node: failure.VM, Reason: failure.Cause}
}

// recordRefusal backs off only what the refusal applies to, so that the demand goes to the next zone, market or group at once.
func (b *Backoffs) recordRefusal(c *view.Cluster, launch fleet.Launch, kind cloud.RefusalKind, failure fleet.Backoff) fleet.Event {
	failure.Permanent = kind.Permanent()
	market, key := offeringKeys(launch.Template, launch.Placement)
	switch kind {
	case cloud.NoCapacity:
	case cloud.OverQuota:
		key = market
	default:
		if failure.Permanent {
			b.recordFailedType(c, launch.Group, launch.Template, failure.Cause)
		}
		return b.recordFailure(c, launch.Group, launch.At, failure)
	}
	if last := b.Offerings[key]; !c.Now.Before(last.RetryAt) {
		b.Offerings[key] = escalate(c.Now, failure, last.Rounds, firstOfferingBackoff)
	}
	return fleet.Event{Kind: fleet.EventLaunchRefused, Group: launch.Group, Reason: key + ": " + failure.Cause}
}

// recordFailedType makes a group with several instance types try another, in case the failure is peculiar to this one.
func (b *Backoffs) recordFailedType(c *view.Cluster, group string, template fleet.Template, cause string) {
	key := failedTypeKey(group, template)
	if g, last := c.Group(group), b.Offerings[key]; g != nil && g.IsFlexible() && !c.Now.Before(last.RetryAt) {
		b.Offerings[key] = escalate(c.Now, fleet.Backoff{Cause: cause}, last.Rounds, firstOfferingBackoff)
	}
}

// recordSuccess forgets an offering's refusals once their back-off has run out and a whole launch has succeeded.
func (b *Backoffs) recordSuccess(now time.Time, launch fleet.Launch) {
	market, zone := offeringKeys(launch.Template, launch.Placement)
	maps.DeleteFunc(b.Offerings, func(key string, last fleet.Backoff) bool {
		return (key == market || key == zone) && !now.Before(last.RetryAt) && !last.AfterLaunch
	})
}

// recordJoin forgets an offering's late refusals once a later VM of that offering has joined Ray.
func (b *Backoffs) recordJoin(now time.Time, g *view.Group, w *view.Worker) {
	t := g.TypeByHash(w.LaunchHash)
	if key := failedTypeKey(g.Name, t.Template); w.LaunchedAt.After(b.Offerings[key].FailedAt) {
		delete(b.Offerings, key)
	}
	for _, placement := range t.PlacementsOf(w) {
		market, zone := offeringKeys(t.Template, placement)
		for _, key := range []string{market, zone} {
			if last := b.Offerings[key]; last.AfterLaunch && w.LaunchedAt.After(last.FailedAt) && !now.Before(last.RetryAt) {
				delete(b.Offerings, key)
			}
		}
	}
}

// Of returns the group's own last failure, or else the refusal that makes all of its offerings unavailable. It is nil if there is neither.
func (b Backoffs) Of(now time.Time, g *view.Group) *fleet.Backoff {
	own := b.Groups[g.Name]
	if own != nil && now.Before(own.RetryAt) {
		return own
	}
	// The last placement is the last resort, so its refusal is the one that the user can act on. The wait ends with the earliest retry.
	var last *fleet.Backoff
	for t, placement := range g.Offerings {
		refusal := b.unavailable(now, t, placement)
		if refusal == nil {
			return own
		}
		if last != nil && last.RetryAt.Before(refusal.RetryAt) {
			refusal.RetryAt = last.RetryAt
		}
		last = refusal
	}
	return cmp.Or(last, own)
}

func (b Backoffs) blocks(now time.Time, g *view.Group) bool {
	backoff := b.Of(now, g)
	return backoff != nil && now.Before(backoff.RetryAt)
}

// bootsKeepFailing reports whether the group's VMs have failed to join Ray more than once in a row.
func (b Backoffs) bootsKeepFailing(g *view.Group) bool {
	backoff := b.Groups[g.Name]
	return backoff != nil && backoff.VM != "" && backoff.Rounds > 1
}
