package decide

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	model  = scheduling.ImplicitPrefix + "app:Model"
	router = scheduling.ImplicitPrefix + "app:Router"
)

// replicas are those of a Serve deployment with max_replicas_per_node. They need no CPU.
func replicas(deployment string, count int, perNode scheduling.Quantity) scheduling.Demand {
	return scheduling.Demand{Resources: scheduling.Resources{deployment: scheduling.One / perNode}, Count: count}
}

// serving has a node run replicas, which leave these amounts free.
func (s *fixture) serving(id string, free scheduling.Resources) {
	s.busy(id)
	node := s.node(id)
	node.Total, node.Available = node.Total.WithImplicit(free.ImplicitNames()), free
}

func TestMaxReplicasPerNodeCountsRunningAndBootingNodes(t *testing.T) {
	s := newFixture(t, "a")
	s.serving("a1", scheduling.Resources{model: scheduling.One / 2, router: 0})
	s.expect(0, "")
	s.booting("a2")
	s.Ray.Demands = []scheduling.Demand{replicas(model, 3, 2), replicas(router, 1, 1)}
	s.expect(time.Minute, "")
	s.Ray.Demands = []scheduling.Demand{replicas(model, 7, 2), replicas(router, 3, 1)}
	s.expect(0, "launch 2 a")
	s.expectUnmet()
}

func TestAReplicaThatWasJustPlacedLaunchesNothing(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(0, "a1")
	s.expect(0, "")
	s.serving("a1", scheduling.Resources{scheduling.CPU: scheduling.One, model: 0})
	s.Ray.Demands = []scheduling.Demand{replicas(model, 1, 1)}
	s.expect(time.Second, "")
	s.expect(doubleCountWindow, "launch 1 a")
}

func TestAReplicaCanAskForAZone(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.Zones = []fleet.Zone{{Name: "x"}, {Name: "y"}}
	demand := replicas(model, 2, 1)
	demand.Selectors = []scheduling.Selector{{scheduling.NewConstraint(scheduling.LabelZone, false, "y")}}
	s.Ray.Demands = []scheduling.Demand{demand}
	s.expect(0, "launch 2 a")
}

func TestImplicitResourcesAreNotReportedAsResources(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MaxReplicas = new(1) })
	s.serving("a1", scheduling.Resources{model: 0})
	s.Ray.Demands = []scheduling.Demand{replicas(model, 1, 1)}
	s.expect(0, "")
	s.expect(doubleCountWindow, "")
	s.expectUnmet(scheduling.ReasonMaxReplicas)
	report, err := json.Marshal(s.last.Report)
	if told := string(report) + strings.Join(s.last.Capacity.OtherResources, " "); err != nil || strings.Contains(told, scheduling.ImplicitPrefix) {
		t.Fatalf("the user and Ray are told %s: %v", told, err)
	}
}
