package autoscale

import (
	"strconv"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestALongListOfUnmetDemandEndsInASummary(t *testing.T) {
	s := newStory(t, "a")
	for i := range maxUnmetEntries + 5 {
		s.Ray.Gangs = append(s.Ray.Gangs, fleet.Gang{ID: strconv.Itoa(i), Strategy: fleet.Pack, Bundles: []fleet.Demand{{Resources: cpus(2), Count: 1}}})
	}
	s.expect(0, "")
	unmet := s.last.Report.Unmet
	last := unmet[len(unmet)-1]
	if len(unmet) != maxUnmetEntries+1 || last.Count != 5 || last.Reason != fleet.ReasonInsufficientResources {
		t.Fatalf("there are %d entries, and the last is %+v", len(unmet), last)
	}
	if !s.last.Report.Load.AtDefaultLimit {
		t.Fatal("the report does not say that Ray's default limit is reached")
	}
}
