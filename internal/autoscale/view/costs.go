package view

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Costs say how much of the cluster's limits each VM takes. The maps are stored in the ledger, which explains their keys.
type Costs struct {
	Sizes       map[string]scheduling.Resources
	Prices      map[string]float64
	PriceRises  map[string]float64
	FoundPrices map[string]map[fleet.Market]float64
	// MissingPrices are the sorted instance types whose prices should be looked up.
	MissingPrices []string
}

// costClass is all that decides how much of the cluster's limits a VM takes.
type costClass struct {
	hash   string
	market fleet.Market
}

func (k costClass) priceKey() string { return k.hash + " " + string(k.market) }

func (w *Worker) costClass() costClass { return costClass{w.LaunchHash, w.Market} }

func costClassOf(launch fleet.Launch) costClass {
	return costClass{launch.Template.Hash(), launch.Placement.Market}
}

// costsOf takes a VM's size and price from its node type. Once the node type has been edited, the VM keeps the last that the ledger recorded.
func costsOf(c *Cluster, ledger fleet.Ledger, book priceBook) Costs {
	sizes, prices := map[string]scheduling.Resources{}, map[string]float64{}
	for _, g := range c.Groups {
		for _, t := range g.InstanceTypes {
			sizes[t.Hash] = t.Expected
			for _, placement := range t.Placements {
				if price := t.Price(placement); price != nil {
					prices[costClass{t.Hash, placement.Market}.priceKey()] = *price
				}
			}
		}
	}
	outdated := map[costClass]bool{}
	for _, w := range c.Workers {
		outdated[w.costClass()] = sizes[w.LaunchHash] == nil
	}
	for _, launch := range ledger.Launches {
		class := costClassOf(launch)
		outdated[class] = sizes[class.hash] == nil
	}
	for class, isOutdated := range outdated {
		if size, known := ledger.Sizes[class.hash]; known && isOutdated {
			sizes[class.hash] = size
		}
		if price, known := ledger.Prices[class.priceKey()]; known && isOutdated {
			prices[class.priceKey()] = price
		}
	}
	return Costs{
		Sizes: sizes, Prices: prices, PriceRises: priceRises(c, ledger, prices),
		FoundPrices: book.used, MissingPrices: slices.Sorted(maps.Keys(book.missing)),
	}
}

// priceRises returns how much the cloud's price for each class of VM has risen while such VMs ran. A price that was unknown rises from zero.
// Only the user's own edits may drain nodes for max_hourly_cost, so a rise is left out of that sum until the user lowers the limit.
func priceRises(c *Cluster, ledger fleet.Ledger, prices map[string]float64) map[string]float64 {
	rises, limit := map[string]float64{}, c.Spec.MaxHourlyCost
	if limit == nil {
		return rises
	}
	earlierRises := ledger.PriceRises
	if ledger.MaxHourlyCost == nil || *limit < *ledger.MaxHourlyCost {
		earlierRises = nil
	}
	track := func(group string, class costClass) {
		if g := c.Group(group); g != nil && g.TypeByHash(class.hash) != nil && g.Type.HourlyPrice != nil {
			return
		}
		key := class.priceKey()
		if rise := earlierRises[key] + (prices[key] - ledger.Prices[key]); rise > 0 {
			rises[key] = rise
		}
	}
	for _, w := range c.Workers {
		track(w.Group, w.costClass())
	}
	for _, launch := range ledger.Launches {
		track(launch.Group, costClassOf(launch))
	}
	return rises
}

func (c Costs) price(class costClass) *float64 {
	if price, known := c.Prices[class.priceKey()]; known {
		return &price
	}
	return nil
}

// Price returns a worker's hourly price, or nil if that is unknown.
func (c Costs) Price(w *Worker) *float64 { return c.price(w.costClass()) }

// PriceBeforeRises is what a worker counts for when nodes are drained for max_hourly_cost.
func (c Costs) PriceBeforeRises(w *Worker) *float64 {
	key := w.costClass().priceKey()
	return new(c.Prices[key] - c.PriceRises[key])
}

// OfLaunch returns the size and the price of one VM of a launch.
func (c Costs) OfLaunch(launch fleet.Launch) (scheduling.Resources, *float64) {
	class := costClassOf(launch)
	return c.Sizes[class.hash], c.price(class)
}

// Usage sums what workers take of the cluster's limits.
func (c *Cluster) Usage(workers []*Worker) (usage binpack.Usage) {
	for _, w := range workers {
		usage.Add(1, c.LimitedResources(w), c.Costs.Price(w))
	}
	return usage
}

// LimitedResources returns a worker's amounts of the resources that max_resources names.
func (c *Cluster) LimitedResources(w *Worker) scheduling.Resources {
	if len(c.Spec.MaxResources) == 0 {
		return nil
	}
	resources := c.Costs.Sizes[w.LaunchHash]
	if w.Node != nil && len(w.Node.Total) > 0 {
		resources = w.Node.Total
	}
	resources = maps.Clone(resources)
	maps.DeleteFunc(resources, func(name string, _ scheduling.Quantity) bool {
		_, limited := c.Spec.MaxResources[name]
		return !limited
	})
	return resources
}
