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

// withGarbageFixture has a cluster with a head, a worker and no resource but itself, beside a VM of the same cluster ID in another store.
func withGarbageFixture(t *testing.T, test func(*fixture)) {
	withFixture(t, func(f *fixture) {
		var err error
		f.Owner.StoreID, err = store.Initialize(f.Context(), f.Docs.Store)
		f.must(err)
		f.must(f.Docs.Group("a").Delete(f.Context()))
		f.must(f.Docs.Head().Delete(f.Context()))
		f.must(f.launchHead())
		f.launchWorker()
		test(f)
	})
}

func (f *fixture) editSpec(edit func(*fleet.ClusterSpec)) { f.must(f.EditSpec(f.Context(), edit)) }

func (f *fixture) put(key, content string) {
	_, err := f.Docs.Store.Put(f.Context(), key, []byte(content), store.Overwrite)
	f.must(err)
}

func (f *fixture) launchAs(ref fleet.ClusterRef) {
	_, err := f.fake.Launch(f.Context(), cloudtest.Request(cloud.Owner{StoreID: f.Owner.StoreID, Cluster: ref}, fleet.Order{}, 1))
	f.must(err)
}

func (f *fixture) findGarbage() ([]Garbage, []error, error) {
	return Backend{Store: f.Docs.Store, Cloud: f.fake}.FindGarbage(f.Context())
}

func TestFindGarbage(t *testing.T) {
	const specKey = "spec/test/cluster.json"
	unfinished := func(f *fixture) { f.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating = 1 }) }
	gone := func(f *fixture) { f.must(f.Docs.Spec().Delete(f.Context())) }
	for name, c := range map[string]struct {
		arrange     func(*fixture)
		reason      Abandonment
		keptBecause string
	}{
		"a live cluster":   {arrange: func(*fixture) {}},
		"no spec":          {arrange: gone, reason: ClusterGone},
		"a killed create":  {arrange: unfinished, reason: CreateUnfinished},
		"a killed destroy": {arrange: func(f *fixture) { f.editSpec(func(spec *fleet.ClusterSpec) { spec.Deleting = true }) }, reason: DestroyUnfinished},
		"a later cluster of the name": {reason: ClusterGone, arrange: func(f *fixture) {
			f.editSpec(func(spec *fleet.ClusterSpec) { spec.ClusterID = fleet.NewID() })
		}},
		"a create whose write hangs for a minute": {arrange: func(f *fixture) {
			f.fake.Remote = true
			unfinished(f)
			time.AfterFunc(time.Minute, func() { f.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating++ }) })
		}},
		"a killed create in another region": {arrange: func(f *fixture) {
			f.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating, spec.Location.Region = 1, "other" })
		}},
		"a VM whose cluster's name was edited":  {arrange: func(f *fixture) { f.launchAs(fleet.ClusterRef{Name: "other", ID: f.Owner.Cluster.ID}) }},
		"a VM that has lost its cluster's tags": {arrange: func(f *fixture) { f.launchAs(fleet.ClusterRef{}) }, keptBecause: "have been edited"},
		"a damaged spec":                        {arrange: func(f *fixture) { f.put(specKey, "{") }, keptBecause: "is damaged"},
		"a spec without its ID":                 {arrange: func(f *fixture) { f.put(specKey, `{"format": 1, "data": {"name": "test"}}`) }, keptBecause: "is damaged"},
		"a newer spec":                          {arrange: func(f *fixture) { f.put(specKey, `{"format": 99}`) }, keptBecause: "newer Rayfleet"},
		"no spec, but a group":                  {arrange: func(f *fixture) { gone(f); write(f, f.Docs.Group("a"), f.group) }, keptBecause: "terraform apply to repair it"},
		"no spec, but a damaged group":          {arrange: func(f *fixture) { gone(f); f.put("spec/test/groups/a.json", "") }, keptBecause: "is damaged"},
		"an unfinished create with a group":     {arrange: func(f *fixture) { unfinished(f); write(f, f.Docs.Group("a"), f.group) }, keptBecause: "terraform apply to repair it"},
	} {
		t.Run(name, func(t *testing.T) {
			withGarbageFixture(t, func(f *fixture) {
				c.arrange(f)
				before, _ := f.fake.VMs()
				garbage, undecided, err := f.findGarbage()
				f.must(err)
				if keptBecause := errors.Join(undecided...); (keptBecause == nil) != (c.keptBecause == "") || keptBecause != nil && !strings.Contains(keptBecause.Error(), c.keptBecause) {
					f.Fatalf("the undecided are %v, want %q", undecided, c.keptBecause)
				}
				if f.requireVMs(len(before)); c.reason == "" && len(garbage) == 0 {
					return
				}
				if len(garbage) != 1 || garbage[0].Reason != c.reason || len(garbage[0].Listed) != 2 {
					f.Fatalf("the garbage is %+v, want %q", garbage, c.reason)
				}
				f.must(garbage[0].Remove(f.Context()))
				if left, _ := f.fake.VMs(); len(left) != 1 || left[0].StoreID == f.Owner.StoreID {
					f.Fatalf("just the other store's VM should be left: %+v", left)
				}
				spec, _, err := f.Docs.Spec().ReadOrZero(f.Context())
				_, _, noToken := f.Docs.Token().Read(f.Context())
				if err != nil || spec.Deleting || (noToken == nil) != strings.Contains(name, "later") {
					f.Fatalf("only a later cluster's documents may be left, but the spec is %+v (%v), and the token: %v", spec, err, noToken)
				}
			})
		})
	}
}

