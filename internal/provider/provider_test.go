package provider

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

func TestEveryAttributeIsDescribed(t *testing.T) {
	schemas, err := providerserver.NewProtocol6(New("test")())().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil || len(schemas.Diagnostics) > 0 {
		t.Fatal(err, schemas.Diagnostics)
	}
	var check func(owner string, attributes []*tfprotov6.SchemaAttribute)
	check = func(owner string, attributes []*tfprotov6.SchemaAttribute) {
		for _, attribute := range attributes {
			if attribute.Description == "" {
				t.Errorf("%s.%s has no description", owner, attribute.Name)
			}
			if attribute.NestedType != nil {
				check(owner+"."+attribute.Name, attribute.NestedType.Attributes)
			}
		}
	}
	for name, schema := range fleet.Merge(schemas.ResourceSchemas, schemas.DataSourceSchemas, map[string]*tfprotov6.Schema{"provider": schemas.Provider}) {
		check(name, schema.Block.Attributes)
	}
}

func TestOnlyAGroupWithNoNodeFailsItsWait(t *testing.T) {
	for joined, wantErrors := range []int{1, 0} {
		var diags diag.Diagnostics
		reportWait(&diags, &lifecycle.Shortfall{Joined: joined, Wanted: 3})
		if len(diags) != 1 || diags.ErrorsCount() != wantErrors {
			t.Errorf("with %d joined: %v", joined, diags)
		}
	}
}

func TestListenAddresses(t *testing.T) {
	for address, valid := range map[string]bool{
		"0.0.0.0:9470": true, "[::1]:1": true, ":65535": true, "localhost:80": true,
		"": false, "9470": false, "0.0.0.0": false, "0.0.0.0:": false, "0.0.0.0:0": false, "0.0.0.0:65536": false, "0.0.0.0:http": false,
		"0.0.0.0:+80": false, "::1:80": false, "http://0.0.0.0:80": false, "head.example:80": false, "0.0.0.0: 80": false,
	} {
		if err := checkListenAddress(address); (err == nil) != valid {
			t.Errorf("%q gave %v", address, err)
		}
	}
}
