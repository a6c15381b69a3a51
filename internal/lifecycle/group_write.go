package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// specCacheTTL bounds how long this run can miss the edits of another run.
const specCacheTTL = time.Minute

var errAboveLimits = errors.New("raise that limit or lower a minimum")

func completeGroup(_ context.Context, _ parent, spec, stored fleet.GroupSpec) (fleet.GroupSpec, error) {
	spec.UID, spec.Generation = cmp.Or(stored.UID, fleet.NewID()), stored.Generation+1
	return spec, spec.Check()
}

// AwaitNewGroup finishes the create of a group: it is AwaitGroup with the create's heartbeat.
func (c Cluster) AwaitNewGroup(ctx context.Context, spec fleet.GroupSpec) error {
	return withHeartbeat(ctx, c.Docs.Group(spec.Name), spec.Identity, func() error {
		err := c.AwaitGroup(ctx, spec)
		if shortfall, ok := errors.AsType[*Shortfall](err); ok && shortfall.Joined == 0 {
			return taintError{err}
		}
		return err
	})
}

// admitGroup retries a group that exceeds the cluster's limits, because the same apply may be shrinking another group.
func admitGroup(ctx context.Context, in parent, group fleet.GroupSpec, write func() error) error {
	for deadline := time.Now().Add(retryTimeout); ; {
		err := in.applier.writeGroup(ctx, in.Cluster, group, write)
		if !errors.Is(err, errAboveLimits) || time.Now().After(deadline) || sleep(ctx, retryInterval) != nil {
			return err
		}
	}
}

// writeGroup calls write if checkGroup accepts the group. It always rereads the cluster's limits and the group's node type.
// It rereads the other specs before it refuses the group.
func (a *Applier) writeGroup(ctx context.Context, c Cluster, group fleet.GroupSpec, write func() error) error {
	limits, err := c.RequireSpec(ctx)
	if err != nil {
		return err
	}
	// If the node type cannot be read, the listing below reports that.
	nodeType, _, _ := c.Docs.NodeType(group.NodeType).Read(ctx)
	return a.withSpecCache(ctx, c, func(cache *specCache) error {
		cache.specs.Cluster, cache.specs.NodeTypes[group.NodeType] = &limits, nodeType
		if c.lacks(nodeType.Identity) || checkGroup(cache.specs, group) != nil {
			delete(cache.specs.NodeTypes, group.NodeType)
			if err := cache.refresh(ctx); err != nil {
				return err
			}
			if err := checkGroup(cache.specs, group); err != nil {
				return err
			}
		}
		if err := write(); err != nil {
			return err
		}
		cache.specs.Groups[group.Name] = group
		return nil
	})
}

// checkGroup refuses a group whose node type does not exist, or that raises the sum of the minimums above the cluster's limits.
func checkGroup(specs fleet.Specs, spec fleet.GroupSpec) error {
	before := specs.Groups[spec.Name]
	// A group whose node type has been deleted can still be edited.
	if _, exists := specs.NodeTypes[spec.NodeType]; !exists && (spec.NodeType != before.NodeType || spec.UID != before.UID) {
		names := cmp.Or(strings.Join(slices.Sorted(maps.Keys(specs.NodeTypes)), ", "), "none")
		return AttributeError{"node_type", fmt.Errorf("the cluster has no node type named %s (it has: %s). "+
			"Write node_type = rayfleet_node_type.EXAMPLE.name, so that Terraform creates the node type first", spec.NodeType, names)}
	}
	specs.Groups = fleet.Merge(specs.Groups, map[string]fleet.GroupSpec{spec.Name: spec})
	// Only a rise is refused, so that limits and minimums can be lowered in any order.
	if err := specs.CheckMinimums(); err != nil && spec.Minimum() > before.Minimum() {
		attribute := "replicas"
		if spec.Autoscaling {
			attribute = "min_replicas"
		}
		return AttributeError{attribute, fmt.Errorf("%w; %w", err, errAboveLimits)}
	}
	return nil
}

// GroupsUsing returns the sorted names of the groups whose node type matches.
func (a *Applier) GroupsUsing(ctx context.Context, c Cluster, matches func(fleet.NodeTypeSpec) bool) (names []string, err error) {
	err = a.withSpecCache(ctx, c, func(cache *specCache) error {
		for _, name := range slices.Sorted(maps.Keys(cache.specs.Groups)) {
			if nodeType, found := cache.specs.NodeTypes[cache.specs.Groups[name].NodeType]; found && matches(nodeType) {
				names = append(names, name)
			}
		}
		return nil
	})
	return names, err
}

// specCache is a cluster's specs as last listed, with the groups that this run has written since.
// Without it, each group would list all the others, and the cost of an apply would be quadratic.
type specCache struct {
	reader   *store.SpecReader
	specs    fleet.Specs
	listedAt time.Time
}

func (s *specCache) refresh(ctx context.Context) error {
	specs, err := s.reader.Read(ctx)
	if err == nil {
		// The reader returns the same maps until the store changes, and writeGroup edits these two.
		specs.NodeTypes, specs.Groups = maps.Clone(specs.NodeTypes), maps.Clone(specs.Groups)
		s.specs, s.listedAt = specs, time.Now()
	}
	return err
}

// withSpecCache calls use with exclusive access to the cluster's cache.
func (a *Applier) withSpecCache(ctx context.Context, c Cluster, use func(*specCache) error) error {
	a.specsMutex.Lock()
	defer a.specsMutex.Unlock()
	ref := c.Owner.Cluster
	if a.specs[ref] == nil {
		a.specs[ref] = &specCache{reader: store.NewSpecReader(a.Store, ref)}
	}
	cache := a.specs[ref]
	if time.Since(cache.listedAt) > specCacheTTL {
		if err := cache.refresh(ctx); err != nil {
			return err
		}
	}
	return use(cache)
}
