package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// withGarbageRig has a cluster with a head, a worker and no resource but itself, beside a VM of the same cluster ID in another store.
func withGarbageRig(t *testing.T, test func(*rig)) {
	withRig(t, func(r *rig) {
		var err error
		r.Owner.StoreID, err = store.Initialize(r.Context(), r.Docs.Store)
		r.must(err)
		r.must(r.Docs.Group("a").Delete(r.Context()))
		r.must(r.Docs.Head().Delete(r.Context()))
		r.must(r.launchHead())
		r.launchWorker()
		test(r)
	})
}

func (r *rig) editSpec(edit func(*fleet.ClusterSpec)) { r.must(r.EditSpec(r.Context(), edit)) }

func (r *rig) put(key, content string) {
	_, err := r.Docs.Store.Put(r.Context(), key, []byte(content), store.Overwrite)
	r.must(err)
}

func (r *rig) launchAs(ref fleet.ClusterRef) {
	_, err := r.fake.Launch(r.Context(), cloudtest.Request(cloud.Owner{StoreID: r.Owner.StoreID, Cluster: ref}, fleet.Order{}, 1))
	r.must(err)
}

func (r *rig) findGarbage() ([]Garbage, []error, error) {
	return Backend{Store: r.Docs.Store, Cloud: r.fake}.FindGarbage(r.Context())
}

func TestWhatIsGarbage(t *testing.T) {
	const specKey = "spec/test/cluster.json"
	unfinished := func(r *rig) { r.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating = 1 }) }
	gone := func(r *rig) { r.must(r.Docs.Spec().Delete(r.Context())) }
	for name, c := range map[string]struct {
		befall func(*rig)
		reason Abandonment
		doubt  string
	}{
		"a live cluster":   {befall: func(*rig) {}},
		"no spec":          {befall: gone, reason: ClusterGone},
		"a killed create":  {befall: unfinished, reason: CreateUnfinished},
		"a killed destroy": {befall: func(r *rig) { r.editSpec(func(spec *fleet.ClusterSpec) { spec.Deleting = true }) }, reason: DestroyUnfinished},
		"a later cluster of the name": {reason: ClusterGone, befall: func(r *rig) {
			r.editSpec(func(spec *fleet.ClusterSpec) { spec.ClusterID = fleet.NewID() })
		}},
		"a create whose write hangs for a minute": {befall: func(r *rig) {
			r.fake.Remote = true
			unfinished(r)
			time.AfterFunc(time.Minute, func() { r.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating++ }) })
		}},
		"a killed create in another region": {befall: func(r *rig) {
			r.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating, spec.Location.Region = 1, "other" })
		}},
		"a VM whose cluster's name was edited":  {befall: func(r *rig) { r.launchAs(fleet.ClusterRef{Name: "other", ID: r.Owner.Cluster.ID}) }},
		"a VM that has lost its cluster's tags": {befall: func(r *rig) { r.launchAs(fleet.ClusterRef{}) }, doubt: "have been edited"},
		"a damaged spec":                        {befall: func(r *rig) { r.put(specKey, "{") }, doubt: "is damaged"},
		"a spec without its ID":                 {befall: func(r *rig) { r.put(specKey, `{"format": 1, "data": {"name": "test"}}`) }, doubt: "is damaged"},
		"a newer spec":                          {befall: func(r *rig) { r.put(specKey, `{"format": 99}`) }, doubt: "newer Rayfleet"},
		"no spec, but a group":                  {befall: func(r *rig) { gone(r); write(r, r.Docs.Group("a"), r.group) }, doubt: "Apply to mend it"},
		"no spec, but a damaged group":          {befall: func(r *rig) { gone(r); r.put("spec/test/groups/a.json", "") }, doubt: "is damaged"},
		"an unfinished create with a group":     {befall: func(r *rig) { unfinished(r); write(r, r.Docs.Group("a"), r.group) }, doubt: "Apply to mend it"},
	} {
		t.Run(name, func(t *testing.T) {
			withGarbageRig(t, func(r *rig) {
				c.befall(r)
				before, _ := r.fake.VMs()
				garbage, undecided, err := r.findGarbage()
				r.must(err)
				if doubt := errors.Join(undecided...); (doubt == nil) != (c.doubt == "") || doubt != nil && !strings.Contains(doubt.Error(), c.doubt) {
					r.Fatalf("the undecided are %v, want %q", undecided, c.doubt)
				}
				if r.requireVMs(len(before)); c.reason == "" && len(garbage) == 0 {
					return
				}
				if len(garbage) != 1 || garbage[0].Reason != c.reason || len(garbage[0].Listed) != 2 {
					r.Fatalf("the garbage is %+v, want %q", garbage, c.reason)
				}
				r.must(garbage[0].Remove(r.Context()))
				if left, _ := r.fake.VMs(); len(left) != 1 || left[0].StoreID == r.Owner.StoreID {
					r.Fatalf("just the other store's VM should be left: %+v", left)
				}
				spec, _, err := r.Docs.Spec().ReadOrZero(r.Context())
				_, _, noToken := r.Docs.Token().Read(r.Context())
				if err != nil || spec.Deleting || (noToken == nil) != strings.Contains(name, "later") {
					r.Fatalf("only a later cluster's documents may be left, but the spec is %+v (%v), and the token: %v", spec, err, noToken)
				}
			})
		})
	}
}

