package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const applyTimeout = 20 * time.Minute

// change is what the provider does for one resource. It may be run again after it has failed at any point.
type change func(context.Context, lifecycle.Cluster) error

// apply runs Terraform once. If effects is positive, it is killed after that many.
func (w *world) apply(what string, effects int, run change) error {
	p := &process{world: w, name: "terraform"}
	p.afterEffects(effects, func() { p.killed = true })
	ctx, cancel := context.WithTimeout(context.Background(), applyTimeout)
	defer cancel()
	w.tracef("terraform: %s", what)
	err := run(ctx, lifecycle.Backend{Store: storeClient{&w.bucket, p}, Cloud: cloudClient{p: p}}.Cluster(w.owner))
	w.tracef("terraform: %s ends: %v", what, err)
	return err
}

func (w *world) identity(name string) fleet.Identity {
	return fleet.Identity{ClusterID: w.owner.Cluster.ID, Name: name}
}

func (w *world) clusterSpec() fleet.ClusterSpec {
	return fleet.ClusterSpec{Identity: w.identity(clusterName), AgentVersion: "0.2.0", Zones: []fleet.Zone{{Name: "a"}, {Name: "b"}}}
}

func priceOf(resources scheduling.Resources) float64 {
	return resources[scheduling.CPU].Float()/4 + 2*resources[scheduling.GPU].Float()
}

func (w *world) nodeTypeSpec(name string, resources scheduling.Resources) fleet.NodeTypeSpec {
	return fleet.NodeTypeSpec{
		Identity: w.identity(name), Machine: fleet.Machine{InstanceType: resources.String()},
		InstanceTypeInfo: fleet.InstanceTypeInfo{Defaults: fleet.Shape{Resources: resources}}, HourlyPrice: new(priceOf(resources)),
	}
}

func (w *world) groupSpec(name string) fleet.GroupSpec {
	return fleet.GroupSpec{
		Identity: w.identity(name), UID: fmt.Sprint(name, w.bucket.writes), NodeType: name, Autoscaling: true,
		IdleTimeout: "60s", DrainTimeout: "5m", BootTimeout: "10m", MaxUnavailable: 1,
	}
}

func put[T any](document func(store.Cluster) store.Document[T], spec T) change {
	return func(ctx context.Context, c lifecycle.Cluster) error {
		_, err := document(c.Docs).Write(ctx, spec, store.Overwrite)
		return err
	}
}

func putCluster(spec fleet.ClusterSpec) change {
	spec.Generation++
	return inTurn(put(store.Cluster.Spec, spec), wake)
}

func putNodeType(spec fleet.NodeTypeSpec) change {
	return put(func(c store.Cluster) store.Document[fleet.NodeTypeSpec] { return c.NodeType(spec.Name) }, spec)
}

func putGroup(spec fleet.GroupSpec) change {
	return put(func(c store.Cluster) store.Document[fleet.GroupSpec] { return c.Group(spec.Name) }, spec)
}

func putJob(spec fleet.JobSpec) change {
	return inTurn(put(func(c store.Cluster) store.Document[fleet.JobSpec] { return c.Job(spec.Name) }, spec), wake)
}

func wake(ctx context.Context, c lifecycle.Cluster) error {
	_, err := c.Wake(ctx, func(head lifecycle.Head) error {
		spec, _, err := c.Docs.Spec().Read(ctx)
		if err != nil {
			return err
		}
		return c.LaunchHead(ctx, head, spec, "")
	})
	return err
}

func inTurn(changes ...change) change {
	return func(ctx context.Context, c lifecycle.Cluster) error {
		for _, run := range changes {
			if err := run(ctx, c); err != nil {
				return err
			}
		}
		return nil
	}
}

func destroy(ctx context.Context, c lifecycle.Cluster) error { return c.Destroy(ctx) }
