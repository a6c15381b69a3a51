package provider

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// packageAttributes decide what is in the package of a job or a service.
var packageAttributes = []string{"working_dir", "excludes", "use_gitignore"}

// A job that version 0.1.0 created keeps that version's digest, which ignores file modes and includes some files that excludes now leave out.
// Under upgradedDigestsKey, its private state maps that legacy digest to the current kind of digest of the same directory.
const upgradedDigestsKey = "upgraded_digests"

// privateState is the framework's type, which it does not export.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func (r *jobResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	r.member.Read(ctx, req, resp)
	var m jobModel
	if !resp.Diagnostics.HasError() && !resp.State.Raw.IsNull() && !hasErrorAfter(&resp.Diagnostics, resp.State.Get(ctx, &m)) {
		resp.Diagnostics.Append(m.noteUpgradedDigest(ctx, resp.Private)...)
	}
}

// noteUpgradedDigest acts once for a job that version 0.1.0 created, so that a later chmod counts as a change.
func (m *jobModel) noteUpgradedDigest(ctx context.Context, private privateState) diag.Diagnostics {
	noted, diags := private.GetKey(ctx, upgradedDigestsKey)
	stored := m.WorkingDirDigest.ValueString()
	if diags.HasError() || upgradedDigest(noted, stored) != "" || !m.workingDir().HasLegacyDigest(stored) {
		return diags
	}
	// The plan reports a directory that cannot be read.
	if digest, err := m.workingDir().Filter().Digest(m.WorkingDir.ValueString()); err == nil {
		noted, _ = json.Marshal(map[string]string{stored: digest})
		diags.Append(private.SetKey(ctx, upgradedDigestsKey, noted)...)
	}
	return diags
}

// upgradedDigest returns "" if none has been noted for the legacy digest.
func upgradedDigest(noted []byte, legacy string) string {
	var digests map[string]string
	_ = json.Unmarshal(noted, &digests)
	return digests[legacy]
}

// plannedDigest is unknown if the directory is missing, because the same apply may write it.
// It is the prior digest while the directory is unchanged. Noted is the private state's upgraded digests.
func plannedDigest(plan tfsdk.Plan, m codeModel, prior string, noted []byte) (types.String, error) {
	switch {
	case !known(plan, packageAttributes...):
		return types.StringUnknown(), nil
	case m.WorkingDir.IsNull():
		return types.StringNull(), nil
	}
	digest, err := m.workingDir().Filter().Digest(m.WorkingDir.ValueString())
	switch upgraded := upgradedDigest(noted, prior); {
	case upgraded == "" && m.workingDir().HasLegacyDigest(prior), err == nil && upgraded == digest:
		digest = prior
	case errors.Is(err, fs.ErrNotExist):
		return types.StringUnknown(), nil
	case err != nil:
		return types.StringUnknown(), err
	}
	return types.StringValue(digest), nil
}
