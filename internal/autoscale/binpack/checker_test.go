package binpack_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// The checker shares no code with the packer. It works on maps and single tasks, which is slow but easy to verify.

// unit is one task, or one bundle with its placement group.
type unit struct {
	scheduling.Demand
	placementGroup *scheduling.PlacementGroup
}

// machine is a node with the units that are placed on it.
type machine struct {
	free            scheduling.Resources
	labels          scheduling.Labels
	placementGroups []string
	units           []unit
	// launched is the offering of a new machine.
	launched binpack.OfferingID
}

// offeringCounts counts new nodes by offering.
type offeringCounts = map[binpack.OfferingID]int

func newMachine(p binpack.Problem, id binpack.OfferingID) machine {
	m := runningMachine(p.NewNode(id))
	m.launched = id
	return m
}

// availableOfferings lists what the groups can launch if the limits allow.
func availableOfferings(groups ...binpack.Group) (ids []binpack.OfferingID) {
	for _, g := range groups {
		for _, t := range g.Types() {
			for _, o := range t.Offerings {
				if !o.Unavailable && g.Blocked == "" {
					ids = append(ids, binpack.OfferingID{Group: g.Name, InstanceType: t.Name, Zone: o.Zone, Market: o.Market})
				}
			}
		}
	}
	return ids
}

func runningMachine(n binpack.Node) machine {
	return machine{free: n.Available, labels: withOwnLabels(n.Labels), placementGroups: n.PlacementGroups}
}

func withOwnLabels(labels scheduling.Labels) scheduling.Labels {
	all := scheduling.Labels{scheduling.LabelNodeID: "own", scheduling.LabelHostname: "own", scheduling.LabelIP: "own"}
	maps.Copy(all, labels)
	return all
}

func (m machine) with(u unit) machine {
	m.units = append(slices.Clip(m.units), u)
	return m
}

// firstMatch returns the index of the first selector that the machine satisfies, or -1.
func (m machine) firstMatch(d scheduling.Demand) int {
	if len(d.Selectors) == 0 {
		return 0
	}
	return slices.IndexFunc(d.Selectors, func(s scheduling.Selector) bool { return s.Matches(m.labels) })
}

func (m machine) validate() error {
	used, spread := scheduling.Resources{}, map[*scheduling.PlacementGroup]bool{}
	var gpus []scheduling.Quantity
	for _, u := range m.units {
		if m.firstMatch(u.Demand) < 0 {
			return errors.New("a selector is broken")
		}
		for name, amount := range u.Resources {
			used[name] += amount
		}
		for left := u.Resources[scheduling.GPU]; left > 0; left -= scheduling.One {
			gpus = append(gpus, min(left, scheduling.One))
		}
		if u.placementGroup != nil && u.placementGroup.Strategy == scheduling.StrictSpread {
			if spread[u.placementGroup] || slices.Contains(m.placementGroups, u.placementGroup.ID) {
				return errors.New("bundles of a STRICT_SPREAD group share a node")
			}
			spread[u.placementGroup] = true
		}
	}
	if !m.free.Covers(used) {
		return errors.New("a node is overfull")
	}
	var devices []scheduling.Quantity
	for left := m.free[scheduling.GPU]; left > 0; left -= scheduling.One {
		devices = append(devices, min(left, scheduling.One))
	}
	slices.Sort(gpus)
	if !fitDevices(gpus, devices) {
		return errors.New("a fractional GPU spans two devices")
	}
	return nil
}

func fitDevices(fractions, devices []scheduling.Quantity) bool {
	if len(fractions) == 0 {
		return true
	}
	fraction := fractions[len(fractions)-1]
	for i, free := range devices {
		if free < fraction || slices.Index(devices, free) < i {
			continue
		}
		devices[i] -= fraction
		fits := fitDevices(fractions[:len(fractions)-1], devices)
		devices[i] += fraction
		if fits {
			return true
		}
	}
	return false
}

func groupNamed(p binpack.Problem, name string) *binpack.Group {
	return &p.Groups[slices.IndexFunc(p.Groups, func(g binpack.Group) bool { return g.Name == name })]
}

// machineOf returns one of a placement's machines.
func machineOf(p binpack.Problem, placement binpack.Placement) machine {
	var m machine
	if placement.Node == binpack.NewNodes {
		m = newMachine(p, placement.Offering)
	} else {
		m = runningMachine(p.Nodes[placement.Node])
	}
	for _, share := range placement.Demands {
		m.units = append(m.units, slices.Repeat([]unit{{Demand: p.Demands[share.Demand]}}, share.Count)...)
	}
	for _, share := range placement.Bundles {
		pg := &p.PlacementGroups[share.PlacementGroup]
		m.units = append(m.units, slices.Repeat([]unit{{pg.Bundles[share.Bundle], pg}}, share.Count)...)
	}
	return m
}

