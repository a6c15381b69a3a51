package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	resourceschema "github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

type awsModel struct {
	remoteModel
	Profile    types.String `tfsdk:"profile"`
	AssumeRole *struct {
		RoleARN     types.String `tfsdk:"role_arn"`
		SessionName types.String `tfsdk:"session_name"`
		ExternalID  types.String `tfsdk:"external_id"`
	} `tfsdk:"assume_role"`
}

type awsNetworkModel struct {
	SubnetIDs             []string `tfsdk:"subnet_ids"`
	SecurityGroupIDs      []string `tfsdk:"security_group_ids"`
	HeadSecurityGroupIDs  []string `tfsdk:"head_security_group_ids"`
	HeadInstanceProfile   string   `tfsdk:"head_instance_profile"`
	WorkerInstanceProfile string   `tfsdk:"worker_instance_profile"`
}

func awsSchema() cloudSchema {
	return cloudSchema{
		name: aws.Driver.Name,
		settings: providerschema.SingleNestedAttribute{
			MarkdownDescription: "Runs clusters on EC2, with credentials from the AWS SDK's standard chain.",
			Attributes: fleet.Merge(remoteAttributes(aws.Driver.Scheme, "Tags", aws.Services), providerAttributes{
				"profile": optionalText("The profile in the AWS configuration files."),
				"assume_role": providerschema.SingleNestedAttribute{
					MarkdownDescription: "A role for Terraform to assume. VMs use their instance profiles.",
					Optional:            true,
					Attributes: providerAttributes{
						"role_arn":     providerschema.StringAttribute{MarkdownDescription: "The role's ARN.", Required: true, Validators: notEmpty},
						"session_name": optionalText("The session's name."),
						"external_id":  optionalText("The external ID that the role's trust policy asks for."),
					},
				},
			}),
		},
		newSettings: func() cloudSettings { return &awsModel{} },
		network: resourceschema.SingleNestedAttribute{
			MarkdownDescription: "The existing network and instance profiles for the cluster's VMs. Required on AWS.",
			Attributes: attributes{
				"subnet_ids": requiredTextList("Subnets of one VPC, in the order in which to try them. " +
					"If an edit keeps none of the old subnets, the cluster is replaced."),
				"security_group_ids": requiredTextList("Security groups. They must let the VMs reach each other on every port."),
				"head_security_group_ids": textListAttribute("Security groups that a head gets in place of `security_group_ids`. "+
					"With `high_availability`, use them to keep the workers from the heads' Valkey. An edit applies only to new heads.", notEmpty),
				"head_instance_profile":   textAttribute("The name or ARN of the head's instance profile. The autoscaler uses it to launch and terminate workers, and a standby head.", true),
				"worker_instance_profile": textAttribute("The name or ARN of the workers' instance profile.", true),
			},
		},
		networkMoves: awsNetworkMoves,
	}
}

func (m *awsModel) connect(ctx context.Context) (*connection, error) {
	storeURL, err := backend.StoreURL(aws.Driver, m.Store.ValueString())
	if err != nil {
		return nil, err
	}
	config := aws.Config{Store: storeURL, Region: m.Region.ValueString(), Profile: m.Profile.ValueString(), Endpoints: m.Endpoints}
	if role := m.AssumeRole; role != nil {
		config.AssumeRole = &aws.AssumeRole{
			RoleARN: role.RoleARN.ValueString(), SessionName: role.SessionName.ValueString(), ExternalID: role.ExternalID.ValueString(),
		}
	}
	bucket, vms, err := aws.Open(ctx, config)
	return newConnection(lifecycle.Backend{Store: bucket, Cloud: vms}, m.DefaultTags), err
}

// awsNetworkMoves reports whether the plan keeps none of the old subnets.
func awsNetworkMoves(ctx context.Context, prior fleet.Network, plan tfsdk.Plan, diags *diag.Diagnostics) bool {
	var subnets types.List
	diags.Append(plan.GetAttribute(ctx, path.Root("aws").AtName("subnet_ids"), &subnets)...)
	return !slices.ContainsFunc(subnets.Elements(), func(subnet attr.Value) bool {
		id, ok := subnet.(types.String)
		return ok && slices.Contains(prior.AWS.SubnetIDs, id.ValueString())
	})
}
