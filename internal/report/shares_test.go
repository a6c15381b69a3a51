package report

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func sharedLoad() *fleet.Load {
	load := loadOf("a", fleet.Rate{Nodes: 5, Idle: 1, Unpriced: 2, HourlyCost: 12, IdleHourlyCost: 6})
	load.Shares = fleet.Shares{
		{Kind: fleet.ConsumerIdle}:                    {NodeHours: 1, Spend: 6},
		{Kind: fleet.ConsumerJob, Name: "nightly"}:    {NodeHours: 1, Spend: 2},
		{Kind: fleet.ConsumerService, Name: "api"}:    {NodeHours: 2, UnpricedHours: 1, Spend: 4},
		{Kind: fleet.ConsumerSubmission, Name: "<b>"}: {NodeHours: 1, UnpricedHours: 1},
	}
	return load
}

func TestTheSharesAddUpToTheTotalOfTheTimeThatIsAskedFor(t *testing.T) {
	history := hourly(sharedLoad(), loadOf("a", fleet.Rate{Nodes: 1, HourlyCost: 3}))
	// Version 0.1.0 recorded no shares.
	history.Periods[1].Shares = nil
	summary := Summarize("demo", history, noon.Add(30*time.Minute), noon)
	want := []Share{
		{Kind: fleet.ConsumerService, Name: "api", NodeHours: 1, UnpricedHours: 0.5, Spend: 2},
		{Kind: fleet.ConsumerJob, Name: "nightly", NodeHours: 0.5, Spend: 1},
		{Kind: fleet.ConsumerSubmission, Name: "<b>", NodeHours: 0.5, UnpricedHours: 0.5},
		{Kind: fleet.ConsumerEarlier, NodeHours: 1, Spend: 3},
		{Kind: fleet.ConsumerIdle, NodeHours: 0.5, Spend: 3},
	}
	if !slices.Equal(summary.Shares, want) || summary.Total.Spend != 9 {
		t.Fatalf("got %+v of %+v", summary.Shares, summary.Total)
	}
}

func TestThePageShowsNoUnpricedShareAsFree(t *testing.T) {
	page := pageOf(t, "demo", hourly(sharedLoad()))
	_, table, _ := strings.Cut(page, "<h2>Spend by job and service")
	for title, cost := range map[string]string{"job nightly": "2.00", "service api": "at least 4.00", "submission &lt;b&gt;": "unknown", "idle workers": "6.00"} {
		_, row, _ := strings.Cut(table, title)
		if row, _, _ = strings.Cut(row, "</tr>"); !strings.Contains(row, ">"+cost+"<") {
			t.Errorf("the row of %s lacks %s: %s", title, cost, row)
		}
	}
}