// withinLimits reports whether the launches stay within every limit that they count against.
func withinLimits(p binpack.Problem, launch offeringCounts) bool {
	var added binpack.Usage
	byGroup := map[string]int{}
	for id, count := range launch {
		g, node := groupNamed(p, id.Group), p.NewNode(id)
		if byGroup[g.Name] += count; !slices.Contains(availableOfferings(*g), id) || g.Staying+g.Departing+byGroup[g.Name] > g.Max {
			return false
		}
		added.Add(count, node.Total, node.HourlyPrice)
	}
	for name, most := range p.Limits.MaxResources {
		if added.Resources[name] > 0 && p.InUse.Resources[name]+added.Resources[name] > most.Float() {
			return false
		}
	}
	workers, cost := p.Limits.MaxWorkers, p.Limits.MaxHourlyCost
	return (workers == nil || added.Workers == 0 || p.InUse.Workers+added.Workers <= *workers) &&
		(cost == nil || added.HourlyCost == 0 || p.InUse.HourlyCost+added.HourlyCost <= *cost+1e-9)
}

func oneMore(launch offeringCounts, id binpack.OfferingID) offeringCounts {
	more := offeringCounts{}
	maps.Copy(more, launch)
	more[id]++
	return more
}

func unmetOf(plan binpack.Plan, kind binpack.Kind, index int) (count int) {
	for _, u := range plan.Unmet {
		if u.Kind == kind && u.Index == index {
			count += u.Count
		}
	}
	return count
}

// checkPlan returns what is wrong with a plan, whatever its cost.
func checkPlan(p binpack.Problem, plan binpack.Plan) error {
	errs := []error{checkMachines(p, plan), checkCounts(p, plan)}
	if !withinLimits(p, plan.Offerings) {
		errs = append(errs, errors.New("a limit is broken"))
	}
	for i, g := range p.Groups {
		missing := max(0, g.Min-g.Staying-plan.Launch[g.Name])
		allowed := func(id binpack.OfferingID) bool { return withinLimits(p, oneMore(plan.Offerings, id)) }
		if missing != unmetOf(plan, binpack.KindMinimum, i) || missing > 0 && slices.ContainsFunc(availableOfferings(g), allowed) {
			errs = append(errs, fmt.Errorf("group %s is below its minimum for no reason", g.Name))
		}
	}
	for _, u := range plan.Unmet {
		if u.Count <= 0 || u.Reason == "" || u.Detail == "" {
			errs = append(errs, fmt.Errorf("%+v is not explained", u))
		}
	}
	return errors.Join(errs...)
}

func checkMachines(p binpack.Problem, plan binpack.Plan) error {
	running, launched := make([]int, len(p.Nodes)), map[string]int{}
	empty, byGroup := maps.Clone(plan.Offerings), map[string]int{}
	for id, count := range plan.Offerings {
		byGroup[id.Group] += count
	}
	if !maps.Equal(byGroup, plan.Launch) {
		return errors.New("the launches by group and by offering differ")
	}
	for _, placement := range plan.Placements {
		if err := machineOf(p, placement).validate(); err != nil {
			return fmt.Errorf("%w: %+v", err, placement)
		}
		if placement.Node == binpack.NewNodes {
			launched[placement.Group] += placement.Count
			if empty[placement.Offering] -= placement.Count; empty[placement.Offering] < 0 {
				return fmt.Errorf("%+v is used more often than it is launched", placement.Offering)
			}
		} else {
			running[placement.Node] += placement.Count
		}
	}
	for i, n := range p.Nodes {
		if running[i] > plan.Needed[i] || plan.Needed[i] > n.Count || len(p.CapacityConstraints) == 0 && running[i] != plan.Needed[i] {
			return fmt.Errorf("nodes[%d] has %d machines, %d in use and %d needed", i, n.Count, running[i], plan.Needed[i])
		}
	}
	for _, g := range p.Groups {
		used, count := launched[g.Name], plan.Launch[g.Name]
		if used > count || len(p.CapacityConstraints) == 0 && count > max(used, g.Min-g.Staying) {
			return fmt.Errorf("group %s launches %d and uses %d", g.Name, count, used)
		}
	}
	return nil
}

