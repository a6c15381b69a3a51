package disrupt

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	// A consolidation that fails delays the next one for the same actors by firstRetry, which doubles up to lastRetry.
	firstRetry = 10 * time.Minute
	lastRetry  = 24 * time.Hour
	// batchWindow is how long a stable worker waits for others of the same saving, so that its actors are restarted only once.
	batchWindow = 30 * time.Second
)

// ConsolidateInput is what consolidation depends on, beside the cluster and the pending disruptions.
type ConsolidateInput struct {
	Survey Survey
	Idle   IdleWorkers
	Last   *fleet.ConsolidationAttempt
	// Ended says that a consolidation has run to its end in this tick.
	Ended bool
}

// Consolidation is the result of Consolidate.
type Consolidation struct {
	Pending Pending
	Survey  Survey
	Last    *fleet.ConsolidationAttempt
}

// Consolidate finds what moving actors would save, whether or not any group allows it. It starts at most one disruption, among the groups that do.
func Consolidate(c *view.Cluster, p Pending, in ConsolidateInput) Consolidation {
	expiring := expiringWorkers(c, p)
	survey, candidates := in.Survey.observe(c, p, in.Idle, expiring)
	out := Consolidation{Pending: p, Survey: survey, Last: in.Last}
	if in.Ended && in.Last != nil && len(p.Pack.Launches.Open) == 0 && stayingCost(c, p) <= in.Last.HourlyCost+fleet.CostTolerance {
		out.Last = nil
	}
	if len(candidates) == 0 {
		out.Survey.verdicts = nil
		return out
	}
	if !c.Now.Before(survey.nextSearch()) {
		out = out.search(c, candidates, expiring)
		// The workers of a new disruption are no longer candidates.
		out.Survey, _ = out.Survey.observe(c, out.Pending, in.Idle, expiring)
	}
	out.Survey.WakeAt = fleet.Earliest(out.Survey.WakeAt, out.Survey.nextSearch())
	return out
}

func (out Consolidation) search(c *view.Cluster, candidates, expiring []*view.Worker) Consolidation {
	s := search{
		pricer: newPricer(c, out.Pending.Pack, expiring), turn: out.Survey.searches,
		trim: func(nodes []*view.Worker) []*view.Worker { return nodes }, accept: func(saving) bool { return true },
	}
	possible, _ := s.best(candidates)
	earlier := out.Survey
	out.Survey.searchedAt, out.Survey.searches, out.Survey.changed, out.Survey.turnsLeft = c.Now, earlier.searches+1, false, 0

	held := fleet.StaysForBudget
	stable := slices.DeleteFunc(slices.Clone(candidates), func(w *view.Worker) bool { return !out.Survey.nodes[w.ID].stable })
	switch {
	case len(stable) == 0 || len(out.Pending.Disruptions) > 0 || c.Specs.LacksRequests:
	case out.Survey.awaitsOthers(c, possible.nodes):
		out.Survey.changed, held = true, fleet.StaysUntilStable
	case out.Last != nil && c.Now.Before(out.Last.RetryAt) && out.Last.Actors == actorsID(c):
		held = fleet.StaysForRetry
	default:
		s.trim = func(nodes []*view.Worker) []*view.Worker { return withinBudget(c, out.Pending.Pack.Removals, nodes) }
		s.accept = func(found saving) bool {
			risk := riskOf(needsOf(c, found.nodes), found.Rooms, expiring)
			if risk != "" {
				held = risk
			}
			return risk == ""
		}
		chosen, turns := s.best(slices.DeleteFunc(stable, func(w *view.Worker) bool { return len(s.trim([]*view.Worker{w})) == 0 }))
		if !earlier.changed && earlier.turnsLeft > 0 {
			turns = earlier.turnsLeft
		}
		if out.Survey.turnsLeft = turns - 1; chosen.worth() > 0 {
			if len(chosen.ScaleUps) > 0 {
				chosen = s.withoutNeedless(chosen)
			}
			out.Last, held = nextAttempt(c, out.Last, stayingCost(c, out.Pending)-chosen.hourly()), fleet.StaysForBudget
			out.Pending = out.Pending.start(c, chosen.nodes, reason{kind: Consolidated, saving: chosen.hourly()}, chosen.ScaleUps)
		}
	}
	out.Survey.verdicts = out.verdicts(c, candidates, possible, held)
	return out
}

// verdicts explains the candidates. Held is why a stable worker of the possible saving has not been chosen.
func (out Consolidation) verdicts(c *view.Cluster, candidates []*view.Worker, possible saving, held fleet.StayReason) map[string]verdict {
	verdicts, surplus := make(map[string]verdict, len(candidates)), surplusByGroup(c, out.Pending.Pack.Removals, out.Pending.Disruptions)
	for _, w := range candidates {
		if verdicts[w.ID] = (verdict{reason: fleet.StaysForNoSaving}); surplus[w.Group] <= 0 {
			verdicts[w.ID] = verdict{reason: fleet.StaysForMinimum}
		}
	}
	for _, w := range possible.nodes {
		v := verdict{reason: held, reclaimable: possible.hourly() * *c.Costs.Price(w) / possible.price}
		if c.Group(w.Group).Consolidation == nil {
			v.reason = fleet.StaysNotEnabled
		} else if !out.Survey.nodes[w.ID].stable {
			v.reason = fleet.StaysUntilStable
		}
		verdicts[w.ID] = v
	}
	return verdicts
}

