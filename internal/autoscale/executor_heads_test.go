package autoscale

import (
	"errors"
	"slices"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// headPair is two heads of one epoch, of which the first is active at the start.
type headPair struct {
	*testing.T
	docs  store.Cluster
	fake  *cloudtest.Fake
	heads [2]Config
}

func newHeadPair(t *testing.T) *headPair {
	owner := cloudtest.NewOwner()
	p := &headPair{T: t, docs: store.Cluster{Store: dir.New(t.TempDir()), Name: owner.Cluster.Name}, fake: &cloudtest.Fake{}}
	for i := range p.heads {
		request := cloud.RequestFor(owner, fleet.Lease{Epoch: 1}, fleet.Launch{Token: fleet.NewID(), Group: fleet.HeadGroup, Count: 1})
		ids, err := p.fake.Launch(t.Context(), request)
		p.must(err)
		p.heads[i] = Config{Head: cloud.Self{Identity: cloud.Identity{ID: ids[0]}, Boot: request.Boot()}, Cloud: p.fake, Clock: clock.System{}}
	}
	p.activate(0)
	return p
}

func (p *headPair) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// activate makes a head the active one, in the term of its number.
func (p *headPair) activate(i int) {
	head := p.heads[i].Head
	launch := fleet.Launch{Token: head.Tags.LaunchToken, Unlisted: []string{head.ID}, Order: fleet.Order{Template: fleet.Template{HighAvailability: true}}}
	record := fleet.HeadRecord{ClusterID: head.Tags.Cluster.ID, Epoch: 1, Term: i, Launch: launch, Standby: &fleet.Standby{VM: p.heads[1-i].Head.ID, InSync: true}}
	_, err := p.docs.Head().Write(p.Context(), record, store.Overwrite)
	p.must(err)
}

func (p *headPair) start(i int) (*executor, error) {
	held, err := acquireLease(p.Context(), p.docs, p.heads[i])
	if err != nil {
		return nil, err
	}
	return newExecutor(nil, p.heads[i], held, func() {}), nil
}

func (p *headPair) runs(i int) bool {
	vms, _ := p.fake.VMs()
	return slices.Contains(cloud.IDs(vms), p.heads[i].Head.ID)
}

func TestTheLeaseIsFencedByTheTerm(t *testing.T) {
	p := newHeadPair(t)
	if _, err := p.start(1); !errors.Is(err, ErrSuperseded) {
		t.Fatalf("the standby's autoscaler started: %v", err)
	}
	p.activate(1)
	_, err := p.start(1)
	p.must(err)
	// The former head read the record before the takeover, and the ledger after it.
	p.activate(0)
	if _, err := p.start(0); !errors.Is(err, ErrSuperseded) {
		t.Fatalf("the former head took the lease: %v", err)
	}
}

func TestAHeadIsTerminatedOnlyOnceItCannotTakeOver(t *testing.T) {
	p := newHeadPair(t)
	standby := p.heads[1].Head.ID
	e, err := p.start(0)
	p.must(err)
	p.activate(1)
	if err := e.retire(t.Context(), standby); err == nil || !p.runs(1) {
		t.Fatalf("the head that had taken over was terminated (%v)", err)
	}

	p.activate(0)
	p.must(errors.Join(e.handOver(t.Context(), standby), e.retire(t.Context(), standby), e.handOver(t.Context(), standby)))
	record, _, err := p.docs.Head().Read(t.Context())
	if p.runs(1) || !record.IsRetired(standby) || record.Standby != nil || record.HandOverTo != "" {
		t.Fatalf("the record is %+v (%v)", record, err)
	}
}
