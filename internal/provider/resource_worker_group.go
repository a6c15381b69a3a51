package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// Terraform applies groups side by side, so one that grows gives others this long to make room.
const (
	siblingGrace = 5 * time.Second
	siblingPoll  = 250 * time.Millisecond
)

var errAboveLimits = errors.New("raise that limit or lower a minimum")

type workerGroupResource struct {
	member[fleet.GroupSpec, *fleet.GroupSpec]
}

func newWorkerGroupResource() resource.Resource {
	r := &workerGroupResource{}
	r.typeName, r.document = "rayfleet_worker_group", store.Cluster.Group
	r.newModel = func() specModel[fleet.GroupSpec] { return &workerGroupModel{} }
	return r
}

func (r *workerGroupResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var model workerGroupModel
	if refused(&resp.Diagnostics, req.Plan.Get(ctx, &model)) {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Create, defaultTimeout)
	defer cancel()
	cluster, spec, err := r.write(ctx, &model, true, func(ctx context.Context, cluster lifecycle.Cluster, spec *fleet.GroupSpec, write func() error) error {
		if waitsFor(*spec) {
			spec.Creating = 1
		}
		return r.admit(ctx, cluster, spec, write)
	})
	if failed(&resp.Diagnostics, "Cannot create the worker group", err) {
		return
	}
	model.load(spec)
	resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
	if waitsFor(spec) {
		reportWait(&resp.Diagnostics, whileCreating(ctx, cluster.Docs.Group(spec.Name), spec.Identity, func() error { return cluster.AwaitGroup(ctx, spec) }))
	}
}

func (r *workerGroupResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var model, prior workerGroupModel
	if refused(&resp.Diagnostics, req.Plan.Get(ctx, &model)) || refused(&resp.Diagnostics, req.State.Get(ctx, &prior)) {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Update, defaultTimeout)
	defer cancel()
	cluster, spec, err := r.write(ctx, &model, false, r.admit)
	if failed(&resp.Diagnostics, "Cannot update the worker group", err) {
		return
	}
	model.load(spec)
	resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
	if before := prior.declared(); waitsFor(spec) && (spec.Minimum() > before.Minimum() || spec.NodeType != before.NodeType || before.Suspension.On) {
		reportWait(&resp.Diagnostics, cluster.AwaitGroup(ctx, spec))
	}
	if spec.Suspension.On {
		warnIfRunning(&resp.Diagnostics, "worker group", cluster.CheckGroupSuspended(ctx, spec))
	}
}

func (r *workerGroupResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var model workerGroupModel
	if refused(&resp.Diagnostics, req.State.Get(ctx, &model)) {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Delete, model.declared().DrainTimeout.Length()+defaultTimeout)
	defer cancel()
	err := r.deleteOwn(ctx, &model, func(cluster lifecycle.Cluster, spec fleet.GroupSpec) error { return cluster.DeleteGroup(ctx, spec) })
	failed(&resp.Diagnostics, "Cannot delete the worker group", err)
}

func waitsFor(spec fleet.GroupSpec) bool { return spec.Waiting.ForReady && spec.Minimum() > 0 }

// reportWait fails only a group that has no node. An error would taint it, and the next apply would replace nodes that have work.
func reportWait(diags *diag.Diagnostics, err error) {
	if err == nil {
		return
	}
	if shortfall, ok := errors.AsType[*lifecycle.Shortfall](err); ok && shortfall.Joined == 0 {
		diags.AddError("No node of the worker group joined", sentence(err))
		return
	}
	diags.AddWarning("The worker group may be below its minimum", sentence(err)+"\n\nThe autoscaler keeps trying; the status command shows how it goes.")
}

// admit writes a group whose node type exists, unless it takes the minimums above the cluster's limits.
func (r *workerGroupResource) admit(ctx context.Context, cluster lifecycle.Cluster, spec *fleet.GroupSpec, write func() error) error {
	for deadline := time.Now().Add(siblingGrace); ; {
		err := r.conn.writeGroup(ctx, cluster, *spec, write)
		if !errors.Is(err, errAboveLimits) || time.Now().After(deadline) || pause(ctx, siblingPoll) != nil {
			return err
		}
	}
}

func checkGroup(specs fleet.Specs, spec fleet.GroupSpec) error {
	before := specs.Groups[spec.Name]
	// A group whose node type has been deleted can still be edited.
	if _, exists := specs.NodeTypes[spec.NodeType]; !exists && (spec.NodeType != before.NodeType || spec.UID != before.UID) {
		names := cmp.Or(strings.Join(slices.Sorted(maps.Keys(specs.NodeTypes)), ", "), "none")
		return attributeError{"node_type", fmt.Errorf("the cluster has no node type named %s (it has: %s); "+
			"write node_type = rayfleet_node_type.EXAMPLE.name, which also has Terraform create it first", spec.NodeType, names)}
	}
	specs.Groups = fleet.Merge(specs.Groups, map[string]fleet.GroupSpec{spec.Name: spec})
	// Only a rise is refused, so that limits and minimums can be lowered in any order.
	if err := specs.CheckMinimums(); err != nil && spec.Minimum() > before.Minimum() {
		attribute := "replicas"
		if spec.Autoscaling {
			attribute = "min_replicas"
		}
		return attributeError{attribute, fmt.Errorf("%w; %w", err, errAboveLimits)}
	}
	return nil
}
