package lifecycle

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const clusterNoun = "cluster"

// ClusterResult is what a create or an update of a cluster has done. It is valid with an error too.
type ClusterResult struct {
	Cluster Cluster
	Spec    fleet.ClusterSpec
	// Stored says that Spec was written. The caller must then save it even after an error, so that a destroy finds what was created.
	Stored bool
	// NewHead says that a head was launched.
	NewHead bool
	// UpgradePending is set if the head has not yet confirmed an upgrade of its autoscaler.
	UpgradePending error
}

// CreateCluster stores a new cluster, uploads its files and launches its head. If a killed create left a cluster of that name, it adopts that cluster.
// It chooses the cluster's IDs, and its name if it has only a prefix. It fails with ErrNameTaken if the name is in use.
func (a *Applier) CreateCluster(ctx context.Context, declared fleet.ClusterSpec) (ClusterResult, error) {
	if declared.NamePrefix != "" {
		return a.createWithPrefix(ctx, declared)
	}
	return a.createNamed(ctx, declared)
}

func (a *Applier) createNamed(ctx context.Context, declared fleet.ClusterSpec) (result ClusterResult, err error) {
	declared.CreationID, declared.Creating = fleet.NewID(), 1
	var adopted fleet.ClusterSpec
	err = a.names.create(ctx, resourceName{clusterNoun, declared.Name}, func() (err error) {
		result.Spec = declared
		result.Cluster, adopted, err = a.writeNewCluster(ctx, &result.Spec)
		return err
	})
	if err != nil {
		return result, err
	}
	result.Stored = true
	err = withHeartbeat(ctx, result.Cluster.Docs.Spec(), result.Spec.Identity, func() (err error) {
		if result.NewHead, err = a.startCluster(ctx, result.Cluster, &result.Spec, adopted); err != nil {
			return err
		}
		if err := a.upgrade(ctx, &result); err != nil || !declared.Waiting.ForReady || declared.Suspension.On {
			return err
		}
		if err := result.Cluster.AwaitHead(ctx); err != nil {
			return err
		}
		return result.Cluster.AwaitStandby(ctx, result.Spec)
	})
	return result, err
}

// writeNewCluster completes and writes the spec. If it adopts a cluster, it returns that cluster's old spec.
func (a *Applier) writeNewCluster(ctx context.Context, spec *fleet.ClusterSpec) (c Cluster, adopted fleet.ClusterSpec, err error) {
	storeID, err := store.Initialize(ctx, a.Store)
	if err != nil {
		return c, adopted, err
	}
	c = a.Cluster(cloud.Owner{StoreID: storeID, Cluster: fleet.ClusterRef{Name: spec.Name, ID: fleet.NewID()}})
	unfinished, version, err := adoptOrCreate(ctx, c.Docs.Spec(), func(fleet.Identity) bool { return false })
	if err != nil {
		return c, adopted, err
	}
	if unfinished != nil {
		adopted, c.Owner.Cluster = *unfinished, unfinished.Ref()
		if err := c.CheckLocation(ctx, adopted); err != nil {
			return c, adopted, err
		}
	}
	spec.ClusterID = c.Owner.Cluster.ID
	if err := a.completeCluster(ctx, spec, adopted); err != nil {
		return c, adopted, err
	}
	if unfinished == nil {
		spec.AgentVersion = a.Version
	}
	_, err = c.Docs.Spec().Write(ctx, *spec, version)
	return c, adopted, err
}

// startCluster uploads a new cluster's files and launches its head. An adopted cluster keeps a running head that is unchanged.
func (a *Applier) startCluster(ctx context.Context, c Cluster, spec *fleet.ClusterSpec, adopted fleet.ClusterSpec) (newHead bool, err error) {
	if adopted.ClusterID == "" {
		// An earlier cluster whose spec was deleted by hand may have left its other documents.
		if err := c.Docs.Clear(ctx); err != nil {
			return false, err
		}
	}
	if err := c.uploadClusterFiles(ctx, spec); err != nil {
		return false, err
	}
	if err := a.uploadHeadAgent(ctx, c, spec); err != nil {
		return false, err
	}
	if err := c.EditSpec(ctx, func(stored *fleet.ClusterSpec) {
		stored.Settings, stored.Head, stored.HeadAgent = spec.Settings, spec.Head, spec.HeadAgent
	}); err != nil {
		return false, err
	}
	replaced, err := a.replaceEditedHead(ctx, c, adopted.HeadMachine(), *spec, adopted.Ray.RequiresOther(spec.Ray.Version))
	if err != nil {
		return false, err
	}
	launched, err := a.EnsureHead(ctx, c)
	return replaced || launched, err
}

