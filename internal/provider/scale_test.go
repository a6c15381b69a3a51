package provider

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"golang.org/x/sync/errgroup"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// parallelism is Terraform's default.
const parallelism = 10

// connectedProvider is the provider on a backend of the test's choosing.
type connectedProvider struct {
	*rayfleet
	backend lifecycle.Backend
}

// Configure obeys a provider block that names a local store, but replaces the local cloud.
func (p connectedProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	if !rawAttribute(req.Config.Raw, "local").IsNull() {
		p.rayfleet.Configure(ctx, req, resp)
		if conn, ok := resp.ResourceData.(*connection); ok {
			conn.Cloud = p.backend.Cloud
		}
		return
	}
	conn := newConnection(p.backend, nil)
	conn.Version = p.version
	resp.ResourceData, resp.DataSourceData = conn, conn
}

// terraform makes the calls that Terraform makes in one run.
type terraform struct {
	*testing.T
	server  tfprotov6.ProviderServer
	schemas *tfprotov6.GetProviderSchemaResponse
}

func startRun(t *testing.T, backend lifecycle.Backend) terraform {
	tf := terraform{T: t, server: providerserver.NewProtocol6(connectedProvider{&rayfleet{version: "test"}, backend})()}
	var err error
	tf.schemas, err = tf.server.GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	tf.must(err)
	configured, err := tf.server.ConfigureProvider(t.Context(), &tfprotov6.ConfigureProviderRequest{Config: &tfprotov6.DynamicValue{JSON: []byte("{}")}})
	tf.must(err, configured.Diagnostics...)
	return tf
}

func (tf terraform) must(err error, diagnostics ...*tfprotov6.Diagnostic) {
	tf.Helper()
	if err != nil {
		tf.Error(err)
	}
	for _, diagnostic := range diagnostics {
		tf.Error(diagnostic.Summary, diagnostic.Detail)
	}
}

var null = &tfprotov6.DynamicValue{JSON: []byte("null")}

func (tf terraform) create(typeName, format string, args ...any) *tfprotov6.DynamicValue {
	config := &tfprotov6.DynamicValue{JSON: fmt.Appendf(nil, format, args...)}
	planned, err := tf.server.PlanResourceChange(tf.Context(),
		&tfprotov6.PlanResourceChangeRequest{TypeName: typeName, PriorState: null, ProposedNewState: config, Config: config})
	tf.must(err, planned.Diagnostics...)
	applied, err := tf.server.ApplyResourceChange(tf.Context(),
		&tfprotov6.ApplyResourceChangeRequest{TypeName: typeName, PriorState: null, PlannedState: planned.PlannedState, Config: config})
	tf.must(err, applied.Diagnostics...)
	return applied.NewState
}

func (tf terraform) refreshAndDelete(typeName string, state *tfprotov6.DynamicValue) {
	read, err := tf.server.ReadResource(tf.Context(), &tfprotov6.ReadResourceRequest{TypeName: typeName, CurrentState: state})
	tf.must(err, read.Diagnostics...)
	deleted, err := tf.server.ApplyResourceChange(tf.Context(),
		&tfprotov6.ApplyResourceChangeRequest{TypeName: typeName, PriorState: read.NewState, PlannedState: null, Config: null})
	tf.must(err, deleted.Diagnostics...)
}

func (tf terraform) idOf(typeName string, state *tfprotov6.DynamicValue) (id string) {
	object, err := state.Unmarshal(tf.schemas.ResourceSchemas[typeName].ValueType())
	tf.must(err)
	tf.must(rawAttribute(object, "id").As(&id))
	return id
}

func inParallel(count int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait()
}

// countingStore counts each call, and each entry of a listing as one more, since a directory reads them and a bucket pages them.
type countingStore struct {
	store.Store
	cost atomic.Int64
	// writing keeps a writer from waiting for the directory's own lock, whose timer would wait for ever on a stopped clock.
	writing *sync.Mutex
}

func (s *countingStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	s.cost.Add(1)
	return s.Store.Get(ctx, key)
}

