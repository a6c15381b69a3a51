//go:build acceptance

package acceptance

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// awaitMove returns the reply of the replica once a VM has been terminated.
func (s *fixture) awaitMove(url string, from reply) reply {
	s.Helper()
	s.eventually(from.vm+" is terminated", func() bool {
		return !slices.ContainsFunc(s.status().Nodes, func(node fleet.NodeReport) bool { return node.ID == from.vm })
	})
	return s.awaitReply(url, from.text)
}

func TestAServiceAnswersThroughUpdatesAndMoves(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	dir, port := s.writeApp(), s.servePort()
	config := func(dear, attributes string) string {
		return strings.Replace(s.dearAndCheap(dear), "{ name = \""+s.name+"\" }", "{\nname = \""+s.name+"\"\n"+port+"}", 1) + service("api", dir, attributes)
	}
	w := s.newWorkspace(config("min_replicas = 1", "depends_on = [rayfleet_worker_group.dear]"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	api := s.status().Services[0]
	first, err := request(api.URL)
	if s.must(err); first.text != "first" || api.Status != fleet.ServiceHealthy || api.Replicas != 1 {
		t.Fatalf("after the apply the service is %+v, and answers %+v", api, first)
	}
	w.requireEmptyPlans()
	requests := s.startRequests(api.URL)
	defer requests.stop()

	s.writeApp("first", "second")
	s.requireContains(w.apply(config("min_replicas = 1", "")), "0 added, 1 changed, 0 destroyed")
	second := s.awaitReply(api.URL, "second")
	requests.requireNoneFailed("an update")

	s.writeApp("import os", "import missing_module")
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "Traceback", "No module named 'missing_module'", "the earlier configuration is healthy")
	s.writeApp("first", "broken")
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "Traceback", "the model cannot be loaded", "the earlier configuration is healthy")
	w.run(hasChanges, "plan", "-detailed-exitcode")
	s.writeApp("first", "second")
	w.requireEmptyPlans()
	if now := s.awaitReply(api.URL, "second"); now != second {
		t.Errorf("the broken edits replaced the replica %+v by %+v", second, now)
	}
	s.requireCheck(0)
	requests.requireNoneFailed("two broken edits")

	consolidating := config(`consolidation = { after = "3s" }`, "")
	w.apply(consolidating)
	consolidated := s.awaitMove(api.URL, second)
	s.requireNodes("cheap", consolidated.vm)
	requests.requireNoneFailed("a consolidation")

	w.apply(strings.Replace(consolidating, "RAY_enable_worker_prestart", `EDITED = "yes", RAY_enable_worker_prestart`, 1))
	rolled := s.awaitMove(api.URL, consolidated)
	requests.requireNoneFailed("a roll of every node")

	_, err = s.rayfleet("drain", s.name, rolled.vm)
	s.must(err)
	s.awaitMove(api.URL, rolled)
	requests.stop()
	requests.requireNoneFailed("a drain")
	w.requireEmptyPlans()
	if events := s.printed("events"); strings.Contains(events, string(fleet.EventWorkKilled)) || strings.Contains(events, string(fleet.EventServiceUnhealthy)) {
		t.Errorf("the events are:\n%s", events)
	}
}

func TestAServiceSharesItsClusterAndIsDeployedAgain(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	dir, port := s.writeApp(), s.servePort()
	config := func(cluster, text string) string {
		return s.oneGroup(port+cluster, "max_replicas = 1") + service("api", dir, `args = jsonencode({ text = "`+text+`" })
			deployments = yamlencode([{ name = "Echo", ray_actor_options = { num_cpus = 0.6 } }])`) +
			job("once", "true", `deletion_policy = "delete_cluster"`+"\nwait_for_completion = true")
	}
	oneCPU := func(config string) string {
		return strings.Replace(config, `name    = "cpu"`, `name = "cpu"`+"\nresources = { CPU = 1 }", 1)
	}
	w := s.newWorkspace(oneCPU(config("", "one")))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	api := s.awaitService(fleet.ServiceHealthy)
	s.requireContains(s.fetch(s.status().MetricsURL), `rayfleet_service_status{service="api",status="healthy"} 1`)

	d := s.startDriver()
	d.do(`sys.path.append("testdata"); import service; from ray import serve; ray.cloudpickle.register_pickle_by_value(service)`)
	d.do(`serve.run(service.Echo.options(ray_actor_options={"num_cpus": 0.1}).bind("manual"), name="manual", route_prefix="/manual")`)
	manual := s.awaitReply(api.URL+"manual", "manual")
	w.write(oneCPU(config("", "one")) + service("manual", dir, `route_prefix = "/other"`))
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "an application named manual that was deployed by hand")
	s.requireCheck(3)

	// The group is at its maximum, so the old replica has to stop first.
	w.apply(oneCPU(config("", "two")))
	s.awaitReply(api.URL, "two")
	s.requireContains(s.printed("events", "--service", "api"), "old replicas stop first")
	if now := s.awaitReply(api.URL+"manual", "manual"); now != manual {
		t.Errorf("the application that was deployed by hand was %+v, and is %+v", manual, now)
	}

	d.do(`serve.delete("manual"); serve.delete("api", _blocking=False)`)
	s.eventually("the deletion is noticed", func() bool { return strings.Contains(s.printed("events", "--service", "api"), "outside Terraform") })
	s.awaitService(fleet.ServiceHealthy)
	s.awaitReply(api.URL, "two")
	d.stop()
	w.run(succeeds, "state", "rm", "rayfleet_service.api")
	w.run(succeeds, "import", "rayfleet_service.api", s.name+"/api")
	w.requireEmptyPlans()

	s.kill("", "gcs_server")
	s.eventually("the restart is noticed", func() bool { return strings.Contains(s.printed("events", "--service", "api"), "Ray has restarted") })
	s.awaitService(fleet.ServiceHealthy)
	s.awaitReply(api.URL, "two")

	port = s.servePort()
	s.requireContains(w.apply(oneCPU(config("", "two"))), "Serve will restart")
	s.eventually("the service has another URL", func() bool { return !slices.Contains([]string{"", api.URL}, s.status().Services[0].URL) })
	s.awaitReply(s.awaitService(fleet.ServiceHealthy).URL, "two")

	w.apply(oneCPU(config("suspend = true", "two")))
	s.awaitNoVM(lifecycle.Suspended)
	s.awaitService(fleet.ServiceSuspended)
	s.requireCheck(0)
}