func TestGarbageThatAnApplyTakesBackIsKept(t *testing.T) {
	withGarbageRig(t, func(r *rig) {
		r.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating = 1 })
		garbage, _, err := r.findGarbage()
		r.must(err)
		r.editSpec(func(spec *fleet.ClusterSpec) { spec.Generation++ })
		if err := garbage[0].Remove(r.Context()); err == nil {
			r.Fatal("it was removed")
		}
		r.requireVMs(3)
	})
}

// watchedStore calls a function before each read. An error from it is that of the read.
type watchedStore struct {
	store.Store
	before func() error
}

func (s watchedStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if err := s.before(); err != nil {
		return nil, store.Absent, err
	}
	return s.Store.Get(ctx, key)
}

func (s watchedStore) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	if err := s.before(); err != nil {
		return nil, err
	}
	return s.Store.List(ctx, prefix)
}

func TestNothingIsGarbageIfAnyReadFails(t *testing.T) {
	withGarbageRig(t, func(r *rig) {
		r.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating = 1 })
		sound := r.Docs.Store
		for failing, reads := 1, 1; reads >= failing-1; failing++ {
			reads = 0
			r.Docs.Store = watchedStore{sound, func() error {
				if reads++; reads == failing {
					return errors.New("timeout")
				}
				return nil
			}}
			garbage, undecided, err := r.findGarbage()
			if failed := reads >= failing; failed != (len(garbage) == 0) || failed != (err != nil || len(undecided) > 0) {
				r.Fatalf("with read %d of %d failing: %v, %v, %v", failing, reads, garbage, undecided, err)
			}
		}
	})
}

func TestADestroyThatIsOvertakenSparesTheNextCluster(t *testing.T) {
	withRig(t, func(r *rig) {
		next := fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: fleet.NewID(), Name: r.Docs.Name}}
		r.fake.Inject(cloudtest.Faults{BeforeList: func(context.Context) error {
			write(r, r.Docs.Spec(), next)
			return nil
		}})
		r.must(r.Destroy(r.Context()))
		if names, err := store.ClusterNames(r.Context(), r.Docs.Store); !slices.Contains(names, next.Name) {
			r.Fatalf("the clusters are %v: %v", names, err)
		}
	})
}

func TestGarbageIsRemovedFromAFullStore(t *testing.T) {
	withGarbageRig(t, func(r *rig) {
		r.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating = 1 })
		garbage, _, err := Backend{Store: refusingStore{r.Docs.Store, store.ErrUnwritable}, Cloud: r.fake}.FindGarbage(r.Context())
		r.must(err)
		r.must(garbage[0].Remove(r.Context()))
		if vms, err := r.VMs(r.Context()); len(vms) > 0 || err != nil {
			r.Fatalf("%+v are left (%v)", vms, err)
		}
	})
}
