package gcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"github.com/googleapis/gax-go/v2"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

// launchTimeout limits the wait for an operation. Repeating the launch resumes the wait.
const launchTimeout = 5 * time.Minute

// Launch is idempotent in two ways. Compute Engine returns the first operation when it sees a request ID again,
// and it refuses VM names that are already in use.
func (e *engine) Launch(ctx context.Context, request cloud.LaunchRequest) ([]string, error) {
	if err := e.checkLocation(); err != nil {
		return nil, err
	}
	if request.Count < 1 || request.Count > cloud.MaxBatch {
		return nil, cloud.Refuse(cloud.BadRequest, "a launch is for 1 to %d VMs, not %d", cloud.MaxBatch, request.Count)
	}
	zone := request.Placement.Zone.Name
	doing := fmt.Sprintf("launching %s (%s) in %s", request.Template.InstanceType, request.Placement.Market, zone)
	operation, err := e.insert(ctx, request)
	if err != nil {
		return e.afterRejection(ctx, request, doing, err)
	}
	if operation, err = e.await(ctx, zone, operation); err != nil {
		return nil, outcomeUnknown(doing, err)
	}
	if operation.GetError() != nil || createdBy(operation) != request.Count {
		return e.afterShortfall(ctx, request, doing, operation)
	}
	ids := vmNames(request)
	for i, name := range ids {
		ids[i] = vmID(name, zone)
	}
	return ids, nil
}

func (e *engine) insert(ctx context.Context, request cloud.LaunchRequest) (*computepb.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	batch, err := e.batch(ctx, request)
	if err != nil {
		return nil, err
	}
	operation, err := e.instances.BulkInsert(ctx, &computepb.BulkInsertInstanceRequest{
		Project: e.project, Zone: request.Placement.Zone.Name, BulkInsertInstanceResourceResource: batch,
		RequestId: new(uuid.NewSHA1(uuid.NameSpaceOID, []byte(launchID(request.Tags))).String()),
	})
	if err != nil {
		return nil, err
	}
	return operation.Proto(), nil
}

// await does not use the SDK's own waiting, which polls and flattens the error codes into text.
func (e *engine) await(ctx context.Context, zone string, operation *computepb.Operation) (*computepb.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, launchTimeout)
	defer cancel()
	request := &computepb.WaitZoneOperationRequest{Project: e.project, Zone: zone, Operation: operation.GetName()}
	// The server may answer at once, with the operation unfinished.
	for pause := time.Duration(0); operation.GetStatus() != computepb.Operation_DONE; pause = time.Second {
		err := gax.Sleep(ctx, pause)
		if err == nil {
			operation, err = e.operations.Wait(ctx, request, withRetries)
		}
		if err != nil {
			return nil, err
		}
	}
	return operation, nil
}

func createdBy(operation *computepb.Operation) int {
	created := 0
	for _, status := range operation.GetInstancesBulkInsertOperationMetadata().GetPerLocationStatus() {
		created += int(status.GetCreatedVmCount() - status.GetDeletedVmCount())
	}
	return created
}

// afterRejection lists the launch's VMs, because an earlier attempt may have created some although this one was rejected.
func (e *engine) afterRejection(ctx context.Context, request cloud.LaunchRequest, doing string, rejection error) ([]string, error) {
	if f, _ := callFailure(rejection); f.mentions("alreadyexists") {
		return e.earlierVMs(ctx, request, doing)
	}
	rejection = classify(doing, rejection)
	if _, definite := cloud.Definite(rejection); !definite {
		return nil, rejection
	}
	ids, err := e.launched(ctx, request)
	// If the listing is refused too, a retry cannot learn more, so the rejection is final.
	if _, refused := cloud.Definite(err); err != nil && !refused {
		return nil, outcomeUnknown(doing, errors.Join(rejection, err))
	}
	return ids, rejection
}

// afterShortfall lists the VMs, because an operation counts them but does not name them.
func (e *engine) afterShortfall(ctx context.Context, request cloud.LaunchRequest, doing string, operation *computepb.Operation) ([]string, error) {
	ids, err := e.launched(ctx, request)
	if err != nil {
		return nil, outcomeUnknown(doing, err)
	}
	f := operationFailure(operation)
	taken := f.mentions("alreadyexists")
	// After listingDelay, a VM that is missing from the listing has been deleted.
	ended, _ := time.Parse(time.RFC3339, operation.GetEndTime())
	if (len(ids) < createdBy(operation) || taken && len(ids) == 0) && time.Since(ended) < listingDelay {
		return nil, outcomeUnknown(doing, errNotListed)
	}
	if len(ids) == request.Count || len(ids) > 0 && (taken || len(f.codes) == 0) {
		return ids, nil
	}
	if len(f.codes) == 0 {
		f.add(operation.GetName(), "the operation ended and left no VM")
	}
	return ids, f.refusal(doing, f.finalKind())
}

var errNotListed = errors.New("some of its VMs are not listed yet")

func (e *engine) earlierVMs(ctx context.Context, request cloud.LaunchRequest, doing string) ([]string, error) {
	ids, err := e.launched(ctx, request)
	if err == nil && len(ids) == 0 {
		err = errNotListed
	}
	if err != nil {
		return nil, outcomeUnknown(doing, err)
	}
	return ids, nil
}

func (e *engine) launched(ctx context.Context, request cloud.LaunchRequest) ([]string, error) {
	vms, err := e.list(ctx, ownerFilter(request.Tags.Owner)+" "+labelFilter(cloud.TagLaunchToken, request.Tags.LaunchToken))
	return slices.Sorted(slices.Values(cloud.IDs(vms))), err
}