// completeCluster adds to a declared spec what comes from the provider and the cloud. Stored is the spec that it replaces, and may be zero.
func (a *Applier) completeCluster(ctx context.Context, spec *fleet.ClusterSpec, stored fleet.ClusterSpec) (err error) {
	spec.Generation, spec.DefaultTags = stored.Generation+1, a.DefaultTags
	spec.AgentVersion, spec.Upgrade = stored.AgentVersion, stored.Upgrade
	// A cluster keeps the default that it was created with, because all its nodes must run one version of Ray.
	spec.Ray.Version = cmp.Or(spec.Ray.Version, stored.Ray.Current().Version, ray.DefaultVersion)
	if spec.Location, err = a.Cloud.Location(ctx); err != nil {
		return err
	}
	if spec.Zones, err = a.Zones(ctx, spec.Network); err != nil {
		return err
	}
	// A group that has been deleted since must not block other edits, such as a suspension.
	if !reflect.DeepEqual(spec.Serve, stored.Serve) || !slices.Equal(spec.Zones, stored.Zones) {
		if err := a.CheckBackendGroups(ctx, spec.Serve, spec.Zones); err != nil {
			return err
		}
	}
	if err := a.DescribeHead(ctx, spec, stored); err != nil {
		return err
	}
	template, err := spec.HeadTemplate()
	if err == nil {
		_, err = template.Placements(spec.Zones, spec.HeadInstanceTypeInfo)
	}
	return AtAttribute("head", err)
}

// Zones checks a network and its tags with the cloud, and returns the network's zones.
func (a *Applier) Zones(ctx context.Context, network fleet.Network) ([]fleet.Zone, error) {
	network.Tags = fleet.Merge(a.DefaultTags, network.Tags)
	return a.Cloud.Zones(ctx, network)
}

// EnsureHead launches a head from the stored spec if the cluster should have one and has none.
func (a *Applier) EnsureHead(ctx context.Context, c Cluster) (launched bool, err error) {
	return c.Wake(ctx, func(head Head) error {
		spec, _, err := c.Docs.Spec().Read(ctx)
		if err == nil {
			err = c.CheckLocation(ctx, spec)
		}
		if err != nil {
			return err
		}
		return a.launchHead(ctx, c, head, spec)
	})
}

// replaceEditedHead launches a new head if one is running and the spec declares another machine or Ray, or switches high availability on.
// With a standby it leaves an edit of the machine to the autoscaler, which hands over to a standby that has the edit.
func (a *Applier) replaceEditedHead(ctx context.Context, c Cluster, running fleet.Machine, spec fleet.ClusterSpec, newRay bool) (launched bool, err error) {
	if !newRay && running.Equivalent(spec.HeadMachine()) && spec.HighAvailability == nil {
		return false, nil
	}
	head, err := c.Head(ctx)
	if err != nil || !head.Runs || !newRay && !head.mustRestart(running, spec) {
		return false, err
	}
	return true, a.launchHead(ctx, c, head, spec)
}

// mustRestart reports whether a running head can follow a spec only by being replaced, with a new Ray.
func (h Head) mustRestart(running fleet.Machine, spec fleet.ClusterSpec) bool {
	edited := !running.Equivalent(spec.HeadMachine())
	switch {
	case spec.HighAvailability == nil:
		return edited
	case h.HighAvailability:
		return !running.CanHandOverTo(spec.HeadMachine())
	default:
		// A suspension ends this head anyway, after its work.
		return edited || !spec.Suspension.On
	}
}

func (a *Applier) launchHead(ctx context.Context, c Cluster, replaced Head, spec fleet.ClusterSpec) error {
	agent, err := a.uploadAgent(ctx, c, spec.HeadInstanceTypeInfo)
	if err != nil {
		return err
	}
	return c.LaunchHead(ctx, replaced, spec, agent)
}
