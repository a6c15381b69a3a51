package gcp_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestCatalog(t *testing.T) {
	p := newProject(t)
	for want, requirements := range map[*[]string]fleet.Requirements{
		{"a2-ultragpu-1g", "e2-standard-2", "g2-standard-4", "n1-standard-8", "n2-standard-4"}: {},

		{"e2-medium", "e2-standard-2"}:       {Families: []string{"e*"}},
		{"c4a-standard-4", "t2a-standard-2"}: {Architecture: "arm64", GPUs: &fleet.Range{Max: new(0.0)}},
		{"g2-standard-4"}:                    {Accelerators: []string{"L4"}},
		{"n2-standard-4"}:                    {CPUs: &fleet.Range{Min: new(4.0)}, MemoryGB: &fleet.Range{Max: new(16.0)}, Exclude: []string{"g2"}},
	} {
		if got := cloudtest.Matching(t, p.vms, requirements).Names(); !slices.Equal(got, *want) {
			t.Errorf("%+v matches %v, want %v", requirements, got, *want)
		}
	}
}

func TestPricesAreTheSumOfAMachinesParts(t *testing.T) {
	p := newProject(t)
	p.Fail(gcptest.ListSKUs, gcptest.Fault{Status: http.StatusServiceUnavailable, Reason: "backendError"})
	for query, onDemand := range map[fleet.PriceQuery]float64{
		{InstanceType: "n2-standard-4", CPUs: 4, MemoryGiB: 16}:                                   0.184,
		{InstanceType: "n2d-standard-4", CPUs: 4, MemoryGiB: 16}:                                  0.176,
		{InstanceType: "n2-custom-4-8192", CPUs: 4, MemoryGiB: 8}:                                 0.168,
		{InstanceType: "c2-standard-4", CPUs: 4, MemoryGiB: 16}:                                   0.216,
		{InstanceType: "t2a-standard-2", CPUs: 2, MemoryGiB: 8}:                                   0.072,
		{InstanceType: "e2-medium", CPUs: 2, MemoryGiB: 4}:                                        0.032,
		{InstanceType: "n1-standard-8", CPUs: 8, MemoryGiB: 30, GPUs: 2, Accelerator: "T4"}:       1.16,
		{InstanceType: "a2-highgpu-1g", CPUs: 12, MemoryGiB: 85, GPUs: 1, Accelerator: "A100"}:    3.5,
		{InstanceType: "a2-ultragpu-1g", CPUs: 12, MemoryGiB: 170, GPUs: 1, Accelerator: "A100"}:  5.04,
		{InstanceType: "n1-standard-8", CPUs: 8, MemoryGiB: 30, GPUs: 1, Accelerator: "Unpriced"}: 0,
		{InstanceType: "n2-custom-4-65536-ext", CPUs: 4, MemoryGiB: 64}:                           0,
		{InstanceType: "c4a-standard-4", CPUs: 4, MemoryGiB: 16}:                                  0,
	} {
		query.Key = "key"
		quotes, err := p.vms.(cloud.PriceList).Prices(t.Context(), []fleet.PriceQuery{query})
		want := map[string]fleet.Quote{}
		if onDemand > 0 {
			want["key"] = fleet.Quote{Prices: map[fleet.Market]float64{fleet.OnDemand: onDemand, fleet.Spot: onDemand / 4}}
		}
		if diff := cmp.Diff(want, quotes); err != nil || diff != "" {
			t.Errorf("%+v: %v\n%s", query, err, diff)
		}
	}
}

func TestAFailedPriceLookupNamesItsCause(t *testing.T) {
	p := newProject(t)
	p.DisableAPIs(true)
	_, err := p.vms.(cloud.PriceList).Prices(t.Context(), nil)
	wantRefusal(t, err, cloud.Forbidden, "cloudbilling.googleapis.com has not been used")

	config := configOf(p.Emulator)
	delete(config.Endpoints, "cloudbilling")
	_, vms := open(t, config)
	_, err = vms.(cloud.PriceList).Prices(t.Context(), nil)
	wantRefusal(t, err, "", "none for cloudbilling")
}
