package gcp

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const minDiskGB = 10

var (
	// armSeries is for the machine types that do not state their architecture.
	armSeries = regexp.MustCompile(`^([a-z]\d+a|a4x)-`)
	// hardDiskSeries matches the first and second generations, which boot from pd-standard unless they are told otherwise.
	// Later ones default to an SSD, and many take only Hyperdisk.
	hardDiskSeries = regexp.MustCompile(`^([a-z][12][a-z]?|custom)-`)
)

// Describe returns no prices, because reading Google's billing catalog would slow every plan.
func (e *engine) Describe(ctx context.Context, machine fleet.Machine) (fleet.InstanceTypeInfo, error) {
	if err := e.checkLocation(); err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	if err := e.checkMachine(machine); err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	machineType, zones, err := e.machineType(ctx, machine.InstanceType)
	if err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	gpus, zones, err := e.gpusOf(ctx, machine, machineType, zones)
	if err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	return e.withImage(ctx, machine, e.infoOf(machineType, gpus, zones))
}

// infoOf returns what needs no further lookup.
func (e *engine) infoOf(machineType *computepb.MachineType, gpus *fleet.GPUs, zones []string) fleet.InstanceTypeInfo {
	info := fleet.InstanceTypeInfo{
		Defaults: fleet.Shape{
			Resources: scheduling.Resources{scheduling.CPU: scheduling.QuantityOf(float64(machineType.GetGuestCpus()))},
			Labels:    scheduling.Labels{scheduling.LabelRegion: e.region, scheduling.LabelInstanceType: machineType.GetName()},
		},
		Measured:     scheduling.Resources{scheduling.Memory: scheduling.QuantityOf(float64(machineType.GetMemoryMb()) * (1 << 20))},
		Architecture: architectureOf(machineType),
		Zones:        zones,
	}
	if gpus != nil {
		info.Defaults.Resources[scheduling.GPU] = scheduling.QuantityOf(float64(gpus.Count))
		info.Defaults.Labels[scheduling.LabelAccelerator] = rayAccelerator(gpus.Type)
	}
	if hardDiskSeries.MatchString(machineType.GetName()) {
		info.DiskType = "pd-balanced"
	}
	return info
}

// withImage checks the machine's own image, if it has one, and adds the default image.
func (e *engine) withImage(ctx context.Context, machine fleet.Machine, info fleet.InstanceTypeInfo) (fleet.InstanceTypeInfo, error) {
	if err := e.checkImage(ctx, machine, info.Architecture); err != nil {
		return fleet.InstanceTypeInfo{}, err
	}
	err := e.setDefaultImage(ctx, &info)
	return info, err
}

func (e *engine) checkMachine(machine fleet.Machine) error {
	if !resourceName.MatchString(machine.InstanceType) {
		return cloud.Refuse(cloud.BadRequest, "instance_type is %q; on Google Cloud set it to a machine type, such as n2-standard-4", machine.InstanceType)
	}
	if gpus := machine.GPUs; gpus != nil && (!resourceName.MatchString(gpus.Type) || gpus.Count < 1) {
		return cloud.Refuse(cloud.BadRequest, "gpus asks for %d of %q; give a type such as nvidia-tesla-t4, and a count of 1 or more", gpus.Count, gpus.Type)
	}
	for _, variable := range slices.Sorted(maps.Keys(machine.SecretEnv)) {
		if _, err := secretVersion(e.project, machine.SecretEnv[variable]); err != nil {
			return cloud.Refuse(cloud.BadRequest, "secret_env %s: %w", variable, err)
		}
	}
	return checkSettings(machine.Settings)
}

func checkSettings(settings fleet.Settings) error {
	if settings.SpotMaxPrice != nil {
		return cloud.Refuse(cloud.BadRequest, "Compute Engine has no maximum price for spot VMs; remove spot_max_price")
	}
	if settings.DiskGB != 0 && settings.DiskGB < minDiskGB {
		return cloud.Refuse(cloud.BadRequest, "disk_gb is %d; on Google Cloud set it to %d or more", settings.DiskGB, minDiskGB)
	}
	return nil
}

