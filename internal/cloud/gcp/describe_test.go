package gcp_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestDescribe(t *testing.T) {
	p := newProject(t)
	p.PutTemplate("t4", properties(t, `{"guestAccelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 4}],
		"disks": [{"boot": true, "initializeParams": {"sourceImage": "`+ubuntuFamily+`amd64"}}]}`))
	for want, machine := range map[string]fleet.Machine{
		"CPU=2, , 8 GiB, amd64, zones abc":             small,
		"CPU=2, , 8 GiB, arm64, zones abc":             {InstanceType: "t2a-standard-2"},
		"CPU=4, , 16 GiB, arm64, zones abc":            {InstanceType: "c4a-standard-4"},
		"CPU=4 GPU=1, L4, 16 GiB, amd64, zones abc":    {InstanceType: "g2-standard-4"},
		"CPU=12 GPU=1, A100, 170 GiB, amd64, zones ac": {InstanceType: "a2-ultragpu-1g"},
		"CPU=8 GPU=2, T4, 30 GiB, amd64, zones ab":     {InstanceType: "n1-standard-8", GPUs: &fleet.GPUs{Type: "nvidia-tesla-t4", Count: 2}},
		"CPU=8 GPU=4, T4, 30 GiB, amd64, zones ab":     {InstanceType: "n1-standard-8", Settings: fleet.Settings{LaunchTemplate: "t4"}},
	} {
		offer, err := p.vms.Describe(t.Context(), machine)
		if err != nil {
			t.Fatal(err)
		}
		labels := offer.Defaults.Labels
		got := fmt.Sprintf("%s, %s, %d GiB, %s, zones %s", offer.Defaults.Resources, labels[scheduling.LabelAccelerator],
			int64(offer.Measured[scheduling.Memory]/scheduling.QuantityOf(1<<30)), offer.Architecture, strings.ReplaceAll(strings.Join(offer.Zones, ""), gcptest.Region+"-", ""))
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if labels[scheduling.LabelRegion] != gcptest.Region || labels[scheduling.LabelInstanceType] != machine.InstanceType {
			t.Errorf("the offer is %+v", offer)
		}
	}
}

func TestDescribeRefuses(t *testing.T) {
	p := newProject(t)
	p.PutTemplate("spot", properties(t, `{"scheduling": {"provisioningModel": "SPOT"}}`))
	p.PutTemplate("scripted", properties(t, `{"metadata": {"items": [{"key": "startup-script", "value": "true"}]}}`))
	with := func(settings fleet.Settings) fleet.Machine {
		return fleet.Machine{InstanceType: small.InstanceType, Settings: settings}
	}
	t4s := func(instanceType string, count int) fleet.Machine {
		return fleet.Machine{InstanceType: instanceType, GPUs: &fleet.GPUs{Type: "nvidia-tesla-t4", Count: count}}
	}
	for want, machine := range map[string]fleet.Machine{
		`instance_type is ""`:             {},
		`instance_type is "m6i.large"`:    {InstanceType: "m6i.large"},
		`no machine type "e2-standart-2"`: {InstanceType: "e2-standart-2"},
		"not support TPUs":                {InstanceType: "ct5lp-hightpu-1t"},
		"remove gpus":                     t4s("g2-standard-4", 1),
		"only to N1":                      t4s("n2-standard-4", 1),
		"can attach 8":                    t4s("n1-standard-8", 8),
		"1 or more":                       t4s("n1-standard-8", 0),
		"remove spot_max_price":           with(fleet.Settings{SpotMaxPrice: new(0.5)}),
		"10 or more":                      with(fleet.Settings{DiskGB: 5}),
		"global/images/NAME":              with(fleet.Settings{Image: "ubuntu-os-cloud/ubuntu"}),
		"secret_env TOKEN":                with(fleet.Settings{SecretEnv: map[string]string{"TOKEN": "arn:aws:secret"}}),
		"reading launch_template":         with(fleet.Settings{LaunchTemplate: "missing"}),
		"set market":                      with(fleet.Settings{LaunchTemplate: "spot"}),
		"setup_commands":                  with(fleet.Settings{LaunchTemplate: "scripted"}),
	} {
		_, err := p.vms.Describe(t.Context(), machine)
		wantRefusal(t, err, cloud.BadRequest, want)
	}
}

