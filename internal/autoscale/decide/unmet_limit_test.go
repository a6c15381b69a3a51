package decide

import (
	"strconv"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestALongListOfUnmetDemandEndsInASummary(t *testing.T) {
	s := newFixture(t, "a")
	for i := range maxUnmetEntries + 5 {
		s.Ray.PlacementGroups = append(s.Ray.PlacementGroups, scheduling.PlacementGroup{ID: strconv.Itoa(i), Strategy: scheduling.Pack, Bundles: []scheduling.Demand{{Resources: cpus(2), Count: 1}}})
	}
	s.expect(0, "")
	unmet := s.last.Report.Unmet
	last := unmet[len(unmet)-1]
	if len(unmet) != maxUnmetEntries+1 || last.Count != 5 || last.Reason != scheduling.ReasonInsufficientResources {
		t.Fatalf("there are %d entries, and the last is %+v", len(unmet), last)
	}
	if !s.last.Report.Load.AtDefaultLimit {
		t.Fatal("the report does not say that Ray's default limit is reached")
	}
}
