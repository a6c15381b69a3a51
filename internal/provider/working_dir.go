package provider

import (
	"encoding/json"
	"errors"
	"path"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	tfpath "github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/archive"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// codeModel is the code of a job or a service, and its environment.
type codeModel struct {
	WorkingDir       types.String `tfsdk:"working_dir"`
	Excludes         []string     `tfsdk:"excludes"`
	UseGitignore     types.Bool   `tfsdk:"use_gitignore"`
	WorkingDirDigest types.String `tfsdk:"working_dir_digest"`
	RuntimeEnv       types.String `tfsdk:"runtime_env"`
}

func checkRuntimeEnv(text string) error {
	var env map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &env) != nil {
		return errors.New(`runtime_env must be a JSON object, such as jsonencode({ pip = ["requests"] })`)
	}
	return nil
}

// checkExclude also accepts the globs that version 0.1.0 accepted.
func checkExclude(pattern string) error {
	if _, err := path.Match(pattern, ""); err == nil {
		return nil
	}
	return archive.CheckPattern(pattern)
}

func runtimeEnvAttribute() schema.Attribute {
	return schema.StringAttribute{
		MarkdownDescription: "Ray's runtime environment, as `jsonencode({ pip = [...], env_vars = {...} })`. Paths in it must be remote URIs.",
		Optional:            true, Validators: checkString("runtime environment", checkRuntimeEnv),
	}
}

// workingDirAttributes takes what the resource is, and what it does when the directory changes.
func workingDirAttributes(noun, onChange string) attributes {
	excludes := textListAttribute("What to leave out of `working_dir`, in the syntax of `.gitignore`. "+
		"Defaults to `.git`, `.terraform` and `__pycache__`. Terraform's state, plan and variable files are always left out.",
		checkString("pattern", checkExclude))
	excludes.Computed, excludes.Default = true, listdefault.StaticValue(types.ListValueMust(types.StringType,
		convertEach(archive.DefaultExcludes, func(pattern string) attr.Value { return types.StringValue(pattern) })))
	return attributes{
		"working_dir": textAttribute("A directory on Terraform's machine, of less than 100 MiB, that is uploaded for the "+noun+" to run in. "+
			"The "+noun+" "+onChange+" when its content changes.", false),
		"excludes":      excludes,
		"use_gitignore": useGitignoreAttribute("`working_dir`"),
		"working_dir_digest": schema.StringAttribute{
			MarkdownDescription: "Changes with the files of `working_dir`: their names, their contents and whether they are executable.", Computed: true, PlanModifiers: keepsState,
		},
	}
}

func (m *codeModel) workingDir() lifecycle.WorkingDir {
	return lifecycle.WorkingDir{Path: m.WorkingDir.ValueString(), Excludes: m.Excludes, UseGitignore: m.UseGitignore.ValueBool()}
}

func (m *codeModel) validate(diags *diag.Diagnostics) {
	for _, pattern := range m.Excludes {
		// Version 0.1.0 accepted such a pattern, so it is no error.
		if err := archive.CheckPattern(pattern); err != nil && pattern != "" {
			diags.AddAttributeWarning(tfpath.Root("excludes"), "A pattern excludes nothing", sentence(err))
		}
	}
	var env map[string]json.RawMessage
	if json.Unmarshal([]byte(m.RuntimeEnv.ValueString()), &env) == nil && env["working_dir"] != nil && !m.WorkingDir.IsNull() {
		diags.AddAttributeError(tfpath.Root("runtime_env"), "Two working directories", "Both working_dir and runtime_env name a working directory. Keep one of them.")
	}
}
