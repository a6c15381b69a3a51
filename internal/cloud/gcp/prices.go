package gcp

import (
	"cmp"
	"context"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/cloudbilling/v1"
	"google.golang.org/api/googleapi"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// computeService is Compute Engine in the billing catalog.
	computeService = "services/6F81-5844-456A"
	// skuFields shrink the listing, which has tens of thousands of SKUs and no filter.
	skuFields googleapi.Field = "nextPageToken,skus(description,category/usageType,serviceRegions,pricingInfo/pricingExpression(usageUnit,tieredRates/unitPrice))"
)

var errNoBillingEndpoint = errors.New("the provider has a custom endpoint for compute and none for cloudbilling, so it looks up no prices; add one to endpoints")

// Only a SKU's description says what it is for. These patterns match whole descriptions, and so leave out commitments,
// reservations, sole tenancy and extended memory.
var (
	vmSKU = regexp.MustCompile(`^(?:Spot )?(?:Preemptible )?(?:([A-Z]\d[A-Z]?) )?(?:AMD |Arm |Predefined )?` +
		`(Compute optimized |Memory-optimized )?(Custom )?(?:Instance )?(Core|Ram) running in `)
	gpuSKU = regexp.MustCompile(`^Nvidia (?:Tesla )?(.+) GPU (?:attached to (?:Spot )?[Pp]reemptible VMs )?running in `)

	skuMarkets = map[string]fleet.Market{"OnDemand": fleet.OnDemand, "Preemptible": fleet.Spot}
	// unnamedSeries are the oldest of their kind, whose SKUs name only that kind.
	unnamedSeries = map[string]string{"": "n1", "Compute optimized ": "c2", "Memory-optimized ": "m1"}
	// sharedCores are the parts of a core for which the shared-core types are billed.
	sharedCores = map[string]float64{"e2-micro": 0.25, "e2-small": 0.5, "e2-medium": 1}
	// gpuVariants are the SKUs' names for the GPUs that Ray's name does not tell apart, by the start of the machine type's name.
	gpuVariants = map[string]string{"a2-ultragpu-": "A100 80GB", "a3-highgpu-": "H100 80GB", "a3-megagpu-": "H100 80GB Plus"}
)

// part is what one SKU prices: a core or a GiB of a machine series, or a GPU of a model.
type part struct {
	of, unit string
	market   fleet.Market
}

const (
	unitCore = "Core"
	unitRAM  = "Ram"
	unitGPU  = "GPU"
)

// Prices adds up the list prices of each type's cores, memory and GPUs, in US dollars. They are the same in all zones of a region.
func (e *engine) Prices(ctx context.Context, queries []fleet.PriceQuery) (map[string]fleet.Quote, error) {
	if e.endpoints["compute"] != "" && e.endpoints["cloudbilling"] == "" {
		return nil, errNoBillingEndpoint
	}
	rates, err := e.knownRates.Get("", func() (map[part]float64, error) { return e.listRates(ctx) })
	if err != nil {
		return nil, err
	}
	quotes := map[string]fleet.Quote{}
	for _, query := range queries {
		prices := map[fleet.Market]float64{}
		for _, market := range skuMarkets {
			if price, known := priceOf(query, market, rates); known {
				prices[market] = price
			}
		}
		if len(prices) > 0 {
			quotes[query.Key] = fleet.Quote{Prices: prices}
		}
	}
	return quotes, nil
}

// priceOf gives no price unless it knows that of every part, because too low a price would make the type the packer's choice.
func priceOf(query fleet.PriceQuery, market fleet.Market, rates map[part]float64) (price float64, known bool) {
	name := query.InstanceType
	// Extended memory and built-in local SSDs are billed through other SKUs.
	if strings.HasSuffix(name, "-ext") || strings.HasSuffix(name, "lssd") {
		return 0, false
	}
	series, model := fleet.Family(name), query.Accelerator
	if series == "custom" {
		series = "n1"
	}
	if strings.Contains(name, "custom-") {
		series += " custom"
	}
	for prefix, variant := range gpuVariants {
		if strings.HasPrefix(name, prefix) {
			model = variant
		}
	}
	const steps = 1e6
	for needed, amount := range map[part]float64{
		{series, unitCore, market}: cmp.Or(sharedCores[name], query.CPUs), {series, unitRAM, market}: query.MemoryGiB, {model, unitGPU, market}: query.GPUs,
	} {
		if amount > 0 && rates[needed] == 0 {
			return 0, false
		}
		price += math.Round(amount * rates[needed] * steps)
	}
	return price / steps, price > 0
}

// listRates returns the hourly rates of the region.
func (e *engine) listRates(ctx context.Context) (map[part]float64, error) {
	rates := map[part]float64{}
	for token := ""; ; {
		var page *cloudbilling.ListSkusResponse
		err := gax.Invoke(ctx, func(ctx context.Context, _ gax.CallSettings) (err error) {
			page, err = e.skus.List(computeService).CurrencyCode("USD").Fields(skuFields).PageToken(token).Context(ctx).Do()
			return err
		}, withRetries)
		if err != nil {
			return nil, classify("looking up prices in the Cloud Billing catalog", err)
		}
		for _, sku := range page.Skus {
			if priced, found := e.partOf(sku); found {
				rates[priced] = max(rates[priced], hourlyRate(sku))
			}
		}
		if token = page.NextPageToken; token == "" {
			return rates, nil
		}
	}
}

func (e *engine) partOf(sku *cloudbilling.Sku) (_ part, found bool) {
	if sku.Category == nil || skuMarkets[sku.Category.UsageType] == "" || !slices.Contains(sku.ServiceRegions, e.region) {
		return part{}, false
	}
	market := skuMarkets[sku.Category.UsageType]
	if match := gpuSKU.FindStringSubmatch(sku.Description); match != nil {
		return part{match[1], unitGPU, market}, true
	}
	match := vmSKU.FindStringSubmatch(sku.Description)
	if match == nil {
		return part{}, false
	}
	series, kind, custom, unit := match[1], match[2], match[3], match[4]
	series = cmp.Or(strings.ToLower(series), unnamedSeries[kind])
	if custom != "" {
		series += " custom"
	}
	return part{series, unit, market}, true
}

// hourlyRate is that of the last tier, because a first tier may be a free allowance. It is zero if the SKU is not billed by the hour.
func hourlyRate(sku *cloudbilling.Sku) float64 {
	if len(sku.PricingInfo) == 0 {
		return 0
	}
	expression := sku.PricingInfo[0].PricingExpression
	if expression == nil || len(expression.TieredRates) == 0 || expression.UsageUnit != "h" && !strings.HasSuffix(expression.UsageUnit, "By.h") {
		return 0
	}
	price := expression.TieredRates[len(expression.TieredRates)-1].UnitPrice
	if price == nil {
		return 0
	}
	return float64(price.Units) + float64(price.Nanos)/1e9
}
