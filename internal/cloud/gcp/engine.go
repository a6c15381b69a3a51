package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"google.golang.org/api/cloudbilling/v1"
	"google.golang.org/api/option"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/gcs"
)

const (
	listingDelay      = time.Minute
	pageSize          = 500
	parallelDeletions = 16
)

// engine is Compute Engine in one region of one project.
type engine struct {
	project, region string
	bucket          *gcs.Bucket
	endpoints       endpoints
	client          *http.Client

	instances        *compute.InstancesClient
	operations       *compute.ZoneOperationsClient
	regions          *compute.RegionsClient
	subnetworks      *compute.SubnetworksClient
	machineTypes     *compute.MachineTypesClient
	acceleratorTypes *compute.AcceleratorTypesClient
	images           *compute.ImagesClient
	globalTemplates  *compute.InstanceTemplatesClient
	regionTemplates  *compute.RegionInstanceTemplatesClient
	endpointGroups   *compute.NetworkEndpointGroupsClient
	skus             *cloudbilling.ServicesSkusService

	knownZones     cloud.TTLCache[[]string]
	knownImages    cloud.TTLCache[*computepb.Image]
	knownTemplates cloud.TTLCache[*computepb.InstanceProperties]
	knownTypes     cloud.TTLCache[map[string]listedType]
	knownRates     cloud.TTLCache[map[part]float64]
}

// cacheTTL is short, so that a template that is recreated under the same name is noticed soon.
const cacheTTL = 5 * time.Minute

func newEngine(ctx context.Context, project, region string, bucket *gcs.Bucket, custom endpoints, client *http.Client) (*engine, error) {
	e := &engine{project: project, region: region, bucket: bucket, endpoints: custom, client: client}
	e.knownZones.TTL, e.knownImages.TTL, e.knownTemplates.TTL = cacheTTL, cacheTTL, cacheTTL
	e.knownTypes.TTL, e.knownRates.TTL = cacheTTL, cacheTTL
	billing, err := cloudbilling.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(custom.url("cloudbilling")+"/"))
	if err != nil {
		return nil, err
	}
	e.skus = billing.Services.Skus
	options := []option.ClientOption{option.WithHTTPClient(client), option.WithEndpoint(custom.url("compute"))}
	var errs [10]error
	e.instances, errs[0] = compute.NewInstancesRESTClient(ctx, options...)
	e.operations, errs[1] = compute.NewZoneOperationsRESTClient(ctx, options...)
	e.regions, errs[2] = compute.NewRegionsRESTClient(ctx, options...)
	e.subnetworks, errs[3] = compute.NewSubnetworksRESTClient(ctx, options...)
	e.machineTypes, errs[4] = compute.NewMachineTypesRESTClient(ctx, options...)
	e.acceleratorTypes, errs[5] = compute.NewAcceleratorTypesRESTClient(ctx, options...)
	e.images, errs[6] = compute.NewImagesRESTClient(ctx, options...)
	e.globalTemplates, errs[7] = compute.NewInstanceTemplatesRESTClient(ctx, options...)
	e.regionTemplates, errs[8] = compute.NewRegionInstanceTemplatesRESTClient(ctx, options...)
	e.endpointGroups, errs[9] = compute.NewNetworkEndpointGroupsRESTClient(ctx, options...)
	return e, errors.Join(errs[:]...)
}

func (e *engine) Traits() cloud.Traits { return cloud.Traits{Remote: true, ListingDelay: listingDelay} }

func (e *engine) Location(context.Context) (fleet.Location, error) {
	if err := e.checkLocation(); err != nil {
		return fleet.Location{}, err
	}
	return e.location(), nil
}

func (e *engine) location() fleet.Location {
	return fleet.Location{Cloud: cloudName, Account: e.project, Region: e.region}
}

// checkLocation is not called by Open, because commands that only read the store need no project or region.
func (e *engine) checkLocation() error {
	if e.project == "" {
		return errors.New("no Google Cloud project is chosen; set project in the provider's gcp attribute, or GOOGLE_PROJECT")
	}
	if e.region == "" {
		return errors.New("no Google Cloud region is chosen; set region in the provider's gcp attribute, or GOOGLE_REGION")
	}
	return nil
}

