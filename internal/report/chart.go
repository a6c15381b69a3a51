package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// chartSize is the width and height of a chart's SVG coordinates. The page stretches the square to fit.
const chartSize = 1000

// chart is a stacked area chart over time.
type chart struct {
	Title, Note string
	Layers      []layer
	// Times and Values are the ticks of the two axes.
	Times, Values []tick
	// Tooltips give the layers' values for each period.
	Tooltips []tooltip
}

type layer struct {
	Name, Colour string
	// Path is the outline, in SVG's notation.
	Path string
	// spans hold the layer's height at the start and the end of each period.
	spans [][2]float64
}

// tick is a label at a percentage of its axis.
type tick struct {
	At    float64
	Label string
}

type tooltip struct {
	X, Width float64
	Text     string
}

// averageLayer returns a layer that shows, for each period, a quantity divided by the period's hours.
func averageLayer(name, colour string, periods []fleet.Period, of func(fleet.Period) float64) layer {
	l := layer{Name: name, Colour: colour}
	for _, period := range periods {
		mean := max(of(period), 0) / period.End.Sub(period.Start).Hours()
		l.spans = append(l.spans, [2]float64{mean, mean})
	}
	return l
}

// runningTotalLayer returns a layer that shows the running total of a quantity.
func runningTotalLayer(name, colour string, periods []fleet.Period, of func(fleet.Period) float64) layer {
	l, total := layer{Name: name, Colour: colour}, 0.0
	for _, period := range periods {
		next := total + max(of(period), 0)
		l.spans, total = append(l.spans, [2]float64{total, next}), next
	}
	return l
}

// scale is how a chart shows its values.
type scale struct {
	// minStep is the smallest distance between ticks. It keeps fractions off an axis of counts.
	minStep float64
	format  func(float64) string
	// running says that the values are running totals, so they do not drop to zero while the cluster has no head.
	running bool
}

// draw stacks the layers that are not empty, the first lowest. There is at least one period.
func draw(title, note string, periods []fleet.Period, by scale, layers ...layer) chart {
	c := chart{Title: title, Note: note, Layers: slices.DeleteFunc(layers, func(l layer) bool {
		return !slices.ContainsFunc(l.spans, func(span [2]float64) bool { return span[1] > 1e-9 })
	})}
	start, end := periods[0].Start, periods[len(periods)-1].End
	x := func(at time.Time) float64 { return chartSize * at.Sub(start).Seconds() / end.Sub(start).Seconds() }

	// tops[i] is the height of the first i layers together.
	tops, highest := [][][2]float64{make([][2]float64, len(periods))}, 0.0
	for i, l := range c.Layers {
		top := slices.Clone(tops[i])
		for j, span := range l.spans {
			top[j] = [2]float64{top[j][0] + span[0], top[j][1] + span[1]}
			highest = max(highest, top[j][1])
		}
		tops = append(tops, top)
	}
	if len(c.Layers) == 0 {
		return c
	}
	c.Values, highest = valueTicks(highest, by.minStep)
	c.Times = timeTicks(start, end)

	edge := func(top [][2]float64) (points []string) {
		add := func(at time.Time, value float64) {
			points = append(points, fmt.Sprintf("%.1f %.0f", x(at), chartSize*(1-value/highest)))
		}
		for j, period := range periods {
			if j > 0 && period.Start.After(periods[j-1].End) && !by.running {
				add(periods[j-1].End, 0)
				add(period.Start, 0)
			}
			add(period.Start, top[j][0])
			add(period.End, top[j][1])
		}
		return slices.Compact(points)
	}
	for i := range c.Layers {
		below := edge(tops[i])
		slices.Reverse(below)
		c.Layers[i].Path = "M" + strings.Join(append(edge(tops[i+1]), below...), " ") + "Z"
	}
	for j, period := range periods {
		c.Tooltips = append(c.Tooltips, tooltip{X: x(period.Start), Width: x(period.End) - x(period.Start), Text: c.describe(j, period, by)})
	}
	return c
}

func (c chart) describe(index int, period fleet.Period, by scale) string {
	lines := []string{formatTime(period.Start) + ", for " + formatDuration(period.End.Sub(period.Start).Hours())}
	for _, l := range slices.Backward(c.Layers) {
		if value := l.spans[index][1]; value > 1e-9 {
			lines = append(lines, l.Name+": "+by.format(value))
		}
	}
	return strings.Join(lines, "\n")
}

// valueTicks returns ticks at round values from zero, and the top of the axis, which is at least highest.
func valueTicks(highest, minStep float64) ([]tick, float64) {
	const most, tolerance = 5, 1e-6
	step := math.Pow(10, math.Floor(math.Log10(max(highest/most, minStep))))
	for _, factor := range []float64{1, 2, 5, 10} {
		if highest/(step*factor) <= most+tolerance {
			step *= factor
			break
		}
	}
	count, decimals := max(math.Ceil(highest/step-tolerance), 1), max(-int(math.Floor(math.Log10(step)+tolerance)), 0)
	var ticks []tick
	for i := 0.0; i <= count; i++ {
		ticks = append(ticks, tick{At: 100 * i / count, Label: groupThousands(strconv.FormatFloat(i*step, 'f', decimals, 64))})
	}
	return ticks, count * step
}

const day = 24 * time.Hour

var timeSteps = []time.Duration{
	time.Second, 5 * time.Second, 15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day, 7 * day, 14 * day, 28 * day, 91 * day, 364 * day,
}

func timeTicks(start, end time.Time) (ticks []tick) {
	const most = 7
	span := end.Sub(start)
	step := span / most
	if i := slices.IndexFunc(timeSteps, func(step time.Duration) bool { return span/step < most }); i >= 0 {
		step = timeSteps[i]
	}
	for at := start.UTC().Truncate(step).Add(step); at.Before(end); at = at.Add(step) {
		layout := "15:04"
		switch {
		case step >= 91*day:
			layout = "Jan 2006"
		case at.Equal(at.Truncate(day)):
			layout = "Jan 2"
		case step < time.Minute:
			layout = time.TimeOnly
		}
		ticks = append(ticks, tick{At: 100 * at.Sub(start).Seconds() / span.Seconds(), Label: at.Format(layout)})
	}
	return ticks
}
