package aws

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

const maxFilterValues = 200

// EC2 refuses a whole termination call with these errors if they apply to any one instance.
const (
	codeNotFound  = "InvalidInstanceID.NotFound"
	codeProtected = "OperationNotPermitted"
	// An unknown instance has no tags, so under a policy with a tag condition it gives this and not codeNotFound.
	codeUnauthorized = "UnauthorizedOperation"
)

// Terminate first terminates the instances that EC2 knows. EC2 reports "not found" both for a very new instance and for one
// that terminated over an hour ago, so Terminate retries the others until listingDelay has passed.
func (c *ec2Cloud) Terminate(ctx context.Context, ids []string) error {
	var failures []error
	ended := c.waits.repeat(ctx, c.waits.instance, func() bool {
		var unknown []string
		for batch := range slices.Chunk(ids, maxInstancesPerCall) {
			missed, err := c.terminateKnown(ctx, batch)
			unknown, failures = append(unknown, missed...), append(failures, err)
		}
		ids = unknown
		return len(ids) == 0
	})
	return errors.Join(append(failures, ended)...)
}

// terminateKnown returns the instances that EC2 does not know, and terminates the rest.
func (c *ec2Cloud) terminateKnown(ctx context.Context, ids []string) (unknown []string, err error) {
	err = c.terminateAll(ctx, ids)
	if code := codeOf(err); code == codeNotFound || code == codeUnauthorized {
		if ids, unknown, err = c.splitByKnown(ctx, ids); err != nil {
			return nil, err
		}
		err = c.terminateAll(ctx, ids)
	}
	more, err := c.retryInHalves(ctx, ids, err)
	return append(unknown, more...), err
}

func (c *ec2Cloud) terminateAll(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := c.api.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	return err
}

// splitByKnown looks the instances up with a filter, which unlike a list of IDs does not fail on an unknown one.
func (c *ec2Cloud) splitByKnown(ctx context.Context, ids []string) (known, unknown []string, err error) {
	for batch := range slices.Chunk(ids, maxFilterValues) {
		vms, err := c.describeInstances(ctx, filter("instance-id", batch...))
		if err != nil {
			return nil, nil, err
		}
		found := cloud.IDs(vms)
		for _, id := range batch {
			if slices.Contains(found, id) {
				known = append(known, id)
			} else {
				unknown = append(unknown, id)
			}
		}
	}
	return known, unknown, nil
}

// retryInHalves handles the result of terminating ids in one call. If a single instance may have caused the error,
// it splits the list and retries each half, so that the other instances are terminated.
func (c *ec2Cloud) retryInHalves(ctx context.Context, ids []string, outcome error) (unknown []string, err error) {
	switch code := codeOf(outcome); {
	case outcome == nil:
		return nil, nil
	case len(ids) == 1 && code == codeNotFound:
		return ids, nil
	case len(ids) == 1:
		return nil, classify("terminating "+ids[0], outcome)
	case code != codeNotFound && code != codeUnauthorized && code != codeProtected:
		return nil, classify("terminating instances", outcome)
	}
	for half := range slices.Chunk(ids, (len(ids)+1)/2) {
		missed, failure := c.retryInHalves(ctx, half, c.terminateAll(ctx, half))
		// A missing permission fails every instance alike, so only the first failure is reported.
		unknown, err = append(unknown, missed...), cmp.Or(err, failure)
	}
	return unknown, err
}
