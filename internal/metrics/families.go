package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// scrape sends the metrics of one request to Prometheus's registry, which sorts and checks them.
type scrape chan<- prometheus.Metric

// addSample adds one sample to a metric, with a value for each of the metric's labels.
type addSample func(value float64, labelValues ...string)

func (s scrape) metric(kind prometheus.ValueType, name, help string, labels []string) addSample {
	description := prometheus.NewDesc("rayfleet_"+name, help, labels, nil)
	return func(value float64, labelValues ...string) {
		metric, err := prometheus.NewConstMetric(description, kind, value, labelValues...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(description, err)
		}
		s <- metric
	}
}

func (s scrape) gauge(name, help string, labels ...string) addSample {
	return s.metric(prometheus.GaugeValue, name, help, labels)
}

func (s scrape) counter(name, help string, labels ...string) addSample {
	return s.metric(prometheus.CounterValue, name, help, labels)
}

// collector is a prometheus.Collector that computes every metric from the latest snapshot, so a deleted group leaves no samples behind.
type collector struct{ read func() snapshot }

// Describe sends nothing, which tells the registry to take the descriptions from the samples.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	scrape(metrics).addAll(c.read(), time.Now())
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// timestamp is 0 for the zero time.
func timestamp(at time.Time) float64 { return float64(max(at.Unix(), 0)) }

func (s scrape) addAll(r snapshot, now time.Time) {
	s.gauge("healthy", "1 while the autoscaler is scaling.")(oneIf(r.unhealthyReason(now) == ""))
	s.gauge("last_tick_timestamp_seconds", "When the autoscaler's loop last ran.")(float64(r.At.Unix()))
	s.gauge("problems", "Problems that need the user, as status lists them.")(float64(len(r.Problems)))
	s.counter("spend_total", "Estimated spend over the cluster's life.")(r.spent.Spend)
	s.counter("idle_spend_total", "The part of the estimated spend that was for idle workers.")(r.spent.IdleSpend)
	events := s.counter("events_total", "Events since this autoscaler started.", "event")
	for kind, count := range r.events {
		events(count, string(kind))
	}
	s.addGroups(r.Report, now)
	s.addUnmet(r.Unmet)
	s.addJobs(r.Jobs)
	s.addServices(r.Serve.Services)
	if r.Standby != nil {
		states := s.gauge("standby", "1 for the state of the standby head, and 0 for the other states.", "state")
		for _, state := range fleet.StandbyStates {
			states(oneIf(state == r.Standby.State), string(state))
		}
		s.gauge("head_term", "Takeovers and handovers since Terraform last launched a head.")(float64(r.Term))
		s.gauge("last_failover_timestamp_seconds", "When a standby last took over from a lost head, or 0.")(timestamp(r.FailedOverAt))
	}
	if r.Load != nil {
		s.addLoad(*r.Load)
		s.addShares(r.Load.Shares)
	}
}

func (s scrape) addGroups(report fleet.Report, now time.Time) {
	launching := s.gauge("launching_nodes", "VMs that were requested and that the cloud does not list yet.", "group")
	backedOff := s.gauge("backed_off", "1 while a group waits to launch again after a failed launch.", "group")
	counts := map[string]map[fleet.NodeState]float64{}
	for _, group := range report.Groups {
		counts[group.Name] = map[fleet.NodeState]float64{}
		launching(float64(group.Launching), group.Name)
		backedOff(oneIf(group.Backoff != nil && now.Before(group.Backoff.RetryAt)), group.Name)
	}
	for _, node := range report.Nodes {
		if counts[node.Group] == nil {
			counts[node.Group] = map[fleet.NodeState]float64{}
		}
		counts[node.Group][node.State]++
	}
	nodes := s.gauge("nodes", "Live workers.", "group", "state")
	for group := range counts {
		for _, state := range []fleet.NodeState{fleet.NodePending, fleet.NodeReady, fleet.NodeDraining} {
			nodes(counts[group][state], group, string(state))
		}
	}
}

// addJobs avoids the label job, which Prometheus sets itself.
func (s scrape) addJobs(jobs []fleet.JobReport) {
	var (
		failed    = s.gauge("job_failed", "1 from a failed run of a job until a later run succeeds.", "job_name")
		succeeded = s.gauge("job_last_success_timestamp_seconds", "When a run of a job last succeeded, or 0.", "job_name")
	)
	for _, job := range jobs {
		failed(oneIf(job.Failing), job.Name)
		succeeded(timestamp(job.SucceededAt), job.Name)
	}
}

func (s scrape) addServices(services []fleet.ServiceReport) {
	var (
		statuses = s.gauge("service_status", "1 for the status of a service, and 0 for the other statuses.", "service", "status")
		replicas = s.gauge("service_replicas", "Replicas that take requests, in all of a service's deployments.", "service")
		target   = s.gauge("service_target_replicas", "Replicas that Serve wants a service to have.", "service")
	)
	for _, service := range services {
		for _, status := range fleet.ServiceStatuses {
			statuses(oneIf(status == service.Status), service.Name, string(status))
		}
		replicas(float64(service.Replicas), service.Name)
		target(float64(service.TargetReplicas), service.Name)
	}
}

func (s scrape) addUnmet(unmet []fleet.Unmet) {
	addByReason(s.gauge("unmet_demand", "Pending demand for which the autoscaler cannot launch a node now.", "reason"), unmet)
	addByReason(s.gauge("infeasible_demand", "The unmet demand that would not fit even if all other work ended.", "reason"),
		slices.DeleteFunc(slices.Clone(unmet), func(entry fleet.Unmet) bool { return !entry.Infeasible }))
}

func addByReason(sample addSample, unmet []fleet.Unmet) {
	counts := map[scheduling.Reason]int{}
	for _, entry := range unmet {
		counts[entry.Reason] += entry.Count
	}
	for reason := range counts {
		sample(float64(counts[reason]), string(reason))
	}
}

func (s scrape) addLoad(load fleet.Load) {
	s.gauge("pending_demand", "Tasks, actors and placement group bundles that wait for resources.")(float64(load.Pending))
	var (
		idle     = s.gauge("idle_nodes", "Workers that have joined and have no work.", "group")
		unpriced = s.gauge("unpriced_nodes", "VMs whose price is not known.", "group")
		cost     = s.gauge("hourly_cost", "Estimated cost per hour of the VMs whose price is known.", "group")
		used     = s.gauge("resource_used", "Resources that work has reserved, in Ray's units.", "group", "resource")
		capacity = s.gauge("resource_capacity", "Resources of the nodes that have joined, in Ray's units.", "group", "resource")
	)
	for _, group := range load.Groups {
		idle(float64(group.Idle), group.Name)
		unpriced(float64(group.Unpriced), group.Name)
		cost(group.HourlyCost, group.Name)
		for name := range group.Total {
			used(group.Used[name], group.Name, name)
			capacity(group.Total[name], group.Name, name)
		}
	}
}
