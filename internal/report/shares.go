package report

import (
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// leastHours is less than any tick adds. A smaller share is what rounding has left of a subtraction.
const leastHours = 1e-12

// Share is one consumer's part of a Summary. Spend leaves out UnpricedHours.
type Share struct {
	Kind fleet.ConsumerKind `json:"kind"`
	// Name is empty unless the consumer is a job, a service, a submission or a driver.
	Name          string  `json:"name"`
	NodeHours     float64 `json:"node_hours"`
	UnpricedHours float64 `json:"unpriced_hours"`
	Spend         float64 `json:"spend"`
}

// sharesOf lists the work first, and then the rest. Each part is sorted by spend, highest first.
func sharesOf(periods []fleet.Period) []Share {
	work, rest := []Share{}, []Share{}
	sums := fleet.History{Periods: periods}.Shares()
	for _, consumer := range sums.Largest() {
		sum := sums[consumer]
		share := Share{Kind: consumer.Kind, Name: consumer.Name, NodeHours: sum.NodeHours, UnpricedHours: max(sum.UnpricedHours, 0), Spend: max(sum.Spend, 0)}
		switch {
		case share.NodeHours < leastHours:
		case share.Name != "":
			work = append(work, share)
		default:
			rest = append(rest, share)
		}
	}
	return append(work, rest...)
}

func (s Share) consumer() fleet.Consumer { return fleet.Consumer{Kind: s.Kind, Name: s.Name} }

var shareTitles = map[fleet.ConsumerKind]string{
	fleet.ConsumerHead: "head", fleet.ConsumerIdle: "idle workers", fleet.ConsumerBooting: "workers starting or stopping",
	fleet.ConsumerUnattributed: "work that Ray did not attribute", fleet.ConsumerEarlier: "work from before shares were recorded",
}

// Title names the share on the page.
func (s Share) Title() string {
	switch title, known := shareTitles[s.Kind]; {
	case known:
		return title
	case s.Name == fleet.OtherConsumers:
		return "other " + string(s.Kind) + "s"
	default:
		return strings.TrimSpace(string(s.Kind) + " " + s.Name)
	}
}

// Cost never shows unpriced hours as free.
func (s Share) Cost() string {
	return fleet.Share{UnpricedHours: s.UnpricedHours, Spend: s.Spend}.Describe(money)
}

// HasOthers reports whether some shares were too many to keep apart, so that a named one may lack a part.
func (p page) HasOthers() bool {
	return slices.ContainsFunc(p.Shares, func(s Share) bool { return s.Name == fleet.OtherConsumers })
}

// ShareColour is that of the share's layer in the chart.
func (p page) ShareColour(s Share) string {
	switch i := slices.Index(p.Shares, s); {
	case s.Kind == fleet.ConsumerHead:
		return headColour
	case s.Kind == fleet.ConsumerIdle:
		return idleColour
	case s.Name != "" && i < len(sharePalette):
		return sharePalette[i]
	default:
		return othersColour
	}
}

// sharePalette leaves out the colour that is too like that of idle workers.
var sharePalette = slices.Delete(slices.Clone(palette), 5, 6)

// shareLayers has the head lowest, then the most costly work, the rest, and the idle workers.
func (p page) shareLayers() []layer {
	drawn := []Share{{Kind: fleet.ConsumerIdle}, {Kind: fleet.ConsumerHead}}
	for _, s := range p.Shares {
		if s.Name != "" && p.ShareColour(s) != othersColour {
			drawn = append(drawn, s)
		}
	}
	var layers []layer
	for _, s := range drawn {
		layers = append(layers, averageLayer(s.Title(), p.ShareColour(s), p.Periods, func(period fleet.Period) float64 { return period.AllShares()[s.consumer()].Spend }))
	}
	rest := averageLayer("all the rest", othersColour, p.Periods, func(period fleet.Period) float64 {
		spend, shares := period.Total().Spend, period.AllShares()
		for _, s := range drawn {
			spend -= shares[s.consumer()].Spend
		}
		return spend
	})
	return append(layers[1:], rest, layers[0])
}
