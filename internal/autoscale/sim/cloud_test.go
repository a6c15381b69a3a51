package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// listingDelay is the most that the simulated cloud lists a VM late.
const listingDelay = time.Minute

type vm struct {
	cloud.VM
	shape fleet.Shape
	order fleet.Order
	// agent is nil except on a head with high availability that has booted.
	agent *agent
	// price is what the VM costs now, and leastPrice the least that its offering has ever cost.
	price, leastPrice float64
	// joins is the address of the Ray that a worker was told to join.
	joins    string
	listedAt time.Time
	// specsAsOf is the earliest that the specs it was launched under can have been read.
	specsAsOf time.Time
	// shown is set once an autoscaler's listing has had it.
	shown bool
	// A protected VM refuses to be terminated.
	protected, gone bool
	node            *node
	// rejoins says that the worker is restarting its Ray, and will join the head's new session.
	rejoins bool
}

func (v *vm) runs() bool { return !v.Stopped && !v.gone }

// compute is the cloud. Like EC2, it remembers a launch token only if the launch made VMs, and only within its zone.
type compute struct {
	service
	vms      []*vm
	launches map[string][]*vm
	made     int
	// targets are the VMs in the load balancer.
	targets map[string]bool
	// failedStarts are the VMs that were accepted in a zone of failsStarts, and are gone.
	failedStarts []cloud.VM
	failsStarts  map[string]time.Time

	bootTime, endTime time.Duration
	// exactBoots makes every boot take all of bootTime.
	exactBoots bool
	// quota bounds the workers unless it is negative.
	quota                                                              int
	noCapacityUntil                                                    map[string]time.Time
	throttledUntil, partialUntil, lateUntil, badImageUntil, stuckUntil time.Time
	quotaRefusesWhole                                                  bool
	// hungGroup's launches get no answer, whatever their deadline, until hungUntil.
	hungGroup string
	hungUntil time.Time
}

// workers returns the cluster's own that are not wholly gone.
func (w *world) workers() []*vm {
	return slices.DeleteFunc(slices.Clone(w.compute.vms), func(v *vm) bool { return v.Owner != w.owner || v.IsHead() })
}

func (w *world) launch(p *process, request cloud.LaunchRequest) ([]string, error) {
	c, now := &w.compute, time.Now()
	scope := request.Tags.LaunchToken + request.Placement.Zone.Name
	made, replayed := c.launches[scope]
	count := request.Count
	if c.quota >= 0 && !request.Tags.IsHead() {
		count = min(count, c.quota-len(w.workers()))
	}
	switch {
	case now.Before(c.throttledUntil) && w.chance(0.8):
		return nil, cloud.Refuse(cloud.Throttled, "RequestLimitExceeded")
	case replayed:
	case now.Before(c.noCapacityUntil[request.Placement.Zone.Name]):
		return nil, cloud.Refuse(cloud.NoCapacity, "InsufficientInstanceCapacity in %s", request.Placement.Zone.Name)
	case count <= 0 || count < request.Count && c.quotaRefusesWhole:
		return nil, cloud.Refuse(cloud.OverQuota, "the vCPU quota allows no more")
	default:
		if now.Before(c.partialUntil) {
			count = 1 + w.IntN(count)
		}
		for range count {
			made = append(made, w.create(request))
		}
		c.launches[scope] = made
		w.launched(p, request, made)
	}
	ids := make([]string, len(made))
	for i, v := range made {
		ids[i] = v.ID
	}
	return ids, nil
}