func (s *countingStore) Put(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	s.cost.Add(1)
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.Store.Put(ctx, key, data, expected)
}

func (s *countingStore) Delete(ctx context.Context, key string) error {
	s.cost.Add(1)
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.Store.Delete(ctx, key)
}

func (s *countingStore) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	entries, err := s.Store.List(ctx, prefix)
	s.cost.Add(int64(1 + len(entries)))
	return entries, err
}

// fakeAutoscaler gives each group one ready node, and takes it from a group that is deleted, every few seconds.
func fakeAutoscaler(ctx context.Context, tf terraform, cluster lifecycle.Cluster) {
	reader := store.NewSpecReader(cluster.Docs.Store, cluster.Owner.Cluster)
	for pause(ctx, 3*time.Second) == nil {
		specs, err := reader.Read(ctx)
		tf.must(err)
		report := fleet.Report{ClusterID: cluster.Owner.Cluster.ID, Epoch: 1, At: time.Now()}
		for name, group := range specs.Groups {
			ids, err := cluster.Cloud.Launch(ctx, cloud.RequestFor(cluster.Owner, fleet.Lease{Epoch: 1}, fleet.Launch{Token: name, Group: name, Count: 1}))
			if tf.must(err); group.Deleting {
				tf.must(cluster.Cloud.Terminate(ctx, ids))
			}
			report.Groups = append(report.Groups, fleet.GroupReport{Name: name, UID: group.UID, Generation: group.Generation})
			report.Nodes = append(report.Nodes, fleet.NodeReport{ID: ids[0], Group: name, State: fleet.NodeReady})
		}
		_, err = cluster.Docs.Report().Write(ctx, report, store.Overwrite)
		tf.must(err)
	}
}

// costPerGroup applies groups, each with a node type and a minimum that is checked and awaited, and then refreshes and destroys them.
func costPerGroup(t *testing.T, groups int) (apply, destroy float64) {
	const nodeType, group = "rayfleet_node_type", "rayfleet_worker_group"
	synctest.Test(t, func(t *testing.T) {
		counted := &countingStore{Store: dir.New(t.TempDir()), writing: &sync.Mutex{}}
		backend := lifecycle.Backend{Store: &countingStore{Store: counted.Store, writing: counted.writing}, Cloud: &cloudtest.Fake{Remote: true}}
		tf := startRun(t, lifecycle.Backend{Store: counted, Cloud: backend.Cloud})
		id := tf.idOf(clusterType, tf.create(clusterType, `{"name": "big", "max_workers": %d, "wait_for_ready": false}`, groups))
		cluster, _, err := backend.Find(t.Context(), "big")
		tf.must(err)
		go fakeAutoscaler(t.Context(), tf, cluster)

		counted.cost.Store(0)
		states := make([][2]*tfprotov6.DynamicValue, groups)
		inParallel(groups, func(i int) {
			states[i][0] = tf.create(nodeType, `{"cluster": %q, "name": "n%d"}`, id, i)
			states[i][1] = tf.create(group, `{"cluster": %q, "name": "n%d", "node_type": "n%[2]d", "min_replicas": 1}`, id, i)
		})
		apply = float64(counted.cost.Swap(0)) / float64(groups)
		inParallel(groups, func(i int) {
			tf.refreshAndDelete(group, states[i][1])
			tf.refreshAndDelete(nodeType, states[i][0])
		})
		destroy = float64(counted.cost.Load()) / float64(groups)
	})
	t.Logf("each of %d groups costs %.1f to apply, and %.1f to refresh and destroy", groups, apply, destroy)
	return apply, destroy
}

func TestStoreCallsPerGroupDoNotGrowWithTheGroups(t *testing.T) {
	applyFew, destroyFew := costPerGroup(t, 20)
	applyMany, destroyMany := costPerGroup(t, 200)
	if applyMany > 1.25*applyFew || destroyMany > 1.25*destroyFew || max(applyMany, destroyMany) > 40 {
		t.Error("the cost of a group grows with their number")
	}
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
