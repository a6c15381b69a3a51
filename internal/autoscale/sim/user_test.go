package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

var groupNames = []string{"ant", "bee", "cat"}

// user draws a configuration, edits of it, and work.
type user struct {
	*world
	// applying counts the runs of Terraform that have not succeeded yet.
	applying int
	// killing is the chance that one is killed.
	killing float64
	// destroying is set once the user has decided to destroy, and so applies nothing else.
	destroying bool
	// hasStandby says that the user turns high availability on, mostly from the start.
	hasStandby bool
	// applyingService says that a run of Terraform is changing a service.
	applyingService bool
}

// applyUntilDone applies until it succeeds, as a user would.
func (u *user) applyUntilDone(what string, run change) {
	u.applying++
	defer func() { u.applying-- }()
	for deadline := time.Now().Add(settlingTime); !u.over; u.sleep(u.between(time.Second, 30*time.Second)) {
		effects := 0
		if u.chance(u.killing) {
			effects = 1 + u.IntN(5)
		}
		err := u.apply(what, effects, run)
		if err == nil || u.destroying && what != "destroy" {
			return
		}
		if time.Now().After(deadline) {
			u.violate(finishesApplies, "%s: %v", what, err)
			return
		}
	}
}

// start applies in the background.
func (u *user) start(what string, run change) {
	u.applying++
	u.spawn(func() {
		u.applyUntilDone(what, run)
		u.applying--
	})
}

func (u *user) create() {
	spec := u.clusterSpec()
	spec.Serve = &fleet.ServeOptions{TargetGroups: []fleet.BackendGroup{targetGroup}}
	u.drawLimits(&spec)
	if u.hasStandby && u.chance(0.9) {
		spec.HighAvailability = &fleet.HighAvailability{}
	}
	changes := []change{putCluster(spec)}
	for _, name := range groupNames[:1+u.IntN(len(groupNames))] {
		changes = append(changes, u.addGroup(name))
	}
	u.applyUntilDone("create", inTurn(changes...))
}

func (u *user) drawLimits(spec *fleet.ClusterSpec) {
	spec.MaxWorkers, spec.MaxResources, spec.MaxHourlyCost = nil, nil, nil
	if u.chance(0.5) {
		spec.MaxWorkers = new(1 + u.IntN(6))
	}
	if u.chance(0.2) {
		spec.MaxResources = fleet.Amounts{scheduling.CPU: float64(2 + u.IntN(16))}
	}
	if u.chance(0.2) {
		spec.MaxHourlyCost = new(float64(1 + u.IntN(8)))
	}
}

func (u *user) drawResources() scheduling.Resources {
	resources := scheduling.Resources{scheduling.CPU: scheduling.Units(pick[int64](u.clock, 1, 2, 4))}
	if u.chance(0.25) {
		resources[scheduling.GPU] = scheduling.One
	}
	return resources
}

// drawNodeType gives a node type one instance type with its own price, one with the cloud's, or several.
func (u *user) drawNodeType(name string) fleet.NodeTypeSpec {
	spec := fleet.NodeTypeSpec{Identity: u.identity(name)}
	switch choice := u.IntN(5); {
	case choice < 2:
		spec = u.nodeTypeSpec(name, u.drawResources())
	case choice == 2:
		spec.Machine.InstanceType, spec.InstanceTypeInfo = u.list(u.drawResources())
	default:
		spec.Matches = fleet.Catalog{}
		for range 2 + u.IntN(3) {
			instanceType, info := u.list(u.drawResources())
			info.Zones = pick(u.clock, nil, nil, nil, []string{"b"})
			spec.Matches[instanceType] = info
		}
	}
	spec.Machine.Labels = scheduling.Labels{"team": pick(u.clock, "red", "blue")}
	spec.Machine.Market = pick(u.clock, fleet.OnDemand, fleet.Spot, fleet.SpotFirst)
	return spec
}

func (u *user) drawSizes(spec *fleet.GroupSpec) {
	spec.Autoscaling, spec.MinReplicas, spec.Replicas = u.chance(0.8), pick(u.clock, 0, 0, 0, 1, 2), u.IntN(3)
	spec.MaxReplicas = new(spec.MinReplicas + u.IntN(5))
}

func (u *user) drawSuspension() fleet.Suspension {
	return fleet.Suspension{On: true, Options: pick(u.clock, nil, &fleet.SuspendOptions{Force: new(true)}, &fleet.SuspendOptions{GracePeriod: "90s"})}
}

func (u *user) addGroup(name string) change {
	spec := u.groupSpec(name)
	u.drawSizes(&spec)
	spec.IdleTimeout, spec.DrainTimeout = pick[fleet.Duration](u.clock, "5s", "20s", "60s"), pick[fleet.Duration](u.clock, "20s", "2m")
	spec.BootTimeout, spec.MaxUnavailable, spec.Priority = "2m", 1+u.IntN(2), u.IntN(2)
	if u.chance(0.5) {
		spec.Consolidation = u.drawConsolidation()
	}
	return inTurn(putNodeType(u.drawNodeType(name)), putGroup(spec))
}