func TestDisabledAPIIsDistinguishedFromMissingPermission(t *testing.T) {
	p := newProject(t)
	p.Fail("compute.regions.get", gcptest.Fault{Status: http.StatusForbidden, Reason: "forbidden"})
	_, denied := p.vms.Describe(t.Context(), small)
	p.DisableAPIs(true)
	_, ofMachine := p.vms.Describe(t.Context(), small)
	_, ofNetwork := p.vms.Zones(t.Context(), network())
	wantRefusal(t, ofMachine, cloud.Forbidden, "compute.googleapis.com")
	if errors.Is(denied, cloud.ErrAPIDisabled) || !errors.Is(ofMachine, cloud.ErrAPIDisabled) || !errors.Is(ofNetwork, cloud.ErrAPIDisabled) {
		t.Errorf("without permission: %v\nwithout the API: %v\n%v", denied, ofMachine, ofNetwork)
	}
}

func TestZonesKeepTheUsersOrder(t *testing.T) {
	const subnet = "projects/test-project/regions/us-central1/subnetworks/ray"
	chosen := network()
	chosen.GCP.Subnetwork, chosen.GCP.Zones = "https://www.googleapis.com/compute/v1/"+subnet, []string{"us-central1-c", "us-central1-a"}
	got, err := newProject(t).vms.Zones(t.Context(), chosen)
	if diff := cmp.Diff([]fleet.Zone{{Name: "us-central1-c", Subnet: subnet}, {Name: "us-central1-a", Subnet: subnet}}, got); diff != "" {
		t.Error(diff, err)
	}
}

func TestZonesRefuses(t *testing.T) {
	p := newProject(t)
	for want, spoil := range map[string]func(*fleet.Network){
		"has the attribute aws": func(n *fleet.Network) { n.GCP, n.AWS = nil, &fleet.AWSNetwork{} },
		"a gcp attribute":       func(n *fleet.Network) { n.GCP = nil },
		"was not found":         func(n *fleet.Network) { n.GCP.Subnetwork = "missing" },
		"provider's region":     func(n *fleet.Network) { n.GCP.Subnetwork = "regions/us-east1/subnetworks/ray" },
		`no zone "us-east1-b"`:  func(n *fleet.Network) { n.GCP.Zones = []string{"us-east1-b"} },
		"network tag":           func(n *fleet.Network) { n.GCP.NetworkTags = []string{"Ray"} },
		"account's email":       func(n *fleet.Network) { n.GCP.WorkerServiceAccount = "worker" },
		"USER:PUBLIC_KEY":       func(n *fleet.Network) { n.SSHKey = "ssh-ed25519 AAAA" },
		`"Team" = "ml" cannot`:  func(n *fleet.Network) { n.Tags = map[string]string{"Team": "ml"} },
		`"team" = "a.b" cannot`: func(n *fleet.Network) { n.Tags = map[string]string{"team": "a.b"} },
		"at most 63":            func(n *fleet.Network) { n.Tags = map[string]string{"team": strings.Repeat("a", 64)} },
		"reserved for Rayfleet": func(n *fleet.Network) { n.Tags = map[string]string{"rayfleet-group": "x"} },
		"room for 57": func(n *fleet.Network) {
			n.Tags = map[string]string{}
			for i := range 58 {
				n.Tags[fmt.Sprint("key", i)] = ""
			}
		},
	} {
		spoiled := network()
		spoil(&spoiled)
		_, err := p.vms.Zones(t.Context(), spoiled)
		wantRefusal(t, err, cloud.BadRequest, want)
	}
}