// machineType looks in each zone, because listings omit custom machine types.
func (e *engine) machineType(ctx context.Context, name string) (found *computepb.MachineType, zones []string, err error) {
	all, err := e.regionZones(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, zone := range all {
		machineType, err := e.machineTypes.Get(ctx, &computepb.GetMachineTypeRequest{Project: e.project, Zone: zone, MachineType: name}, withRetries)
		if err == nil {
			found, zones = machineType, append(zones, zone)
		} else if !isNotFound(err) {
			return nil, nil, classify("looking up the machine type "+name, err)
		}
	}
	if found == nil {
		return nil, nil, cloud.Refuse(cloud.BadRequest,
			"%s has no machine type %q; choose an instance_type from gcloud compute machine-types list", e.region, name)
	}
	// The name is in the launch hash, so it stays as the user wrote it even if Google spells a custom type differently.
	found.Name = &name
	return found, zones, nil
}

func builtInGPUs(machineType *computepb.MachineType) *fleet.GPUs {
	builtIn := machineType.GetAccelerators()
	if len(builtIn) == 0 {
		return nil
	}
	return &fleet.GPUs{Type: builtIn[0].GetGuestAcceleratorType(), Count: int(builtIn[0].GetGuestAcceleratorCount())}
}

func isNVIDIA(gpus fleet.GPUs) bool { return strings.HasPrefix(gpus.Type, "nvidia-") }

// gpusOf returns the machine's GPUs, if any, and those of the zones that have them.
func (e *engine) gpusOf(ctx context.Context, machine fleet.Machine, machineType *computepb.MachineType, zones []string) (*fleet.GPUs, []string, error) {
	_, template, err := e.instanceTemplate(ctx, machine.LaunchTemplate)
	if err != nil {
		return nil, nil, err
	}
	if gpus := builtInGPUs(machineType); gpus != nil {
		switch {
		case !isNVIDIA(*gpus):
			err = cloud.Refuse(cloud.BadRequest, "%s has %s accelerators, and Rayfleet does not support TPUs; choose another instance_type", machine.InstanceType, gpus.Type)
		case machine.GPUs != nil:
			err = cloud.Refuse(cloud.BadRequest, "%s comes with %d %s; remove gpus", machine.InstanceType, gpus.Count, gpus.Type)
		}
		return gpus, zones, err
	}
	gpus := machine.GPUs
	if attached := template.GetGuestAccelerators(); gpus == nil && len(attached) > 0 {
		gpus = &fleet.GPUs{Type: attached[0].GetAcceleratorType(), Count: int(attached[0].GetAcceleratorCount())}
	}
	if gpus == nil {
		return nil, zones, nil
	}
	if !strings.HasPrefix(machine.InstanceType, "n1-") && !strings.HasPrefix(machine.InstanceType, "custom-") {
		return nil, nil, cloud.Refuse(cloud.BadRequest,
			"GPUs attach only to N1 machine types, not to %s; choose one such as n1-standard-8, or a type with GPUs of its own", machine.InstanceType)
	}
	zones, err = e.zonesWith(ctx, *gpus, zones)
	return gpus, zones, err
}

func (e *engine) zonesWith(ctx context.Context, gpus fleet.GPUs, candidates []string) ([]string, error) {
	var zones []string
	for _, zone := range candidates {
		card, err := e.acceleratorTypes.Get(ctx, &computepb.GetAcceleratorTypeRequest{Project: e.project, Zone: zone, AcceleratorType: gpus.Type}, withRetries)
		if err != nil && !isNotFound(err) {
			return nil, classify("looking up the GPU type "+gpus.Type, err)
		}
		if gpus.Count <= int(card.GetMaximumCardsPerInstance()) {
			zones = append(zones, zone)
		}
	}
	if len(zones) == 0 {
		return nil, cloud.Refuse(cloud.BadRequest,
			"no zone of %s can attach %d of %q to a VM; choose gpus from gcloud compute accelerator-types list", e.region, gpus.Count, gpus.Type)
	}
	return zones, nil
}

// rayAccelerator turns Google's name into Ray's: nvidia-tesla-t4 is T4, and nvidia-h100-80gb is H100.
func rayAccelerator(gpuType string) string {
	model := strings.TrimPrefix(strings.TrimPrefix(gpuType, "nvidia-"), "tesla-")
	if !strings.HasPrefix(model, "rtx-") {
		model, _, _ = strings.Cut(model, "-")
	}
	return strings.ToUpper(strings.TrimSuffix(model, "-vws"))
}

func architectureOf(machineType *computepb.MachineType) string {
	stated := machineType.GetArchitecture()
	if stated == "ARM64" || stated != "X86_64" && armSeries.MatchString(machineType.GetName()) {
		return "arm64"
	}
	return "amd64"
}