// awaitsOthers reports whether some of the workers have only just become stable, and others are about to.
func (s Survey) awaitsOthers(c *view.Cluster, workers []*view.Worker) bool {
	var first time.Time
	soon := false
	for _, w := range workers {
		if consolidation := c.Group(w.Group).Consolidation; consolidation != nil {
			stableAt := s.nodes[w.ID].since.Add(consolidation.After.Length())
			first, soon = fleet.Earliest(first, stableAt), soon || stableAt.After(c.Now) && stableAt.Sub(c.Now) < batchWindow
		}
	}
	return soon && !first.After(c.Now) && c.Now.Sub(first) < batchWindow
}

// withinBudget keeps the first workers that each group's max_nodes has room for. Workers that are draining for any reason take up room.
func withinBudget(c *view.Cluster, removals view.Removals, workers []*view.Worker) (kept []*view.Worker) {
	taken := map[string]int{}
	for id := range removals {
		if w := c.Worker(id); w != nil && w.InRay() {
			taken[w.Group]++
		}
	}
	for _, w := range workers {
		if taken[w.Group]++; taken[w.Group] <= c.Group(w.Group).Consolidation.MaxNodes {
			kept = append(kept, w)
		}
	}
	return kept
}

// riskOf says why Ray might not place the actors as the plan needs, or is empty.
func riskOf(needs []scheduling.Demand, rooms []provision.Room, expiring []*view.Worker) fleet.StayReason {
	attracts := func(w *view.Worker) bool {
		return slices.ContainsFunc(needs, provision.Room{Free: w.Node.Available, Labels: w.Node.Labels}.Fits)
	}
	switch {
	case slices.ContainsFunc(expiring, attracts):
		return fleet.StaysForIdleNode
	case !fitsAnyWay(needs, rooms):
		return fleet.StaysForRisk
	default:
		return ""
	}
}

// checkConsolidation is the last look before the drain, which cannot be undone. The actors must fit on the nodes that run now.
func checkConsolidation(c *view.Cluster, p Pending, d fleet.Disruption, nodes []*view.Worker) step {
	waitOrCancel := func(why string) step {
		if c.Now.Sub(d.Since) < checkTimeout {
			return step{}
		}
		return step{cancel: why}
	}
	if !hasFreshWork(c, d) || c.Specs.LacksRequests {
		return waitOrCancel("its work or a capacity request could not be read")
	}
	for _, w := range nodes {
		switch blocker := blockerOf(c, w); blocker {
		case "":
		case fleet.StaysForTasks, fleet.StaysForObjects, fleet.StaysForServeChange, fleet.StaysForUnknownWork:
			return waitOrCancel(w.ID + " can no longer be consolidated: " + blocker.Explain())
		default:
			return step{cancel: w.ID + " can no longer be consolidated: " + blocker.Explain()}
		}
	}
	expiring := expiringWorkers(c, p)
	now := newPricer(c, p.Pack, expiring).price(nodes...)
	if !now.fits || len(now.ScaleUps) > 0 {
		return step{cancel: "its actors no longer fit on the other nodes"}
	}
	if risk := riskOf(needsOf(c, nodes), now.Rooms, expiring); risk != "" {
		return waitOrCancel(risk.Explain())
	}
	return step{next: fleet.PhaseDraining}
}

func stayingCost(c *view.Cluster, p Pending) float64 {
	return c.Usage(p.Pack.Removals.Staying(c.Workers)).HourlyCost
}

func nextAttempt(c *view.Cluster, last *fleet.ConsolidationAttempt, hourlyCost float64) *fleet.ConsolidationAttempt {
	attempt := fleet.ConsolidationAttempt{Actors: actorsID(c), HourlyCost: hourlyCost, Rounds: 1}
	if last != nil && last.Actors == attempt.Actors {
		attempt.Rounds += last.Rounds
	}
	attempt.RetryAt = c.Now.Add(min(firstRetry<<min(attempt.Rounds-1, 10), lastRetry))
	return &attempt
}

// actorsID identifies the actors that may restart, wherever they run. Others, such as each job's supervisor, come and go too often to count.
func actorsID(c *view.Cluster) string {
	var ids []string
	for _, work := range c.Work.Nodes {
		for _, actor := range work.Actors {
			if actor.Move == raystate.MoveByRestart {
				ids = append(ids, actor.ID)
			}
		}
	}
	slices.Sort(ids)
	return fleet.DeriveID(ids...)
}
