package failover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover/failovertest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// objects is a store whose versions depend only on the content, like S3's.
type objects map[string][]byte

func (o objects) Location() string             { return "memory" }
func (o objects) Create(context.Context) error { return nil }

func (o objects) List(context.Context, string) ([]store.Entry, error) {
	return nil, errors.New("a head has no reason to list the store")
}

func (o objects) Delete(_ context.Context, key string) error {
	delete(o, key)
	return nil
}

func (o objects) Get(_ context.Context, key string) ([]byte, store.Version, error) {
	if o[key] == nil {
		return nil, store.Absent, store.ErrNotFound
	}
	return o[key], store.Version(o[key]), nil
}

func (o objects) Put(_ context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	if expected != store.Overwrite && expected != store.Version(o[key]) {
		return store.Absent, store.ErrConflict
	}
	o[key] = data
	return store.Version(data), nil
}

// process is one run of a VM's agent, and everything in its Config.
type process struct {
	*vm
	head   *Head
	killed bool
}

func (p *process) answers() bool {
	held := p.head.lease.Load()
	return held != nil && held.run != 0 && held.ended == nil
}

// runs waits for a paused process to resume, and reports whether it lives.
func (p *process) runs() bool {
	for !p.killed && p.paused() {
		p.sleep(time.Until(p.pausedUntil))
	}
	return !p.killed
}

func (p *process) Now() time.Time {
	return p.began.Add(p.skew + time.Duration(float64(time.Since(p.began))*p.rate))
}

func (p *process) Go(task func()) { p.spawn(0, task) }

func (p *process) Pause(_ context.Context, length time.Duration) bool {
	p.sleep(length)
	return p.runs()
}

// call makes a call over a link. Its effect comes about even if the caller dies or gives up while the request travels.
func call[T any](ctx context.Context, p *process, over link, effect func() (T, error)) (none T, _ error) {
	deadline, _ := ctx.Deadline()
	giveUp := func() (T, error) {
		if p.IntN(2) == 0 {
			p.sleep(time.Until(deadline))
		}
		p.runs()
		return none, errNoAnswer
	}
	switch now := time.Now(); {
	case !p.runs():
		return none, errKilled
	case !time.Now().Before(deadline):
		return none, context.DeadlineExceeded
	case now.Before(over.cutUntil):
		return giveUp()
	case now.Before(over.lossyUntil):
		p.spawn(p.upTo(time.Duration(1+p.IntN(20))*time.Second), func() { _, _ = effect() })
		return giveUp()
	}
	p.sleep(p.upTo(50 * time.Millisecond))
	value, err := effect()
	if p.sleep(p.upTo(50 * time.Millisecond)); !p.runs() {
		return none, errKilled
	}
	return value, err
}

func (p *process) Location() string                 { return p.objects.Location() }
func (p *process) Create(ctx context.Context) error { return p.objects.Create(ctx) }

func (p *process) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	return p.objects.List(ctx, prefix)
}

func (p *process) Delete(context.Context, string) error {
	return errors.New("a head has no reason to delete a document")
}

func (p *process) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	p.storeCalls++
	data, err := call(ctx, p, p.store, func() ([]byte, error) {
		data, _, err := p.objects.Get(ctx, key)
		return data, err
	})
	return data, store.Version(data), err
}

func (p *process) Put(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	p.storeCalls++
	var written struct{ Data fleet.HeadRecord }
	if err := json.Unmarshal(data, &written); err != nil || !strings.HasPrefix(key, "heads/") {
		p.violated("%s wrote %s: %v", p.ID, key, err)
	}
	since, reaches := p.reachableSince[p.vm]
	reachedFor := time.Since(since)
	apply := func() (store.Version, error) {
		before := p.record()
		version, err := p.objects.Put(ctx, key, data, expected)
		if after := written.Data; err == nil && after.Term != before.Term {
			p.note("term %d: %s is active, after %+v", after.Term, after.VM(), *after.Takeover)
			switch {
			case !after.Takeover.Handover && reaches && reachedFor > shortTimeout+2*step:
				p.violated("%s took over from a head that it had been able to reach for %s", p.ID, reachedFor)
			case after.Takeover.KeepsSession && (!before.StandbyInSync() || before.Standby.VM != after.VM()):
				p.violated("%s keeps the session, but was not recorded as in sync", after.VM())
			case before.IsRetired(after.VM()):
				p.violated("%s became active, but was retired", after.VM())
			case p.asleep:
				p.violated("%s revived the cluster", after.VM())
			}
		}
		return version, err
	}
	if p.delaysNextTerm && written.Data.Term != p.record().Term {
		p.delaysNextTerm, p.delayedWrite, p.store.cutUntil = false, apply, forever()
	}
	return call(ctx, p, p.store, apply)
}

