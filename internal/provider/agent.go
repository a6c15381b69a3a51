package provider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// agentPath finds this program as built for a VM: itself, or a file beside it.
func agentPath(architecture string) (string, error) {
	self, err := os.Executable()
	if err != nil || architecture == "" || runtime.GOOS == "linux" && runtime.GOARCH == architecture {
		return self, err
	}
	file := filepath.Join(filepath.Dir(self), "rayfleet-linux-"+architecture)
	if _, err := os.Stat(file); err != nil {
		return "", fmt.Errorf("this instance type runs Linux on %s, and the provider was installed without %s; "+
			"install it with make install, which puts that file beside it, then run terraform init -upgrade", architecture, filepath.Base(file))
	}
	return file, nil
}

func readAgent(info fleet.InstanceTypeInfo) ([]byte, error) {
	file, err := agentPath(info.Architecture)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

type agentKey struct {
	cluster      fleet.ClusterRef
	architecture string
}

// uploadAgent stores the program that an offer's VMs fetch, if they fetch one.
func (c *connection) uploadAgent(ctx context.Context, cluster lifecycle.Cluster, info fleet.InstanceTypeInfo) (fleet.Digest, error) {
	if info.Architecture == "" {
		return "", nil
	}
	c.uploading.Lock()
	defer c.uploading.Unlock()
	key := agentKey{cluster.Owner.Cluster, info.Architecture}
	if c.agents[key] != "" {
		return c.agents[key], nil
	}
	program, err := readAgent(info)
	if err == nil {
		c.agents[key], err = cluster.Docs.PutBlob(ctx, program)
	}
	return c.agents[key], err
}

// upgrade brings a cluster to the provider's version. The head goes first, so that no worker boots an agent that has failed there.
func (r *clusterResource) upgrade(ctx context.Context, cluster lifecycle.Cluster, spec *fleet.ClusterSpec, headIsNew bool, diags *diag.Diagnostics) error {
	if headIsNew {
		if err := cluster.RaiseFormatForNewHead(ctx); err != nil {
			return err
		}
	}
	if spec.AgentVersion == r.version {
		return nil
	}
	if !headIsNew {
		err := cluster.UpgradeHead(ctx, r.version, func() ([]byte, error) { return readAgent(spec.HeadInstanceTypeInfo) })
		if errors.Is(err, lifecycle.ErrUpgradePending) {
			diags.AddWarning("The autoscaler is not upgraded yet", sentence(fmt.Errorf("the cluster's %w", err)))
		} else if err != nil {
			return err
		}
	}
	if err := r.conn.upgradeNodeTypes(ctx, cluster); err != nil {
		return err
	}
	if err := cluster.EditSpec(ctx, func(stored *fleet.ClusterSpec) { stored.AgentVersion = r.version }); err != nil {
		return err
	}
	spec.AgentVersion = r.version
	return nil
}

// upgradeNodeTypes replaces no VM, because the agent is no part of a launch hash. Local VMs take their program from the autoscaler.
func (c *connection) upgradeNodeTypes(ctx context.Context, cluster lifecycle.Cluster) error {
	specs, err := cluster.Specs(ctx)
	if err != nil {
		return err
	}
	for name, nodeType := range specs.NodeTypes {
		if nodeType.Agent == "" {
			continue
		}
		_, err := cluster.Docs.NodeType(name).Update(ctx, func(stored *fleet.NodeTypeSpec) (err error) {
			if vacantIn(cluster)(stored.Identity) {
				return errors.New("it was deleted meanwhile; apply again")
			}
			if specs.Cluster != nil {
				c.renewUnusedImage(ctx, stored, specs.Cluster.Settings)
			}
			stored.Agent, err = c.uploadAgent(ctx, cluster, stored.InstanceTypeInfo)
			return err
		})
		if err != nil {
			return fmt.Errorf("upgrading node type %s: %w", name, err)
		}
	}
	return nil
}
