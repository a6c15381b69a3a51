package services

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

var oneCPU = scheduling.Resources{scheduling.CPU: scheduling.One}

// fixture has the service api, and a Serve that is ready for it.
type fixture struct {
	*testing.T
	in     Input
	out    Output
	events []fleet.EventKind
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, in: Input{
		Now: time.Unix(1000, 0), Session: "one", HeadVM: "head", HeadIP: "10.0.0.1",
		Specs: fleet.Specs{Cluster: &fleet.ClusterSpec{}, Services: map[string]fleet.ServiceSpec{}},
		Serve: &raystate.Serve{
			Controller: "controller", ListenAddress: "127.0.0.1:8000", Patch: raystate.PatchApplied,
			Applications: map[string]raystate.Application{}, Proxies: []raystate.Proxy{{VM: "head", Healthy: true}},
		},
	}}
	f.in.Specs.Services["api"] = fleet.ServiceSpec{Identity: fleet.Identity{Name: "api", CreationID: "created"}, Revision: fleet.ServiceRevision{ID: "first", RoutePrefix: "/"}}
	return f
}

func newHealthyFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.deploy("first")
	f.show(raystate.ApplicationRunning, raystate.Deployment{Target: 1, Running: 1})
	f.expect(time.Second, fleet.ServiceHealthy)
	f.events = nil
	return f
}

func (f *fixture) step(after time.Duration) {
	if f.in.Now = f.in.Now.Add(after); f.in.Serve != nil {
		f.in.Serve.At = f.in.Now
	}
	f.out = Step(f.in)
	f.in.Records, f.in.AnsweredAt, f.in.Answers = f.out.Records, f.out.AnsweredAt, nil
	for _, event := range f.out.Events {
		f.events = append(f.events, event.Kind)
	}
}

// expect steps, and returns the service's message.
func (f *fixture) expect(after time.Duration, status fleet.ServiceStatus, verbs ...Verb) string {
	f.Helper()
	f.step(after)
	got, message := f.out.Records["api"].StatusOf(f.in.Specs.Services["api"])
	if got != status || !slices.EqualFunc(f.out.Actions, verbs, func(a Action, verb Verb) bool { return a.Verb == verb }) {
		f.Fatalf("the service is %s (%s) with the actions %+v; want %s and %v", got, message, f.out.Actions, status, verbs)
	}
	return message
}

func (f *fixture) answer(rejection string) {
	f.in.Answers = []Answer{{Action: f.out.Actions[0], ConfigDigest: f.out.Actions[0].Revision, Rejection: rejection}}
	f.step(time.Second)
}

func (f *fixture) deploy(revision string) {
	f.Helper()
	if f.step(time.Second); len(f.out.Actions) != 1 || f.out.Actions[0].Verb != Deploy || f.out.Actions[0].Revision != revision {
		f.Fatalf("the actions are %+v; want the deployment of %s", f.out.Actions, revision)
	}
	f.answer("")
	f.in.Serve.Applications["api"] = raystate.Application{OfService: true, ConfigDigest: revision, RoutePrefix: "/"}
}

func (f *fixture) show(status raystate.ApplicationStatus, deployment raystate.Deployment) {
	app := f.in.Serve.Applications["api"]
	deployment.Name, deployment.Needs = "Model", oneCPU
	app.Status, app.Message, app.Deployments = status, "Traceback\nValueError", []raystate.Deployment{deployment}
	f.in.Serve.Applications["api"] = app
}

func (f *fixture) edit(change func(*fleet.ServiceSpec)) {
	spec := f.in.Specs.Services["api"]
	change(&spec)
	f.in.Specs.Services["api"] = spec
}

func newRevision(spec *fleet.ServiceSpec) {
	spec.Fallback, spec.Revision.ID = new(spec.Revision), "second"
}

func (f *fixture) requireContains(text, part string) {
	f.Helper()
	if !strings.Contains(text, part) {
		f.Fatalf("%q is missing from %q", part, text)
	}
}

func TestServeIsStartedAndPatchedBeforeTheFirstDeployment(t *testing.T) {
	f := newFixture(t)
	f.in.Specs.Cluster.Serve = &fleet.ServeOptions{OpenToNetwork: new(true)}
	f.in.Serve.Controller, f.in.Serve.Patch = "", raystate.PatchAbsent
	if f.expect(0, fleet.ServiceDeploying, Start); f.out.Actions[0].Address != "0.0.0.0:8000" {
		t.Fatalf("the action is %+v", f.out.Actions[0])
	}
	f.in.Serve.Controller, f.in.Serve.ListenAddress = "controller", "0.0.0.0:8000"
	f.expect(time.Second, fleet.ServiceDeploying, Patch)
	f.in.Serve.Patch = raystate.PatchRunning
	f.expect(time.Second, fleet.ServiceDeploying)
	f.in.Serve.Patch, f.in.Serve.PatchFailure = raystate.PatchFailed, "Ray 9 lacks a method"
	f.expect(time.Second, fleet.ServiceDeploying, Deploy)
	f.requireContains(strings.Join(f.out.Warnings, ""), "Ray 9 lacks a method")
	f.requireContains(f.out.Report.URL, "http://10.0.0.1:8000")
}

