package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

type workerGroupModel struct {
	memberModel
	suspensionModel
	MaxUnavailable types.Number `tfsdk:"max_unavailable"`
	NodeType       types.String `tfsdk:"node_type"`
	Autoscaling    types.Bool   `tfsdk:"autoscaling"`
	MinReplicas    types.Number `tfsdk:"min_replicas"`
	MaxReplicas    *int         `tfsdk:"max_replicas"`
	Replicas       types.Number `tfsdk:"replicas"`
	Priority       types.Number `tfsdk:"priority"`
	IdleTimeout    types.String `tfsdk:"idle_timeout"`
	DrainTimeout   types.String `tfsdk:"drain_timeout"`
	BootTimeout    types.String `tfsdk:"boot_timeout"`
	WaitForReady   types.Bool   `tfsdk:"wait_for_ready"`

	Consolidation *consolidationModel `tfsdk:"consolidation"`
}

type consolidationModel struct {
	After    types.String `tfsdk:"after"`
	MaxNodes types.Number `tfsdk:"max_nodes"`
}

func (r *workerGroupResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	common := memberAttributes(ctx, "group", checkString("name", fleet.CheckGroupName), "`drain_timeout` plus 30 minutes")
	resp.Schema = schema.Schema{
		MarkdownDescription: "Workers of one node type. The autoscaler sizes the group between its minimum and maximum, and scaling never shows in a plan. " +
			"Deleting the group drains its nodes first.",
		Attributes: fleet.Merge(common, suspensionAttributes("Drains every node and launches none, whatever the demand. On resume, the configured sizes apply again."), attributes{
			"max_unavailable": schema.NumberAttribute{
				MarkdownDescription: "How many nodes an edit to the node type replaces at a time. Each replacement is launched first if the limits have room. Defaults to `1`.",
				Optional:            true, Computed: true, Default: defaultCount(1), Validators: wholeNumberFrom(1),
			},
			"node_type": schema.StringAttribute{
				MarkdownDescription: "The `name` of a `rayfleet_node_type` of the same cluster. A change replaces the nodes, a few at a time.",
				Required:            true, Validators: validName,
			},
			"autoscaling": schema.BoolAttribute{
				MarkdownDescription: "Whether the group scales with demand. If `false`, it has exactly `replicas` nodes, and `min_replicas` and " +
					"`max_replicas` do not apply. Switching it on keeps the running nodes. Defaults to `true`.",
				Optional: true, Computed: true, Default: booldefault.StaticBool(true),
			},
			"min_replicas": schema.NumberAttribute{
				MarkdownDescription: "The nodes that the group keeps even when idle. Defaults to `0`.",
				Optional:            true, Computed: true, Default: defaultCount(0), Validators: validCount,
			},
			"max_replicas": schema.NumberAttribute{
				MarkdownDescription: "The most VMs that the group may have, booting and draining ones included. Defaults to the cluster's " +
					"`max_workers`. If that is not set either, it is the largest of 10, `min_replicas` and `replicas`.",
				Optional: true, Validators: validCount,
			},
			"replicas": schema.NumberAttribute{
				MarkdownDescription: "With `autoscaling` off, this is the group's exact size, and is required. With `autoscaling` on, it is only the initial size, " +
					"limited by the minimum and maximum, and later edits change nothing. For the live count, use `rayfleet_cluster_status`.",
				Optional: true, Computed: true, Validators: validCount,
			},
			"priority": schema.NumberAttribute{
				MarkdownDescription: "Of the groups that can serve a demand, those with a higher priority are launched first. " +
					"Among groups of equal priority, the cheapest is launched first. Defaults to `0`.",
				Optional: true, Computed: true, Default: defaultCount(0),
				Validators: wholeNumberFrom(-fleet.MaxCount),
			},
			"idle_timeout": schema.StringAttribute{
				MarkdownDescription: "How long a node above the minimum may be idle before it is terminated. Defaults to `\"60s\"`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString("60s"), Validators: validDuration,
			},
			"drain_timeout": schema.StringAttribute{
				MarkdownDescription: "How long a busy node gets to finish its work when the group shrinks or is deleted. " +
					"After that it is terminated. Defaults to `\"5m\"`.",
				Optional: true, Computed: true, Default: stringdefault.StaticString("5m"), Validators: validDuration,
			},
			"boot_timeout": schema.StringAttribute{
				MarkdownDescription: "How long a VM may take to join Ray, including set-up. After that it is terminated, and the group backs off. Defaults to `\"20m\"`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString("20m"), Validators: validDuration,
			},
			"consolidation":  consolidationAttribute(),
			"wait_for_ready": waitForReadyAttribute("Whether apply waits until the group's minimum has joined Ray. Apply fails if no node joins, and warns if only some do."),
		}),
	}
}

func consolidationAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "Lets the autoscaler restart this group's actors on other nodes when that lowers the cost. It moves only actors that " +
			"have `max_restarts`, and they lose their state. See [Consolidation and draining](../guides/consolidation.md). By default no actor is moved.",
		Optional: true,
		Attributes: attributes{
			"after": schema.StringAttribute{
				MarkdownDescription: "How long a node must have held the same actors, and nothing else, before they are moved. Defaults to `\"5m\"`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString("5m"), Validators: validDuration,
			},
			"max_nodes": schema.NumberAttribute{
				MarkdownDescription: "The most nodes of the group that are removed at a time. Nodes that drain for another reason count too. Defaults to `3`.",
				Optional:            true, Computed: true, Default: defaultCount(3), Validators: wholeNumberFrom(1),
			},
		},
	}
}

func (m *consolidationModel) declared() *fleet.Consolidation {
	if m == nil {
		return nil
	}
	return &fleet.Consolidation{After: fleet.Duration(m.After.ValueString()), MaxNodes: intOf(m.MaxNodes)}
}

func consolidationOf(spec *fleet.Consolidation) *consolidationModel {
	if spec == nil {
		return nil
	}
	return &consolidationModel{After: stringOrNull(spec.After), MaxNodes: numberOf(spec.MaxNodes)}
}

// declared returns the part of the spec that the user writes.
func (m *workerGroupModel) declared() fleet.GroupSpec {
	return fleet.GroupSpec{
		NodeType: m.NodeType.ValueString(), Autoscaling: m.Autoscaling.ValueBool(), Priority: intOf(m.Priority),
		MinReplicas: intOf(m.MinReplicas), MaxReplicas: m.MaxReplicas, Replicas: intOf(m.Replicas),
		IdleTimeout: fleet.Duration(m.IdleTimeout.ValueString()), DrainTimeout: fleet.Duration(m.DrainTimeout.ValueString()),
		BootTimeout:    fleet.Duration(m.BootTimeout.ValueString()),
		MaxUnavailable: intOf(m.MaxUnavailable), Suspension: m.suspension(), Consolidation: m.Consolidation.declared(),
		Waiting: fleet.Waiting{ForReady: m.WaitForReady.ValueBool(), Timeouts: timeoutsSpec(m.Timeouts)},
	}
}

func (m *workerGroupModel) load(spec fleet.GroupSpec) {
	m.NodeType, m.Autoscaling, m.Priority = types.StringValue(spec.NodeType), types.BoolValue(spec.Autoscaling), numberOf(spec.Priority)
	m.MinReplicas, m.MaxReplicas, m.Replicas = numberOf(spec.MinReplicas), spec.MaxReplicas, numberOf(spec.Replicas)
	m.IdleTimeout, m.DrainTimeout, m.BootTimeout = stringOrNull(spec.IdleTimeout), stringOrNull(spec.DrainTimeout), stringOrNull(spec.BootTimeout)
	m.MaxUnavailable, m.suspensionModel = numberOf(spec.MaxUnavailable), suspensionOf(spec.Suspension)
	m.Consolidation = consolidationOf(spec.Consolidation)
	m.WaitForReady, m.Timeouts = types.BoolValue(spec.Waiting.ForReady), timeoutsOf(spec.Waiting.Timeouts)
}
