package fleet

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// A history has at most maxPeriods, and fewer if it would otherwise pass maxTallies or maxShares.
	maxPeriods = 240
	maxTallies = 5000
	maxShares  = 5000
	// maxGroups bounds one period, which may have seen any number of groups created and deleted.
	maxGroups = 250
	// OtherGroups stands for the groups that a period had no room for. It is no valid name.
	OtherGroups = "(others)"
)

// History is a cluster's load over its life. Old periods are joined as it grows, which changes no total.
type History struct {
	ClusterID string `json:"cluster_id"`
	// Epoch is that of the head, and Last the load, at the end of the last period.
	Epoch int  `json:"epoch"`
	Last  Load `json:"last"`
	// Periods are in order. A gap between two is a time without a head.
	Periods []Period `json:"periods"`
	// Attempts are those of the runs that the jobs keep, each over its whole life.
	Attempts AttemptShares `json:"attempts,omitempty"`
}

// Period is the load summed over a stretch of time.
type Period struct {
	Start  time.Time        `json:"start"`
	End    time.Time        `json:"end"`
	Groups map[string]Tally `json:"groups,omitempty"`
	// Shares add up to the same as Groups. Version 0.1.0 did not record them, so read them with AllShares.
	Shares Shares `json:"shares,omitempty"`
	// PendingHours is the time that all pending work has waited, added up.
	PendingHours float64 `json:"pending_hours,omitzero"`
	PeakPending  int     `json:"peak_pending,omitzero"`
}

// Check refuses periods that are out of order.
func (h History) Check() error {
	var last time.Time
	for _, period := range h.Periods {
		if period.Start.IsZero() || period.Start.Before(last) || period.End.Before(period.Start) {
			return errors.New("its periods are out of order")
		}
		last = period.End
	}
	return nil
}

// Total sums every group over all of the history.
func (h History) Total() Tally {
	var total Tally
	for _, period := range h.Periods {
		total = total.Plus(period.Total())
	}
	return total
}

// Total sums the period's groups.
func (p Period) Total() Tally {
	var total Tally
	for _, name := range slices.Sorted(maps.Keys(p.Groups)) {
		total = total.Plus(p.Groups[name])
	}
	return total
}

// Extend moves the end of the last period, over a time in which a load held. It returns what that added.
func (h *History) Extend(end time.Time, load Load) Tally {
	last := &h.Periods[len(h.Periods)-1]
	if h.Attempts == nil {
		h.Attempts = AttemptShares{}
	}
	h.Attempts.add(load.Attempts, end.Sub(last.End).Hours())
	return last.extend(end, load)
}

func (p *Period) extend(end time.Time, load Load) (added Tally) {
	hours := end.Sub(p.End).Hours()
	p.addShares(load.HourlyShares(), hours)
	for _, group := range load.Groups {
		tally := group.Over(hours)
		p.add(group.Name, tally)
		added = added.Plus(tally)
	}
	p.End, p.PendingHours, p.PeakPending = end, p.PendingHours+float64(load.Pending)*hours, max(p.PeakPending, load.Pending)
	return added
}

// addShares must come before the groups' tallies of the same time are added, because a period without shares derives them from its tallies.
func (p *Period) addShares(shares Shares, factor float64) {
	p.Shares = p.AllShares()
	p.Shares.AddAll(shares, factor)
	p.Shares.Limit()
}

func (p *Period) add(group string, tally Tally) {
	if _, known := p.Groups[group]; !known && len(p.Groups) >= maxGroups && group != HeadGroup {
		group = OtherGroups
	}
	if p.Groups == nil {
		p.Groups = map[string]Tally{}
	}
	p.Groups[group] = p.Groups[group].Plus(tally)
}

// Begin starts a new period, and makes room for it.
func (h *History) Begin(at time.Time) {
	for len(h.Periods) >= maxPeriods || (h.tallies() > maxTallies || h.shareCount() > maxShares) && len(h.Periods) > 1 {
		h.joinTwo(at)
	}
	h.Periods = append(h.Periods, Period{Start: at, End: at})
}

func (h *History) tallies() (count int) {
	for _, period := range h.Periods {
		count += len(period.Groups)
	}
	return count
}

func (h *History) shareCount() (count int) {
	for _, period := range h.Periods {
		count += len(period.Shares)
	}
	return count
}

// joinTwo joins the neighbours that are shortest for their age.
// It uses the square root of the age, so that a chart of the whole history still shows detail in the oldest part.
func (h *History) joinTwo(now time.Time) {
	best, least := 0, math.Inf(1)
	for i := range len(h.Periods) - 1 {
		start, end := h.Periods[i].Start, h.Periods[i+1].End
		if score := end.Sub(start).Hours() / math.Sqrt(1+now.Sub(end).Hours()); score < least {
			best, least = i, score
		}
	}
	kept, next := &h.Periods[best], h.Periods[best+1]
	kept.addShares(next.AllShares(), 1)
	for _, name := range slices.Sorted(maps.Keys(next.Groups)) {
		kept.add(name, next.Groups[name])
	}
	kept.End, kept.PendingHours, kept.PeakPending = next.End, kept.PendingHours+next.PendingHours, max(kept.PeakPending, next.PeakPending)
	h.Periods = slices.Delete(h.Periods, best+1, best+2)
}