func TestAServiceScalesBesideAnother(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	dir, port := s.writeApp(), s.servePort()
	const scaling = `deployments = yamlencode([{ name = "Echo", autoscaling_config = {
		min_replicas = 0, max_replicas = 1, downscale_delay_s = 2, upscale_delay_s = 0, metrics_interval_s = 1, look_back_period_s = 2
	} }])`
	cluster := s.oneGroup(port, `idle_timeout = "5s"`)
	web := func(replicas int) string {
		return service("web", dir, fmt.Sprintf(`route_prefix = "/web"
			deployments = yamlencode([{ name = "Echo", num_replicas = %d, ray_actor_options = { num_cpus = 0.1 } }])`, replicas))
	}
	w := s.newWorkspace(cluster + service("api", dir, scaling) + web(1))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	api := s.awaitService(fleet.ServiceHealthy)
	other := s.awaitReply(api.URL+"web", "first")

	// The replica needs a node of its own.
	scaled := s.awaitReply(api.URL, "first")
	w.requireEmptyPlans()
	s.eventually("the service has scaled to zero", func() bool { return !slices.Contains(nodes(s.status(), "cpu"), scaled.vm) })
	w.requireEmptyPlans()

	// Neither the removal of one service nor a change of the other's size restarts a replica.
	w.apply(cluster + web(2))
	s.eventually("the first replica still answers", func() bool { return s.awaitReply(api.URL+"web", "first") == other })
	if services := s.status().Services; len(services) != 1 || services[0].Replicas != 2 {
		t.Errorf("the services are %+v", services)
	}
	if events := s.printed("events"); strings.Contains(events, string(fleet.EventServiceUnhealthy)) || strings.Contains(events, "outside Terraform") {
		t.Errorf("the events are:\n%s", events)
	}
}

func TestAServiceAnswersOnTheWorkersThroughAFailover(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := s.newWorkspace(s.oneGroup(withStandby+s.servePort(), `idle_timeout = "5s"`) + service("api", s.writeApp(), ""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	status := s.status()
	address, err := url.Parse(status.Services[0].URL)
	s.must(err)
	onWorker := "http://" + status.Nodes[0].IP + ":" + address.Port()
	before := s.awaitReply(onWorker, "first")
	requests := s.startRequests(onWorker)
	defer requests.stop()

	s.killVM(status.HeadID)
	s.awaitPair(status.HeadID)
	if after := s.awaitReply(status.Services[0].URL, "first"); after != before {
		t.Errorf("the replica was %+v, and is %+v", before, after)
	}
	s.awaitService(fleet.ServiceHealthy)
	requests.stop()
	requests.requireNoneFailed("a failover")

	// The new head's controller is patched too. The old replica and its proxy are older than that head's Ray, which cannot end them.
	requests = s.startRequests(status.Services[0].URL)
	defer requests.stop()
	s.writeApp("first", "second")
	w.run(succeeds, "apply", "-auto-approve")
	s.awaitMove(status.Services[0].URL, reply{text: "second", vm: before.vm})
	requests.stop()
	requests.requireNoneFailed("an update after the failover")
}

func TestAServiceAnswersThroughASpotNotice(t *testing.T) {
	t.Parallel()
	s := newEmulatedFixture(t, "aws")
	s.bootVMs()
	w := s.newWorkspace(s.cluster(`market = "spot"`+"\n"+s.servePort()) + s.group("cpu", s.account.SmallType, "") + service("api", s.writeApp(), ""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	api := s.status().Services[0]
	before := s.awaitReply(api.URL, "first")
	requests := s.startRequests(api.URL)
	defer requests.stop()

	s.emulator.GiveNotice(before.vm)
	s.awaitMove(api.URL, before)
	requests.stop()
	requests.requireNoneFailed("a spot notice")
}
