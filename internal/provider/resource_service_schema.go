package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

type serviceModel struct {
	memberModel
	codeModel
	ImportPath  types.String `tfsdk:"import_path"`
	RoutePrefix types.String `tfsdk:"route_prefix"`
	Args        types.String `tfsdk:"args"`
	Deployments types.String `tfsdk:"deployments"`
}

func (r *serviceResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	checkDeployments := func(text string) error {
		_, err := ray.CheckDeployments(text)
		return err
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "A Ray Serve application. Apply waits until it is healthy. An edit is rolled out in place, and is undone if it fails. " +
			"The cluster needs `\"serve\"` in `ray_extras`, or an image that has Serve. The service's status and URL are in `rayfleet_cluster_status`. " +
			"See [Services](../guides/services.md).",
		Attributes: fleet.Merge(memberAttributes(ctx, "service", validName, "30 minutes"), workingDirAttributes("service", "is updated"), attributes{
			"import_path": schema.StringAttribute{
				MarkdownDescription: "The application, or a function that builds it, as `MODULE:NAME`.",
				Required:            true, Validators: checkString("import path", ray.CheckImportPath),
			},
			"route_prefix": schema.StringAttribute{
				MarkdownDescription: "The path below which the application gets requests. No two applications of a cluster may have the same. Defaults to `/`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString("/"), Validators: checkString("route prefix", ray.CheckRoutePrefix),
			},
			"runtime_env": runtimeEnvAttribute(),
			"args": schema.StringAttribute{
				MarkdownDescription: "What Serve passes to the function that builds the application, as `jsonencode({...})` or YAML.",
				Optional:            true, Validators: append(checkString("args", ray.CheckArgs), notEmpty...),
			},
			"deployments": schema.StringAttribute{
				MarkdownDescription: "Options that override those in the code, in Serve's own format, as `yamlencode([{ name = \"Model\", num_replicas = 2 }])` or JSON.",
				Optional:            true, Validators: append(checkString("deployments", checkDeployments), notEmpty...),
			},
		}),
	}
}

func (m *serviceModel) declared() fleet.ServiceSpec {
	return fleet.ServiceSpec{
		Revision: fleet.ServiceRevision{
			ImportPath: m.ImportPath.ValueString(), RoutePrefix: m.RoutePrefix.ValueString(),
			RuntimeEnv: m.RuntimeEnv.ValueString(), Args: m.Args.ValueString(), Deployments: m.Deployments.ValueString(),
		},
		WorkingDir: m.WorkingDir.ValueString(), Excludes: m.Excludes, UseGitignore: m.UseGitignore.ValueBoolPointer(),
		WorkingDirDigest: m.WorkingDirDigest.ValueString(), Timeouts: timeoutsSpec(m.Timeouts),
	}
}

func (m *serviceModel) load(spec fleet.ServiceSpec) {
	revision := spec.Revision
	m.ImportPath, m.RoutePrefix = stringOrNull(revision.ImportPath), stringOrNull(revision.RoutePrefix)
	m.Args, m.Deployments, m.Timeouts = stringOrNull(revision.Args), stringOrNull(revision.Deployments), timeoutsOf(spec.Timeouts)
	m.codeModel = codeModel{
		WorkingDir: stringOrNull(spec.WorkingDir), Excludes: spec.Excludes, UseGitignore: types.BoolPointerValue(spec.UseGitignore),
		WorkingDirDigest: stringOrNull(spec.WorkingDirDigest), RuntimeEnv: stringOrNull(revision.RuntimeEnv),
	}
}
