package metrics

import (
	"maps"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// page collects the metrics of one scrape.
type page []*dto.MetricFamily

// sampler adds a value to a family. Labels alternate between names and values.
type sampler func(value float64, labels ...string)

func (p *page) family(kind dto.MetricType, name, help string) sampler {
	family := &dto.MetricFamily{Name: new("rayfleet_" + name), Help: &help, Type: &kind}
	return func(value float64, labels ...string) {
		// The format has no empty families.
		if len(family.Metric) == 0 {
			*p = append(*p, family)
		}
		metric := &dto.Metric{Gauge: &dto.Gauge{Value: &value}}
		if kind == dto.MetricType_COUNTER {
			metric = &dto.Metric{Counter: &dto.Counter{Value: &value}}
		}
		for pair := range slices.Chunk(labels, 2) {
			metric.Label = append(metric.Label, &dto.LabelPair{Name: &pair[0], Value: &pair[1]})
		}
		family.Metric = append(family.Metric, metric)
	}
}

func (p *page) gauge(name, help string) sampler { return p.family(dto.MetricType_GAUGE, name, help) }
func (p *page) counter(name, help string) sampler {
	return p.family(dto.MetricType_COUNTER, name, help)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (r reading) families(now time.Time) page {
	var p page
	p.gauge("healthy", "1 while the autoscaler is scaling.")(oneIf(r.trouble(now) == ""))
	p.gauge("last_tick_timestamp_seconds", "When the autoscaler's loop last ran.")(float64(r.At.Unix()))
	p.gauge("problems", "Problems that need the user, as status lists them.")(float64(len(r.Problems)))
	p.counter("spend_total", "Estimated spend over the cluster's life.")(r.spent.Spend)
	p.counter("idle_spend_total", "The part of the spend that went on idle workers.")(r.spent.IdleSpend)
	events := p.counter("events_total", "Events since this autoscaler started.")
	for _, what := range slices.Sorted(maps.Keys(r.events)) {
		events(r.events[what], "event", what)
	}
	p.addGroups(r.Report, now)
	p.addUnmet(r.Unmet)
	if r.Load != nil {
		p.addLoad(*r.Load)
	}
	return p
}

func (p *page) addGroups(report fleet.Report, now time.Time) {
	launching := p.gauge("launching_nodes", "VMs that were asked for and are not listed yet.")
	backedOff := p.gauge("backed_off", "1 while a group launches nothing after a failure.")
	counts := map[string]map[fleet.NodeState]float64{}
	for _, group := range report.Groups {
		counts[group.Name] = map[fleet.NodeState]float64{}
		launching(float64(group.Launching), "group", group.Name)
		backedOff(oneIf(group.Backoff != nil && now.Before(group.Backoff.RetryAt)), "group", group.Name)
	}
	for _, node := range report.Nodes {
		if counts[node.Group] == nil {
			counts[node.Group] = map[fleet.NodeState]float64{}
		}
		counts[node.Group][node.State]++
	}
	nodes := p.gauge("nodes", "Live workers.")
	for _, group := range slices.Sorted(maps.Keys(counts)) {
		for _, state := range []fleet.NodeState{fleet.NodePending, fleet.NodeReady, fleet.NodeDraining} {
			nodes(counts[group][state], "group", group, "state", string(state))
		}
	}
}

func (p *page) addUnmet(unmet []fleet.Unmet) {
	addByReason(p.gauge("unmet_demand", "Demand that no launch will serve as things stand."), unmet)
	addByReason(p.gauge("infeasible_demand", "The unmet demand that would not fit even if all other work ended."),
		slices.DeleteFunc(slices.Clone(unmet), func(entry fleet.Unmet) bool { return !entry.Infeasible }))
}

func addByReason(sample sampler, unmet []fleet.Unmet) {
	counts := map[fleet.Reason]int{}
	for _, entry := range unmet {
		counts[entry.Reason] += entry.Count
	}
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		sample(float64(counts[reason]), "reason", string(reason))
	}
}

func (p *page) addLoad(load fleet.Load) {
	p.gauge("pending_demand", "Tasks, actors and bundles that wait for room.")(float64(load.Pending))
	var (
		idle     = p.gauge("idle_nodes", "Workers that have joined and have no work.")
		unpriced = p.gauge("unpriced_nodes", "VMs whose price is not known.")
		cost     = p.gauge("hourly_cost", "Estimated cost per hour of the VMs whose price is known.")
		used     = p.gauge("resource_used", "Resources that work has reserved, in Ray's units.")
		capacity = p.gauge("resource_capacity", "Resources of the nodes that have joined, in Ray's units.")
	)
	for _, group := range load.Groups {
		idle(float64(group.Idle), "group", group.Name)
		unpriced(float64(group.Unpriced), "group", group.Name)
		cost(group.HourlyCost, "group", group.Name)
		for _, name := range slices.Sorted(maps.Keys(group.Total)) {
			used(group.Used[name], "group", group.Name, "resource", name)
			capacity(group.Total[name], "group", group.Name, "resource", name)
		}
	}
}
