package provider

import (
	"cmp"
	"context"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

// complete adds to a declared spec what comes from the provider and the cloud. Stored is the spec that it replaces, which may be zero.
func (c *connection) complete(ctx context.Context, spec *fleet.ClusterSpec, stored fleet.ClusterSpec) (err error) {
	spec.Generation, spec.DefaultTags = stored.Generation+1, c.defaultTags
	spec.AgentVersion, spec.Upgrade = stored.AgentVersion, stored.Upgrade
	// A cluster keeps the default that it was made with, because its nodes must all run one Ray.
	spec.Ray.Version = cmp.Or(spec.Ray.Version, stored.Ray.Current().Version, ray.DefaultVersion)
	if spec.Location, err = c.Cloud.Location(ctx); err != nil {
		return err
	}
	if spec.Zones, err = c.zones(ctx, spec.Network); err != nil {
		return err
	}
	if err := c.describeHead(ctx, spec, stored); err != nil {
		return err
	}
	template, err := spec.HeadTemplate()
	if err == nil {
		_, err = template.Placements(spec.Zones, spec.HeadInstanceTypeInfo)
	}
	return at("head", err)
}

func (c *connection) zones(ctx context.Context, network fleet.Network) ([]fleet.Zone, error) {
	network.Tags = fleet.Merge(c.defaultTags, network.Tags)
	return c.Cloud.Zones(ctx, network)
}

func (c *connection) describeHead(ctx context.Context, spec *fleet.ClusterSpec, stored fleet.ClusterSpec) (err error) {
	earlier := earlierMachine{settings: stored.HeadSettings(), info: stored.HeadInstanceTypeInfo}
	if spec.HeadInstanceTypeInfo, err = c.describe(ctx, spec.HeadMachine(), spec.HeadInherits(), earlier); err == nil {
		_, err = spec.HeadTemplate()
	}
	return at("head", err)
}

func uploadClusterFiles(ctx context.Context, cluster lifecycle.Cluster, spec *fleet.ClusterSpec) error {
	if spec.Head != nil {
		if err := uploadFiles(ctx, cluster, &spec.Head.Settings, spec.Settings); err != nil {
			return at("head", err)
		}
	}
	return at("files", uploadFiles(ctx, cluster, &spec.Settings, fleet.Settings{}))
}

func (c *connection) launchHead(ctx context.Context, cluster lifecycle.Cluster, replaced lifecycle.Head, spec fleet.ClusterSpec) error {
	agent, err := c.uploadAgent(ctx, cluster, spec.HeadInstanceTypeInfo)
	if err != nil {
		return err
	}
	return cluster.LaunchHead(ctx, replaced, spec, agent)
}

// replaceEditedHead launches a new head if one runs that is not as the spec wants, and reports whether it did.
func (c *connection) replaceEditedHead(ctx context.Context, cluster lifecycle.Cluster, running fleet.Machine, spec fleet.ClusterSpec) (bool, error) {
	if !machineChanges(running, spec.HeadMachine()) {
		return false, nil
	}
	head, err := cluster.Head(ctx)
	if err != nil || !head.Runs {
		return false, err
	}
	return true, c.launchHead(ctx, cluster, head, spec)
}

// wake launches a head, as the stored spec has it, if the cluster lacks one that it should have.
func (c *connection) wake(ctx context.Context, cluster lifecycle.Cluster) (launched bool, err error) {
	return cluster.Wake(ctx, func(head lifecycle.Head) error {
		spec, _, err := cluster.Docs.Spec().Read(ctx)
		if err == nil {
			err = cluster.CheckLocation(ctx, spec)
		}
		if err != nil {
			return err
		}
		return c.launchHead(ctx, cluster, head, spec)
	})
}
