package gcp

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func family(project, name string) resource {
	return resource{project: project, collection: "images", name: "family/" + name}
}

var (
	// gpuFamilies are Ubuntu 24.04 with NVIDIA's driver, by architecture. Google has no Deep Learning VM for Arm.
	gpuFamilies = map[string]resource{
		"amd64": family("deeplearning-platform-release", "common-cu129-ubuntu-2404-nvidia-580"),
		"arm64": family("ubuntu-os-accelerator-images", "ubuntu-accelerator-2404-arm64-with-nvidia-580"),
	}

	imageArchitectures = map[string]string{"X86_64": "amd64", "ARM64": "arm64"}
)

// setDefaultImage chooses an image for the architecture and the GPUs. It does so even if the machine has its own image,
// because that setting may be removed later.
func (e *engine) setDefaultImage(ctx context.Context, offer *fleet.InstanceTypeInfo) error {
	source := family("ubuntu-os-cloud", "ubuntu-2404-lts-"+offer.Architecture)
	if gpu := offer.Defaults.Labels[scheduling.LabelAccelerator]; gpu != "" {
		// A family is named after its driver's version, so Google will eventually delete it. A machine with its own image must still work then.
		_, err := e.findImage(ctx, gpuFamilies[offer.Architecture])
		if offer.NoGPUDriver = !cloud.SupportsOpenDriver(gpu) || isNotFound(err); !offer.NoGPUDriver {
			source = gpuFamilies[offer.Architecture]
		}
	}
	image, err := e.findImage(ctx, source)
	if err != nil {
		return classify("looking up the default image, "+source.String(), err)
	}
	source.name = image.GetName()
	offer.DefaultImage, offer.DefaultImageGB = source.String(), int(image.GetDiskSizeGb())
	return nil
}

func (e *engine) findImage(ctx context.Context, source resource) (*computepb.Image, error) {
	return e.knownImages.Get(source.String(), func() (*computepb.Image, error) {
		if name, isFamily := strings.CutPrefix(source.name, "family/"); isFamily {
			return e.images.GetFromFamily(ctx, &computepb.GetFromFamilyImageRequest{Project: source.project, Family: name}, withRetries)
		}
		return e.images.Get(ctx, &computepb.GetImageRequest{Project: source.project, Image: source.name}, withRetries)
	})
}

// checkImage finds at plan time what would otherwise fail every launch from the user's image, or from the instance template's.
func (e *engine) checkImage(ctx context.Context, machine fleet.Machine, architecture string) error {
	reference, diskGB, err := e.ownImage(ctx, machine.Settings)
	if err != nil || reference == "" {
		return err
	}
	source, err := e.resolve(reference, "images", "")
	if err != nil {
		return err
	}
	image, err := e.findImage(ctx, source)
	if f, _ := callFailure(err); f.kind() == cloud.Forbidden {
		// Booting from an image needs a different permission than reading it, so the launch may still work.
		return nil
	}
	switch stated, state := imageArchitectures[image.GetArchitecture()], image.GetDeprecated().GetState(); {
	case isNotFound(err):
		return cloud.Refuse(cloud.BadRequest, "there is no image %s; choose one from gcloud compute images list, "+
			"and write it as projects/PROJECT/global/images/NAME or projects/PROJECT/global/images/family/FAMILY", source)
	case err != nil:
		return classify("looking up the image "+source.String(), err)
	case state == "OBSOLETE" || state == "DELETED":
		return cloud.Refuse(cloud.BadRequest, "the image %s is marked %s, so no VM can boot from it; choose another", source, state)
	case stated != "" && stated != architecture:
		return cloud.Refuse(cloud.BadRequest, "the image %s is for %s, and %s is %s; change one of them", source, stated, machine.InstanceType, architecture)
	case diskGB > 0 && diskGB < image.GetDiskSizeGb():
		return cloud.Refuse(cloud.BadRequest, "the image %s does not fit on a boot disk of %d GB; set disk_gb to %d or more", source, diskGB, image.GetDiskSizeGb())
	}
	return nil
}

// ownImage returns the image that the user has chosen, if any, and the size of its disk. A size of zero is the image's.
func (e *engine) ownImage(ctx context.Context, settings fleet.Settings) (reference string, diskGB int64, _ error) {
	if settings.UsesDefaultImage() {
		return "", 0, nil
	}
	_, properties, err := e.instanceTemplate(ctx, settings.LaunchTemplate)
	if err == nil {
		err = e.setDisks(properties, fleet.Template{Settings: settings}, nil)
	}
	if err != nil {
		return "", 0, err
	}
	boot := properties.Disks[slices.IndexFunc(properties.Disks, (*computepb.AttachedDisk).GetBoot)]
	params := boot.GetInitializeParams()
	if cmp.Or(boot.GetSource(), params.GetSourceSnapshot(), params.GetSourceImage()) == "" {
		return "", 0, cloud.Refuse(cloud.BadRequest, "the instance template %q names no image; add one to it, or set image", settings.LaunchTemplate)
	}
	return params.GetSourceImage(), params.GetDiskSizeGb(), nil
}
