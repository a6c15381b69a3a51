package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

type clusterStatusDataSource struct{ conn *connection }

type clusterStatusModel struct {
	Cluster      types.String         `tfsdk:"cluster"`
	Name         types.String         `tfsdk:"name"`
	ID           types.String         `tfsdk:"id"`
	Phase        types.String         `tfsdk:"phase"`
	Detail       types.String         `tfsdk:"detail"`
	HeadAddress  types.String         `tfsdk:"head_address"`
	DashboardURL types.String         `tfsdk:"dashboard_url"`
	Groups       []groupStatusModel   `tfsdk:"groups"`
	Nodes        []nodeStatusModel    `tfsdk:"nodes"`
	Unmet        []unmetModel         `tfsdk:"unmet"`
	Jobs         []jobStatusModel     `tfsdk:"jobs"`
	Services     []serviceStatusModel `tfsdk:"services"`
	Problems     []string             `tfsdk:"problems"`
}

// Most of these are converted directly from the types of `status --json`, so the compiler checks that both have the same fields.
type (
	groupStatusModel struct {
		Name     string `tfsdk:"name"`
		NodeType string `tfsdk:"node_type"`
		Min      int    `tfsdk:"min"`
		Max      int    `tfsdk:"max"`
		Ready    int    `tfsdk:"ready"`
		Pending  int    `tfsdk:"pending"`
		Draining int    `tfsdk:"draining"`
		Detail   string `tfsdk:"detail"`
	}
	nodeStatusModel struct {
		ID     string          `tfsdk:"id"`
		Group  string          `tfsdk:"group"`
		State  fleet.NodeState `tfsdk:"state"`
		IP     string          `tfsdk:"ip"`
		Reason string          `tfsdk:"reason"`
		HeldBy []holderModel   `tfsdk:"held_by"`

		InstanceType string `tfsdk:"instance_type"`
	}
	holderModel struct {
		Kind  fleet.HolderKind `tfsdk:"kind"`
		Class string           `tfsdk:"class"`
		Name  string           `tfsdk:"name"`
		Count int              `tfsdk:"count"`
		Bytes int64            `tfsdk:"bytes"`
	}
	unmetModel struct {
		Reason     scheduling.Reason `tfsdk:"reason"`
		Count      int               `tfsdk:"count"`
		Demand     string            `tfsdk:"demand"`
		Detail     string            `tfsdk:"detail"`
		Infeasible bool              `tfsdk:"infeasible"`
	}
	jobStatusModel struct {
		Name       string          `tfsdk:"name"`
		Status     fleet.JobStatus `tfsdk:"status"`
		Message    string          `tfsdk:"message"`
		Attempts   int             `tfsdk:"attempts"`
		LogTail    string          `tfsdk:"log_tail"`
		LogWarning string          `tfsdk:"log_warning"`
		Run        int             `tfsdk:"run"`
		NextRunAt  string          `tfsdk:"next_run_at"`
	}
	serviceStatusModel struct {
		Name           string              `tfsdk:"name"`
		Status         fleet.ServiceStatus `tfsdk:"status"`
		Message        string              `tfsdk:"message"`
		URL            string              `tfsdk:"url"`
		Replicas       int                 `tfsdk:"replicas"`
		TargetReplicas int                 `tfsdk:"target_replicas"`
	}
)

func newClusterStatusDataSource() datasource.DataSource { return &clusterStatusDataSource{} }

func (d *clusterStatusDataSource) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = "rayfleet_cluster_status"
}

func (d *clusterStatusDataSource) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	d.conn, _ = req.ProviderData.(*connection)
}

