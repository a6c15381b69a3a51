package gcp

import (
	"context"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// listedType is a machine type, with the region's zones that have it.
type listedType struct {
	*computepb.MachineType
	zones []string
}

// Catalog has no custom machine types, because Google does not list them.
func (e *engine) Catalog(ctx context.Context, machine fleet.Machine) (fleet.Catalog, error) {
	if err := e.checkLocation(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	region, err := e.knownTypes.Get("", func() (map[string]listedType, error) { return e.listTypes(ctx) })
	if err != nil {
		return nil, err
	}
	catalog := fleet.Catalog{}
	var images cloud.TTLCache[fleet.InstanceTypeInfo]
	for _, name := range slices.Sorted(maps.Keys(region)) {
		listed := region[name]
		if candidate, hasTPUs := e.candidateOf(listed.MachineType); hasTPUs || !machine.Allows(candidate) {
			continue
		}
		one := machine.OfType(name)
		if err := e.checkMachine(one); err != nil {
			return nil, err
		}
		gpus, zones, err := e.gpusOf(ctx, one, listed.MachineType, listed.zones)
		if err != nil {
			return nil, err
		}
		info := e.infoOf(listed.MachineType, gpus, zones)
		alike, err := images.Get(info.Architecture+" "+info.Defaults.Labels[scheduling.LabelAccelerator], func() (fleet.InstanceTypeInfo, error) {
			return e.withImage(ctx, one, info)
		})
		if err != nil {
			return nil, err
		}
		info.DefaultImage, info.DefaultImageGB, info.NoGPUDriver = alike.DefaultImage, alike.DefaultImageGB, alike.NoGPUDriver
		catalog[name] = info
	}
	return catalog, nil
}

func (e *engine) candidateOf(machineType *computepb.MachineType) (_ fleet.Candidate, hasTPUs bool) {
	name, gpus := machineType.GetName(), builtInGPUs(machineType)
	info := e.infoOf(machineType, gpus, nil)
	info.NoGPUDriver = !cloud.SupportsOpenDriver(info.Defaults.Labels[scheduling.LabelAccelerator])
	candidate := fleet.Candidate{Name: name, Info: info, SharedCPU: machineType.GetIsSharedCpu(), BareMetal: strings.Contains(name, "-metal")}
	return candidate, gpus != nil && !isNVIDIA(*gpus)
}

func (e *engine) listTypes(ctx context.Context) (map[string]listedType, error) {
	zones, err := e.regionZones(ctx)
	if err != nil {
		return nil, err
	}
	region := map[string]listedType{}
	for _, zone := range zones {
		for machineType, err := range e.machineTypes.List(ctx, &computepb.ListMachineTypesRequest{Project: e.project, Zone: zone}, withRetries).All() {
			if err != nil {
				return nil, classify("listing the machine types of "+zone, err)
			}
			if state := machineType.GetDeprecated().GetState(); state == "" || state == "ACTIVE" {
				region[machineType.GetName()] = listedType{machineType, append(region[machineType.GetName()].zones, zone)}
			}
		}
	}
	return region, nil
}
