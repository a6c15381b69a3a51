package awstest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// The most entries that AWS puts on one page.
const (
	productsPerPage   = 100
	spotPricesPerPage = 1000
)

// onDemandPrices are those of Account's instance types.
var onDemandPrices = map[string]float64{"m6i.large": 0.096, "m7g.large": 0.0816, "g5.xlarge": 1.006}

// spotShares are the parts of the on-demand price that spot costs in each zone.
var spotShares = []float64{0.3, 0.5}

// SetPrices adds or replaces the on-demand prices of instance types. Spot costs 30% of that in the first zone, and 50% in the second.
func (e *Emulator) SetPrices(prices map[string]float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.rules.prices = fleet.Merge(e.rules.prices, prices)
}

func (e *Emulator) prices() map[string]float64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return fleet.Merge(onDemandPrices, e.rules.prices)
}

// pageOf returns the entries that a token stands for, and the token of the next page, which is empty after the last.
func pageOf(entries []string, token string, size int) (page []string, next string) {
	start, _ := strconv.Atoi(token)
	if page = entries[min(start, len(entries)):]; len(page) > size {
		return page[:size], strconv.Itoa(start + size)
	}
	return page, ""
}

// products has, like the real list, dearer products for other systems, tenancies and regions, which only a filter leaves out.
func (e *Emulator) products(req request) answer {
	var input struct {
		Filters    []struct{ Field, Value string }
		NextToken  string
		MaxResults int
	}
	if err := json.Unmarshal([]byte(req.body), &input); err != nil || input.MaxResults > productsPerPage {
		return Fault{Status: http.StatusBadRequest, Code: "InvalidParameterException", Message: req.body}.answer(req.Service)
	}
	var documents []string
	prices := e.prices()
	for _, name := range slices.Sorted(maps.Keys(prices)) {
		add := func(usd float64, field, value string) {
			attributes := map[string]string{
				"instanceType": name, "regionCode": Region, "operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used",
			}
			attributes[field] = value
			if !slices.ContainsFunc(input.Filters, func(filter struct{ Field, Value string }) bool { return attributes[filter.Field] != filter.Value }) {
				encoded, _ := json.Marshal(attributes)
				documents = append(documents, fmt.Sprintf(`{"product": {"attributes": %s}, "terms": {"OnDemand": {"SKU.TERM": {"priceDimensions": `+
					`{"SKU.TERM.RATE": {"unit": "Hrs", "pricePerUnit": {"USD": "%.10f"}}}}}}}`, encoded, usd))
			}
		}
		add(prices[name], "marketoption", "OnDemand")
		add(0, "marketoption", "CapacityBlock")
		add(2*prices[name], "operatingSystem", "Windows")
		add(2*prices[name], "tenancy", "Dedicated")
		add(2*prices[name], "preInstalledSw", "SQL Std")
		add(2*prices[name], "regionCode", "sa-east-1")
	}
	var output struct {
		PriceList []string
		NextToken string `json:",omitempty"`
	}
	output.PriceList, output.NextToken = pageOf(documents, input.NextToken, productsPerPage)
	body, _ := json.Marshal(output)
	return answer{status: http.StatusOK, header: http.Header{"Content-Type": {jsonType}}, body: string(body)}
}

// spotPrices lists each zone's current price, and after it an older one.
func (e *Emulator) spotPrices(req request) answer {
	var named, items []string
	for key := range req.Form {
		if strings.HasPrefix(key, "InstanceType.") {
			named = append(named, req.Form.Get(key))
		}
	}
	prices, changedAt := e.prices(), time.Now().UTC()
	for _, name := range slices.Sorted(maps.Keys(prices)) {
		if len(named) > 0 && !slices.Contains(named, name) {
			continue
		}
		add := func(zone string, price float64, at time.Time) {
			items = append(items, fmt.Sprintf("<item><instanceType>%s</instanceType><availabilityZone>%s</availabilityZone><spotPrice>%f</spotPrice>"+
				"<timestamp>%s</timestamp></item>", name, zone, price, at.Format(time.RFC3339)))
		}
		for i, share := range spotShares {
			add(zones[i], prices[name]*share, changedAt)
			add(zones[i], prices[name], changedAt.Add(-time.Hour))
		}
	}
	page, next := pageOf(items, req.Form.Get("NextToken"), spotPricesPerPage)
	return answer{
		status: http.StatusOK,
		body: "<DescribeSpotPriceHistoryResponse><spotPriceHistorySet>" + strings.Join(page, "") + "</spotPriceHistorySet><nextToken>" + next +
			"</nextToken></DescribeSpotPriceHistoryResponse>",
	}
}
