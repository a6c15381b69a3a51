package view

import (
	"maps"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Costs say how much of the cluster's limits each VM takes.
// A VM's size and price come from its node type. Once the node type has been edited, the VM keeps the last that the ledger recorded.
type Costs struct {
	// PriceRises is as in the ledger.
	PriceRises map[string]float64

	groups         map[string]*Group
	recordedSizes  map[string]scheduling.Resources
	recordedPrices map[string]float64
}

// costClass is all that decides how much of the cluster's limits a VM takes.
type costClass struct {
	group, hash, zone string
	market            fleet.Market
}

func (w *Worker) costClass() costClass { return costClass{w.Group, w.LaunchHash, w.Zone, w.Market} }

func costClassOf(launch fleet.Launch) costClass {
	return costClass{launch.Group, launch.Template.Hash(), launch.Placement.Zone.Name, launch.Placement.Market}
}

// priceKey has the zone only for spot, because on-demand prices are the same throughout a region.
func (k costClass) priceKey() string {
	if k.market == fleet.Spot {
		return k.regionalKey() + " " + k.zone
	}
	return k.regionalKey()
}

func (k costClass) regionalKey() string { return k.hash + " " + string(k.market) }

// recordedIn also reads a spot price that version 0.1.0 recorded without a zone.
func (k costClass) recordedIn(prices map[string]float64) (price float64, known bool) {
	if price, known = prices[k.priceKey()]; !known {
		price, known = prices[k.regionalKey()]
	}
	return price, known
}

func classesInUse(workers []*Worker, launches []fleet.Launch) map[costClass]bool {
	classes := map[costClass]bool{}
	for _, w := range workers {
		classes[w.costClass()] = true
	}
	for _, launch := range launches {
		classes[costClassOf(launch)] = true
	}
	return classes
}

func costsOf(c *Cluster, ledger fleet.Ledger) Costs {
	costs := Costs{groups: c.groupsByName, recordedSizes: ledger.Sizes, recordedPrices: ledger.Prices}
	costs.PriceRises = priceRises(c, ledger, costs)
	return costs
}

// priceRises returns how much the cloud's price for each class of VM has risen while such VMs ran. A price that was unknown rises from zero.
// Only the user's own edits may drain nodes for max_hourly_cost, so a rise is left out of that sum until the user lowers the limit.
func priceRises(c *Cluster, ledger fleet.Ledger, costs Costs) map[string]float64 {
	rises, limit := map[string]float64{}, c.Spec.MaxHourlyCost
	if limit == nil {
		return rises
	}
	earlierRises := ledger.PriceRises
	if ledger.MaxHourlyCost == nil || *limit < *ledger.MaxHourlyCost {
		earlierRises = nil
	}
	for class := range classesInUse(c.Workers, ledger.Launches) {
		price := costs.price(class)
		if t := costs.typeOf(class); price == nil || t != nil && t.declared != nil {
			continue
		}
		earlier, _ := class.recordedIn(ledger.Prices)
		if rise := earlierRises[class.priceKey()] + (*price - earlier); rise > 0 {
			rises[class.priceKey()] = rise
		}
	}
	return rises
}

// RecordCosts returns the ledger with the sizes and prices of the workers and of the ledger's launches.
// A group's only instance type is recorded even while unused. Its other types are not, because there may be hundreds.
func (c *Cluster) RecordCosts(ledger fleet.Ledger) fleet.Ledger {
	classes := classesInUse(c.Workers, ledger.Launches)
	for _, g := range c.Groups {
		if len(g.InstanceTypes) == 1 {
			for _, placement := range g.InstanceTypes[0].Placements {
				classes[costClass{g.Name, g.InstanceTypes[0].Hash, placement.Zone.Name, placement.Market}] = true
			}
		}
	}
	ledger.Sizes, ledger.Prices, ledger.Quotes = map[string]scheduling.Resources{}, map[string]float64{}, map[string]fleet.Quote{}
	recordQuote := func(p Pricing) {
		if p.isLookedUp() && len(p.found.Prices) > 0 {
			ledger.Quotes[p.query.Key] = p.found
		}
	}
	recordQuote(c.Head.pricing)
	for class := range classes {
		if size := c.Costs.size(class); size != nil {
			ledger.Sizes[class.hash] = size
		}
		if price := c.Costs.price(class); price != nil {
			ledger.Prices[class.priceKey()] = *price
		}
		if t := c.Costs.typeOf(class); t != nil {
			recordQuote(t.Pricing)
		}
	}
	ledger.PriceRises, ledger.MaxHourlyCost = c.Costs.PriceRises, c.Spec.MaxHourlyCost
	return ledger
}

// typeOf returns nil if the class is outdated.
func (c Costs) typeOf(class costClass) *InstanceType {
	if g := c.groups[class.group]; g != nil {
		return g.TypeByHash(class.hash)
	}
	return nil
}

func (c Costs) size(class costClass) scheduling.Resources {
	if t := c.typeOf(class); t != nil {
		return t.Expected
	}
	return c.recordedSizes[class.hash]
}

func (c Costs) price(class costClass) *float64 {
	if t := c.typeOf(class); t != nil {
		return t.Price(fleet.Placement{Zone: fleet.Zone{Name: class.zone}, Market: class.market})
	}
	if price, known := class.recordedIn(c.recordedPrices); known {
		return &price
	}
	return nil
}

// Price returns a worker's hourly price, or nil if that is unknown.
func (c Costs) Price(w *Worker) *float64 { return c.price(w.costClass()) }

// PriceBeforeRises is what a worker counts for when nodes are drained for max_hourly_cost.
func (c Costs) PriceBeforeRises(w *Worker) *float64 {
	price := c.Price(w)
	if price == nil {
		return new(0.0)
	}
	return new(*price - c.PriceRises[w.costClass().priceKey()])
}

// OfLaunch returns the size and the price of one VM of a launch.
func (c Costs) OfLaunch(launch fleet.Launch) (scheduling.Resources, *float64) {
	class := costClassOf(launch)
	return c.size(class), c.price(class)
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
	resources := c.Costs.size(w.costClass())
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
