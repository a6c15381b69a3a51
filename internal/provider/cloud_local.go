package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/float64validator"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/local"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

type localModel struct {
	Store         types.String                      `tfsdk:"store"`
	RayPath       types.String                      `tfsdk:"ray_path"`
	InstanceTypes map[string]localInstanceTypeModel `tfsdk:"instance_types"`
}

type localInstanceTypeModel struct {
	Resources   amountsModel  `tfsdk:"resources"`
	HourlyPrice types.Float64 `tfsdk:"hourly_price"`
	SpotPrice   types.Float64 `tfsdk:"spot_price"`
}

func localAttribute() schema.Attribute {
	price := func(description string) schema.Attribute {
		return schema.Float64Attribute{
			MarkdownDescription: description, Optional: true, Validators: []validator.Float64{float64validator.Between(0, scheduling.MaxAmount)},
		}
	}
	return schema.SingleNestedAttribute{
		MarkdownDescription: "Settings of the local cloud, which is used unless `" + strings.Join(cloudNames(cloudSchemas), "` or `") + "` is given.",
		Optional:            true, Validators: conflictsWith(cloudSchemas),
		Attributes: providerAttributes{
			"store": optionalText("The directory that holds the clusters' documents and VMs. " +
				"Defaults to `$RAYFLEET_STORE`, or else `rayfleet` in `$XDG_STATE_HOME` or `~/.local/state`."),
			"ray_path": optionalText("The `ray` command, of Ray 2.52 or later. Defaults to `ray` from `PATH`. " +
				"A change takes effect when a cluster's head is next launched."),
			"instance_types": schema.MapNestedAttribute{
				MarkdownDescription: "A price list of made-up instance types, by name. A node type reads it when that node type is created or its machine is edited.",
				Optional:            true,
				Validators:          checkMap("instance type", func(name string, _ types.Object) error { return checkInstanceType(name) }),
				NestedObject: schema.NestedAttributeObject{Attributes: providerAttributes{
					"resources": schema.MapAttribute{
						MarkdownDescription: "The Ray resources that a node of this type declares, whatever this machine has. `CPU` defaults to 1.",
						ElementType:         types.Float64Type, Optional: true, Validators: validNodeResources,
					},
					"hourly_price": price("What one node costs an hour on demand."),
					"spot_price":   price("What one spot node costs an hour. Defaults to `hourly_price`."),
				}},
			},
		},
	}
}

func (m *localModel) connect(context.Context) (*connection, error) {
	opened, err := backend.OpenLocal(backend.Local{
		Store: m.Store.ValueString(), RayPath: m.RayPath.ValueString(), PriceList: mapValues(m.InstanceTypes, localInstanceTypeModel.spec),
	})
	return newConnection(opened, nil), err
}

func (m localInstanceTypeModel) spec() local.InstanceType {
	prices := map[fleet.Market]float64{}
	for market, price := range map[fleet.Market]types.Float64{fleet.OnDemand: m.HourlyPrice, fleet.Spot: m.SpotPrice} {
		if given(price) {
			prices[market] = price.ValueFloat64()
		}
	}
	return local.InstanceType{Resources: m.Resources.spec(), Prices: prices}
}
