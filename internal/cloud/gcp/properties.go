package gcp

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	defaultDiskGB = 100
	// noticePeriod is requested at launch, because by default a spot VM starts to shut down as soon as it gets its notice.
	noticePeriod = 2 * time.Minute
)

// immovableType matches the machine types that cannot migrate: those with GPUs of their own, and bare metal.
var immovableType = regexp.MustCompile(`^[ag]\d|-metal$`)

// batch returns the body of a launch. Compute Engine replaces an instance template's
// lists rather than adding to them, so the request edits a copy of the template's properties.
func (e *engine) batch(ctx context.Context, request cloud.LaunchRequest) (*computepb.BulkInsertInstanceResource, error) {
	template, network := request.Template, request.Network
	if err := cmp.Or(checkNetwork(network), checkSettings(template.Settings)); err != nil {
		return nil, err
	}
	source, properties, err := e.instanceTemplate(ctx, template.LaunchTemplate)
	if err != nil {
		return nil, err
	}
	script, err := e.startupScript(request)
	if err != nil {
		return nil, err
	}
	labels := fleet.Merge(network.Tags, request.Tags.Pairs())
	if err := e.setDisks(properties, template, labels); err != nil {
		return nil, err
	}
	properties.MachineType = &template.InstanceType
	properties.Labels = fleet.Merge(properties.Labels, labels)
	if gpus := template.GPUs; gpus != nil {
		properties.GuestAccelerators = []*computepb.AcceleratorConfig{{AcceleratorType: &gpus.Type, AcceleratorCount: new(int32(gpus.Count))}}
	}
	account := network.GCP.WorkerServiceAccount
	if request.Tags.IsHead() {
		account = network.GCP.HeadServiceAccount
	}
	properties.ServiceAccounts = []*computepb.ServiceAccount{{Email: &account, Scopes: []string{scope}}}
	setNetwork(properties, network, request.Placement.Zone.Subnet)
	setScheduling(properties, request.Placement.Market)
	setMetadata(properties, "startup-script", script)
	if network.SSHKey != "" {
		setMetadata(properties, "ssh-keys", network.SSHKey)
	}

	names := map[string]*computepb.BulkInsertInstanceResourcePerInstanceProperties{}
	for _, name := range vmNames(request) {
		names[name] = &computepb.BulkInsertInstanceResourcePerInstanceProperties{}
	}
	return &computepb.BulkInsertInstanceResource{
		Count: new(int64(request.Count)), MinCount: new(int64(1)),
		PerInstanceProperties: names, InstanceProperties: properties, SourceInstanceTemplate: source,
	}, nil
}

// instanceTemplate returns a template's path and a copy of its properties. An empty reference has no path and empty properties.
func (e *engine) instanceTemplate(ctx context.Context, reference string) (*string, *computepb.InstanceProperties, error) {
	if reference == "" {
		return nil, &computepb.InstanceProperties{}, nil
	}
	source, err := e.resolve(reference, "instanceTemplates", "")
	if err != nil {
		return nil, nil, err
	}
	properties, err := e.knownTemplates.Get(source.String(), func() (*computepb.InstanceProperties, error) {
		var template *computepb.InstanceTemplate
		if source.region == "" {
			template, err = e.globalTemplates.Get(ctx, &computepb.GetInstanceTemplateRequest{Project: source.project, InstanceTemplate: source.name}, withRetries)
		} else {
			template, err = e.regionTemplates.Get(ctx, &computepb.GetRegionInstanceTemplateRequest{
				Project: source.project, Region: source.region, InstanceTemplate: source.name,
			}, withRetries)
		}
		if err != nil {
			return nil, classify("reading launch_template", err)
		}
		return cmp.Or(template.GetProperties(), &computepb.InstanceProperties{}), checkInstanceTemplate(source, template.GetProperties())
	})
	return new(source.String()), proto.CloneOf(properties), err
}

func checkInstanceTemplate(source resource, properties *computepb.InstanceProperties) error {
	if isSpot(properties.GetScheduling()) {
		return cloud.Refuse(cloud.BadRequest, "%s asks for spot VMs; use a template that does not, and set market", source)
	}
	for _, item := range properties.GetMetadata().GetItems() {
		if key := item.GetKey(); key == "startup-script" || key == "startup-script-url" {
			return cloud.Refuse(cloud.BadRequest, "%s has a %s, but Rayfleet uses that key for its own boot script; move the commands to setup_commands", source, key)
		}
	}
	return nil
}

