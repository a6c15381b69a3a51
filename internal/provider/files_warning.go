package provider

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/archive"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// mostNamedFiles keeps a warning short.
const mostNamedFiles = 3

// warnOfFiles gives one warning for all of a resource's files. The cluster's own warning covers those that are inherited.
func warnOfFiles(diags *diag.Diagnostics, set lifecycle.FileSet, uploads []lifecycle.Upload) {
	var found archive.Findings
	for _, each := range uploads {
		for _, source := range set.Sources(each.Own) {
			found.Survey(source, each.Filter(), each.Own.Over(each.Inherited).UseGitignore == nil)
		}
	}
	effect := "replaces the workers"
	if set == lifecycle.SyncedFiles {
		effect = "is copied to the nodes"
	}
	warnOfUploads(diags, string(set), found, "add %s to files_exclude", effect)
}

func warnOfWorkingDir(diags *diag.Diagnostics, code codeModel, effect string) {
	var found archive.Findings
	found.Survey(code.WorkingDir.ValueString(), code.workingDir().Filter(), code.UseGitignore.IsNull())
	warnOfUploads(diags, "working_dir", found, "add %s to excludes, and keep the default patterns there too", effect)
}

// warnOfUploads takes the format of the remedy for uploaded configuration, and what an edit to an uploaded file does.
func warnOfUploads(diags *diag.Diagnostics, attribute string, found archive.Findings, remedy, effect string) {
	var lines []string
	if len(found.GitIgnored) > 0 {
		lines = append(lines, "Git ignores "+nameSome(found.GitIgnored)+". Set use_gitignore = true to leave such files out, or false to upload them without this warning.")
	}
	if len(found.Configuration) > 0 {
		patterns := strings.Join(convertEach(found.ConfigurationPatterns, strconv.Quote), ", ")
		lines = append(lines, fmt.Sprintf("The upload holds Terraform configuration (%s), so every edit to that %s. To leave it out, %s.",
			nameSome(found.Configuration), effect, fmt.Sprintf(remedy, patterns)))
	}
	if len(found.StateAndVariables) > 0 {
		lines = append(lines, "Terraform's state, plan and variable files can hold secrets. Remove "+nameSome(found.StateAndVariables)+" from "+attribute+".")
	}
	if len(lines) > 0 {
		diags.AddAttributeWarning(path.Root(attribute), "Files that may be private are uploaded", strings.Join(lines, "\n\n"))
	}
}

func nameSome(names []string) string {
	if len(names) <= mostNamedFiles {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamedFiles], ", "), len(names)-mostNamedFiles)
}
