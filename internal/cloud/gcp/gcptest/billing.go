package gcptest

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/cloudbilling/v1"
)

const (
	// ListSKUs is the billing catalog's method, as Request names it.
	ListSKUs = "cloudbilling.services.skus.list"
	skusPath = "/v1/services/6F81-5844-456A/skus"
	// Google may return fewer SKUs than a page can hold, and the emulator always does.
	skusPerPage, maxSKUsPerPage = 20, 5000
)

// rates are made-up hourly prices on demand, by the start of a SKU's description. Spot costs a quarter of that.
var rates = map[string]float64{
	"E2 Instance Core": 0.02, "E2 Instance Ram": 0.003,
	"N2 Instance Core": 0.03, "N2 Instance Ram": 0.004,
	"N2 Custom Instance Core": 0.032, "N2 Custom Instance Ram": 0.005,
	"N2D AMD Instance Core": 0.028, "N2D AMD Instance Ram": 0.004,
	"N1 Predefined Instance Core": 0.04, "N1 Predefined Instance Ram": 0.004,
	"T2A Arm Instance Core": 0.024, "T2A Arm Instance Ram": 0.003,
	"Compute optimized Core": 0.034, "Compute optimized Ram": 0.005,
	"G2 Instance Core": 0.025, "G2 Instance Ram": 0.003,
	"A2 Instance Core": 0.03, "A2 Instance Ram": 0.004,
	"Nvidia Tesla T4 GPU": 0.36, "Nvidia L4 GPU": 0.56, "Nvidia Tesla A100 GPU": 2.8, "Nvidia Tesla A100 80GB GPU": 4,
}

// skus has, beside each rate, dearer SKUs that a lookup must leave out.
func skus() (all []*cloudbilling.Sku) {
	add := func(description, usageType, region string, rate float64) {
		unit := "h"
		if strings.Contains(description, "Ram") {
			unit = "GiBy.h"
		}
		units, fraction := math.Modf(rate)
		price := &cloudbilling.Money{CurrencyCode: "USD", Units: int64(units), Nanos: int64(math.Round(fraction * 1e9))}
		all = append(all, &cloudbilling.Sku{
			Description: description, ServiceRegions: []string{region}, Category: &cloudbilling.Category{UsageType: usageType},
			PricingInfo: []*cloudbilling.PricingInfo{{
				PricingExpression: &cloudbilling.PricingExpression{UsageUnit: unit, TieredRates: []*cloudbilling.TierRate{{UnitPrice: price}}},
			}},
		})
	}
	for product, rate := range rates {
		spot := "Spot Preemptible " + product
		if strings.HasSuffix(product, "GPU") {
			spot = product + " attached to Spot Preemptible VMs"
		}
		add(product+" running in Americas", "OnDemand", Region, rate)
		add(spot+" running in Americas", "Preemptible", Region, rate/4)
		add(product+" running in Zurich", "OnDemand", "europe-west6", 2*rate)
		add("Commitment v1: "+product+" running in Americas for 1 Year", "Commit1Yr", Region, 2*rate)
		add("Reserved "+product+" running in Americas", "OnDemand", Region, 2*rate)
	}
	add("N2 Sole Tenancy Instance Core running in Americas", "OnDemand", Region, 1)
	add("N2 Custom Extended Instance Ram running in Americas", "OnDemand", Region, 1)
	add("Custom Instance Core running in Americas", "OnDemand", Region, 1)
	slices.SortFunc(all, func(a, b *cloudbilling.Sku) int { return strings.Compare(a.Description, b.Description) })
	return all
}

// listSKUs needs no permission, like Google's. A request that the discovery document does not allow fails the test.
func (e *Emulator) listSKUs(w http.ResponseWriter, r *http.Request) {
	if err := checkSKURequest(r); err != nil {
		e.t.Errorf("a call of %s breaks the discovery document: %v", ListSKUs, err)
		invalid("%v", err).write(w)
		return
	}
	if r.URL.Path != skusPath {
		notFound(r.URL.Path).write(w)
		return
	}
	page, next := pageOf(skus(), r.URL.Query().Get("pageToken"), skusPerPage)
	// Google returns only the fields that a mask names.
	if mask := r.URL.Query().Get("fields"); mask != "" && !strings.Contains(mask, "nextPageToken") {
		next = ""
	}
	writeJSON(w, http.StatusOK, cloudbilling.ListSkusResponse{Skus: page, NextPageToken: next})
}

func checkSKURequest(r *http.Request) error {
	api, err := loadBillingDiscovery()
	if err != nil {
		return err
	}
	query := r.URL.Query()
	if size, _ := strconv.Atoi(query.Get("pageSize")); r.Method != http.MethodGet || size > maxSKUsPerPage {
		return fmt.Errorf("the method is %s, and the page size %d", r.Method, size)
	}
	if err := api.checkRequest(api.Resources["services"].Resources["skus"].Methods["list"], call{query: query}); err != nil {
		return err
	}
	return api.checkMask(&schema{Ref: "ListSkusResponse"}, query.Get("fields"))
}

// pageOf returns the entries that a token stands for, and the token of the next page, which is empty after the last.
func pageOf[T any](entries []T, token string, size int) (page []T, next string) {
	start, _ := strconv.Atoi(token)
	if page = entries[min(start, len(entries)):]; len(page) > size {
		return page[:size], strconv.Itoa(start + size)
	}
	return page, ""
}