// setDisks adds a boot disk unless the instance template has one.
func (e *engine) setDisks(properties *computepb.InstanceProperties, template fleet.Template, labels map[string]string) error {
	if !slices.ContainsFunc(properties.Disks, (*computepb.AttachedDisk).GetBoot) {
		boot := &computepb.AttachedDisk{Boot: new(true), InitializeParams: &computepb.AttachedDiskInitializeParams{DiskSizeGb: new(int64(defaultDiskGB))}}
		properties.Disks = slices.Insert(properties.Disks, 0, boot)
	}
	for _, disk := range properties.Disks {
		// An existing disk belongs to the user, so it is not deleted with the VM.
		if disk.GetSource() != "" {
			continue
		}
		disk.AutoDelete = new(true)
		disk.InitializeParams = cmp.Or(disk.InitializeParams, &computepb.AttachedDiskInitializeParams{})
		params := disk.InitializeParams
		if disk.GetType() != "SCRATCH" {
			params.Labels = fleet.Merge(params.Labels, labels)
		}
		if disk.GetBoot() {
			if err := e.setBootDisk(params, template); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *engine) setBootDisk(params *computepb.AttachedDiskInitializeParams, template fleet.Template) error {
	// A disk_gb that suits plain Ubuntu can be too small for the default GPU image.
	if size := max(cmp.Or(int64(template.DiskGB), params.GetDiskSizeGb()), int64(template.BootDisk.MinGB)); size > 0 {
		params.DiskSizeGb = &size
	}
	if diskType := cmp.Or(params.GetDiskType(), template.BootDisk.Type); diskType != "" {
		params.DiskType = &diskType
	}
	if template.Image == "" {
		return nil
	}
	image, err := e.resolve(template.Image, "images", "")
	params.SourceImage, params.SourceSnapshot = new(image.String()), nil
	return err
}

// setNetwork configures the first interface, and leaves the template's other interfaces unchanged.
func setNetwork(properties *computepb.InstanceProperties, network fleet.Network, subnetwork string) {
	if len(properties.NetworkInterfaces) == 0 {
		properties.NetworkInterfaces = []*computepb.NetworkInterface{{}}
	}
	first := properties.NetworkInterfaces[0]
	first.Network, first.NetworkIP, first.Subnetwork = nil, nil, &subnetwork
	first.AccessConfigs, first.Ipv6AccessConfigs = nil, nil
	if network.PublicIP {
		first.AccessConfigs = []*computepb.AccessConfig{{Type: new("ONE_TO_ONE_NAT")}}
	}
	if tags := slices.Concat(properties.GetTags().GetItems(), network.GCP.NetworkTags); len(tags) > 0 {
		slices.Sort(tags)
		properties.Tags = &computepb.Tags{Items: slices.Compact(tags)}
	}
}

// setScheduling lets an on-demand VM restart after a host's failure, because it then deletes itself.
func setScheduling(properties *computepb.InstanceProperties, market fleet.Market) {
	properties.Scheduling = cmp.Or(properties.Scheduling, &computepb.Scheduling{})
	scheduling := properties.Scheduling
	if market == fleet.Spot || len(properties.GuestAccelerators) > 0 || immovableType.MatchString(properties.GetMachineType()) {
		scheduling.OnHostMaintenance = new("TERMINATE")
	}
	if market == fleet.Spot {
		scheduling.ProvisioningModel, scheduling.InstanceTerminationAction = new("SPOT"), new("DELETE")
		// Every instance template says that it is not preemptible, and Compute Engine refuses that of a spot VM.
		scheduling.Preemptible, scheduling.AutomaticRestart = new(true), new(false)
		scheduling.PreemptionNoticeDuration = &computepb.Duration{Seconds: new(int64(noticePeriod.Seconds()))}
	}
}

func setMetadata(properties *computepb.InstanceProperties, key, value string) {
	others := slices.DeleteFunc(properties.GetMetadata().GetItems(), func(item *computepb.Items) bool { return item.GetKey() == key })
	properties.Metadata = &computepb.Metadata{Items: append(others, &computepb.Items{Key: &key, Value: &value})}
}
