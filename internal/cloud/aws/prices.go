package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// pricingRegion is one of the few regions with a Price List API. It has the prices of all regions.
	pricingRegion = "us-east-1"
	// priceTimeout keeps the lookup of one instance type's prices from holding up a plan.
	priceTimeout = 5 * time.Second
	// The Price List API's filter takes one instance type. For more than maxSingleLookups, reading the whole region's list takes fewer calls.
	maxSingleLookups = 10
	// For more than maxNamedTypes, EC2 is asked about all instance types.
	maxNamedTypes   = 100
	productsPerPage = 100
)

// Prices returns Linux prices in US dollars.
func (c *ec2Cloud) Prices(ctx context.Context, queries []fleet.PriceQuery) (map[string]fleet.Quote, error) {
	var (
		names       []string
		onDemand    map[string]float64
		onDemandErr error
		lookup      sync.WaitGroup
	)
	for _, query := range queries {
		names = append(names, query.InstanceType)
	}
	lookup.Go(func() { onDemand, onDemandErr = c.onDemandPrices(ctx, names) })
	spot, spotErr := c.spotPrices(ctx, names)
	lookup.Wait()
	quotes := map[string]fleet.Quote{}
	for _, query := range queries {
		byZone := spot[query.InstanceType]
		prices := map[fleet.Market]float64{fleet.OnDemand: onDemand[query.InstanceType], fleet.Spot: mean(byZone)}
		if maps.DeleteFunc(prices, func(_ fleet.Market, price float64) bool { return price <= 0 }); len(prices) > 0 {
			quotes[query.Key] = fleet.Quote{Prices: prices, SpotByZone: byZone}
		}
	}
	return quotes, cmp.Or(onDemandErr, spotErr)
}

type product struct {
	Product struct {
		Attributes struct{ InstanceType string }
	}
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				Unit         string
				PricePerUnit struct {
					USD float64 `json:",string"`
				}
			}
		}
	}
}

// hourlyPrice is zero for a Capacity Block, which matches the same filters as the on-demand product.
func (p product) hourlyPrice() (price float64) {
	for _, term := range p.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			if dimension.Unit == "Hrs" {
				price = max(price, dimension.PricePerUnit.USD)
			}
		}
	}
	return price
}

// onDemandPrices returns prices by instance type. With an error, it returns those that it had read.
func (c *ec2Cloud) onDemandPrices(ctx context.Context, instanceTypes []string) (map[string]float64, error) {
	prices := map[string]float64{}
	filters := map[string]string{"regionCode": c.region, "operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used"}
	if len(instanceTypes) > maxSingleLookups {
		return prices, c.readProducts(ctx, filters, prices)
	}
	for _, instanceType := range instanceTypes {
		filters["instanceType"] = instanceType
		if err := c.readProducts(ctx, filters, prices); err != nil {
			return prices, err
		}
	}
	return prices, nil
}

// readProducts adds the prices of the products that match the filters.
func (c *ec2Cloud) readProducts(ctx context.Context, filters map[string]string, prices map[string]float64) error {
	input := &pricing.GetProductsInput{ServiceCode: aws.String("AmazonEC2"), MaxResults: aws.Int32(productsPerPage)}
	for field, value := range filters {
		input.Filters = append(input.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &field, Value: &value})
	}
	for pages := pricing.NewGetProductsPaginator(c.api.pricing, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return classify("looking up on-demand prices", err)
		}
		for _, document := range page.PriceList {
			var p product
			if json.Unmarshal([]byte(document), &p) == nil {
				name := p.Product.Attributes.InstanceType
				prices[name] = max(prices[name], p.hourlyPrice())
			}
		}
	}
	return nil
}

// spotPrices returns the current prices by instance type and zone. After an error it returns none, because a type may lack some of its zones.
func (c *ec2Cloud) spotPrices(ctx context.Context, instanceTypes []string) (map[string]map[string]float64, error) {
	input := &ec2.DescribeSpotPriceHistoryInput{ProductDescriptions: []string{"Linux/UNIX"}, StartTime: aws.Time(time.Now())}
	if len(instanceTypes) <= maxNamedTypes {
		for _, name := range instanceTypes {
			input.InstanceTypes = append(input.InstanceTypes, types.InstanceType(name))
		}
	}
	var history []types.SpotPrice
	for pages := ec2.NewDescribeSpotPriceHistoryPaginator(c.api.ec2, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify("looking up spot prices", err)
		}
		history = append(history, page.SpotPriceHistory...)
	}
	// A zone has several entries if its price has changed since StartTime, and the latest must win.
	slices.SortStableFunc(history, func(a, b types.SpotPrice) int { return aws.ToTime(a.Timestamp).Compare(aws.ToTime(b.Timestamp)) })
	prices := map[string]map[string]float64{}
	for _, entry := range history {
		if price, err := strconv.ParseFloat(aws.ToString(entry.SpotPrice), 64); err == nil && price > 0 {
			name := string(entry.InstanceType)
			prices[name] = fleet.Merge(prices[name], map[string]float64{aws.ToString(entry.AvailabilityZone): price})
		}
	}
	return prices, nil
}

// mean is rounded to millionths, as EC2's prices are. It is zero if there is no price.
func mean(prices map[string]float64) float64 {
	const steps = 1e6
	var sum float64
	for _, price := range prices {
		sum += math.Round(price * steps)
	}
	return math.Round(sum/float64(max(len(prices), 1))) / steps
}