func (d *clusterStatusDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	type fields = map[string]schema.Attribute
	text := func(description string) schema.Attribute {
		return schema.StringAttribute{MarkdownDescription: description, Computed: true}
	}
	number := func(description string) schema.Attribute {
		return schema.Int64Attribute{MarkdownDescription: description, Computed: true}
	}
	list := func(description string, each fields) schema.Attribute {
		return schema.ListNestedAttribute{MarkdownDescription: description, Computed: true, NestedObject: schema.NestedAttributeObject{Attributes: each}}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "The live state of a cluster, as the `status` command prints it. An absent, dead or sleeping cluster is not an error: `phase` reports it. " +
			"An output that uses the node counts shows up in plans whenever the cluster has scaled.",
		Attributes: fields{
			"cluster": schema.StringAttribute{
				MarkdownDescription: "The `id` of a `rayfleet_cluster`. Give this or `name`.",
				Optional:            true,
				Validators:          append(validClusterID, stringvalidator.ExactlyOneOf(path.MatchRoot("name"))),
			},
			"name": schema.StringAttribute{
				MarkdownDescription: "The name of a cluster, such as one that another configuration manages. Give this or `cluster`.",
				Optional:            true, Computed: true, Validators: validName,
			},
			"id": text("The cluster's `id`, or null if it is absent."),
			"phase": text("`absent`, `starting`, `ready`, `degraded` (the head runs, but the autoscaler is not scaling), `suspended`, " +
				"`sleeping` (a job's clean-up has terminated every VM), `dead` or `deleting`."),
			"detail":        text("An explanation of the phase, or empty."),
			"head_address":  text("`HOST:PORT` for `ray.init()`, or null while no Ray runs. Ray also requires a token, which `rayfleet env` prints."),
			"dashboard_url": text("The URL of Ray's dashboard and Jobs API, or null while no Ray runs."),
			"groups": list("The worker groups, by name.", fields{
				"name":      text("The group's name."),
				"node_type": text("The name of its node type."),
				"min":       number("The fewest nodes that it keeps."),
				"max":       number("The most nodes that it may have."),
				"ready":     number("Nodes that have joined Ray."),
				"pending":   number("Nodes that are booting."),
				"draining":  number("Nodes that are being removed."),
				"detail":    text("Why the group is not launching the nodes that it needs, or empty."),
			}),
			"nodes": list("The live workers.", fields{
				"id":            text("The VM's ID."),
				"group":         text("The name of its group."),
				"state":         text("`pending`, `ready` or `draining`."),
				"ip":            text("Its IP address."),
				"instance_type": text("Its instance type, which on the local cloud may be empty."),
				"reason":        text("Why it is draining, or empty."),
				"held_by": list("What keeps it in use, as of a few seconds ago.", fields{
					"kind":  text("`tasks`, `actors`, `placement_groups`, `objects`, or `tasks_or_actors` if Ray has not said which."),
					"class": text("The actors' class, or empty."),
					"name":  text("The actor's name or the placement group's ID, or empty. An entry with no class and no name is the total of the remaining holders of its kind."),
					"count": number("How many actors or placement groups, or 0."),
					"bytes": number("The size of the objects, or 0."),
				}),
			}),
			"unmet": list("Demand for which the autoscaler can launch no node now.", fields{
				"reason":     text("A stable code, such as `max_replicas` or `no_matching_labels`."),
				"count":      number("How many tasks, actors, bundles or units wait."),
				"demand":     text("What they ask for."),
				"detail":     text("The group that comes closest to fitting, and what it lacks."),
				"infeasible": schema.BoolAttribute{Computed: true, MarkdownDescription: "Whether it would not fit even if all other work ended. `detail` then says what to change."},
			}),
			"jobs": list("The cluster's `rayfleet_job`s. `ray job list` shows those submitted to Ray directly.", fields{
				"name":        text("The job's name."),
				"status":      text("`pending`, `running`, `suspended`, `succeeded` or `failed`. A job with a schedule is `scheduled` until its first run."),
				"next_run_at": text("When the job's schedule is next due, in RFC 3339. It is empty without a schedule, and while the job or the cluster is suspended."),
				"message":     text("What it waits for or why it failed, or empty."),
				"run":         number("The number of the latest run, which the other attributes describe. It is 0 before that run has begun."),
				"attempts":    number("How many times this run has been submitted."),
				"log_tail":    text("The last 20 lines of a finished job's log. The `logs` command prints the rest."),
				"log_warning": text("Why `log_tail` may not be the last lines that the job printed. It is usually empty."),
			}),
			"services": list("The cluster's `rayfleet_service`s. `serve status` also shows the applications that were deployed by hand.", fields{
				"name":            text("The service's name."),
				"status":          text("`deploying`, `healthy`, `unhealthy` (it has been healthy), `failed` (its configuration has never been healthy) or `suspended`."),
				"message":         text("What it waits for or why it is not healthy, or empty."),
				"url":             text("The URL of its route prefix at the head's proxy, or empty while Serve does not run."),
				"replicas":        number("The replicas that take requests, in all of its deployments."),
				"target_replicas": number("The replicas that Serve wants it to have."),
			}),
			"problems": schema.ListAttribute{
				MarkdownDescription: "Problems that you need to fix, such as a damaged document.", ElementType: types.StringType, Computed: true,
			},
		},
	}
}

func (d *clusterStatusDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var model clusterStatusModel
	if hasErrorAfter(&resp.Diagnostics, req.Config.Get(ctx, &model)) {
		return
	}
	status, err := d.status(ctx, model)
	if failed(&resp.Diagnostics, "Cannot read the cluster's status", err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, clusterStatusModel{
		Cluster: model.Cluster, Name: types.StringValue(status.Name), ID: stringOrNull(status.ID),
		Phase: stringOrNull(status.Phase), Detail: types.StringValue(status.Detail), Problems: status.Problems,
		HeadAddress: stringOrNull(status.HeadAddress), DashboardURL: stringOrNull(status.DashboardURL),
		Groups: convertEach(status.Groups, func(g lifecycle.GroupStatus) groupStatusModel { return groupStatusModel(g) }),
		Nodes:  convertEach(status.Nodes, nodeStatusOf),
		Unmet:  convertEach(status.Unmet, func(u fleet.Unmet) unmetModel { return unmetModel(u) }),
		Jobs:   convertEach(status.Jobs, func(j lifecycle.JobStatus) jobStatusModel { return jobStatusModel(j) }),

		Services: convertEach(status.Services, func(s lifecycle.ServiceStatus) serviceStatusModel { return serviceStatusModel(s) }),
	})...)
}

func (d *clusterStatusDataSource) status(ctx context.Context, model clusterStatusModel) (lifecycle.Status, error) {
	wanted := fleet.ClusterRef{Name: model.Name.ValueString()}
	if !model.Cluster.IsNull() {
		var err error
		if wanted, err = fleet.ParseClusterRef(model.Cluster.ValueString()); err != nil {
			return lifecycle.Status{}, err
		}
	}
	cluster, _, err := d.conn.find(ctx, wanted.Name)
	if errors.Is(err, lifecycle.ErrNoCluster) || err == nil && wanted.ID != "" && wanted != cluster.Owner.Cluster {
		return lifecycle.AbsentStatus(wanted.Name), nil
	}
	if err != nil {
		return lifecycle.Status{}, err
	}
	return cluster.Status(ctx)
}

func nodeStatusOf(node fleet.NodeReport) nodeStatusModel {
	heldBy := convertEach(node.HeldBy, func(h fleet.Holder) holderModel { return holderModel(h) })
	return nodeStatusModel{ID: node.ID, Group: node.Group, State: node.State, IP: node.IP, InstanceType: node.InstanceType, Reason: node.Reason, HeldBy: heldBy}
}

func convertEach[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, value := range from {
		to[i] = convert(value)
	}
	return to
}
