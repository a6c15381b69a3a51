package decide

import (
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// twoSizes has group s of 5-CPU nodes and group w of 8-CPU nodes, and one pending task that fills a node of each.
func twoSizes(t *testing.T) *fixture {
	s := newFixture(t, "s", "w")
	s.editType("s", func(spec *fleet.NodeTypeSpec) { spec.Machine.Resources = fleet.Amounts{scheduling.CPU: 5} })
	s.editType("w", func(spec *fleet.NodeTypeSpec) { spec.Machine.Resources = fleet.Amounts{scheduling.CPU: 8} })
	s.Ray.Demands = []scheduling.Demand{{Resources: cpus(5), Count: 1}, {Resources: cpus(8), Count: 1}}
	return s
}

// bootingTwoSizes has one booting VM for each task, s1 and w1, whose launch tokens are their IDs.
func bootingTwoSizes(t *testing.T) *fixture {
	s := twoSizes(t)
	s.vm("s1").LaunchToken = "s1"
	s.vm("w1").LaunchToken = "w1"
	return s
}

func (s *fixture) expectHeld(tokens ...string) {
	s.Helper()
	if got := s.last.JoinHolds.LaunchTokens; !slices.Equal(got, tokens) {
		s.Fatalf("the held launches are %v, want %v", got, tokens)
	}
}

func TestALargeNodeIsHeldInTheTickThatLaunchesIt(t *testing.T) {
	s := twoSizes(t)
	s.expect(0, "launch 1 s, launch 1 w")
	s.expectHeld(s.last.Actions.Launches[1].Token)
}

func TestALargeNodeIsHeldUntilTheSmallOneJoins(t *testing.T) {
	s := bootingTwoSizes(t)
	s.expect(0, "")
	s.expectHeld("w1")
	s.busy("s1")
	s.expect(time.Second, "")
	s.expectHeld()
}

func TestNoNodeIsHeldWhereTheOrderCannotHelp(t *testing.T) {
	onlyOn := func(group string) []scheduling.Selector {
		return []scheduling.Selector{{scheduling.NewConstraint(scheduling.LabelGroup, false, group)}}
	}
	for name, change := range map[string]func(*fixture){
		"one shape is pending":                   func(s *fixture) { s.Ray.Demands = s.Ray.Demands[:1] },
		"the small task cannot use a large node": func(s *fixture) { s.Ray.Demands[0].Selectors = onlyOn("s") },
		"the small node was launched much later": func(s *fixture) { s.vm("w1").LaunchedAt = s.Now.Add(-time.Minute) },
		"a limit leaves small tasks queued": func(s *fixture) {
			s.Specs.Cluster.MaxWorkers, s.Ray.Demands[0].Count = new(2), 100
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := bootingTwoSizes(t)
			change(s)
			s.expect(0, "")
			s.expectHeld()
		})
	}
}