func TestAReadFromBeforeTheDeploymentIsNotTakenForItsHealth(t *testing.T) {
	f := newHealthyFixture(t)
	f.edit(newRevision)
	f.expect(time.Second, fleet.ServiceDeploying, Deploy)
	f.answer("")
	f.in.Now = f.in.Now.Add(time.Second)
	if out := Step(f.in); len(out.Actions) > 0 || !out.Records["api"].Sent || out.Records["api"].Status != fleet.ServiceDeploying {
		t.Fatalf("the step gave %+v", out)
	}
}

func TestAFailedEditReturnsToTheFallback(t *testing.T) {
	f := newHealthyFixture(t)
	f.edit(newRevision)
	f.deploy("second")
	f.show(raystate.ApplicationFailed, raystate.Deployment{Target: 1, Running: 1})
	f.requireContains(f.expect(time.Second, fleet.ServiceFailed), "Traceback\nValueError")
	f.deploy("first")
	f.show(raystate.ApplicationRunning, raystate.Deployment{Target: 1, Running: 1})
	f.expect(time.Second, fleet.ServiceFailed)

	f.edit(func(spec *fleet.ServiceSpec) { spec.Revision, spec.Fallback = *spec.Fallback, nil })
	f.expect(time.Second, fleet.ServiceHealthy)
	if want := []fleet.EventKind{fleet.EventServiceDeploying, fleet.EventServiceFailed, fleet.EventServiceDeploying, fleet.EventServiceHealthy}; !slices.Equal(f.events, want) {
		t.Fatalf("the events are %v", f.events)
	}
}

func TestAFirstRevisionThatFailsIsRemoved(t *testing.T) {
	f := newFixture(t)
	f.expect(0, fleet.ServiceDeploying, Deploy)
	f.answer(strings.Repeat("é", 5000) + " is no option")
	if message := f.expect(time.Second, fleet.ServiceFailed, Remove); len(message) > maxMessageSize+3 || !strings.HasSuffix(message, "is no option") {
		t.Fatalf("the message has %d bytes", len(message))
	}
}

func TestARevisionThatWasHealthyIsTriedAgain(t *testing.T) {
	f := newHealthyFixture(t)
	f.in.Session, f.in.Serve.Applications = "two", map[string]raystate.Application{}
	f.deploy("first")
	f.show(raystate.ApplicationFailed, raystate.Deployment{Target: 1})
	f.expect(time.Second, fleet.ServiceUnhealthy)
	f.expect(retryInterval+time.Second, fleet.ServiceUnhealthy, Remove)
	f.answer("")
	clear(f.in.Serve.Applications)
	f.expect(time.Second, fleet.ServiceUnhealthy, Deploy)
}

func TestHealthFollowsTheReplicas(t *testing.T) {
	f := newHealthyFixture(t)
	f.show("DEPLOYING", raystate.Deployment{Target: 1, Running: 1})
	f.expect(time.Second, fleet.ServiceHealthy)
	f.show(raystate.ApplicationRunning, raystate.Deployment{Target: 1, Unplaced: 1, ScalingUp: true})
	f.expect(time.Second, fleet.ServiceHealthy)
	f.show(raystate.ApplicationRunning, raystate.Deployment{Target: 1, Unplaced: 1})
	f.expect(time.Hour, fleet.ServiceUnhealthy)
	f.show(raystate.ApplicationRunning, raystate.Deployment{Target: 1, Running: 1})
	f.expect(time.Second, fleet.ServiceHealthy)
	f.in.Serve.Proxies = nil
	f.step(time.Second)
	f.requireContains(f.expect(proxyTimeout, fleet.ServiceUnhealthy), "set serve.port")
}

func TestAnUpdateStopsOldReplicasFirstOnlyIfItCertainlyHasNoRoom(t *testing.T) {
	for name, doubt := range map[string]func(*fixture){
		"":                        func(*fixture) {},
		"another shape":           func(f *fixture) { f.in.Blocked[0].Resources = scheduling.Resources{scheduling.GPU: scheduling.One} },
		"other work of its shape": func(f *fixture) { f.in.Blocked[0].Count = 2 },
		"a back-off":              func(f *fixture) { f.in.Blocked[0].AtLimit = false },
		"it can never fit":        func(f *fixture) { f.in.Blocked[0].Infeasible = true },
		"another update": func(f *fixture) {
			f.in.Serve.Applications["web"] = raystate.Application{Deployments: []raystate.Deployment{{Changing: 1}}}
		},
	} {
		f := newHealthyFixture(t)
		f.edit(newRevision)
		f.deploy("second")
		f.show("DEPLOYING", raystate.Deployment{Target: 1, Running: 1, Unplaced: 1})
		f.in.Blocked = []provision.BlockedDemand{{Resources: oneCPU, Count: 1, AtLimit: true}}
		doubt(f)
		f.step(time.Second)
		f.step(extraRoomTimeout)
		if f.step(time.Second); slices.ContainsFunc(f.out.Actions, func(a Action) bool { return a.StopsFirst }) != (name == "") {
			t.Errorf("with %q the actions are %+v", name, f.out.Actions)
		}
	}
}