// edit changes one resource, unless Terraform is still running.
func (u *user) edit() {
	if u.applying > 0 || u.destroying {
		return
	}
	name, cluster := pick(u.clock, groupNames...), *u.specs().Cluster
	group, exists := u.specs().Groups[name]
	group.Generation++
	switch choice := u.IntN(10); {
	case cluster.Suspension.On && choice < 7:
		cluster.Suspension = fleet.Suspension{}
		u.start("resume the cluster", putCluster(cluster))
	case choice == 0:
		cluster.Suspension = u.drawSuspension()
		u.start("suspend the cluster", putCluster(cluster))
	case choice <= 2:
		u.drawLimits(&cluster)
		u.start("change the limits", putCluster(cluster))
	case !exists:
		u.start("add "+name, u.addGroup(name))
	case group.Suspension.On && choice < 9:
		group.Suspension = fleet.Suspension{}
		u.start("resume "+name, putGroup(group))
	case choice <= 5:
		u.drawSizes(&group)
		u.start("resize "+name, putGroup(group))
	case choice <= 7:
		u.start("change the node type of "+name, putNodeType(u.drawNodeType(name)))
	case choice == 8:
		u.start("delete "+name, func(ctx context.Context, c lifecycle.Cluster) error { return c.DeleteGroup(ctx, group) })
	default:
		group.Suspension = u.drawSuspension()
		u.start("suspend "+name, putGroup(group))
	}
}

// addJob may run beside another apply, as that of another configuration would.
func (u *user) addJob() {
	if u.destroying {
		return
	}
	name := fmt.Sprint("job", len(u.programs))
	spec := fleet.JobSpec{
		Identity: u.identity(name), RunID: "run", Run: fleet.JobRun{Entrypoint: name}, MaxRetries: u.IntN(3),
		DeletionPolicy: pick(u.clock, fleet.Policies...), TTLAfterFinished: pick[fleet.Duration](u.clock, "", "20s"),
	}
	u.programs[name] = &program{
		length: u.between(time.Second, 40*time.Second), outcome: pick(u.clock, fleet.JobSucceeded, fleet.JobSucceeded, fleet.JobFailed), retries: spec.MaxRetries,
		purges: spec.DeletionPolicy == fleet.DeleteSelf,
	}
	u.start("add "+name, putJob(spec))
}

func (u *user) editJob() {
	jobs := u.specs().Jobs
	if u.applying > 0 || u.destroying || len(jobs) == 0 {
		return
	}
	spec := jobs[pick(u.clock, slices.Sorted(maps.Keys(jobs))...)]
	if spec.Deleting || u.chance(0.4) {
		u.start("delete "+spec.Name, func(ctx context.Context, c lifecycle.Cluster) error { return c.DeleteJob(ctx, spec) })
		return
	}
	if spec.Suspend = !spec.Suspend; spec.Suspend {
		u.programs[spec.Name].suspensions++
	} else if spec.Schedule != nil {
		spec.Schedule = new(*spec.Schedule)
		spec.Schedule.Since = time.Now()
	}
	u.start("suspend or resume "+spec.Name, putJob(spec))
}

func (u *user) addWork() {
	r := u.ray()
	if r == nil {
		return
	}
	demand := scheduling.Demand{Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(pick[int64](u.clock, 1, 1, 2, 4))}, Count: 1}
	if u.chance(0.15) {
		demand.Resources[scheduling.GPU] = scheduling.One
	}
	if u.chance(0.3) {
		demand.Selectors = []scheduling.Selector{{scheduling.NewConstraint("team", u.chance(0.3), pick(u.clock, "red", "blue"))}}
	} else if u.chance(0.3) {
		demand.Selectors = []scheduling.Selector{{pick(u.clock,
			scheduling.NewConstraint(scheduling.LabelZone, u.chance(0.3), pick(u.clock, "a", "b")),
			scheduling.NewConstraint(scheduling.LabelMarket, u.chance(0.3), pick(u.clock, "spot", "on-demand")))}}
	}
	length := pick(u.clock, 0, u.between(time.Second, time.Minute), u.between(time.Second, 3*time.Minute))
	switch {
	case u.chance(0.1):
		u.tracef("a driver starts")
		r.run(&job{}, u.between(time.Second, time.Minute), fleet.JobSucceeded)
	case u.chance(0.2):
		demand.Count = 2 + u.IntN(2)
		u.tracef("a placement group of %d × %s for %s", demand.Count, demand.Shape(), length)
		r.add(&work{demand: demand, placementGroup: fmt.Sprint("pg", u.wakes), length: length})
	default:
		tasks := 1 + u.IntN(5)
		u.tracef("%d tasks or actors of %s for %s", tasks, demand.Shape(), length)
		for range tasks {
			r.add(&work{demand: demand, length: length, actor: u.drawActor()})
		}
	}
}
