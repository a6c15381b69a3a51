package gcp_test

import (
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func properties(t *testing.T, text string) *computepb.InstanceProperties {
	t.Helper()
	var parsed computepb.InstanceProperties
	if err := protojson.Unmarshal([]byte(text), &parsed); err != nil {
		t.Fatal(err)
	}
	return &parsed
}

// wantProperties launches a VM and compares all but its script. In want, OUR_LABELS stands for Rayfleet's labels.
func (p project) wantProperties(t *testing.T, request cloud.LaunchRequest, want string) {
	t.Helper()
	request.Tags.Owner = cloud.Owner{StoreID: "s", Cluster: fleet.ClusterRef{Name: "test", ID: "c"}}
	request.Tags.LaunchHash, request.Tags.LaunchToken = "h", "t"
	want = strings.ReplaceAll(want, "OUR_LABELS", `"rayfleet-store": "s", "rayfleet-cluster": "test", "rayfleet-cluster-id": "c",
		"rayfleet-group": "`+request.Tags.Group+`", "rayfleet-epoch": "3", "rayfleet-launch-hash": "h", "rayfleet-launch-token": "t"`)
	got := p.Properties(p.launch(t, request)[0])
	for _, item := range got.GetMetadata().GetItems() {
		if item.GetKey() == "startup-script" {
			item.Value = nil
		}
	}
	if diff := cmp.Diff(properties(t, want), got, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestAHeadWithDefaults(t *testing.T) {
	p := newProject(t)
	request := p.request(t, small, 1)
	request.Tags.Group = fleet.HeadGroup
	p.wantProperties(t, request, `{
		"machineType": "e2-standard-2", "labels": {OUR_LABELS}, "scheduling": {},
		"disks": [{"boot": true, "autoDelete": true, "initializeParams": {"diskSizeGb": 100, "diskType": "pd-balanced", "labels": {OUR_LABELS},
			"sourceImage": "projects/ubuntu-os-cloud/global/images/ubuntu-2404-noble-amd64-`+gcptest.ImageVersion+`"}}],
		"networkInterfaces": [{"subnetwork": "projects/test-project/regions/us-central1/subnetworks/ray"}],
		"serviceAccounts": [{"email": "`+gcptest.HeadAccount+`", "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}],
		"metadata": {"items": [{"key": "startup-script"}]}}`)
	if id := p.Instances()[0].ID; !strings.HasPrefix(id, "ray-test-head-") {
		t.Errorf("the head is %s", id)
	}
}

func TestAWorkerWithEverySetting(t *testing.T) {
	p := newProject(t)
	p.PutImage(gcptest.Project, &computepb.Image{Name: new("mine-1"), Family: new("mine")})
	request := p.request(t, fleet.Machine{
		InstanceType: "n1-standard-8", GPUs: &fleet.GPUs{Type: "nvidia-tesla-t4", Count: 2},
		Settings: fleet.Settings{Image: "family/mine", DiskGB: 250, Market: fleet.Spot},
	}, 1)
	request.Network.GCP.NetworkTags = []string{"ray"}
	request.Network.PublicIP, request.Network.SSHKey, request.Network.Tags = true, "me:ssh-ed25519 AAAA", map[string]string{"team": "ml"}
	p.wantProperties(t, request, `{
		"machineType": "n1-standard-8", "labels": {"team": "ml", OUR_LABELS}, "tags": {"items": ["ray"]},
		"guestAccelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}],
		"scheduling": {"provisioningModel": "SPOT", "preemptible": true, "instanceTerminationAction": "DELETE",
			"onHostMaintenance": "TERMINATE", "automaticRestart": false, "preemptionNoticeDuration": {"seconds": 120}},
		"disks": [{"boot": true, "autoDelete": true, "initializeParams": {"diskSizeGb": 250, "diskType": "pd-balanced", "labels": {"team": "ml", OUR_LABELS},
			"sourceImage": "projects/test-project/global/images/family/mine"}}],
		"networkInterfaces": [{"subnetwork": "projects/test-project/regions/us-central1/subnetworks/ray", "accessConfigs": [{"type": "ONE_TO_ONE_NAT"}]}],
		"serviceAccounts": [{"email": "`+gcptest.WorkerAccount+`", "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}],
		"metadata": {"items": [{"key": "startup-script"}, {"key": "ssh-keys", "value": "me:ssh-ed25519 AAAA"}]}}`)
	if id := p.Instances()[0].ID; !strings.HasPrefix(id, "ray-test-worker-") {
		t.Errorf("the worker is %s", id)
	}
}

func TestInstanceTemplateIsOverriddenOnlyToPreventLeaks(t *testing.T) {
	for _, reference := range []string{"tuned", "https://www.googleapis.com/compute/v1/projects/test-project/regions/us-central1/instanceTemplates/tuned"} {
		p := newProject(t)
		p.PutImage(gcptest.Project, &computepb.Image{Name: new("theirs")})
		p.PutTemplate("tuned", properties(t, `{
			"machineType": "e2-small", "labels": {"from": "template"}, "tags": {"items": ["fast"]}, "resourcePolicies": ["compact"],
			"disks": [{"boot": true, "autoDelete": false, "initializeParams": {"sourceImage": "global/images/theirs", "diskType": "pd-ssd", "diskSizeGb": 50}},
				{"type": "SCRATCH", "initializeParams": {"diskType": "local-ssd"}}, {"source": "data", "mode": "READ_ONLY"}],
			"networkInterfaces": [{"network": "default", "nicType": "GVNIC", "accessConfigs": [{}]}, {"subnetwork": "second"}],
			"metadata": {"items": [{"key": "install-nvidia-driver", "value": "True"}]}}`))
		request := p.request(t, fleet.Machine{InstanceType: "g2-standard-4", Settings: fleet.Settings{LaunchTemplate: reference}}, 1)
		before := p.Calls()
		p.wantProperties(t, request, `{
			"machineType": "g2-standard-4", "labels": {"from": "template", OUR_LABELS}, "tags": {"items": ["fast"]}, "resourcePolicies": ["compact"],
			"scheduling": {"onHostMaintenance": "TERMINATE", "automaticRestart": true, "preemptible": false, "provisioningModel": "STANDARD"},
			"disks": [{"boot": true, "autoDelete": true,
					"initializeParams": {"sourceImage": "global/images/theirs", "diskType": "pd-ssd", "diskSizeGb": 50, "labels": {OUR_LABELS}}},
				{"type": "SCRATCH", "autoDelete": true, "initializeParams": {"diskType": "local-ssd"}}, {"source": "data", "mode": "READ_ONLY"}],
			"networkInterfaces": [{"subnetwork": "projects/test-project/regions/us-central1/subnetworks/ray", "nicType": "GVNIC"}, {"subnetwork": "second"}],
			"serviceAccounts": [{"email": "`+gcptest.WorkerAccount+`", "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}],
			"metadata": {"items": [{"key": "install-nvidia-driver", "value": "True"}, {"key": "startup-script"}]}}`)
		if calls := p.Calls() - before; calls != 2 {
			t.Errorf("the launch took %d calls", calls)
		}
	}
}

func TestASpotVMFromAnInstanceTemplate(t *testing.T) {
	p := newProject(t)
	p.PutTemplate("plain", properties(t, `{"disks": [{"boot": true, "initializeParams": {"sourceImage": "`+ubuntuFamily+`amd64"}}]}`))
	machine := small
	machine.LaunchTemplate, machine.Market = "plain", fleet.Spot
	if p.launch(t, p.request(t, machine, 1)); p.Instances()[0].Market != fleet.Spot {
		t.Errorf("the VM is %s", p.Instances()[0].Market)
	}
}

func (p project) bootDisk(t *testing.T, request cloud.LaunchRequest) *computepb.AttachedDiskInitializeParams {
	t.Helper()
	return p.Properties(p.launch(t, request)[0]).GetDisks()[0].GetInitializeParams()
}

func TestNoSeriesBootsFromAHardDisk(t *testing.T) {
	p := newProject(t)
	for instanceType, want := range map[string]string{
		"e2-standard-2": "pd-balanced", "n1-standard-8": "pd-balanced", "n2-standard-4": "pd-balanced", "t2a-standard-2": "pd-balanced",
		"a2-ultragpu-1g": "pd-balanced", "c4a-standard-4": "hyperdisk-balanced", "a4x-highgpu-4g": "hyperdisk-balanced",
	} {
		if got := p.bootDisk(t, p.request(t, fleet.Machine{InstanceType: instanceType}, 1)).GetDiskType(); got != want {
			t.Errorf("%s boots from %s, want %s", instanceType, got, want)
		}
	}
}

func TestVersion010MachineKeepsItsDiskAndHash(t *testing.T) {
	p := newProject(t)
	request := p.request(t, small, 1)
	hash := request.Template.Hash()
	request.Template.BootDisk = fleet.BootDisk{}
	if disk := p.bootDisk(t, request); disk.GetDiskType() != "pd-standard" || disk.GetDiskSizeGb() != 100 || request.Template.Hash() != hash {
		t.Errorf("the disk is %v, and the hash has gone from %s to %s", disk, hash, request.Template.Hash())
	}
}