func TestMoreReplicasThanTheLimitsAllowFailTheirRevision(t *testing.T) {
	f := newFixture(t)
	f.deploy("first")
	f.show("DEPLOYING", raystate.Deployment{Target: 6, Running: 4, Unplaced: 2})
	f.in.Blocked = []provision.BlockedDemand{{Resources: oneCPU, Count: 2, AtLimit: true}}
	f.expect(time.Second, fleet.ServiceDeploying)
	f.requireContains(f.expect(roomTimeout, fleet.ServiceFailed), "no room for all replicas of Model")
}

func TestAnEditIsNotHealthyBecauseServeScalesIt(t *testing.T) {
	f := newHealthyFixture(t)
	f.edit(newRevision)
	f.deploy("second")
	f.show(raystate.ApplicationRunning, raystate.Deployment{Target: 1, Running: 1, Changing: 1, ScalingUp: true})
	f.expect(time.Second, fleet.ServiceDeploying)
	f.show(raystate.ApplicationUnhealthy, raystate.Deployment{Target: 1, Running: 1, FailsToStart: true})
	f.expect(time.Second, fleet.ServiceFailed)
}

func TestAFailedImportIsRepeatedWithoutARemoval(t *testing.T) {
	f := newHealthyFixture(t)
	f.in.Serve.Applications["api"] = raystate.Application{Status: raystate.ApplicationFailed, OfService: true, ConfigDigest: "first"}
	f.expect(time.Second, fleet.ServiceUnhealthy)
	f.expect(retryInterval, fleet.ServiceUnhealthy)
	f.expect(time.Second, fleet.ServiceUnhealthy, Deploy)
}

func TestAReplicaThatCanNeverFitFailsItsRevision(t *testing.T) {
	f := newFixture(t)
	f.deploy("first")
	f.show("DEPLOYING", raystate.Deployment{Target: 1, Unplaced: 1})
	f.in.Blocked = []provision.BlockedDemand{{Resources: oneCPU, Count: 1, Infeasible: true, Detail: "the cluster has no group"}}
	f.expect(time.Second, fleet.ServiceDeploying)
	f.requireContains(f.expect(infeasibleTimeout, fleet.ServiceFailed), "no node can run a replica of Model: the cluster has no group")
}

func TestApplicationsThatWereDeployedByHandStay(t *testing.T) {
	f := newFixture(t)
	f.in.Serve.ListenAddress, f.in.Serve.Applications["manual"] = "0.0.0.0:9000", raystate.Application{RoutePrefix: "/"}
	f.expect(0, fleet.ServiceDeploying)
	f.requireContains(strings.Join(f.out.Warnings, ""), "a restart would delete the application manual")
	f.requireContains(f.expect(routeTimeout, fleet.ServiceFailed), "the application manual has the route prefix /")

	f = newHealthyFixture(t)
	f.in.Serve.Applications["api"] = raystate.Application{Status: raystate.ApplicationRunning}
	f.requireContains(f.expect(time.Second, fleet.ServiceUnhealthy), "deployed by hand")
}

func TestAnotherAddressRestartsServe(t *testing.T) {
	f := newHealthyFixture(t)
	f.in.Specs.Cluster.Serve = &fleet.ServeOptions{Port: new(9000)}
	f.expect(time.Second, fleet.ServiceHealthy, Shutdown)
}

func TestOnlyATombstoneRemovesAnApplication(t *testing.T) {
	f := newHealthyFixture(t)
	spec := f.in.Specs.Services["api"]
	clear(f.in.Specs.Services)
	if f.step(time.Hour); len(f.out.Actions) > 0 || len(f.out.Problems) != 1 {
		t.Fatalf("a missing spec gave %+v", f.out)
	}
	spec.Deleting = true
	f.in.Specs.Services["api"] = spec
	f.expect(time.Second, fleet.ServiceDeleting, Remove)
	f.answer("")
	f.in.Serve.Applications["api"] = raystate.Application{Status: raystate.ApplicationDeleting}
	if f.expect(time.Second, fleet.ServiceDeleting); len(f.out.Report.Withdrawn) > 0 {
		t.Fatal("the service is withdrawn while its replicas still run")
	}
	clear(f.in.Serve.Applications)
	if f.step(time.Second); !slices.Equal(f.out.Report.Withdrawn, []string{"created"}) {
		t.Fatalf("the report is %+v", f.out.Report)
	}
	clear(f.in.Specs.Services)
	if f.step(time.Second); len(f.out.Records)+len(f.out.Problems) > 0 {
		t.Fatalf("the step gave %+v", f.out)
	}
}
