package gcptest

import (
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var (
	namePattern  = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	labelPattern = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}$`)
)

// bulkInsert does its work at once, but shows the outcome only to a caller who waits for the operation.
func (e *Emulator) bulkInsert(c call) (proto.Message, *apiError) {
	zone, requestID := c.path["zone"], c.query.Get("requestId")
	if id, err := uuid.Parse(requestID); requestID != "" && (err != nil || id == uuid.Nil) {
		return nil, invalid("The request ID %q is not a UUID.", requestID)
	}
	if name, seen := e.byRequestID[requestID]; seen && requestID != "" {
		return e.operations[name], nil
	}
	var batch computepb.BulkInsertInstanceResource
	if err := protojson.Unmarshal(c.body, &batch); err != nil {
		return nil, invalid("%v", err)
	}
	if source := batch.GetSourceInstanceTemplate(); source != "" {
		template := e.templates[path.Base(source)]
		if template == nil {
			return nil, notFound(source)
		}
		// What the request leaves out of the scheduling comes from the template.
		scheduling := proto.CloneOf(template.GetScheduling())
		proto.Merge(scheduling, batch.GetInstanceProperties().GetScheduling())
		batch.InstanceProperties.Scheduling = scheduling
	}
	if failure := checkBatch(&batch, zone); failure != nil {
		return nil, failure
	}
	if failure := e.completeBootDisk(batch.GetInstanceProperties()); failure != nil {
		return nil, failure
	}
	names := slices.Sorted(maps.Keys(batch.GetPerInstanceProperties()))
	for _, name := range names {
		if e.find(name+"."+zone) != nil {
			return nil, newError(http.StatusConflict, "alreadyExists", "The resource '%s' already exists", name)
		}
	}
	outcome := e.outcomeOf(&batch, zone)
	for _, name := range names[:outcome.made] {
		e.create(name, zone, batch.GetInstanceProperties())
	}
	operation := outcome.operation(fmt.Sprint("operation-", len(e.operations)), zone)
	e.operations[operation.GetName()], e.byRequestID[requestID] = operation, operation.GetName()
	return &computepb.Operation{Name: operation.Name, Status: computepb.Operation_RUNNING.Enum()}, nil
}

func (e *Emulator) outcomeOf(batch *computepb.BulkInsertInstanceResource, zone string) shortfall {
	outcome := shortfall{made: int(batch.GetCount())}
	switch market := marketOf(batch.GetInstanceProperties()); {
	case len(e.shortfalls) > 0:
		outcome, e.shortfalls = e.shortfalls[0], e.shortfalls[1:]
	case e.overQuota[market]:
		outcome = shortfall{status: http.StatusForbidden, codes: []string{"QUOTA_EXCEEDED"}}
	case e.noCapacity[offering{zone, market}]:
		outcome = shortfall{status: http.StatusServiceUnavailable, codes: []string{"VM_MIN_COUNT_NOT_REACHED", "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"}}
	}
	least := batch.GetCount()
	if batch.MinCount != nil {
		least = batch.GetMinCount()
	}
	if int64(outcome.made) < least {
		outcome.made = 0
	}
	return outcome
}

func (s shortfall) operation(name, zone string) *computepb.Operation {
	operation := &computepb.Operation{
		Name: &name, Status: computepb.Operation_DONE.Enum(), EndTime: new(time.Now().Format(time.RFC3339Nano)),
		InstancesBulkInsertOperationMetadata: &computepb.InstancesBulkInsertOperationMetadata{
			PerLocationStatus: map[string]*computepb.BulkInsertOperationStatus{"zones/" + zone: {CreatedVmCount: new(int32(s.made))}},
		},
	}
	if len(s.codes) > 0 {
		operation.HttpErrorStatusCode, operation.Error = new(int32(s.status)), &computepb.Error{}
	}
	for _, code := range s.codes {
		operation.Error.Errors = append(operation.Error.Errors, &computepb.Errors{Code: &code, Message: new("The request failed in " + zone + ".")})
	}
	return operation
}

func (e *Emulator) waitOperation(c call) (proto.Message, *apiError) {
	if operation := e.operations[c.path["operation"]]; operation != nil {
		return operation, nil
	}
	return nil, notFound("operations/" + c.path["operation"])
}

func marketOf(properties *computepb.InstanceProperties) fleet.Market {
	if properties.GetScheduling().GetProvisioningModel() == "SPOT" {
		return fleet.Spot
	}
	return fleet.OnDemand
}

// checkBatch applies the rules that the discovery document has only in prose.
func checkBatch(batch *computepb.BulkInsertInstanceResource, zone string) *apiError {
	if batch.GetCount() < 1 || int(batch.GetCount()) != len(batch.GetPerInstanceProperties()) {
		return invalid("The count must be that of perInstanceProperties.")
	}
	for name := range batch.GetPerInstanceProperties() {
		if !namePattern.MatchString(name) {
			return invalid("Invalid name %q.", name)
		}
	}
	properties := batch.GetInstanceProperties()
	for key, value := range properties.GetLabels() {
		if !labelPattern.MatchString(key + "=" + value) {
			return invalid("Invalid label %s=%s.", key, value)
		}
	}
	shape, known := machineTypes[properties.GetMachineType()]
	scheduling, spot := properties.GetScheduling(), marketOf(properties) == fleet.Spot
	disks, interfaces := properties.GetDisks(), properties.GetNetworkInterfaces()
	switch immovable := spot || shape.gpu != "" || len(properties.GetGuestAccelerators()) > 0; {
	case !known || shape.missingFrom == zone:
		return invalid("Machine type %q does not exist in %s.", properties.GetMachineType(), zone)
	case immovable && scheduling.GetOnHostMaintenance() != "TERMINATE":
		return invalid("Spot VMs and VMs with GPUs do not support live migration.")
	case spot && scheduling.GetAutomaticRestart():
		return invalid("Spot VMs cannot restart automatically.")
	case spot && scheduling.Preemptible != nil && !scheduling.GetPreemptible():
		return invalid("preemptible=false and provisioning_model=SPOT is contradicting.")
	case len(disks) == 0 || !disks[0].GetBoot() || disks[0].GetInitializeParams().GetSourceImage() == "":
		return invalid("The first disk must be a boot disk with a source image.")
	case len(interfaces) == 0 || interfaces[0].GetSubnetwork() != "projects/"+Project+"/regions/"+Region+"/subnetworks/"+Subnetwork:
		return invalid("The subnetwork does not exist.")
	case len(properties.GetServiceAccounts()) != 1:
		return invalid("The emulator's VMs need one service account.")
	}
	return nil
}
