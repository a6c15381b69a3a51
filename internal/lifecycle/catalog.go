package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// maxSingleLookups is the longest instance_types that is looked up by name. For a longer one, listing the region's types takes fewer calls.
	maxSingleLookups = 10
	// priceTimeout is how long an apply waits for prices. Google's billing catalog takes several large pages.
	priceTimeout = 30 * time.Second
)

// TypesAttribute returns the name of the attribute that chooses a machine's instance types.
func TypesAttribute(machine fleet.Machine) string {
	switch {
	case machine.Requirements != nil:
		return "instance_requirements"
	case len(machine.InstanceTypes) > 0:
		return "instance_types"
	}
	return "instance_type"
}

// Matches looks up the instance types of a flexible machine, whose settings include the inherited ones. It fails if there is none.
func (b Backend) Matches(ctx context.Context, machine fleet.Machine) (fleet.Catalog, error) {
	matches, err := b.lookUpMatches(ctx, machine)
	if err == nil && len(matches) == 0 {
		err = errors.New("no instance type matches instance_requirements; widen them, or name the types in instance_types. " +
			"Only amd64 types match unless architecture is set, and on the local cloud only those in the provider's local.instance_types")
	}
	return matches, AtAttribute(TypesAttribute(machine), err)
}

func (b Backend) lookUpMatches(ctx context.Context, machine fleet.Machine) (matches fleet.Catalog, err error) {
	if machine.Requirements != nil {
		if err := machine.Requirements.Check(); err != nil {
			return nil, err
		}
		return b.Cloud.Catalog(ctx, machine)
	}
	var listed fleet.Catalog
	if len(machine.InstanceTypes) > maxSingleLookups {
		if listed, err = b.Cloud.Catalog(ctx, machine); err != nil {
			return nil, err
		}
	}
	// The cloud can describe a type that it does not list, such as a custom one, or else says what is wrong with the name.
	infos := make([]fleet.InstanceTypeInfo, len(machine.InstanceTypes))
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(maxSingleLookups)
	for i, name := range machine.InstanceTypes {
		var found bool
		if infos[i], found = listed[name]; !found {
			lookups.Go(func() (err error) {
				infos[i], err = b.Cloud.Describe(ctx, machine.OfType(name))
				return err
			})
		}
	}
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	matches = fleet.Catalog{}
	for i, name := range machine.InstanceTypes {
		matches[name] = infos[i]
	}
	return matches, nil
}

// updatePrices looks up the prices of all instance types, or of only those that have none.
// If that fails, the stored prices stay, and the autoscaler repeats the lookup and reports its error.
func (b Backend) updatePrices(ctx context.Context, spec *fleet.NodeTypeSpec, all bool) {
	list, hasPrices := b.Cloud.(cloud.PriceList)
	var queries []fleet.PriceQuery
	for _, one := range spec.PerInstanceType() {
		if all || len(one.InstanceTypeInfo.Prices) == 0 {
			queries = append(queries, one.PriceQuery())
		}
	}
	if !hasPrices || len(queries) == 0 || spec.HourlyPrice != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	quotes, _ := list.Prices(ctx, queries)
	for _, query := range queries {
		spec.EditInstanceType(query.InstanceType, func(info *fleet.InstanceTypeInfo) { info.Prices = fleet.Merge(info.Prices, quotes[query.Key].Prices) })
	}
}

// checkPlacements fails if none of a node type's instance types can be launched in the cluster's zones.
func checkPlacements(spec fleet.NodeTypeSpec, cluster fleet.ClusterSpec) (firstErr error) {
	for _, one := range spec.PerInstanceType() {
		template, err := one.Template(cluster)
		if err != nil {
			return err
		}
		if _, err = template.Placements(cluster.Zones, one.InstanceTypeInfo); err == nil {
			return nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	if len(spec.Matches) > 1 {
		return fmt.Errorf("none of the %d instance types can be launched. For the first, %w", len(spec.Matches), firstErr)
	}
	return firstErr
}

// uploadAgents stores this program for each of a node type's architectures, and names it in the spec.
func (a *Applier) uploadAgents(ctx context.Context, c Cluster, spec *fleet.NodeTypeSpec) (err error) {
	if spec.Agent, err = a.uploadAgent(ctx, c, spec.InstanceTypeInfo); err != nil {
		return err
	}
	spec.Agents = nil
	for _, info := range spec.Matches {
		if info.Architecture != "" && spec.Agents[info.Architecture] == "" {
			agent, err := a.uploadAgent(ctx, c, info)
			if err != nil {
				return err
			}
			spec.Agents = fleet.Merge(spec.Agents, map[string]fleet.Digest{info.Architecture: agent})
		}
	}
	return nil
}
