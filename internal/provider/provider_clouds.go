package provider

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/objectvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// remoteModel holds the settings that every remote cloud has.
type remoteModel struct {
	Store       types.String      `tfsdk:"store"`
	Region      types.String      `tfsdk:"region"`
	DefaultTags map[string]string `tfsdk:"default_tags"`
	Endpoints   map[string]string `tfsdk:"endpoints"`
}

type providerAttributes = map[string]schema.Attribute

func optionalText(description string) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: notEmpty}
}

func remoteAttributes(scheme, tags string, services []string) providerAttributes {
	return providerAttributes{
		"store": optionalText("Where the clusters' documents are kept: `" + scheme + "://BUCKET` or `" + scheme + "://BUCKET/PREFIX`. " +
			"The bucket may be created in the same apply. Defaults to `$RAYFLEET_STORE`."),
		"region": optionalText("The region of the VMs. Defaults to the region in the cloud's own environment variables and configuration files."),
		"default_tags": schema.MapAttribute{
			MarkdownDescription: tags + " for the VMs and disks of every cluster. A cluster's own `tags` override them.",
			ElementType:         types.StringType, Optional: true, Validators: noNulls,
		},
		"endpoints": schema.MapAttribute{
			MarkdownDescription: "Custom URLs by service: `" + strings.Join(services, "`, `") + "`. The VMs use them too.",
			ElementType:         types.StringType, Optional: true,
			Validators: checkMap("endpoint", func(service string, endpoint types.String) error {
				if !slices.Contains(services, service) {
					return fmt.Errorf("%q is not a service that Rayfleet calls; choose from %s", service, strings.Join(services, ", "))
				}
				if parsed, err := url.Parse(endpoint.ValueString()); given(endpoint) && (err != nil || parsed.Host == "") {
					return fmt.Errorf("%s is not a URL; write one such as https://HOST", endpoint)
				}
				return nil
			}),
		},
	}
}

func cloudNames(clouds []cloudSchema) []string {
	names := make([]string, len(clouds))
	for i, cloud := range clouds {
		names[i] = cloud.name
	}
	return names
}

// conflictsWith refuses an attribute that is set together with that of one of the clouds.
func conflictsWith(clouds []cloudSchema) []validator.Object {
	var validators []validator.Object
	for _, cloud := range clouds {
		validators = append(validators, objectvalidator.ConflictsWith(path.MatchRoot(cloud.name)))
	}
	return validators
}

func cloudAttributes() providerAttributes {
	all := providerAttributes{
		"local": localAttribute(),
	}
	for i, cloud := range cloudSchemas {
		// Each pair of clouds is checked once, so that a conflict gives one error.
		cloud.settings.Optional, cloud.settings.Validators = true, conflictsWith(cloudSchemas[i+1:])
		all[cloud.name] = cloud.settings
	}
	return all
}

// readCloudSettings returns the name and the settings of the cloud that the provider block chooses.
func readCloudSettings(ctx context.Context, config tfsdk.Config, diags *diag.Diagnostics) (string, cloudSettings) {
	read := func(name string, settings cloudSettings) (isSet bool) {
		var object types.Object
		if diags.Append(config.GetAttribute(ctx, path.Root(name), &object)...); object.IsNull() {
			return false
		}
		diags.Append(config.GetAttribute(ctx, path.Root(name), settings)...)
		return true
	}
	for _, cloud := range cloudSchemas {
		if settings := cloud.newSettings(); read(cloud.name, settings) {
			return cloud.name, settings
		}
	}
	local := &localModel{}
	read("local", local)
	return "local", local
}
