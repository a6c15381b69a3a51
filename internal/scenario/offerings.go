package scenario

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const onDemandMarket = "on-demand"

func (t *translator) instanceTypes(list jsontext.Pointer, g Group) (translated []binpack.InstanceType) {
	names := map[string]bool{}
	for i, it := range g.InstanceTypes {
		at := entry(list, i)
		switch {
		case names[it.Name]:
			t.refuse(at+"/name", "an earlier instance type of this group is also named %q", it.Name)
		case it.Name == "" && len(g.InstanceTypes) > 1:
			t.refuse(at+"/name", "an instance type needs a name, unless it is the only one of its group")
		case len(it.Offerings) == 0:
			t.refuse(at, `an instance type needs at least one entry in "offerings", such as {"hourly_price": 0.1}`)
		}
		for _, key := range slices.Sorted(maps.Keys(it.Labels)) {
			if err := cmp.Or(scheduling.CheckLabelKey(key), scheduling.CheckLabelValue(it.Labels[key])); err != nil {
				t.refuse((at + "/labels").AppendToken(key), "%v", err)
			}
		}
		if names[it.Name] = true; it.Resources == nil {
			it.Resources = g.Resources
		}
		translated = append(translated, binpack.InstanceType{
			Name: it.Name, Resources: it.Resources, Labels: it.Labels, Offerings: t.offerings(at+"/offerings", it.Offerings, g.HourlyPrice),
		})
	}
	return translated
}

func (t *translator) offerings(list jsontext.Pointer, offerings []Offering, defaultPrice *float64) (translated []binpack.Offering) {
	seen := map[[2]string]bool{}
	for i, o := range offerings {
		at, place := entry(list, i), [2]string{o.Zone, o.Market}
		switch err := scheduling.CheckLabelValue(o.Zone); {
		case err != nil:
			t.refuse(at+"/zone", "%v", err)
		case o.Market != "" && o.Market != binpack.SpotMarket && o.Market != onDemandMarket:
			t.refuse(at+"/market", "%q is not a market: write %s or %s", o.Market, binpack.SpotMarket, onDemandMarket)
		case seen[place]:
			t.refuse(at, "an earlier offering of this instance type has the same zone and market")
		}
		seen[place] = true
		t.checkPrice(at, o.HourlyPrice)
		translated = append(translated, binpack.Offering{
			Zone: o.Zone, Market: o.Market, HourlyPrice: cmp.Or(o.HourlyPrice, defaultPrice),
			Unavailable: o.Unavailable, Fallback: o.Fallback, Reclaimed: o.Reclaimed, Nodes: int(o.Nodes),
		})
	}
	return translated
}

// checkPrice checks the hourly_price of the object at a position.
func (t *translator) checkPrice(object jsontext.Pointer, price *float64) {
	if price != nil && *price > scheduling.MaxAmount {
		t.refuse(object+"/hourly_price", "%g is above the limit of %g", *price, scheduling.MaxAmount)
	}
}
