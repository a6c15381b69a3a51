package lifecycle

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// ShareStatus is a job's or a service's part of the cluster's Cost.
type ShareStatus struct {
	Kind fleet.ConsumerKind `json:"kind"`
	Name string             `json:"name"`
	// Hourly leaves out UnpricedNodes, which may be a fraction.
	Hourly        float64 `json:"hourly"`
	UnpricedNodes float64 `json:"unpriced_nodes"`
	// Spend is over the cluster's life, and leaves out UnpricedHours.
	Spend         float64 `json:"spend"`
	UnpricedHours float64 `json:"unpriced_hours"`
}

// addShares lists the jobs and services that have had a share. It leaves out those that are deleted and use nothing now, which report still shows.
func (s *Status) addShares(specs fleet.Specs, load *fleet.Load, history fleet.History) {
	var hourly fleet.Shares
	if load != nil {
		hourly = load.Shares
	}
	spent := history.Shares()
	for _, consumer := range slices.SortedFunc(maps.Keys(fleet.Merge(spent, hourly)), fleet.Consumer.Compare) {
		now, inUse := hourly[consumer]
		if (consumer.Kind == fleet.ConsumerJob || consumer.Kind == fleet.ConsumerService) && (inUse || isDeclared(specs, consumer)) {
			s.Shares = append(s.Shares, ShareStatus{
				Kind: consumer.Kind, Name: consumer.Name, Hourly: now.Spend, UnpricedNodes: now.UnpricedHours,
				Spend: spent[consumer].Spend, UnpricedHours: spent[consumer].UnpricedHours,
			})
		}
	}
}

func isDeclared(specs fleet.Specs, consumer fleet.Consumer) bool {
	_, isJob := specs.Jobs[consumer.Name]
	_, isService := specs.Services[consumer.Name]
	return consumer.Kind == fleet.ConsumerJob && isJob || consumer.Kind == fleet.ConsumerService && isService
}
