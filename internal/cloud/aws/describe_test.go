package aws_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestDescribe(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	describe := func(instanceType string) fleet.InstanceTypeInfo {
		t.Helper()
		offer, err := a.vms.Describe(t.Context(), fleet.Machine{InstanceType: instanceType})
		check(t, err)
		return offer
	}
	offer := describe("g5.xlarge")
	if !slices.Contains(offer.Zones, a.Account().Zones[0]) {
		t.Errorf("the zones are %v", offer.Zones)
	}
	if diff := cmp.Diff(fleet.InstanceTypeInfo{
		Defaults: fleet.Shape{
			Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(4), scheduling.GPU: scheduling.One},
			Labels:    scheduling.Labels{scheduling.LabelRegion: awstest.Region, scheduling.LabelInstanceType: "g5.xlarge", scheduling.LabelAccelerator: "A10G"},
		},
		Measured: scheduling.Resources{scheduling.Memory: scheduling.Units(16 << 30)}, Architecture: "amd64", DefaultImage: awstest.GPUImage,
		Zones: offer.Zones, Prices: map[fleet.Market]float64{fleet.OnDemand: 1.006, fleet.Spot: 0.4024},
	}, offer); diff != "" {
		t.Error(diff)
	}
	if offer := describe("inf2.xlarge"); offer.Defaults.Resources["neuron_cores"] != scheduling.Units(2) {
		t.Errorf("an Inferentia has %v", offer.Defaults)
	}
	a.Fail("GetProducts", awstest.Fault{Status: http.StatusBadRequest, Code: "AccessDeniedException"})
	if offer := describe("m7g.large"); offer.Architecture != "arm64" || offer.DefaultImage != awstest.UbuntuArmImage || len(offer.Prices) != 1 {
		t.Errorf("without the price list, the offer is %+v", offer)
	}
	a.Fail("GetProducts", awstest.Fault{Status: http.StatusBadRequest, Code: "AccessDeniedException"})
	if prices, err := a.vms.(cloud.PriceList).Prices(t.Context(), queriesFor("m7g.large")); len(prices["m7g.large"].Prices) != 1 || !strings.Contains(fmt.Sprint(err), "AccessDeniedException") {
		t.Errorf("without the price list, the prices are %v and the error is %v", prices, err)
	}

	for text, machine := range map[string]fleet.Machine{
		"instance_type is required": {},
		"check its spelling":        {InstanceType: "m6i.lrage"},
		"remove gpus":               {InstanceType: "m6i.large", GPUs: &fleet.GPUs{Type: "nvidia-l4", Count: 1}},
		"does not run Linux":        {InstanceType: "mac2.metal"},
		"not the ID of an AMI":      {InstanceType: "m6i.large", Settings: fleet.Settings{Image: "ubuntu"}},
		"is for arm64":              {InstanceType: "m6i.large", Settings: fleet.Settings{Image: awstest.UbuntuArmImage}},
		"raise disk_gb":             {InstanceType: "m6i.large", Settings: fleet.Settings{Image: awstest.UbuntuImage, DiskGB: 2}},
		"InvalidAMIID.NotFound":     {InstanceType: "m6i.large", Settings: fleet.Settings{Image: "ami-0dead000000000000"}},
		"is failed":                 {InstanceType: "m6i.large", Settings: fleet.Settings{Image: awstest.FailedImage}},
		"is Windows":                {InstanceType: "m6i.large", Settings: fleet.Settings{Image: awstest.WindowsImage}},
		"spot_max_price":            {InstanceType: "m6i.large", Settings: fleet.Settings{SpotMaxPrice: new(0.0)}},
	} {
		_, err := a.vms.Describe(t.Context(), machine)
		wantRefusal(t, err, cloud.BadRequest, text)
	}
}

func TestDefaultImageHasGPUDriverOrReportsNone(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	for instanceType, want := range map[string]fleet.InstanceTypeInfo{
		"m6i.large":   {DefaultImage: awstest.UbuntuImage},
		"g4dn.xlarge": {DefaultImage: awstest.GPUImage},
		"g5g.xlarge":  {DefaultImage: awstest.GPUArmImage},
		"p3.2xlarge":  {DefaultImage: awstest.UbuntuImage, NoGPUDriver: true},
		"g4ad.xlarge": {DefaultImage: awstest.UbuntuImage, NoGPUDriver: true},
		"g6f.large":   {DefaultImage: awstest.UbuntuImage, NoGPUDriver: true},
	} {
		offer, err := a.vms.Describe(t.Context(), fleet.Machine{InstanceType: instanceType})
		if err != nil || offer.DefaultImage != want.DefaultImage || offer.NoGPUDriver != want.NoGPUDriver {
			t.Errorf("the offer of %s is %+v (%v), want %+v", instanceType, offer, err, want)
		}
	}

	a.launch(a.request(fleet.Machine{InstanceType: "g5.xlarge", Settings: fleet.Settings{DiskGB: 50}}, 1))
	wantParameters(t, a.lastCall("RunInstances").Form, map[string]string{
		"ImageId": awstest.GPUImage, "BlockDeviceMapping.1.Ebs.VolumeSize": strconv.Itoa(awstest.GPUImageGB),
	})
}

func TestZones(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	subnets, names := a.Network.SubnetIDs, a.Account().Zones
	network := a.network()
	network.AWS.SubnetIDs = []string{subnets[1], subnets[0]}
	zones, err := a.vms.Zones(t.Context(), network)
	if want := []fleet.Zone{{Name: names[1], Subnet: subnets[1]}, {Name: names[0], Subnet: subnets[0]}}; err != nil || !slices.Equal(zones, want) {
		t.Errorf("the zones are %v (%v), want %v", zones, err, want)
	}

	many := map[string]string{}
	for n := range 43 {
		many[strconv.Itoa(n)] = ""
	}
	lost := a.network()
	lost.AWS.SubnetIDs = []string{"subnet-0123456789abcdef0"}
	for text, network := range map[string]fleet.Network{
		"needs aws =":              {},
		"has the attribute gcp":    {GCP: &fleet.GCPNetwork{}},
		"InvalidSubnetID.NotFound": lost,
		"AWS reserves":             {AWS: network.AWS, Tags: map[string]string{"aws:x": ""}},
		"Rayfleet sets; rename":    {AWS: network.AWS, Tags: map[string]string{"rayfleet-group": ""}},
		"at most 256":              {AWS: network.AWS, Tags: map[string]string{"long": strings.Repeat("x", 257)}},
		"remove 1 from":            {AWS: network.AWS, Tags: many},
	} {
		_, err := a.vms.Zones(t.Context(), network)
		wantRefusal(t, err, cloud.BadRequest, text)
	}
}
