package gcp_test

import (
	"net/http"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// ubuntuFamily lacks only the architecture.
const ubuntuFamily = "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-"

func TestTheDefaultImageHasTheDriverThatTheMachineNeeds(t *testing.T) {
	p := newProject(t)
	attached := func(gpuType string) fleet.Machine {
		return fleet.Machine{InstanceType: "n1-standard-8", GPUs: &fleet.GPUs{Type: gpuType, Count: 1}}
	}
	for _, test := range []struct {
		machine  fleet.Machine
		image    string
		noDriver bool
	}{
		{small, "ubuntu-2404-noble-amd64", false},
		{fleet.Machine{InstanceType: "t2a-standard-2"}, "ubuntu-2404-noble-arm64", false},
		{fleet.Machine{InstanceType: "g2-standard-4"}, "common-cu129-ubuntu-2404-nvidia-580", false},
		{fleet.Machine{InstanceType: "a4x-highgpu-4g"}, "ubuntu-accelerator-2404-arm64-with-nvidia-580", false},
		{attached("nvidia-tesla-t4"), "common-cu129-ubuntu-2404-nvidia-580", false},
		{attached("nvidia-tesla-v100"), "ubuntu-2404-noble-amd64", true},
	} {
		offer, err := p.vms.Describe(t.Context(), test.machine)
		image := p.bootDisk(t, p.request(t, test.machine, 1)).GetSourceImage()
		if err != nil || !strings.HasSuffix(image, "/global/images/"+test.image+"-"+gcptest.ImageVersion) || offer.NoGPUDriver != test.noDriver {
			t.Errorf("%s boots %s, and its offer is %+v: %v", test.machine.InstanceType, image, offer, err)
		}
	}
}

func TestTheDiskGrowsToHoldTheDefaultImage(t *testing.T) {
	p := newProject(t)
	for image, want := range map[string]int64{"": 100, ubuntuFamily + "amd64": 30} {
		machine := fleet.Machine{InstanceType: "g2-standard-4", Settings: fleet.Settings{DiskGB: 30, Image: image}}
		if got := p.bootDisk(t, p.request(t, machine, 1)).GetDiskSizeGb(); got != want {
			t.Errorf("with the image %q the disk has %d GB, want %d", image, got, want)
		}
	}
}

func TestDescribeSucceedsWhenGPUImageIsRetired(t *testing.T) {
	p := newProject(t)
	p.DeleteImages("deeplearning-platform-release")
	if offer, err := p.vms.Describe(t.Context(), fleet.Machine{InstanceType: "g2-standard-4"}); err != nil || !offer.NoGPUDriver || offer.DefaultImage == "" {
		t.Errorf("the offer is %+v: %v", offer, err)
	}
}

func TestAnImageThatCannotBootFailsTheLookup(t *testing.T) {
	p := newProject(t)
	p.PutImage(gcptest.Project, &computepb.Image{Name: new("large"), DiskSizeGb: new(int64(200))})
	p.PutImage(gcptest.Project, &computepb.Image{Name: new("old"), Deprecated: &computepb.DeprecationStatus{State: new("OBSOLETE")}})
	for name, params := range map[string]string{
		"arm": `"sourceImage": "` + ubuntuFamily + `arm64"`, "sized": `"sourceImage": "global/images/large", "diskSizeGb": 50`, "unsized": `"sourceImage": "global/images/large"`,
	} {
		p.PutTemplate(name, properties(t, `{"disks": [{"boot": true, "initializeParams": {`+params+`}}]}`))
	}
	p.PutTemplate("diskless", properties(t, `{}`))
	for _, test := range []struct {
		settings fleet.Settings
		want     string
	}{
		{fleet.Settings{Image: "missing"}, "there is no image projects/test-project/global/images/missing"},
		{fleet.Settings{Image: "family/ubuntu-2404-lts-amd64"}, "there is no image projects/test-project/global/images/family/"},
		{fleet.Settings{Image: "old"}, "is marked OBSOLETE"},
		{fleet.Settings{Image: ubuntuFamily + "arm64"}, "is for arm64, and e2-standard-2 is amd64"},
		{fleet.Settings{Image: "large"}, "of 100 GB; set disk_gb to 200"},
		{fleet.Settings{Image: "large", DiskGB: 199}, "of 199 GB"},
		{fleet.Settings{LaunchTemplate: "arm"}, "is for arm64"},
		{fleet.Settings{LaunchTemplate: "sized"}, "of 50 GB"},
		{fleet.Settings{LaunchTemplate: "diskless"}, "names no image"},

		{fleet.Settings{Image: "large", DiskGB: 200}, ""},
		{fleet.Settings{LaunchTemplate: "unsized"}, ""},
		{fleet.Settings{LaunchTemplate: "sized", DiskGB: 200}, ""},
		{fleet.Settings{LaunchTemplate: "arm", Image: "large"}, ""},
	} {
		_, err := p.vms.Describe(t.Context(), fleet.Machine{InstanceType: small.InstanceType, Settings: test.settings})
		// The lookup must refuse just what the launch would.
		request := p.request(t, small, 1)
		request.Template.Settings, request.Template.BootDisk = test.settings, fleet.BootDisk{}
		_, launchErr := p.vms.Launch(t.Context(), request)
		if (err == nil) != (test.want == "") || (launchErr == nil) != (test.want == "") {
			t.Errorf("with %+v the lookup gave %v, and the launch %v", test.settings, err, launchErr)
		} else if err != nil {
			wantRefusal(t, err, cloud.BadRequest, test.want)
		}
	}
}

func TestDescribeAcceptsUnreadableImage(t *testing.T) {
	p := newProject(t)
	p.PutImage("shared-images", &computepb.Image{Name: new("theirs")})
	p.Fail("compute.images.get", gcptest.Fault{Status: http.StatusForbidden, Reason: "forbidden"})
	machine := small
	machine.Image = "projects/shared-images/global/images/theirs"
	if image := p.bootDisk(t, p.request(t, machine, 1)).GetSourceImage(); image != machine.Image || len(p.callsOf("compute.images.get")) != 1 {
		t.Errorf("the VM boots %s after the calls %v", image, p.Requests())
	}
}