func TestGarbageThatAnApplyRestoresIsKept(t *testing.T) {
	withGarbageFixture(t, func(f *fixture) {
		f.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating = 1 })
		garbage, _, err := f.findGarbage()
		f.must(err)
		f.editSpec(func(spec *fleet.ClusterSpec) { spec.Generation++ })
		if err := garbage[0].Remove(f.Context()); err == nil {
			f.Fatal("it was removed")
		}
		f.requireVMs(3)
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
	withGarbageFixture(t, func(f *fixture) {
		f.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating = 1 })
		sound := f.Docs.Store
		for failing, reads := 1, 1; reads >= failing-1; failing++ {
			reads = 0
			f.Docs.Store = watchedStore{sound, func() error {
				if reads++; reads == failing {
					return errors.New("timeout")
				}
				return nil
			}}
			garbage, undecided, err := f.findGarbage()
			if failed := reads >= failing; failed != (len(garbage) == 0) || failed != (err != nil || len(undecided) > 0) {
				f.Fatalf("with read %d of %d failing: %v, %v, %v", failing, reads, garbage, undecided, err)
			}
		}
	})
}

func TestADestroyLeavesALaterClusterCreatedMeanwhile(t *testing.T) {
	withFixture(t, func(f *fixture) {
		next := fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: fleet.NewID(), Name: f.Docs.Name}}
		f.fake.Inject(cloudtest.Faults{BeforeList: func(context.Context) error {
			write(f, f.Docs.Spec(), next)
			return nil
		}})
		f.must(f.Destroy(f.Context()))
		if names, err := store.ClusterNames(f.Context(), f.Docs.Store); !slices.Contains(names, next.Name) {
			f.Fatalf("the clusters are %v: %v", names, err)
		}
	})
}

func TestGarbageIsRemovedFromAFullStore(t *testing.T) {
	withGarbageFixture(t, func(f *fixture) {
		f.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating = 1 })
		garbage, _, err := Backend{Store: refusingStore{f.Docs.Store, store.ErrUnwritable}, Cloud: f.fake}.FindGarbage(f.Context())
		f.must(err)
		f.must(garbage[0].Remove(f.Context()))
		if vms, err := f.VMs(f.Context()); len(vms) > 0 || err != nil {
			f.Fatalf("%+v are left (%v)", vms, err)
		}
	})
}
