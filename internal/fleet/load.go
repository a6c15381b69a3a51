package fleet

// By default Ray reports no more than this of a node's pending demand, and of the cluster's pending placement groups.
// Nodes lift both limits, but a head that version 0.1.0 launched has them.
const (
	DefaultMaxShapes          = 100
	DefaultMaxPlacementGroups = 1000
)

// Load is what a cluster runs, uses and costs at one moment.
type Load struct {
	// Groups are those that have VMs, sorted by name. The head is the group HeadGroup.
	Groups []GroupLoad `json:"groups,omitempty"`
	// Pending counts the tasks, actors and bundles that wait for room, whether or not nodes are launching for them.
	Pending int `json:"pending,omitzero"`
	// AtDefaultLimit says that Ray reports so much demand that, under its default limits, there may be more.
	AtDefaultLimit bool `json:"at_default_limit,omitzero"`
	// Shares divide one hour at this load. Version 0.1.0 did not record them, so read them with HourlyShares.
	Shares Shares `json:"shares,omitempty"`
	// Attempts divide the shares of the jobs further.
	Attempts AttemptShares `json:"attempts,omitempty"`
}

// GroupLoad is one group's part of a Load.
type GroupLoad struct {
	Name string `json:"name"`
	Rate
	// Used and Total are the resources of the nodes that have joined.
	Used  Amounts `json:"used,omitempty"`
	Total Amounts `json:"total,omitempty"`
}

// Rate is a number of running VMs, and what they cost as far as their prices are known.
type Rate struct {
	Nodes int `json:"nodes"`
	// Idle counts the workers that have joined and have no work.
	Idle int `json:"idle"`
	// Unpriced counts the VMs that the costs leave out.
	Unpriced       int     `json:"unpriced"`
	HourlyCost     float64 `json:"hourly_cost"`
	IdleHourlyCost float64 `json:"idle_hourly_cost"`
	// ReclaimableHourlyCost is the part of HourlyCost that consolidation would save. It does not overlap with what idle_timeout will save.
	ReclaimableHourlyCost float64 `json:"reclaimable_hourly_cost,omitzero"`
}

// Plus returns the sum of two rates.
func (r Rate) Plus(other Rate) Rate {
	return Rate{
		Nodes: r.Nodes + other.Nodes, Idle: r.Idle + other.Idle, Unpriced: r.Unpriced + other.Unpriced,
		HourlyCost: r.HourlyCost + other.HourlyCost, IdleHourlyCost: r.IdleHourlyCost + other.IdleHourlyCost,
		ReclaimableHourlyCost: r.ReclaimableHourlyCost + other.ReclaimableHourlyCost,
	}
}

// Over returns the usage and cost of a number of hours at this rate.
func (r Rate) Over(hours float64) Tally {
	return Tally{
		NodeHours: float64(r.Nodes) * hours, IdleHours: float64(r.Idle) * hours, UnpricedHours: float64(r.Unpriced) * hours,
		Spend: r.HourlyCost * hours, IdleSpend: r.IdleHourlyCost * hours, ReclaimableSpend: r.ReclaimableHourlyCost * hours, PeakNodes: r.Nodes,
	}
}

// Tally is the usage and cost of VMs over some time. Spend is an estimate, and leaves out UnpricedHours.
type Tally struct {
	NodeHours     float64 `json:"node_hours"`
	IdleHours     float64 `json:"idle_hours,omitzero"`
	UnpricedHours float64 `json:"unpriced_hours,omitzero"`
	Spend         float64 `json:"spend,omitzero"`
	IdleSpend     float64 `json:"idle_spend,omitzero"`
	// ReclaimableSpend is the part of Spend that consolidation would have saved.
	ReclaimableSpend float64 `json:"reclaimable_spend,omitzero"`
	// PeakNodes is the most that one group had at once.
	PeakNodes int `json:"peak_nodes"`
}

// Plus returns the sum of two tallies.
func (t Tally) Plus(other Tally) Tally {
	return Tally{
		NodeHours: t.NodeHours + other.NodeHours, IdleHours: t.IdleHours + other.IdleHours, UnpricedHours: t.UnpricedHours + other.UnpricedHours,
		Spend: t.Spend + other.Spend, IdleSpend: t.IdleSpend + other.IdleSpend, ReclaimableSpend: t.ReclaimableSpend + other.ReclaimableSpend,
		PeakNodes: max(t.PeakNodes, other.PeakNodes),
	}
}
