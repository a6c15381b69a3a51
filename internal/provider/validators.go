package provider

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

var (
	notEmpty   = []validator.String{stringvalidator.LengthAtLeast(1)}
	noNulls    = checkMap("value", func(string, types.String) error { return nil })
	validCount = wholeNumberFrom(0)

	validName      = checkString("name", fleet.CheckName)
	validDuration  = checkString("duration", fleet.CheckDuration)
	validClusterID = checkString("cluster", func(id string) error {
		_, err := fleet.ParseClusterRef(id)
		return err
	})

	validEnv           = checkMap("environment variable", func(name string, value types.String) error { return fleet.CheckEnv(name, value.ValueString()) })
	validNodeLabels    = checkLabels(scheduling.CheckNodeLabelKey)
	validNodeResources = checkResources(scheduling.CheckNodeAmount)
	validSelector      = checkMap("selector", func(key string, expression types.String) error {
		_, err := scheduling.ParseConstraint(key, expression.ValueString())
		return err
	})
)

// checkListenAddress allows an empty host, which is every interface, and no name that the autoscaler would have to look up.
func checkListenAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host != "" && host != "localhost" && net.ParseIP(host) == nil {
		return fmt.Errorf(`%q is not HOST:PORT with an IP address or localhost as the host; write one such as "0.0.0.0:9470"`, address)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return fmt.Errorf("the port of %q must be a number from 1 to 65535", address)
	}
	return nil
}

func checkLabels(checkKey func(string) error) []validator.Map {
	return checkMap("label", func(key string, value types.String) error {
		return errors.Join(checkKey(key), scheduling.CheckLabelValue(value.ValueString()))
	})
}

func checkResources(checkAmount func(string, float64) error) []validator.Map {
	return checkMap("resource", func(name string, amount types.Float64) error {
		if err := scheduling.CheckResourceName(name); err != nil || amount.IsUnknown() {
			return err
		}
		return checkAmount(name, amount.ValueFloat64())
	})
}

// subject is what a validator checks, such as "name".
type subject string

func (s subject) Description(context.Context) string { return "must be a valid " + string(s) }

func (s subject) MarkdownDescription(ctx context.Context) string { return s.Description(ctx) }

// summary names a nested attribute, because OpenTofu points only at the resource that it is in.
func (s subject) summary(at path.Path) string {
	if len(at.Steps()) > 1 {
		return fmt.Sprintf("Invalid %s in %s", s, at)
	}
	return "Invalid " + string(s)
}

type stringCheck struct {
	subject
	check func(string) error
}

func checkString(what subject, check func(string) error) []validator.String {
	return []validator.String{stringCheck{what, check}}
}

func (c stringCheck) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if !given(req.ConfigValue) {
		return
	}
	if err := c.check(req.ConfigValue.ValueString()); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, c.summary(req.Path), sentence(err))
	}
}

// wholeNumber replaces the framework's integer types, which report a fraction as a bug in the provider.
type wholeNumber struct {
	subject
	least, most int
}

func wholeNumberFrom(least int) []validator.Number { return wholeNumberBetween(least, fleet.MaxCount) }

func wholeNumberBetween(least, most int) []validator.Number {
	return []validator.Number{wholeNumber{"whole number", least, most}}
}

func (w wholeNumber) ValidateNumber(_ context.Context, req validator.NumberRequest, resp *validator.NumberResponse) {
	if value := req.ConfigValue; given(value) && (!value.ValueBigFloat().IsInt() || intOf(value) < w.least || intOf(value) > w.most) {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid number",
			fmt.Sprintf("%s must be a whole number from %d to %d, not %s.", req.Path, w.least, w.most, value))
	}
}

type mapCheck[V attr.Value] struct {
	subject
	check func(key string, value V) error
}

// checkMap checks each entry. A value may be unknown; Terraform validates it again once it is known.
func checkMap[V attr.Value](what subject, check func(key string, value V) error) []validator.Map {
	return []validator.Map{mapCheck[V]{what, check}}
}

func (c mapCheck[V]) ValidateMap(_ context.Context, req validator.MapRequest, resp *validator.MapResponse) {
	for key, element := range req.ConfigValue.Elements() {
		err := fmt.Errorf("%q is null; give it a value or leave it out", key)
		if value, ok := element.(V); ok && !value.IsNull() {
			err = c.check(key, value)
		}
		if err != nil {
			resp.Diagnostics.AddAttributeError(req.Path.AtMapKey(key), c.summary(req.Path), sentence(err))
		}
	}
}
