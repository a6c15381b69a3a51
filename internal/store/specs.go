package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// SpecReader reads all the specs of one cluster. It fetches only what changed since its last read.
// It is not safe for concurrent use.
type SpecReader struct {
	cluster    Cluster
	clusterID  string
	versions   map[string]Version
	unreadable map[string]string
	specs      fleet.Specs
	// last is the result of the last read that succeeded, and lastEntries its listing. Both are zero if a document changed during that read.
	last        fleet.Specs
	lastEntries []Entry
}

// NewSpecReader returns a reader that ignores specs left by another cluster of the same name.
func NewSpecReader(s Store, ref fleet.ClusterRef) *SpecReader {
	return &SpecReader{
		cluster: Cluster{Store: s, Name: ref.Name}, clusterID: ref.ID,
		versions: map[string]Version{}, unreadable: map[string]string{},
		specs: fleet.Specs{
			NodeTypes: map[string]fleet.NodeTypeSpec{},
			Groups:    map[string]fleet.GroupSpec{},
			Requests:  map[string]fleet.RequestSpec{},
			Jobs:      map[string]fleet.JobSpec{},
			Services:  map[string]fleet.ServiceSpec{},
			Drains:    map[string]fleet.DrainRequest{},
		},
	}
}

// Read returns the specs, or fails if the store does. A damaged document is left out, and listed in Unreadable.
// While nothing changes it returns the same maps, so callers must not edit them.
func (r *SpecReader) Read(ctx context.Context) (fleet.Specs, error) {
	entries, err := r.cluster.Store.List(ctx, r.cluster.folder("spec"))
	if err != nil {
		return fleet.Specs{}, fmt.Errorf("listing the specs: %w", err)
	}
	if r.last.Groups != nil && slices.Equal(entries, r.lastEntries) {
		return r.last, nil
	}
	r.last, r.lastEntries = fleet.Specs{}, nil
	listed := make(map[string]Version, len(entries))
	for _, entry := range entries {
		listed[entry.Key] = entry.Version
	}
	// A key that is no longer listed is loaded too, which removes its spec.
	for _, key := range slices.Sorted(maps.Keys(fleet.Merge(r.versions, listed))) {
		if r.versions[key] == listed[key] {
			continue
		}
		version, err := r.load(ctx, key)
		delete(r.unreadable, key)
		if errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewerFormat) {
			r.unreadable[key] = err.Error()
		} else if err != nil {
			delete(r.versions, key)
			return fleet.Specs{}, err
		}
		if r.versions[key] = version; version == Absent {
			delete(r.versions, key)
		}
	}
	isRequest := func(key string) bool { return strings.HasPrefix(key, r.cluster.folder("spec")+requestsFolder) }
	specs := fleet.Specs{
		Cluster:    r.specs.Cluster,
		NodeTypes:  maps.Clone(r.specs.NodeTypes),
		Groups:     maps.Clone(r.specs.Groups),
		Requests:   maps.Clone(r.specs.Requests),
		Jobs:       maps.Clone(r.specs.Jobs),
		Services:   maps.Clone(r.specs.Services),
		Drains:     maps.Clone(r.specs.Drains),
		Unreadable: slices.Sorted(maps.Values(r.unreadable)),

		LacksRequests: slices.ContainsFunc(slices.Collect(maps.Keys(r.unreadable)), isRequest),
	}
	// A document that was written between the listing and its read must be read again.
	if maps.Equal(r.versions, listed) {
		r.last, r.lastEntries = specs, entries
	}
	return specs, nil
}

func (r *SpecReader) load(ctx context.Context, key string) (Version, error) {
	name := strings.TrimSuffix(path.Base(key), extension)
	switch key {
	case r.cluster.Spec().key:
		spec, version, err := r.cluster.Spec().ReadOrZero(ctx)
		if r.specs.Cluster = nil; spec.ClusterID == r.clusterID {
			r.specs.Cluster = &spec
		}
		return version, err
	case r.cluster.NodeType(name).key:
		return loadInto(ctx, r.specs.NodeTypes, r.cluster.NodeType(name), r.clusterID, name)
	case r.cluster.Group(name).key:
		return loadInto(ctx, r.specs.Groups, r.cluster.Group(name), r.clusterID, name)
	case r.cluster.Request(name).key:
		return loadInto(ctx, r.specs.Requests, r.cluster.Request(name), r.clusterID, name)
	case r.cluster.Job(name).key:
		return loadInto(ctx, r.specs.Jobs, r.cluster.Job(name), r.clusterID, name)
	case r.cluster.Service(name).key:
		return loadInto(ctx, r.specs.Services, r.cluster.Service(name), r.clusterID, name)
	case r.cluster.Drain(name).key:
		return loadInto(ctx, r.specs.Drains, r.cluster.Drain(name), r.clusterID, name)
	default:
		return Absent, nil
	}
}

// Spec is a pointer to any of the spec types.
type Spec[T any] interface {
	*T
	Identify() *fleet.Identity
}

func loadInto[T any, P Spec[T]](ctx context.Context, specs map[string]T, document Document[T], clusterID, name string) (Version, error) {
	spec, version, err := document.ReadOrZero(ctx)
	delete(specs, name)
	if identity := P(&spec).Identify(); identity.ClusterID == clusterID && identity.Name == name {
		specs[name] = spec
	}
	return version, err
}
