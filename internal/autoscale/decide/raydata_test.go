package decide

import (
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const gibibyte = 1 << 30

// newDataFixture has the CPU group "c" and the GPU group "g". The GPU group is cheaper, so that price cannot be why it is not launched.
func newDataFixture(t *testing.T) *fixture {
	s := newFixture(t, "c", "g")
	for name, machine := range map[string]struct {
		resources fleet.Amounts
		price     float64
	}{"c": {fleet.Amounts{scheduling.CPU: 2}, 2}, "g": {fleet.Amounts{scheduling.CPU: 4, scheduling.GPU: 1}, 1}} {
		s.editType(name, func(spec *fleet.NodeTypeSpec) {
			spec.Machine.Resources, spec.HourlyPrice = machine.resources, &machine.price
			spec.InstanceTypeInfo.Measured = scheduling.Resources{scheduling.Memory: scheduling.Units(8 * gibibyte)}
		})
		s.edit(name, func(spec *fleet.GroupSpec) { spec.MaxReplicas = new(4) })
	}
	s.Ray.Nodes = []raystate.Node{{ID: "head", VM: "head", Total: cpus(2), Labels: scheduling.Labels{scheduling.LabelGroup: fleet.HeadGroup}}}
	return s
}

// joinBusy adds busy workers. As in Ray, each measures a little more memory than the one before.
func (s *fixture) joinBusy(ids ...string) {
	for _, id := range ids {
		s.busy(id)
		node := s.node(id)
		node.Total = fleet.Merge(node.Total, scheduling.Resources{scheduling.Memory: scheduling.Units(int64(5*gibibyte + len(s.Ray.Nodes)))})
	}
}

// dataAsksForMore sends what a busy dataset does: one CPU, and each worker twice, since no two have the same memory.
func (s *fixture) dataAsksForMore() {
	s.Ray.DataNodes = []scheduling.Demand{{Resources: cpus(1), Count: 1}}
	for _, node := range s.Ray.Nodes[1:] {
		resources := maps.Clone(node.Total)
		delete(resources, scheduling.ObjectStoreMemory)
		s.Ray.DataNodes = append(s.Ray.DataNodes, scheduling.Demand{Resources: resources, Count: 2})
	}
}

func TestDataGetsAFirstCPUWorkerBesideAHeadWithCPUs(t *testing.T) {
	s := newDataFixture(t)
	s.dataAsksForMore()
	s.expect(time.Second, "launch 1 c")
	s.answer(nil, "c1")
	s.booting("c1")
	s.expect(time.Second, "")
}

func TestDataGrowsBusyCPUWorkersWhateverMemoryTheyMeasured(t *testing.T) {
	s := newDataFixture(t)
	s.joinBusy("c1", "c2")
	s.dataAsksForMore()
	s.expect(time.Second, "launch 2 c")
	s.expectUnmet()
}

func TestDataMayAskForAWorkerThatHasLeft(t *testing.T) {
	s := newDataFixture(t)
	s.joinBusy("c1", "c2")
	s.dataAsksForMore()
	s.gone("c2")
	s.node("c2").Status = raystate.Dead
	s.expect(time.Second, "launch 3 c")
	s.expectUnmet()
}

func TestDataGetsNoGPUNodeWhenTheCPUGroupIsFull(t *testing.T) {
	s := newDataFixture(t)
	s.joinBusy("c1", "c2", "c3", "c4")
	s.dataAsksForMore()
	s.expect(time.Second, "")
	s.expectUnmet(scheduling.ReasonMaxReplicas)
}

func TestPendingCPUWorkOfDataLaunchesAGPUNodeOnlyIfWaitingCannotHelp(t *testing.T) {
	for name, c := range map[string]struct {
		dataIsActive    bool
		pending, actors scheduling.Resources
		want            string
	}{
		"tasks fill the CPU workers":  {true, cpus(1), cpus(1), ""},
		"actors fill the CPU workers": {true, cpus(1), cpus(2), "launch 1 g"},
		"too large for a CPU worker":  {true, cpus(3), nil, "launch 1 g"},
		"it needs a GPU":              {true, scheduling.Resources{scheduling.GPU: scheduling.One}, nil, "launch 1 g"},
		"Data is not in use":          {false, cpus(1), nil, "launch 1 g"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newDataFixture(t)
			for _, id := range []string{"c1", "c2", "c3", "c4"} {
				s.joinBusy(id)
				s.node(id).Actors.Resources = c.actors
			}
			s.expect(time.Second, "")
			s.Ray.DataIsActive, s.Ray.Demands = c.dataIsActive, []scheduling.Demand{{Resources: c.pending, Count: 1}}
			s.expect(time.Minute, c.want)
		})
	}
}

func TestDataGrowsGPUWorkersOnlyIfItMayBeUsingTheirGPUs(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*raystate.Node)
		want   string
	}{
		"the GPU is in use":          {func(*raystate.Node) {}, "launch 1 g"},
		"only the CPUs are in use":   {func(node *raystate.Node) { node.Available = scheduling.Resources{scheduling.GPU: scheduling.One} }, ""},
		"another actor holds it":     {func(node *raystate.Node) { node.Actors.NonDataGPU = true }, ""},
		"a placement group holds it": {func(node *raystate.Node) { node.PlacementGroups = []string{"train"} }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newDataFixture(t)
			s.joinBusy("c1", "g1")
			s.idle(time.Second, "c1")
			c.change(s.node("g1"))
			s.dataAsksForMore()
			s.expect(time.Second, c.want)
			s.expectUnmet()
		})
	}
}

// A worker that was released would be launched again at once, because all the others are busy.
func TestAnIdleWorkerStaysUntilDataStopsAsking(t *testing.T) {
	s := newDataFixture(t)
	s.joinBusy("c1", "c2")
	s.idle(time.Hour, "c2")
	s.dataAsksForMore()
	s.expect(time.Second, "")
	s.expect(2*time.Minute, "")
	s.Ray.DataNodes = nil
	s.expect(time.Second, "release c2")
}

func TestCapacityCountsEveryGroupAtItsMaximum(t *testing.T) {
	s := newDataFixture(t)
	s.node("head").Total = scheduling.Resources{scheduling.CPU: scheduling.Units(2), "node:__internal_head__": scheduling.One}
	s.edit("g", func(spec *fleet.GroupSpec) { spec.Suspension.On = true })
	s.busy("c1")
	s.node("c1").Total = scheduling.Resources{scheduling.CPU: scheduling.Units(2), "detected": scheduling.One, "node:10.0.0.2": scheduling.One}
	s.Ray.Nodes = append(s.Ray.Nodes,
		raystate.Node{ID: "joined by itself", Total: cpus(100)}, raystate.Node{ID: "dead", Status: raystate.Dead, Total: cpus(1000)})
	s.expect(time.Second, "")
	want := raystate.Capacity{
		CPUs: 2 + 4*2 + 4*4 + 100, Memory: 8 * (8 * gibibyte * 7 / 10),
		OtherResources: []string{scheduling.GPU, "detected", "node:__internal_head__", scheduling.ObjectStoreMemory},
	}
	if diff := cmp.Diff(want, s.last.Capacity); diff != "" {
		t.Errorf("the capacity (-want +got):\n%s", diff)
	}
}
