package decide

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func memoryOf(gigabytes float64) scheduling.Resources {
	return scheduling.Resources{scheduling.Memory: scheduling.Units(int64(gigabytes * 1e9))}
}

// newMemoryFixture has the group "a" of 20 GB machines. Ray can offer between 11.8 and 14 GB on them.
func newMemoryFixture(t *testing.T) *fixture {
	s := newFixture(t, "a")
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.InstanceTypeInfo.Measured = memoryOf(20) })
	return s
}

func (s *fixture) pendingMemory(count int, gigabytes float64) {
	s.Ray.Demands = []scheduling.Demand{{Resources: memoryOf(gigabytes), Count: count}}
}

func (s *fixture) joinWithMemory(id string, gigabytes float64, idle time.Duration) {
	s.node(id).Total = fleet.Merge(cpus(1), memoryOf(gigabytes))
	s.idle(idle, id)
}

// restart keeps only what the store holds.
func (s *fixture) restart() {
	stored, err := json.Marshal(s.Ledger)
	s.Ledger, s.State = fleet.Ledger{}, TickState{}
	if err != nil || json.Unmarshal(stored, &s.Ledger) != nil {
		s.Fatal("the ledger does not survive the store: ", err)
	}
}

func TestMemoryIsEstimatedAsRayComputesIt(t *testing.T) {
	docker := func(options ...string) fleet.Machine {
		return fleet.Machine{Settings: fleet.Settings{Docker: &fleet.Docker{Image: "ray", RunOptions: options}}}
	}
	env := func(name, value string) fleet.Machine {
		return fleet.Machine{Settings: fleet.Settings{Env: map[string]string{name: value}}}
	}
	for name, c := range map[string]struct {
		machine                      fleet.Machine
		nominal, memory, objectStore float64
	}{
		"the object store takes 30%":    {fleet.Machine{}, 20, 14, 6},
		"but at most 200 GB":            {fleet.Machine{}, 1000, 800, 200},
		"a declared object store":       {fleet.Machine{Resources: fleet.Amounts{scheduling.ObjectStoreMemory: 1e9}}, 20, 19, 1},
		"declared memory":               {fleet.Machine{Resources: fleet.Amounts{scheduling.Memory: 30e9}}, 20, 30, 6},
		"another share":                 {env("RAY_DEFAULT_OBJECT_STORE_MEMORY_PROPORTION", "0.5"), 20, 10, 10},
		"a share above shared memory":   {env("RAY_DEFAULT_OBJECT_STORE_MEMORY_PROPORTION", "0.9"), 100, 52.5, 47.5},
		"another cap":                   {env("RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", "2000000000"), 20, 18, 2},
		"a container":                   {docker(), 100, 70, 30},
		"a container's memory limit":    {docker("-m", "10000000000b"), 100, 7, 3},
		"a limit above the machine":     {docker("--memory=1t"), 100, 70, 30},
		"a container's shared memory":   {docker("--shm-size=20000000000"), 100, 81, 19},
		"little shared memory":          {docker("--shm-size", "1g"), 100, 90, 10},
		"the VM's shared memory anyway": {docker("--shm-size=1g", "--ipc=host"), 100, 70, 30},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, "a")
			s.editType("a", func(spec *fleet.NodeTypeSpec) {
				spec.Machine, spec.InstanceTypeInfo.Measured = c.machine, memoryOf(c.nominal)
			})
			s.expect(0, "")
			got := s.last.Problem.Groups[0].InstanceTypes[0].Resources
			if got[scheduling.Memory].Float() != c.memory*1e9 || got[scheduling.ObjectStoreMemory].Float() != c.objectStore*1e9 {
				t.Fatalf("a new node offers %s, want %g and %g GB", got, c.memory, c.objectStore)
			}
		})
	}
}

func TestOnlyWorkThatMayNotFitWaitsForAMeasurement(t *testing.T) {
	large := scheduling.Demand{Resources: memoryOf(13), Count: 5}
	packed := scheduling.PlacementGroup{Strategy: scheduling.StrictPack, Bundles: []scheduling.Demand{{Resources: memoryOf(6.5), Count: 2}}}
	for name, c := range map[string]struct {
		given func(*fixture)
		want  string
	}{
		"tasks that surely fit": {func(s *fixture) { s.pendingMemory(5, 11) }, "launch 5 a"},
		"tasks that may fit":    {func(s *fixture) { s.pendingMemory(5, 13) }, "launch 1 a"},
		"tasks that cannot fit": {func(s *fixture) { s.pendingMemory(5, 14.1) }, ""},
		"bundles": {func(s *fixture) {
			s.Ray.PlacementGroups = []scheduling.PlacementGroup{{Strategy: scheduling.Pack, Bundles: []scheduling.Demand{large}}}
		}, "launch 1 a"},
		"STRICT_PACK groups": {func(s *fixture) { s.Ray.PlacementGroups = []scheduling.PlacementGroup{packed, packed, packed} }, "launch 1 a"},
		"a floor":            {func(s *fixture) { s.Ray.CapacityConstraints = [][]scheduling.Demand{{large}} }, "launch 1 a"},
		"a minimum":          {func(s *fixture) { s.pendingMemory(5, 13); s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 3 }) }, "launch 3 a"},
		"beside other tasks": {func(s *fixture) { s.Ray.Demands = []scheduling.Demand{large, {Resources: memoryOf(11), Count: 2}} }, "launch 2 a"},
		"a head of the same size found less": {func(s *fixture) {
			s.pendingMemory(5, 11)
			s.Specs.Cluster.HeadInstanceTypeInfo.Measured, s.Ray.Nodes = memoryOf(20), []raystate.Node{{ID: "head", VM: "head", Total: memoryOf(10)}}
		}, "launch 1 a"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newMemoryFixture(t)
			c.given(s)
			s.expect(0, c.want)
			// The launch is repeated until the cloud answers, and no other is added.
			s.expect(time.Second, c.want)
		})
	}
}

func TestTheOtherNodesLaunchOnceTheFirstIsLargeEnough(t *testing.T) {
	s := newMemoryFixture(t)
	s.pendingMemory(5, 13)
	s.expect(0, "launch 1 a")
	s.answer(nil, "a1")
	s.booting("a1")
	s.restart()
	s.expect(time.Second, "")
	if waiting := s.last.Report.Group("a").WaitingKind; waiting != fleet.WaitingForMeasurement {
		t.Fatalf("the group says %q", waiting)
	}
	s.joinWithMemory("a1", 13.2, 0)
	s.expect(time.Second, "launch 4 a")
}

func TestANodeThatIsTooSmallIsRememberedForADay(t *testing.T) {
	s := newMemoryFixture(t)
	s.pendingMemory(5, 13)
	s.expect(0, "launch 1 a")
	s.answer(nil, "a1")
	s.joinWithMemory("a1", 12.9, time.Minute)
	s.expect(time.Minute, "release a1")
	s.gone("a1")
	s.restart()
	s.expect(23*time.Hour, "")
	s.expectUnmet(scheduling.ReasonInsufficientResources)
	s.expect(time.Hour, "launch 1 a")
}

func TestALargerNodeDoesNotHideASmallOneThatHasLeft(t *testing.T) {
	s := newMemoryFixture(t)
	s.joinWithMemory("a1", 13.1, 0)
	s.joinWithMemory("a2", 12.9, 0)
	s.busy("a1")
	s.expect(0, "")
	s.gone("a2")
	s.pendingMemory(1, 13)
	s.expect(time.Minute, "")
}
