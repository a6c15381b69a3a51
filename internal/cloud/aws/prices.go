package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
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
	priceTimeout  = 5 * time.Second
)

// Prices returns the prices that it can look up within priceTimeout, in US dollars.
func (c *ec2Cloud) Prices(ctx context.Context, instanceType string) (map[fleet.Market]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	var (
		onDemand    float64
		onDemandErr error
		lookup      sync.WaitGroup
	)
	lookup.Go(func() { onDemand, onDemandErr = c.onDemandPrice(ctx, instanceType) })
	spot, spotErr := c.spotPrice(ctx, instanceType)
	lookup.Wait()
	prices := map[fleet.Market]float64{fleet.OnDemand: onDemand, fleet.Spot: spot}
	maps.DeleteFunc(prices, func(_ fleet.Market, price float64) bool { return price <= 0 })
	return prices, cmp.Or(onDemandErr, spotErr)
}

type product struct {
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

// onDemandPrice is zero if it is unknown.
func (c *ec2Cloud) onDemandPrice(ctx context.Context, instanceType string) (float64, error) {
	input := &pricing.GetProductsInput{ServiceCode: aws.String("AmazonEC2")}
	for field, value := range map[string]string{
		"instanceType": instanceType, "regionCode": c.region, "operatingSystem": "Linux",
		"tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used",
	} {
		input.Filters = append(input.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &field, Value: &value})
	}
	found, err := c.api.pricing.GetProducts(ctx, input)
	if err != nil {
		return 0, classify("looking up the price of "+instanceType, err)
	}
	// Capacity Blocks match too, at a price of zero.
	var highest float64
	for _, document := range found.PriceList {
		var p product
		if json.Unmarshal([]byte(document), &p) != nil {
			continue
		}
		for _, term := range p.Terms.OnDemand {
			for _, dimension := range term.PriceDimensions {
				if dimension.Unit == "Hrs" {
					highest = max(highest, dimension.PricePerUnit.USD)
				}
			}
		}
	}
	return highest, nil
}

// spotPrice is the mean of the zones' current prices, or zero if it is unknown.
func (c *ec2Cloud) spotPrice(ctx context.Context, instanceType string) (float64, error) {
	found, err := c.api.ec2.DescribeSpotPriceHistory(ctx, &ec2.DescribeSpotPriceHistoryInput{
		InstanceTypes: []types.InstanceType{types.InstanceType(instanceType)}, ProductDescriptions: []string{"Linux/UNIX"},
		StartTime: aws.Time(time.Now()),
	})
	if err != nil {
		return 0, classify("looking up the spot price of "+instanceType, err)
	}
	var sum, zones float64
	for _, entry := range found.SpotPriceHistory {
		if price, err := strconv.ParseFloat(aws.ToString(entry.SpotPrice), 64); err == nil {
			sum, zones = sum+price, zones+1
		}
	}
	const steps = 1e6
	return math.Round(sum/max(zones, 1)*steps) / steps, nil
}
