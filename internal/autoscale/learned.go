package autoscale

import (
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// kind is what decides how much of the cluster's limits a VM takes.
type kind struct {
	hash   string
	market fleet.Market
}

func (k kind) priceKey() string { return k.hash + " " + string(k.market) }

func (w *worker) kind() kind { return kind{w.LaunchHash, w.Market} }

func kindOf(launch fleet.Launch) kind { return kind{launch.Template.Hash(), launch.Placement.Market} }

// learnKinds follows a node type's size and price for as long as the VM is what the node type says, and then keeps the last.
func (d *decider) learnKinds() {
	sizes, prices := map[string]scheduling.Resources{}, map[string]float64{}
	for _, g := range d.groups {
		for _, placement := range g.placements {
			sizes[g.hash] = g.expected
			if price := g.nodeType.Price(placement.Market); price != nil {
				prices[kind{g.hash, placement.Market}.priceKey()] = *price
			}
		}
	}
	earlier := map[kind]bool{}
	for _, w := range d.workers {
		earlier[w.kind()] = sizes[w.LaunchHash] == nil
	}
	for _, launch := range d.Ledger.Launches {
		k := kindOf(launch)
		earlier[k] = sizes[k.hash] == nil
	}
	for k, isEarlier := range earlier {
		if size, known := d.Ledger.Sizes[k.hash]; known && isEarlier {
			sizes[k.hash] = size
		}
		if price, known := d.Ledger.Prices[k.priceKey()]; known && isEarlier {
			prices[k.priceKey()] = price
		}
	}
	d.out.Ledger.Sizes, d.out.Ledger.Prices = sizes, prices
}

func (d *decider) priceOfKind(k kind) *float64 {
	if price, known := d.out.Ledger.Prices[k.priceKey()]; known {
		return &price
	}
	return nil
}

func (d *decider) priceOf(w *worker) *float64 { return d.priceOfKind(w.kind()) }
