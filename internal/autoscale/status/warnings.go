package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// maxWarnings bounds the report's warnings of one kind.
	maxWarnings = 10
	// processWarningLife is how long the death of one of Ray's processes stays in the report.
	processWarningLife = time.Hour
)

// priceWarnings say that prices are out of date, and where max_hourly_cost does not hold. Failure is that of the last lookup.
func priceWarnings(c *view.Cluster, removals view.Removals, failure string) (warnings []string) {
	if failure != "" {
		warnings = stalePriceWarnings(c, failure)
	}
	limit := c.Spec.MaxHourlyCost
	if limit == nil {
		return warnings
	}
	unpriced := map[string]bool{}
	for _, g := range c.Groups {
		if g.CanLaunch() && slices.ContainsFunc(g.InstanceTypes, (*view.InstanceType).Unpriced) {
			unpriced[g.NodeType] = true
		}
	}
	names := slices.Sorted(maps.Keys(unpriced))
	for _, name := range names[:min(len(names), maxWarnings)] {
		warning := fmt.Sprintf("node type %s has no price, so its nodes count as free against max_hourly_cost; set its hourly_price", name)
		if types := c.Specs.NodeTypes[name].Matches; len(types) > 1 {
			warning = fmt.Sprintf("node type %s has instance types without a price, whose nodes count as free against max_hourly_cost; remove those types", name)
		}
		if failure != "" {
			warning += fmt.Sprintf(", or fix the lookup, which is retried every %g minutes: %s", view.PriceRetry.Minutes(), failure)
		}
		warnings = append(warnings, warning)
	}
	if len(names) > maxWarnings {
		warnings = append(warnings, fmt.Sprintf("%d more node types have no price", len(names)-maxWarnings))
	}
	if len(c.Costs.PriceRises) == 0 {
		return warnings
	}
	if cost := c.Usage(removals.Staying(c.Workers)).HourlyCost; cost > *limit+fleet.CostTolerance {
		warnings = append(warnings, fmt.Sprintf("the workers cost %s an hour, above the max_hourly_cost of %s, because their price rose, or first became known, "+
			"after they were launched. The autoscaler keeps them and launches no more. To drain workers down to the limit, lower max_hourly_cost by any amount",
			fleet.Money(cost), fleet.Money(*limit)))
	}
	return warnings
}

// skippedTypeWarnings names the instance types that groups leave out for lack of a price, if there is demand that no other type fits.
func skippedTypeWarnings(c *view.Cluster, unmet []fleet.Unmet) (warnings []string) {
	if !slices.ContainsFunc(unmet, func(u fleet.Unmet) bool { return u.Infeasible }) {
		return nil
	}
	const mostNamed = 5
	for _, g := range c.Groups {
		if skipped := g.SkippedForPrice; len(skipped) > 0 && len(warnings) < maxWarnings {
			names := strings.Join(skipped[:min(len(skipped), mostNamed)], ", ")
			if len(skipped) > mostNamed {
				names += fmt.Sprintf(" and %d more", len(skipped)-mostNamed)
			}
			warnings = append(warnings, fmt.Sprintf("group %s does not launch the matching instance types that have no price: %s. "+
				"If the infeasible demand needs one of them, name it in instance_types", g.Name, names))
		}
	}
	return warnings
}

// stalePriceWarnings says how old the prices are that a failed lookup has left in use, or that a choice among instance types has none.
func stalePriceWarnings(c *view.Cluster, failure string) []string {
	at, inUse := c.PricesAt()
	if !inUse && slices.ContainsFunc(c.Groups, (*view.Group).IsFlexible) {
		return []string{fmt.Sprintf("the autoscaler has no prices from the cloud, so it chooses instance types by an estimate. It tries again every %g minutes: %s",
			view.PriceRetry.Minutes(), failure)}
	}
	if !inUse {
		return nil
	}
	age := "when the node type or the head was created or last edited"
	if !at.IsZero() {
		age = strings.ToLower(units.HumanDuration(max(c.Now.Sub(at), time.Minute))) + " ago"
	}
	return []string{fmt.Sprintf("the autoscaler cannot refresh prices, and uses those that were looked up %s. It tries again every %g minutes: %s",
		age, view.PriceRetry.Minutes(), failure)}
}

// ProcessWarnings names each of Ray's processes that has lately died on a node which still runs, newest first.
func ProcessWarnings(events []fleet.Event, headVM string, workers []fleet.NodeReport, now time.Time) []string {
	var warnings []string
	named := map[[2]string]bool{}
	for _, event := range slices.Backward(events) {
		key := [2]string{event.Node, event.Reason}
		if event.Kind != fleet.EventProcessDied || now.Sub(event.At) > processWarningLife || named[key] {
			continue
		}
		named[key] = true
		if event.Node == headVM || slices.ContainsFunc(workers, func(worker fleet.NodeReport) bool { return worker.ID == event.Node }) {
			warnings = append(warnings, fmt.Sprintf("%s at %s: %s", event.Subject(), event.At.UTC().Format(time.RFC3339), event.Reason))
		}
		if len(warnings) == maxWarnings {
			break
		}
	}
	return warnings
}
