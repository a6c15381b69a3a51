package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// failed adds err, if there is one, as a diagnostic, and reports whether it did.
func failed(diags *diag.Diagnostics, summary string, err error) bool {
	if err == nil {
		return false
	}
	if on, ok := errors.AsType[lifecycle.AttributeError](err); ok {
		diags.AddAttributeError(path.Root(on.Attribute), summary, sentence(err))
	} else if errors.Is(err, context.Canceled) {
		diags.AddError(summary, "Interrupted. Run apply or destroy again to finish.")
	} else {
		diags.AddError(summary, sentence(err))
	}
	return true
}

// postponed reports whether a lookup at plan time has to wait for the apply, and warns of that.
func postponed(diags *diag.Diagnostics, err error) bool {
	if !errors.Is(err, cloud.ErrAPIDisabled) {
		return false
	}
	diags.AddWarning("The cloud's API is not enabled yet",
		"The plan could not check machines and networks, so the apply will check them. The apply fails unless it enables the API first.\n\n"+sentence(err))
	return true
}

// hasErrorAfter adds diagnostics, and reports whether there is now an error.
func hasErrorAfter(diags *diag.Diagnostics, more diag.Diagnostics) bool {
	diags.Append(more...)
	return diags.HasError()
}

// sentence ends a one-line error with a full stop. Its first word keeps its case, since it is often a name.
func sentence(err error) string {
	// Terraform takes "[default]" for the name of a colour, and drops it. Pip ignores the case of an extra.
	text := strings.ReplaceAll(err.Error(), "ray[default]", "ray[Default]")
	for _, opening := range []string{"the ", "this ", "there ", "a ", "names ", "label "} {
		if strings.HasPrefix(text, opening) {
			text = strings.ToUpper(text[:1]) + text[1:]
		}
	}
	if strings.Contains(text, "\n") || strings.HasSuffix(text, ".") {
		return text
	}
	return text + "."
}

// explainNameTaken adds the remedies to lifecycle.ErrNameTaken. It returns any other error as it is.
func explainNameTaken(err error, name objectName, description string) error {
	if !errors.Is(err, lifecycle.ErrNameTaken) {
		return err
	}
	return lifecycle.AtAttribute("name", fmt.Errorf("%s %w in this store.\n\n"+
		"If this resource, or one that depends on it, sets create_before_destroy, remove that setting, change the name too, or give the cluster a name_prefix. "+
		"The old and the new resource cannot have the same name at once.\n\n"+
		"If you renamed its block, add a moved block. If this apply has already deleted the old resource, apply again.\n\n"+
		"Otherwise choose another name, or import the existing resource with:\n\n  terraform import %s.EXAMPLE %s",
		description, err, name.typeName, name.path))
}
