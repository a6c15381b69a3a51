package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// ErrServiceSuspended is the end of a wait for a service that cannot start until its cluster is resumed.
var ErrServiceSuspended = errors.New("the cluster is suspended, so the service is deployed when it is resumed")

// ServiceStatus is a service that Rayfleet manages. Applications that were deployed by hand are not among them.
type ServiceStatus struct {
	Name    string              `json:"name"`
	Status  fleet.ServiceStatus `json:"status"`
	Message string              `json:"message"`
	// URL is that of the head's proxy, with the route prefix. It is empty while Serve does not run.
	URL            string `json:"url"`
	Replicas       int    `json:"replicas"`
	TargetReplicas int    `json:"target_replicas"`
}

func (o observation) services(specs fleet.Specs) (statuses []ServiceStatus) {
	for _, name := range slices.Sorted(maps.Keys(specs.Services)) {
		spec, record, status := specs.Services[name], o.ledger.Services[name], ServiceStatus{Name: name}
		if spec.Deleting {
			continue
		}
		switch status.Status, status.Message = record.StatusOf(spec); {
		case specs.Cluster != nil && specs.Cluster.Suspension.On:
			status.Status, status.Message = fleet.ServiceSuspended, ""
		case status.Status == fleet.ServiceFailed:
		case !o.headRuns():
			status.Status, status.Message = fleet.ServiceUnhealthy, "the cluster has no head"
		case !o.reported():
			status.Status, status.Message = fleet.ServiceDeploying, "the head is booting"
		}
		if url := o.report.Serve.URL; url != "" {
			status.URL = url + spec.RevisionByID(record.Revision).RoutePrefix
		}
		for _, reported := range o.report.Serve.Services {
			if reported.Name == name {
				status.Replicas, status.TargetReplicas = reported.Replicas, reported.TargetReplicas
			}
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// AwaitService returns when a spec's revision is healthy. If it fails, the error has its traceback.
func (c Cluster) AwaitService(ctx context.Context, spec fleet.ServiceSpec) error {
	progress := c.startWait(ctx, "service "+spec.Name+" to be healthy")
	var state string
	err := c.poll(ctx, func() (bool, error) {
		cluster, err := c.RequireSpec(ctx)
		if err != nil {
			return false, err
		}
		seen, err := c.observe(ctx)
		if err != nil {
			return false, err
		}
		switch status, message := seen.ledger.Services[spec.Name].StatusOf(spec); {
		case cluster.Suspension.On:
			return true, ErrServiceSuspended
		case status == fleet.ServiceFailed:
			return true, fmt.Errorf("service %s failed: %s", spec.Name, indentAfterFirstLine(message))
		case !seen.headRuns():
			return true, errors.New(c.explainDeadHead(ctx, "the head is dead, and the next apply will repair it", seen.head))
		case status == fleet.ServiceHealthy && seen.report.Serve.URL != "":
			return true, nil
		default:
			details := slices.Concat([]string{string(status), fleet.LastLine(message), seen.report.Stalled}, seen.report.Problems)
			state = strings.Join(slices.DeleteFunc(details, func(detail string) bool { return detail == "" }), ": ")
			progress(state)
			return false, nil
		}
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the time that timeouts allows has passed, and service %s is still %s", spec.Name, state)
	}
	return err
}

// indentAfterFirstLine keeps Terraform from wrapping the lines of a traceback.
func indentAfterFirstLine(message string) string { return strings.ReplaceAll(message, "\n", "\n  ") }

// ServiceFailure returns why a stored service's revision has failed, or "" if it has not.
func (c Cluster) ServiceFailure(ctx context.Context, name string) (string, error) {
	spec, err := Services.Read(ctx, c, name)
	if err != nil {
		return "", err
	}
	ledger, _, err := c.Docs.Ledger().ReadOrZero(ctx)
	if status, message := ledger.Services[name].StatusOf(spec); status == fleet.ServiceFailed {
		return indentAfterFirstLine(message), err
	}
	return "", err
}

// DeleteService removes a service's application, and deletes its spec and files. It never waits for, or wakes, an absent head.
// If Serve does not answer, it leaves the tombstone, so that a destroy can go on and the autoscaler still removes the application later.
func (c Cluster) DeleteService(ctx context.Context, spec fleet.ServiceSpec) error {
	document := c.Docs.Service(spec.Name)
	mark := func() error {
		_, err := markDeleted(ctx, document, spec, func(*fleet.ServiceSpec, fleet.ServiceSpec) {})
		return err
	}
	marked, err := c.markOrWait(ctx, mark, func(observation) bool { return false })
	if err == nil && !marked {
		if err = c.Docs.DeleteServicePackages(ctx, spec.Name); err == nil {
			marked, err = markOrDrop(ctx, mark, document.Delete)
		}
	}
	if err != nil || !marked {
		return unlessSuperseded(err)
	}
	stillOwn := func() error { return checkTombstone(ctx, document, spec.Identity) }
	progress := c.startWait(ctx, "service "+spec.Name+" to stop")
	removed, unconfirmed := false, needsNoConfirmation(func(seen observation) bool { return seen.report.Serve.Unreachable })
	err = c.awaitDeletion(ctx, 0, stillOwn, func(seen observation) bool {
		progress(strings.Join(append([]string{"its replicas are finishing their requests"}, seen.report.Problems...), "; "))
		removed = slices.Contains(seen.report.Serve.Withdrawn, spec.CreationID)
		return removed || unconfirmed(seen)
	})
	if err != nil {
		return unlessSuperseded(fmt.Errorf("waiting for service %s to stop: %w", spec.Name, err))
	}
	if err := c.Docs.DeleteServicePackages(ctx, spec.Name); err != nil {
		return err
	}
	return unlessSuperseded(c.dropTombstone(ctx, removed, stillOwn, document.Delete))
}