func (p *process) Probe(ctx context.Context, ip string, probe Probe) (Answer, error) {
	target, over := p.find(func(v *vm) bool { return v.IP == ip }), p.peers
	if over.cutUntil = later(over.cutUntil, target.peers.cutUntil); target.dead || target.paused() {
		over.cutUntil = time.Now().Add(time.Hour)
	}
	return call(ctx, p, over, func() (Answer, error) {
		if target.dead || target.paused() {
			return Answer{}, errNoAnswer
		}
		return target.agent.head.Answer(context.Background(), probe)
	})
}

func (p *process) Start(fleet.HeadRecord) {
	if !p.runs() {
		return
	}
	if p.rayRuns || p.valkey.Primary != "" {
		p.violated("%s started Ray twice, or against a replica", p.ID)
	}
	p.rayRuns = true
	p.starts++
}

func (p *process) Stop() {
	if p.sleep(p.upTo(300 * time.Millisecond)); p.runs() {
		p.rayRuns = false
	}
}

func (p *process) onValkey(command func()) error {
	if !p.runs() || time.Now().Before(p.valkeyDownUntil) {
		return errNoAnswer
	}
	command()
	return nil
}

func (p *process) Position(context.Context) (position Position, _ error) {
	err := p.onValkey(func() { position = Position{Stream: p.valkey.Stream, Offset: int64(len(p.valkey.Writes))} })
	return position, err
}

func (p *process) Follow(_ context.Context, ip string) error {
	return p.onValkey(func() { p.valkey.Primary = ip })
}

func (p *process) Promote(context.Context) error {
	return p.onValkey(func() {
		p.valkey.Detach(fmt.Sprint(p.ID, "-", p.Uint32()))
		if p.active() != p.vm {
			return
		}
		maxLag := MaxLag + step
		if p.record().Takeover.Handover {
			maxLag = 0
		}
		if err := p.valkey.CheckPromotion(p.session, maxLag); err != nil {
			p.violated("%s is promoted, but %v", p.ID, err)
		}
		p.session = p.valkey.Writes
	})
}

func (p *process) Reset(context.Context) error {
	return p.onValkey(func() { p.valkey, p.session = failovertest.Valkey{Stream: fmt.Sprint(p.ID, "-", p.Uint32())}, nil })
}

type cloudOf struct{ *process }

func (cloudOf) Traits() cloud.Traits { return cloud.Traits{Remote: true, ListingDelay: time.Minute} }

func (c cloudOf) List(ctx context.Context, _ cloud.Owner) ([]cloud.VM, error) {
	return call(ctx, c.process, c.cloud, func() (vms []cloud.VM, _ error) {
		for _, v := range c.running() {
			vms = append(vms, cloud.VM{ID: v.ID, Tags: v.Tags})
		}
		return vms, nil
	})
}

func (c cloudOf) Terminate(ctx context.Context, ids []string) error {
	_, err := call(ctx, c.process, c.cloud, func() (bool, error) {
		target := c.find(func(v *vm) bool { return v.ID == ids[0] })
		if len(ids) != 1 || target == c.active() {
			c.violated("%s terminated %v, while %s is the active head", c.ID, ids, c.active().ID)
		}
		c.spawn(c.upTo(time.Minute), target.kill)
		return true, nil
	})
	return err
}