// checkCounts checks that every unit is either placed or unmet, and that no placement group is placed in part.
func checkCounts(p binpack.Problem, plan binpack.Plan) error {
	tasks, bundles, hosts := map[int]int{}, map[[2]int]int{}, map[int][]binpack.Placement{}
	for _, placement := range plan.Placements {
		for _, share := range placement.Demands {
			tasks[share.Demand] += share.Count * placement.Count
		}
		for i, share := range placement.Bundles {
			bundles[[2]int{share.PlacementGroup, share.Bundle}] += share.Count * placement.Count
			if i == 0 || placement.Bundles[i-1].PlacementGroup != share.PlacementGroup {
				hosts[share.PlacementGroup] = append(hosts[share.PlacementGroup], placement)
			}
		}
	}
	for i, d := range p.Demands {
		if unmet := unmetOf(plan, binpack.KindDemand, i); tasks[i]+unmet != d.Count {
			return fmt.Errorf("of %d of demand %d, %d are placed and %d unmet", d.Count, i, tasks[i], unmet)
		}
	}
	for i, pg := range p.PlacementGroups {
		unmet := unmetOf(plan, binpack.KindPlacementGroup, i) > 0
		for j, bundle := range pg.Bundles {
			if placed := bundles[[2]int{i, j}]; unmet && placed > 0 || !unmet && placed != bundle.Count {
				return fmt.Errorf("placement group %d is placed in part", i)
			}
		}
		if pg.Strategy != scheduling.StrictPack || len(hosts[i]) == 0 {
			continue
		}
		partlyPlaced := slices.ContainsFunc(p.Nodes, func(n binpack.Node) bool { return slices.Contains(n.PlacementGroups, pg.ID) })
		if len(hosts[i]) > 1 || hosts[i][0].Count > 1 || partlyPlaced && !slices.Contains(machineOf(p, hosts[i][0]).placementGroups, pg.ID) {
			return fmt.Errorf("STRICT_PACK group %d is on several nodes", i)
		}
	}
	return nil
}

// afterLaunches returns the problem as the next tick sees it, with the launches booting.
func afterLaunches(p binpack.Problem, plan binpack.Plan) binpack.Problem {
	p.Groups, p.Nodes, p.InUse.Resources = slices.Clone(p.Groups), slices.Clone(p.Nodes), maps.Clone(p.InUse.Resources)
	for _, id := range slices.SortedFunc(maps.Keys(plan.Offerings), binpack.OfferingID.Compare) {
		node := p.NewNode(id)
		node.Count = plan.Offerings[id]
		p.Nodes = append(p.Nodes, node)
		groupNamed(p, id.Group).Staying += node.Count
		p.InUse.Add(node.Count, node.Total, node.HourlyPrice)
	}
	return p
}

// optimum is the best result of any assignment: the fewest unmet tasks, then the lowest cost.
type optimum struct {
	unmet int
	cost  float64
}

func (o optimum) beats(other optimum) bool {
	return o.unmet < other.unmet || o.unmet == other.unmet && o.cost < other.cost-1e-9
}

// bruteForce tries every way to put the demands on the machines and on launches.
func bruteForce(p binpack.Problem, machines []machine, demands []scheduling.Demand) optimum {
	var units []unit
	for _, d := range demands {
		units = append(units, slices.Repeat([]unit{{Demand: d}}, d.Count)...)
	}
	best := optimum{unmet: len(units) + 1}
	var assign func([]unit, []machine, offeringCounts, optimum)
	assign = func(units []unit, machines []machine, launch offeringCounts, soFar optimum) {
		if !soFar.beats(best) {
			return
		}
		if len(units) == 0 {
			best = soFar
			return
		}
		for i, m := range machines {
			if machines[i] = m.with(units[0]); machines[i].validate() == nil {
				assign(units[1:], machines, launch, soFar)
			}
			machines[i] = m
		}
		for _, id := range availableOfferings(p.Groups...) {
			m, more := newMachine(p, id).with(units[0]), oneMore(launch, id)
			if m.validate() == nil && withinLimits(p, more) {
				assign(units[1:], append(slices.Clone(machines), m), more, optimum{soFar.unmet, soFar.cost + *p.NewNode(id).HourlyPrice})
			}
		}
		assign(units[1:], machines, launch, optimum{soFar.unmet + 1, soFar.cost})
	}
	assign(units, machines, nil, optimum{})
	return best
}
