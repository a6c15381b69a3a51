package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

var errUnknownProvider = errors.New("the provider's configuration depends on values that are not known yet; " +
	"apply those values first with -target, or add depends_on so that Terraform reads this during the apply")

// connection is a configured provider. It is nil while the configuration is unknown.
type connection struct {
	*lifecycle.Applier
	planned plannedObjects
}

func newConnection(backend lifecycle.Backend, defaultTags map[string]string) *connection {
	backend.Progress = func(ctx context.Context, cluster, awaited, state string, waited time.Duration) {
		tflog.Info(ctx, "Waiting for "+awaited+": "+state, map[string]any{"cluster": cluster, "waited": waited.Round(time.Second).String()})
	}
	return &connection{Applier: lifecycle.NewApplier(backend, defaultTags), planned: plannedObjects{byName: map[objectName]objectPlans{}}}
}

// connected is embedded by every resource.
type connected struct{ conn *connection }

func (c *connected) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	c.conn, _ = req.ProviderData.(*connection)
}

// storeModel is how state remembers its store.
type storeModel struct {
	Store   types.String `tfsdk:"store"`
	StoreID types.String `tfsdk:"store_id"`
}

func storeOf(cluster lifecycle.Cluster) storeModel {
	return storeModel{Store: types.StringValue(cluster.Docs.Store.Location()), StoreID: types.StringValue(cluster.Owner.StoreID)}
}

// cluster returns the cluster with an id. It fails if the state remembers another store, where the resource may still exist.
func (c *connection) cluster(ctx context.Context, id types.String, remembered storeModel) (lifecycle.Cluster, error) {
	if c == nil {
		return lifecycle.Cluster{}, errUnknownProvider
	}
	ref, err := fleet.ParseClusterRef(id.ValueString())
	if err != nil {
		return lifecycle.Cluster{}, err
	}
	storeID, err := store.ID(ctx, c.Store)
	if err != nil {
		return lifecycle.Cluster{}, err
	}
	if want := remembered.StoreID.ValueString(); want != "" && want != storeID {
		return lifecycle.Cluster{}, wrongStore(remembered.Store.ValueString(), c.Store.Location())
	}
	return c.Cluster(cloud.Owner{StoreID: storeID, Cluster: ref}), nil
}

func wrongStore(remembered, configured string) error {
	const ifLost = "If that store is permanently lost, terminate its remaining VMs yourself, then remove this resource with terraform state rm"
	if remembered == configured {
		return fmt.Errorf("this resource was created in the store %s, which has since been deleted or replaced. Restore the store. %s", remembered, ifLost)
	}
	return fmt.Errorf("this resource is in the store %s, but the provider now uses %s. Set store or RAYFLEET_STORE back to the old value. %s",
		remembered, configured, ifLost)
}

// find returns the cluster that has a name now, and its spec.
func (c *connection) find(ctx context.Context, name string) (lifecycle.Cluster, fleet.ClusterSpec, error) {
	if c == nil {
		return lifecycle.Cluster{}, fleet.ClusterSpec{}, errUnknownProvider
	}
	cluster, spec, err := c.Find(ctx, name)
	if err != nil {
		return cluster, spec, err
	}
	return cluster, spec, cluster.CheckLocation(ctx, spec)
}
