package fleet

import (
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// PriceQuery asks for the prices of one instance type. It has the type's size, because Compute Engine prices a VM by its parts.
type PriceQuery struct {
	// Key is the instance type's name, followed by any GPUs that may have been attached to it.
	Key          string
	InstanceType string
	CPUs         float64
	MemoryGiB    float64
	GPUs         float64
	// Accelerator is Ray's name for the GPUs' model.
	Accelerator string
}

// PriceQuery returns the query for a node type that has one instance type. The user's resources do not change what a VM costs.
func (t NodeTypeSpec) PriceQuery() PriceQuery {
	name, info := t.Machine.InstanceType, t.InstanceTypeInfo
	query := PriceQuery{
		Key: name, InstanceType: name, CPUs: info.Defaults.Resources[scheduling.CPU].Float(), MemoryGiB: info.memoryGiB(),
		GPUs: info.Defaults.Resources[scheduling.GPU].Float(), Accelerator: info.Defaults.Labels[scheduling.LabelAccelerator],
	}
	if query.GPUs > 0 && hasAttachedGPUs(name) {
		query.Key = fmt.Sprintf("%s with %g %s", name, query.GPUs, query.Accelerator)
	}
	return query
}

// hasAttachedGPUs reports whether any GPUs of an instance type were attached to it, so that its name does not decide its price.
func hasAttachedGPUs(instanceType string) bool {
	family := Family(instanceType)
	return family == "n1" || family == "custom"
}

// Quote is the hourly prices of one instance type.
type Quote struct {
	// Prices are for the markets whose price is known. That of spot is the mean of SpotByZone, if the cloud prices each zone.
	Prices     map[Market]float64 `json:"prices,omitempty"`
	SpotByZone map[string]float64 `json:"spot_by_zone,omitempty"`
	// At is when the autoscaler last looked all of them up. It is zero if it never has.
	At time.Time `json:"at,omitzero"`
}

// Updated returns the quote with the prices of a later one, and keeps those that the later one lacks.
func (q Quote) Updated(later Quote) Quote {
	if len(q.Prices) == 0 {
		q.Prices = later.Prices
	} else if len(later.Prices) > 0 {
		q.Prices = Merge(q.Prices, later.Prices)
	}
	if _, hasSpot := later.Prices[Spot]; hasSpot || len(later.SpotByZone) > 0 {
		q.SpotByZone = later.SpotByZone
	}
	if later.At.After(q.At) {
		q.At = later.At
	}
	return q
}

// Price returns the price in a zone and market, or nil if it is unknown.
func (q Quote) Price(zone string, market Market) *float64 {
	if price, known := q.SpotByZone[zone]; known && market == Spot {
		return &price
	}
	// Spot never costs more than on demand, so that price errs on the safe side.
	for _, priced := range []Market{market, OnDemand} {
		if price, known := q.Prices[priced]; known {
			return &price
		}
	}
	return nil
}
