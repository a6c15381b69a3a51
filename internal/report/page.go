package report

import (
	"cmp"
	_ "embed" // for the page's template
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const eventsShown = 30

//go:embed page.html
var pageSource string

// palette is for the largest groups. Colour-blind readers can tell its colours apart.
var palette = []string{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b61c4"}

const (
	headColour, othersColour = "#6b7280", "#8b93a166"
	workColour, idleColour   = "#4f8f96", "#e5484d"
	meanColour, peakColour   = "#c2417a", "#c2417a40"
)

// page is what the template draws.
type page struct {
	Summary
	Start, End time.Time
	// Workers has the total's hours without the head's.
	Workers Figures
	Charts  []chart
	// Colours has an entry for each group that gets its own layer.
	Colours map[string]string
	// Events are the latest, newest first.
	Events []fleet.Event
}

// WritePage writes the summary, and the latest of the events, as HTML.
func WritePage(out io.Writer, summary Summary, events []fleet.Event) error {
	layout, err := template.New("page").Funcs(template.FuncMap{
		"money": money, "number": number, "percent": percent, "time": formatTime, "duration": formatDuration,
		"share": func(part, whole float64) float64 { return 100 * part / cmp.Or(whole, 1) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	p := page{Summary: summary, Workers: Figures{IdleHours: summary.Total.IdleHours}}
	if count := len(p.Periods); count > 0 {
		p.Start, p.End = p.Periods[0].Start, p.Periods[count-1].End
		p.drawCharts()
	}
	for _, group := range p.Groups {
		if group.Name != fleet.HeadGroup {
			p.Workers.NodeHours += group.NodeHours
			p.Workers.UnpricedHours += group.UnpricedHours
		}
	}
	for _, event := range slices.Backward(events[max(len(events)-eventsShown, 0):]) {
		if !event.At.Before(p.Start.Add(-time.Second)) {
			p.Events = append(p.Events, event)
		}
	}
	return layout.Execute(out, p)
}

// largest returns the groups that get their own layer. It alternates between the highest spend and the most node-hours.
func (p *page) largest() (names []string) {
	bySpend := slices.DeleteFunc(slices.Clone(p.Groups), func(g Group) bool { return g.Name == fleet.HeadGroup || g.Name == fleet.OtherGroups })
	byHours := slices.SortedStableFunc(slices.Values(bySpend), func(a, b Group) int { return cmp.Compare(b.NodeHours, a.NodeHours) })
	for i := range bySpend {
		for _, name := range []string{bySpend[i].Name, byHours[i].Name} {
			if len(names) < len(palette) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (p *page) drawCharts() {
	names := []string{fleet.HeadGroup}
	p.Colours = map[string]string{fleet.HeadGroup: headColour}
	for i, name := range p.largest() {
		names, p.Colours[name] = append(names, name), palette[i]
	}
	byGroup := func(of func(fleet.Tally) float64) (layers []layer) {
		for _, name := range names {
			layers = append(layers, averageLayer(name, p.Colours[name], p.Periods, func(period fleet.Period) float64 { return of(period.Groups[name]) }))
		}
		return append(layers, averageLayer("other groups", othersColour, p.Periods, func(period fleet.Period) float64 {
			period.Groups = maps.Clone(period.Groups)
			maps.DeleteFunc(period.Groups, func(name string, _ fleet.Tally) bool { return p.Colours[name] != "" })
			return of(period.Total())
		}))
	}
	counts, costs := scale{minStep: 1, format: number}, scale{format: money}
	p.Charts = []chart{
		draw("Nodes per group", "No VM ran.", p.Periods, counts, byGroup(func(t fleet.Tally) float64 { return t.NodeHours })...),
		draw("Pending tasks, actors and bundles", "No work waited for resources.", p.Periods, counts,
			averageLayer("average", meanColour, p.Periods, func(period fleet.Period) float64 { return period.PendingHours }),
			averageLayer("peak, above the average", peakColour, p.Periods, func(period fleet.Period) float64 {
				return float64(period.PeakPending)*period.End.Sub(period.Start).Hours() - period.PendingHours
			})),
	}
	if p.Total.Spend == 0 {
		return
	}
	head := func(period fleet.Period) float64 { return period.Groups[fleet.HeadGroup].Spend }
	idle := func(period fleet.Period) float64 { return period.Total().IdleSpend }
	p.Charts = append(p.Charts,
		draw("Estimated cost per hour, by group", "The cost is too small to draw.", p.Periods, costs, byGroup(func(t fleet.Tally) float64 { return t.Spend })...),
		draw("Estimated cost per hour, by job and service", "The cost is too small to draw.", p.Periods, costs, p.shareLayers()...),
		draw("Estimated spend, running total", "The cost is too small to draw.", p.Periods, scale{format: money, running: true},
			runningTotalLayer(fleet.HeadGroup, headColour, p.Periods, head),
			runningTotalLayer("busy or booting workers", workColour, p.Periods, func(period fleet.Period) float64 {
				return period.Total().Spend - head(period) - idle(period)
			}),
			runningTotalLayer("idle workers", idleColour, p.Periods, idle)))
}

func money(amount float64) string { return groupThousands(fleet.Money(amount)) }

// number rounds to three significant digits, or to a whole number from 100 up.
func number(value float64) string {
	if value >= 100 {
		return groupThousands(strconv.FormatFloat(value, 'f', 0, 64))
	}
	if value < 0.001 {
		return "0"
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(float64(int(rounded*1000+0.5))/1000, 'f', -1, 64)
}

func groupThousands(digits string) string {
	for at := strings.IndexByte(digits+".", '.') - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func percent(part, whole float64) string { return fmt.Sprintf("%.0f%%", 100*part/cmp.Or(whole, 1)) }

func formatTime(at time.Time) string { return at.UTC().Format(time.DateTime) }

// formatDuration takes hours, because the waits of a million tasks add up to more than a Duration holds.
func formatDuration(hours float64) string {
	switch {
	case hours >= 48:
		return number(hours/24) + " days"
	case hours >= 2:
		return number(hours) + " hours"
	case hours*60 >= 2:
		return number(hours*60) + " minutes"
	default:
		return number(hours*3600) + " seconds"
	}
}
