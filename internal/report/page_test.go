package report

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// hourly returns a history with an hour for each load. A nil one is an hour without a head.
func hourly(loads ...*fleet.Load) (history fleet.History) {
	for i, load := range loads {
		if start := noon.Add(time.Duration(i) * time.Hour); load != nil {
			history.Begin(start)
			history.Extend(start.Add(time.Hour), *load)
		}
	}
	return history
}

func loadOf(name string, rate fleet.Rate) *fleet.Load {
	return &fleet.Load{Pending: 2, Groups: []fleet.GroupLoad{{Name: name, Rate: rate}}}
}

func pageOf(t *testing.T, name string, history fleet.History, events ...fleet.Event) string {
	t.Helper()
	var page strings.Builder
	if err := WritePage(&page, Summarize(name, history, time.Time{}, noon), events); err != nil {
		t.Fatal(err)
	}
	// The last is what the template leaves of a value that it cannot make safe.
	for _, unwanted := range []string{"<script", "src=", "href=", "url(", "NaN", "Inf", "ZgotmplZ"} {
		if strings.Contains(page.String(), unwanted) {
			t.Errorf("the page has %s", unwanted)
		}
	}
	return page.String()
}

func TestASummaryCountsThePartOfAPeriodThatIsAskedFor(t *testing.T) {
	history := hourly(loadOf("a", fleet.Rate{Nodes: 9, HourlyCost: 100}), loadOf("a", fleet.Rate{Nodes: 2, Idle: 1, HourlyCost: 4, IdleHourlyCost: 2}), nil,
		loadOf("b", fleet.Rate{Nodes: 3, Unpriced: 1, HourlyCost: 5}))
	summary := Summarize("demo", history, noon.Add(90*time.Minute), noon)
	want := Figures{NodeHours: 4, IdleHours: 0.5, UnpricedHours: 1, Spend: 7, IdleSpend: 1}
	if summary.Total != want || summary.Groups[0].Name != "b" || summary.Groups[1].PeakNodes != 2 || summary.PendingHours != 3 {
		t.Fatalf("got %+v", summary)
	}
}

func TestUserTextIsEscaped(t *testing.T) {
	const text = `"><script>alert(1)</script>`
	page := pageOf(t, text, hourly(loadOf(text, fleet.Rate{Nodes: 1, HourlyCost: 1})), fleet.Event{At: noon, Kind: fleet.EventKind(text), Job: text, Reason: text})
	if !strings.Contains(page, "&lt;script&gt;alert(1)") {
		t.Fatalf("the text is missing from:\n%s", page)
	}
}

func TestThePageMarksUnknownFigures(t *testing.T) {
	many := &fleet.Load{}
	for i := range 200 {
		many.Groups = append(many.Groups, fleet.GroupLoad{Name: fmt.Sprint("g", i), Rate: fleet.Rate{Nodes: 1, HourlyCost: 10}})
	}
	for want, history := range map[string]fleet.History{
		"No history":                   {},
		"No VM ran":                    hourly(&fleet.Load{}),
		"leaves out 2 of 2 node-hours": hourly(loadOf("a", fleet.Rate{Nodes: 2, Unpriced: 2})),
		"leaves out the head":          hourly(loadOf(fleet.HeadGroup, fleet.Rate{Nodes: 1, Unpriced: 1})),
		"other groups: 1,930.00":       hourly(many),
	} {
		if page := pageOf(t, "demo", history); !strings.Contains(page, want) {
			t.Errorf("%q is missing from:\n%s", want, page)
		}
	}
}

func TestLayersStackAndDropToZeroWithoutAHead(t *testing.T) {
	one := loadOf("a", fleet.Rate{Nodes: 1})
	periods := hourly(one, nil, nil, one).Periods
	nodes := func(period fleet.Period) float64 { return period.Total().NodeHours }
	c := draw("", "", periods, scale{minStep: 1, format: number}, averageLayer("", "", periods, nodes), averageLayer("", "", periods, nodes))
	const want = "M0.0 0 250.0 0 250.0 1000 750.0 1000 750.0 0 1000.0 0 1000.0 500 750.0 500 750.0 1000 250.0 1000 250.0 500 0.0 500Z"
	if got := c.Layers[1].Path; got != want {
		t.Fatalf("the upper layer is %s", got)
	}
}

func TestAnAxisHasAFewTicksAndCoversItsValues(t *testing.T) {
	for highest := 1e-6; highest < 1e9; highest *= 1.37 {
		if ticks, top := valueTicks(highest, 0); len(ticks) < 3 || len(ticks) > 6 || top < highest*(1-1e-6) || ticks[0].Label == ticks[1].Label {
			t.Errorf("%g has the ticks %v", highest, ticks)
		}
	}
	for span := 10 * time.Second; span < 3000*day; span = time.Duration(math.Round(float64(span) * 1.37)) {
		if ticks := timeTicks(noon, noon.Add(span)); len(ticks) == 0 || len(ticks) > 7 {
			t.Errorf("%s has the ticks %v", span, ticks)
		}
	}
}