func (e *engine) List(ctx context.Context, owner cloud.Owner) ([]cloud.VM, error) {
	if err := e.checkLocation(); err != nil {
		return nil, err
	}
	return e.list(ctx, ownerFilter(owner))
}

// ListTerminated has nothing to return: Compute Engine forgets a deleted VM, and Launch waits for the operation that says why one could not start.
func (e *engine) ListTerminated(context.Context, cloud.Owner) ([]cloud.VM, error) { return nil, nil }

func (e *engine) list(ctx context.Context, filter string) ([]cloud.VM, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pages := e.instances.AggregatedList(ctx, &computepb.AggregatedListInstancesRequest{Project: e.project, Filter: &filter}, withRetries)
	var vms []cloud.VM
	for token := ""; ; {
		// The iterator's Next skips a page without VMs, and would lose that page's list of unreachable zones.
		scopes, next, err := pages.InternalFetch(pageSize, token)
		if err != nil {
			return nil, classify("listing VMs", err)
		}
		page, _ := pages.Response.(*computepb.InstanceAggregatedList)
		unreachable := page.GetUnreachables()
		for _, scope := range scopes {
			if scope.Value.GetWarning().GetCode() == "UNREACHABLE" {
				unreachable = append(unreachable, scope.Key)
			}
			for _, instance := range scope.Value.GetInstances() {
				vms = append(vms, vmOf(instance))
			}
		}
		for _, scope := range unreachable {
			if name := path.Base(scope); name == e.region || strings.HasPrefix(name, e.region+"-") {
				return nil, fmt.Errorf("listing VMs: Compute Engine cannot reach %s at present", name)
			}
		}
		if token = next; token == "" {
			return vms, nil
		}
	}
}

func vmOf(instance *computepb.Instance) cloud.VM {
	zone := path.Base(instance.GetZone())
	vm := cloud.VM{ID: vmID(instance.GetName(), zone), Tags: cloud.TagsOf(instance.GetLabels()), Zone: zone, Market: fleet.OnDemand}
	vm.InstanceType = path.Base(instance.GetMachineType())
	// A VM must be listed even if its creation time cannot be parsed.
	vm.LaunchedAt, _ = time.Parse(time.RFC3339, instance.GetCreationTimestamp())
	if interfaces := instance.GetNetworkInterfaces(); len(interfaces) > 0 {
		vm.IP = interfaces[0].GetNetworkIP()
	}
	if isSpot(instance.GetScheduling()) {
		vm.Market = fleet.Spot
	}
	// The status is the same for a VM that is stopping and one that is being deleted, so Ending is never set.
	switch instance.GetStatus() {
	case "PENDING_STOP", "STOPPING", "STOPPED", "DEPROVISIONING", "TERMINATED", "SUSPENDING", "SUSPENDED":
		vm.Stopped = true
	}
	return vm
}

func isSpot(scheduling *computepb.Scheduling) bool {
	return scheduling.GetProvisioningModel() == "SPOT" || scheduling.GetPreemptible()
}

// Terminate tries to delete every VM even if some deletions fail, and returns the first error.
func (e *engine) Terminate(ctx context.Context, ids []string) error {
	if err := e.checkLocation(); err != nil {
		return err
	}
	var deletions errgroup.Group
	deletions.SetLimit(parallelDeletions)
	for _, id := range ids {
		deletions.Go(func() error { return e.startDeleting(ctx, id) })
	}
	return deletions.Wait()
}

func (e *engine) startDeleting(ctx context.Context, id string) error {
	name, zone, err := parseVMID(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// With a request ID, a retry is not refused because the first attempt has begun to delete the VM.
	request := &computepb.DeleteInstanceRequest{Project: e.project, Zone: zone, Instance: name, RequestId: new(uuid.NewString())}
	_, err = e.instances.Delete(ctx, request, withRetries)
	if err == nil || isNotFound(err) {
		return nil
	}
	return classify("deleting "+id, err)
}