func (w *world) create(request cloud.LaunchRequest) *vm {
	c := &w.compute
	c.made++
	v := &vm{
		VM: cloud.VM{
			InstanceType: request.Template.InstanceType,
			ID:           fmt.Sprintf("%s-%d", request.Tags.Group, c.made), Tags: request.Tags, IP: fmt.Sprintf("10.0.%d.%d", c.made/256, c.made%256),
			Zone: request.Placement.Zone.Name, Market: request.Placement.Market, LaunchedAt: time.Now(),
		},
		shape: request.Template.Shape, joins: request.HeadAddress, order: fleet.Order{Template: request.Template, Placement: request.Placement},
	}
	w.prices.setPrice(v)
	if time.Now().Before(c.lateUntil) {
		v.listedAt = time.Now().Add(w.between(0, listingDelay))
	}
	c.vms = append(c.vms, v)
	if v.Pending = time.Now().Before(c.failsStarts[v.Zone]); v.Pending {
		w.after(w.between(0, 20*time.Second), func() {
			v.Pending, v.StopReason = false, cloud.StopReason{Kind: cloud.NoCapacity, Message: "Server.InsufficientInstanceCapacity"}
			w.end(v)
		})
	} else {
		w.boot(v)
	}
	return v
}

// end starts to remove a VM, which stays listed for a while.
func (w *world) end(v *vm) {
	if v.Ending {
		return
	}
	w.stop(v)
	v.Ending = true
	w.after(max(w.between(w.compute.endTime/2, w.compute.endTime), time.Until(w.compute.stuckUntil)), func() {
		if v.gone = true; v.StopReason.Kind != "" {
			w.compute.failedStarts = append(w.compute.failedStarts, v.VM)
		}
		w.compute.vms = slices.DeleteFunc(w.compute.vms, func(other *vm) bool { return other == v })
		w.noteChange()
	})
}

// cloudClient is the cloud as one process reaches it. The provider alone makes the lookups of instance types, and they are left out.
type cloudClient struct {
	cloud.Cloud
	p *process
}

func (c cloudClient) Traits() cloud.Traits {
	return cloud.Traits{Remote: true, ListingDelay: listingDelay}
}

func (c cloudClient) Launch(ctx context.Context, request cloud.LaunchRequest) ([]string, error) {
	if hung := &c.p.compute; request.Tags.Group == hung.hungGroup && time.Now().Before(hung.hungUntil) {
		return nil, c.p.hang(context.WithoutCancel(ctx), hung.hungUntil)
	}
	return write(ctx, c.p, &c.p.compute.service, func() ([]string, error) { return c.p.launch(c.p, request) })
}

func (c cloudClient) List(ctx context.Context, owner cloud.Owner) ([]cloud.VM, error) {
	return read(ctx, c.p, &c.p.compute.service, func() (listed []cloud.VM, _ error) {
		for _, v := range slices.Backward(c.p.compute.vms) {
			if v.Owner == owner && !time.Now().Before(v.listedAt) {
				listed, v.shown = append(listed, v.VM), v.shown || c.p.head != nil
			}
		}
		return listed, nil
	})
}

func (c cloudClient) ListTerminated(ctx context.Context, owner cloud.Owner) ([]cloud.VM, error) {
	return read(ctx, c.p, &c.p.compute.service, func() ([]cloud.VM, error) {
		return slices.DeleteFunc(slices.Clone(c.p.compute.failedStarts), func(v cloud.VM) bool { return v.Owner != owner }), nil
	})
}

func (c cloudClient) Terminate(ctx context.Context, ids []string) error {
	decidedOn := c.p.rayReadAt
	_, err := write(ctx, c.p, &c.p.compute.service, func() (bool, error) {
		if time.Now().Before(c.p.compute.throttledUntil) && c.p.chance(0.8) {
			return false, cloud.Refuse(cloud.Throttled, "RequestLimitExceeded")
		}
		var refusal error
		for _, v := range c.p.compute.vms {
			switch {
			case !slices.Contains(ids, v.ID) || v.Ending:
			case v.protected:
				refusal = cloud.Refuse(cloud.Forbidden, "%s is protected from termination", v.ID)
			default:
				c.p.terminating(c.p, v, decidedOn)
				c.p.end(v)
			}
		}
		return true, refusal
	})
	return err
}
