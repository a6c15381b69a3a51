package store_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

var ref = fleet.ClusterRef{Name: "demo", ID: "0123456789abcdef"}

func must(t *testing.T, _ store.Version, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeGroup(t *testing.T, docs store.Cluster, clusterID, name string, replicas int) {
	t.Helper()
	version, err := docs.Group(name).Write(t.Context(), fleet.GroupSpec{
		Identity: fleet.Identity{ClusterID: clusterID, Name: name}, NodeType: "t", Replicas: replicas, IdleTimeout: "1s", DrainTimeout: "1s", BootTimeout: "1s",
	}, store.Overwrite)
	must(t, version, err)
}

func TestUnusableDocumentsAreRefused(t *testing.T) {
	for content, want := range map[string]error{
		``:                          store.ErrDamaged,
		`{"format": 1, "data": `:    store.ErrDamaged,
		`{"data": {}}`:              store.ErrDamaged,
		`{"format": 1}`:             store.ErrDamaged,
		`{"format": 1, "data": {}}`: store.ErrDamaged,
		`{"format": 2, "data": []}`: store.ErrNewerFormat,
	} {
		s := dir.New(t.TempDir())
		version, err := s.Put(t.Context(), "spec/demo/groups/a.json", []byte(content), store.Absent)
		must(t, version, err)
		_, _, err = store.Cluster{Store: s, Name: "demo"}.Group("a").ReadOrZero(t.Context())
		if !errors.Is(err, want) || !strings.Contains(err.Error(), "spec/demo/groups/a.json") {
			t.Errorf("%q gave %v, want an error that names it and %v", content, err, want)
		}
	}
}

func TestAnInvalidDocumentIsNotWritten(t *testing.T) {
	group := store.Cluster{Store: dir.New(t.TempDir()), Name: "demo"}.Group("a")
	if _, err := group.Write(t.Context(), fleet.GroupSpec{Replicas: -1}, store.Absent); err == nil || !strings.Contains(err.Error(), "replicas is -1") {
		t.Errorf("writing gave %v", err)
	}
	if _, _, err := group.Read(t.Context()); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("reading gave %v", err)
	}
}

type countingStore struct {
	store.Store
	gets    int
	failure error
}

func (s *countingStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if s.gets++; s.failure != nil {
		return nil, store.Absent, s.failure
	}
	return s.Store.Get(ctx, key)
}

func TestSpecReaderFollowsTheStore(t *testing.T) {
	s := &countingStore{Store: dir.New(t.TempDir())}
	docs, reader := store.Cluster{Store: s, Name: ref.Name}, store.NewSpecReader(s, ref)
	read := func() fleet.Specs {
		t.Helper()
		specs, err := reader.Read(t.Context())
		must(t, "", err)
		return specs
	}
	writeGroup(t, docs, ref.ID, "a", 1)
	writeGroup(t, docs, ref.ID, "b", 1)
	writeGroup(t, docs, "an earlier cluster", "c", 1)
	first := read()
	if len(first.Groups) != 2 || first.Cluster != nil {
		t.Fatalf("read %+v", first)
	}

	s.gets = 0
	writeGroup(t, docs, ref.ID, "a", 2)
	if specs := read(); specs.Groups["a"].Replicas != 2 || s.gets != 1 || first.Groups["a"].Replicas != 1 {
		t.Fatalf("after one edit, %d fetches gave %+v, and the first read has %+v", s.gets, specs.Groups, first.Groups)
	}

	writeGroup(t, docs, ref.ID, "a", 3)
	s.failure = errors.New("outage")
	if _, err := reader.Read(t.Context()); !errors.Is(err, s.failure) {
		t.Fatalf("a failed fetch gave %v", err)
	}
	s.failure = nil

	version, err := s.Put(t.Context(), "spec/demo/groups/b.json", []byte("{"), store.Overwrite)
	must(t, version, err)
	if specs := read(); len(specs.Groups) != 1 || specs.Groups["a"].Replicas != 3 || len(specs.Unreadable) != 1 || specs.LacksRequests {
		t.Fatalf("with one damaged document, read %+v", specs)
	}
	version, err = s.Put(t.Context(), "spec/demo/capacity-requests/warm.json", []byte("{"), store.Overwrite)
	must(t, version, err)
	if specs := read(); !specs.LacksRequests {
		t.Fatalf("with a damaged request, read %+v", specs)
	}

	must(t, "", docs.Clear(t.Context()))
	if specs := read(); len(specs.Groups)+len(specs.Unreadable) > 0 {
		t.Fatalf("after clearing, read %+v", specs)
	}
}

func TestAStoreKeepsItsID(t *testing.T) {
	s := dir.New(t.TempDir() + "/new")
	if id, err := store.ID(t.Context(), s); id != "" || err != nil {
		t.Fatalf("a missing store has the ID %q (%v)", id, err)
	}
	first, err := store.Initialize(t.Context(), s)
	must(t, "", err)
	if second, err := store.Initialize(t.Context(), s); first == "" || second != first {
		t.Fatalf("the ID went from %q to %q (%v)", first, second, err)
	}
}
