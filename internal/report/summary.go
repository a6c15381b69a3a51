// Package report sums a cluster's history, and draws it as one self-contained page.
package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Summary is what `report --json` prints. Its lists are never null.
type Summary struct {
	Cluster string    `json:"cluster"`
	At      time.Time `json:"at"`
	Total   Figures   `json:"total"`
	// Groups are sorted by spend, highest first.
	Groups []Group `json:"groups"`
	// Shares add up to the Total too.
	Shares       []Share        `json:"shares"`
	PendingHours float64        `json:"pending_hours"`
	PeakPending  int            `json:"peak_pending"`
	Periods      []fleet.Period `json:"periods"`
	Warnings     []string       `json:"warnings"`
	// Nodes are the workers that were ready at the autoscaler's last report.
	Nodes []Node `json:"nodes"`
}

// Node is a worker, and why consolidation does not remove it.
type Node struct {
	ID    string           `json:"id"`
	Group string           `json:"group"`
	Stays fleet.StayReason `json:"stays"`
}

// AddNodes takes the workers from the autoscaler's last report.
func (s *Summary) AddNodes(report fleet.Report) {
	for _, node := range report.Nodes {
		if node.Stays != "" {
			s.Nodes = append(s.Nodes, Node{ID: node.ID, Group: node.Group, Stays: node.Stays})
		}
	}
}

// Figures are the sums of a fleet.Tally. Their JSON includes zeros. They have no peak, because peaks cannot be added.
type Figures struct {
	NodeHours     float64 `json:"node_hours"`
	IdleHours     float64 `json:"idle_hours"`
	UnpricedHours float64 `json:"unpriced_hours"`
	Spend         float64 `json:"spend"`
	IdleSpend     float64 `json:"idle_spend"`
	// ReclaimableSpend is the part of Spend that consolidation would have saved.
	ReclaimableSpend float64 `json:"reclaimable_spend"`
}

// Group is one group's part of a Summary.
type Group struct {
	Name string `json:"name"`
	Figures
	PeakNodes int `json:"peak_nodes"`
}

func figuresOf(t fleet.Tally) Figures {
	return Figures{
		NodeHours: t.NodeHours, IdleHours: t.IdleHours, UnpricedHours: t.UnpricedHours,
		Spend: t.Spend, IdleSpend: t.IdleSpend, ReclaimableSpend: t.ReclaimableSpend,
	}
}

// Summarize sums the history since a time, which may be zero.
func Summarize(cluster string, history fleet.History, since, now time.Time) Summary {
	summary := Summary{Cluster: cluster, At: now.UTC().Truncate(time.Second), Groups: []Group{}, Periods: []fleet.Period{}, Warnings: []string{}, Nodes: []Node{}}
	groups := map[string]fleet.Tally{}
	for _, period := range history.Periods {
		if !period.End.After(since) || !period.End.After(period.Start) {
			continue
		}
		if period.Start.Before(since) {
			period = trimStart(since, period)
		}
		for name, tally := range period.Groups {
			groups[name] = groups[name].Plus(tally)
		}
		summary.Periods = append(summary.Periods, period)
		summary.PendingHours, summary.PeakPending = summary.PendingHours+period.PendingHours, max(summary.PeakPending, period.PeakPending)
	}
	for name, tally := range groups {
		summary.Groups = append(summary.Groups, Group{Name: name, Figures: figuresOf(tally), PeakNodes: tally.PeakNodes})
	}
	slices.SortFunc(summary.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Spend, a.Spend), cmp.Compare(b.NodeHours, a.NodeHours), cmp.Compare(a.Name, b.Name))
	})
	summary.Total = figuresOf(fleet.History{Periods: summary.Periods}.Total())
	summary.Shares = sharesOf(summary.Periods)
	return summary
}

// trimStart returns the part of a period after a time. It assumes that the period's load was constant.
func trimStart(start time.Time, period fleet.Period) fleet.Period {
	share := period.End.Sub(start).Hours() / period.End.Sub(period.Start).Hours()
	shares := fleet.Shares{}
	shares.AddAll(period.Shares, share)
	period.Shares = shares
	period.Start, period.PendingHours, period.Groups = start, period.PendingHours*share, fleet.Merge(period.Groups)
	for name, t := range period.Groups {
		period.Groups[name] = fleet.Tally{
			NodeHours: t.NodeHours * share, IdleHours: t.IdleHours * share, UnpricedHours: t.UnpricedHours * share,
			Spend: t.Spend * share, IdleSpend: t.IdleSpend * share, ReclaimableSpend: t.ReclaimableSpend * share, PeakNodes: t.PeakNodes,
		}
	}
	return period
}
