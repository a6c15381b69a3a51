package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Shape is what a node offers to Ray.
type Shape struct {
	Resources scheduling.Resources `json:"resources"`
	Labels    scheduling.Labels    `json:"labels"`
}

// InstanceTypeInfo is what the cloud says of a machine. It is looked up once and stored, so that the autoscaler looks nothing up.
type InstanceTypeInfo struct {
	// Defaults are the resources and labels of the instance type. Memory is not among them: Ray measures it.
	Defaults Shape `json:"defaults"`
	// Measured has the whole memory of the machine, from which the autoscaler estimates what Ray will measure at start.
	Measured scheduling.Resources `json:"measured,omitempty"`
	// Architecture is amd64 or arm64. It is empty where VMs run the launching program itself.
	Architecture string `json:"architecture,omitzero"`
	// DefaultImage is the current Ubuntu LTS for the architecture, with NVIDIA's driver if the machine has GPUs. It is named so that it never changes.
	DefaultImage string `json:"default_image,omitzero"`
	// NoGPUDriver says that the cloud has no default image with the driver for the machine's GPUs.
	NoGPUDriver bool `json:"no_gpu_driver,omitzero"`
	// Zones are those of the region that have the instance type. Nil is all of them.
	Zones []string `json:"zones,omitzero"`
	// Prices are per hour, for the markets whose price is known.
	Prices map[Market]float64 `json:"prices,omitempty"`
	// DefaultImageGB is the smallest disk that holds the default image. It is zero where a launch looks that up.
	DefaultImageGB int `json:"default_image_gb,omitzero"`
	// DiskType is the cloud's name for the boot disk's type. It is empty where the launch or the cloud chooses.
	DiskType string `json:"disk_type,omitzero"`
}

// RayVersion is the Ray that a cluster's nodes run.
type RayVersion struct {
	// Version is installed where there is no Ray.
	Version string `json:"version,omitzero"`
	// Required says that no other version will do.
	Required bool `json:"required,omitzero"`
	// Edited overrides the two once ray_version has been set to the Ray that runs, or removed. They stay as they were because launch hashes cover them.
	Edited *RayVersion `json:"edited,omitzero"`
}

// Current returns the version that new nodes use.
func (r RayVersion) Current() RayVersion {
	if r.Edited != nil {
		return *r.Edited
	}
	return r
}

// RequiresOther reports whether a version is currently required, and is not this one.
func (r RayVersion) RequiresOther(version string) bool {
	current := r.Current()
	return current.Required && current.Version != version
}

// EditedTo returns a version that is currently the wanted one, and that changes no launch hash.
func (r RayVersion) EditedTo(wanted RayVersion) RayVersion {
	if wanted != r.Current() {
		r.Edited = &wanted
	}
	return r
}

// Template is all the settings that a VM boots with.
type Template struct {
	InstanceType string `json:"instance_type,omitzero"`
	GPUs         *GPUs  `json:"gpus,omitzero"`
	// Shape is what Ray is told at start, less the labels of the VM's placement and machine.
	Shape Shape `json:"shape"`
	// Settings include the inherited ones, and the default image.
	Settings
	Ray RayVersion `json:"ray,omitzero"`
	// BootDisk comes from the InstanceTypeInfo.
	BootDisk BootDisk `json:"boot_disk,omitzero"`
	// HighAvailability makes a head run with Valkey, as the active head or as the standby. A worker learns of it from its lease instead.
	HighAvailability bool `json:"high_availability,omitzero"`
	// Declaration, in the template of such a head, identifies the cluster's head attribute. An edit of that asks for a handover.
	Declaration string `json:"declaration,omitzero"`
}

// BootDisk is what a launch needs to know of the boot disk, beside the settings.
type BootDisk struct {
	Type string `json:"type,omitzero"`
	// MinGB is the size of the default image, if the VM boots that.
	MinGB int `json:"min_gb,omitzero"`
}

// Hash is equal for VMs that are interchangeable. It leaves out what only matters at launch or at upload.
func (t Template) Hash() string {
	t.Settings = t.Only(AffectsBoot, AffectsImage, AffectsWorkers)
	t.BootDisk, t.Ray.Edited = BootDisk{}, nil
	// Nothing in a template can fail to encode.
	encoded, _ := json.Marshal(t)
	return DeriveID(string(encoded))
}

// InGroup returns the template with the label of a group.
func (t Template) InGroup(group string) Template {
	t.Shape.Labels = Merge(t.Shape.Labels, scheduling.Labels{scheduling.LabelGroup: group})
	return t
}

// Template combines the machine's values, its cluster's settings and the cloud's defaults, in that order of precedence.
func (m Machine) Template(inherited Settings, ray RayVersion, info InstanceTypeInfo) (Template, error) {
	settings, disk := m.Over(inherited), BootDisk{Type: info.DiskType}
	if settings.UsesDefaultImage() {
		settings.Image, disk.MinGB = info.DefaultImage, info.DefaultImageGB
	}
	override, err := envOverrides(settings.Env)
	if err != nil {
		return Template{}, err
	}
	shape := Shape{
		Resources: Merge(m.Resources.Resources(), override.Resources),
		Labels:    Merge(m.Labels, override.Labels),
	}
	if err := shape.pairAccelerator(); err != nil {
		return Template{}, err
	}
	// An accelerator type that the user declares replaces the cloud's, as a label and as a resource.
	shape = Shape{Resources: Merge(info.Defaults.Resources, shape.Resources), Labels: Merge(info.Defaults.Labels, shape.Labels)}
	err = shape.pairAccelerator()
	return Template{InstanceType: m.InstanceType, GPUs: m.GPUs, Shape: shape, Settings: settings, Ray: ray, BootDisk: disk}, err
}

// pairAccelerator gives the label and the resource of an accelerator type
// together, because label_selector looks for one and accelerator_type for the other.
func (s Shape) pairAccelerator() error {
	var types []string
	for name, amount := range s.Resources {
		if accelerator, ok := strings.CutPrefix(name, scheduling.AcceleratorPrefix); ok && amount > 0 {
			types = append(types, accelerator)
		}
	}
	if label := s.Labels[scheduling.LabelAccelerator]; label != "" && !slices.Contains(types, label) {
		types = append(types, label)
		s.Resources[scheduling.AcceleratorPrefix+label] = scheduling.One
	}
	if len(types) > 1 {
		slices.Sort(types)
		return fmt.Errorf("a node has one accelerator type, but the label %s and the %s resources name %s; keep one",
			scheduling.LabelAccelerator, scheduling.AcceleratorPrefix, strings.Join(types, " and "))
	}
	if len(types) == 1 {
		s.Labels[scheduling.LabelAccelerator] = types[0]
	}
	return nil
}
