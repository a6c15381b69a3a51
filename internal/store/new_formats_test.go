package store_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

const (
	specKey   = "spec/demo/cluster.json"
	groupKey  = "spec/demo/groups/a.json"
	headKey   = "heads/demo/head.json"
	ledgerKey = "status/demo/ledger.json"
)

// releasedCluster is a cluster that a release of format 1 created. Its head has epoch 1.
type releasedCluster struct {
	*testing.T
	docs store.Cluster
}

func newReleasedCluster(t *testing.T) releasedCluster {
	store.ActAsRelease(t, 1)
	c := releasedCluster{t, store.Cluster{Store: dir.New(t.TempDir()), Name: ref.Name}}
	put(c, c.docs.Head(), fleet.HeadRecord{ClusterID: ref.ID, Epoch: 1, Launch: fleet.Launch{Token: "t", Unlisted: []string{"vm"}}})
	c.writeAll(1)
	return c
}

func put[T any](c releasedCluster, document store.Document[T], value T) {
	c.Helper()
	version, err := document.Write(c.Context(), value, store.Overwrite)
	must(c.T, version, err)
}

// writeAll writes the cluster's spec, a group and the ledger, each marked with the number.
func (c releasedCluster) writeAll(number int) {
	c.Helper()
	put(c, c.docs.Spec(), fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: ref.ID, Name: ref.Name}, Upgrade: &fleet.Upgrade{Epoch: number}})
	put(c, c.docs.Ledger(), fleet.Ledger{ClusterID: ref.ID, Revision: int64(number)})
	writeGroup(c.T, c.docs, ref.ID, "a", number)
}

func (c releasedCluster) requireAll(number int) {
	c.Helper()
	specs, err := store.NewSpecReader(c.docs.Store, ref).Read(c.Context())
	must(c.T, "", err)
	ledger, _, err := c.docs.Ledger().Read(c.Context())
	must(c.T, "", err)
	if specs.Cluster == nil || specs.Cluster.Upgrade.Epoch != number || specs.Groups["a"].Replicas != number ||
		ledger.ClusterID != ref.ID || ledger.Revision != int64(number) {
		c.Fatalf("want the documents marked %d, got %+v and %+v", number, specs, ledger)
	}
}

func (c releasedCluster) requireFormats(key string, want ...int) {
	c.Helper()
	data, _, err := c.docs.Store.Get(c.Context(), key)
	must(c.T, "", err)
	var stored struct {
		Format int
		Newer  []struct{ Format int }
	}
	must(c.T, "", json.Unmarshal(data, &stored))
	got := []int{stored.Format}
	for _, newer := range stored.Newer {
		got = append(got, newer.Format)
	}
	if !slices.Equal(got, want) {
		c.Fatalf("%s has the formats %v, want %v", key, got, want)
	}
}

func TestFormat1IsWrittenAsReleasedWithNoExtraRead(t *testing.T) {
	counted := &countingStore{Store: dir.New(t.TempDir())}
	c := releasedCluster{t, store.Cluster{Store: counted, Name: ref.Name}}
	put(c, c.docs.Ledger(), fleet.Ledger{ClusterID: "c"})
	must(t, "", c.docs.RaiseFormat(t.Context(), 0))
	data, _, err := counted.Store.Get(t.Context(), ledgerKey)
	must(t, "", err)
	const want = `{"format":1,"data":{"cluster_id":"c","revision":0,"lease":{"epoch":0,"holder":"","head_address":""}}}` + "\n"
	if string(data) != want || counted.gets != 0 {
		t.Fatalf("after %d reads the ledger is %s", counted.gets, data)
	}
}

func TestReleasesReadEachOthersWritesUntilTheFormatIsRaised(t *testing.T) {
	c := newReleasedCluster(t)
	for i, release := range []int{2, 1, 3, 2, 3, 1, 2} {
		store.ActAsRelease(t, release)
		c.requireAll(i + 1)
		c.writeAll(i + 2)
	}
	c.requireFormats(ledgerKey, 1, 2)
}

func TestTheNewestKnownCopyIsRead(t *testing.T) {
	c := newReleasedCluster(t)
	const stored = `{"format": 1, "data": {"revision": 1}, "newer": [{"format": 2, "data": {"revision": 2}}, {"format": 4, "data": []}]}`
	version, err := c.docs.Store.Put(t.Context(), ledgerKey, []byte(stored), store.Overwrite)
	must(t, version, err)
	for release, want := range map[int]int64{1: 1, 2: 2, 3: 2} {
		store.ActAsRelease(t, release)
		if ledger, _, err := c.docs.Ledger().Read(t.Context()); ledger.Revision != want {
			t.Errorf("a release of format %d read revision %d (%v), want %d", release, ledger.Revision, err, want)
		}
	}
}

func TestARaisedFormatRefusesOlderReleasesButNotTheirNodeAgents(t *testing.T) {
	c := newReleasedCluster(t)
	store.ActAsRelease(t, 2)
	must(t, "", c.docs.RaiseFormat(t.Context(), 1))
	c.requireAll(1)
	c.writeAll(2)
	c.requireAll(2)
	c.requireFormats(groupKey, 2)
	c.requireFormats(ledgerKey, 2)
	c.requireFormats(specKey, 1, 2)
	put(c, c.docs.Report(), fleet.Report{})
	put(c, c.docs.Token(), "token")
	put(c, c.docs.Template("hash"), fleet.Template{})
	put(c, c.docs.Python(), fleet.Python{})
	put(c, c.docs.Log("vm"), fleet.NodeLog{})
	put(c, c.docs.UpgradeResult(), fleet.UpgradeResult{})
	for _, key := range []string{
		"status/demo/report", "secrets/demo/token", "templates/demo/hash", "templates/demo/python/environment", "logs/demo/vm", "status/demo/upgrade",
	} {
		c.requireFormats(key+".json", 1)
	}

	store.ActAsRelease(t, 1)
	if _, _, err := c.docs.Head().Read(t.Context()); !errors.Is(err, store.ErrNewerFormat) || !strings.Contains(err.Error(), "upgrade the provider") {
		t.Errorf("an older release read the head record with %v", err)
	}
	if spec, _, err := c.docs.Spec().Read(t.Context()); err != nil || spec.Ref() != ref || spec.Upgrade.Epoch != 2 {
		t.Errorf("an older node agent read the spec as %+v (%v)", spec, err)
	}
}

func TestALaterUpgradeKeepsTheRaisedFormatForItsRollback(t *testing.T) {
	c := newReleasedCluster(t)
	store.ActAsRelease(t, 2)
	must(t, "", c.docs.RaiseFormat(t.Context(), 1))
	store.ActAsRelease(t, 3)
	c.writeAll(2)
	put(c, c.docs.Head(), fleet.HeadRecord{Epoch: 2})
	c.requireFormats(headKey, 2, 3)
	c.requireFormats(ledgerKey, 2, 3)
	must(t, "", c.docs.RaiseFormat(t.Context(), 2))

	store.ActAsRelease(t, 2)
	c.requireAll(2)
	if _, err := c.docs.Ledger().Write(t.Context(), fleet.Ledger{}, store.Overwrite); !errors.Is(err, store.ErrNewerFormat) {
		t.Errorf("an older release wrote to a cluster of format 3 with %v", err)
	}
}

func TestTheFormatIsNotRaisedUnderAnotherHead(t *testing.T) {
	for name, record := range map[string]fleet.HeadRecord{
		"launched":       {Epoch: 2, Launch: fleet.Launch{Token: "t", Unlisted: []string{"vm"}}},
		"being launched": {Epoch: 1, Launch: fleet.Launch{Token: "t"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newReleasedCluster(t)
			put(c, c.docs.Head(), record)
			store.ActAsRelease(t, 2)
			must(t, "", c.docs.RaiseFormat(t.Context(), 1))
			c.requireFormats(headKey, 1)
		})
	}
}

func TestWithoutAUsableHeadRecordEveryFormatIsWritten(t *testing.T) {
	c := newReleasedCluster(t)
	store.ActAsRelease(t, 2)
	must(t, "", c.docs.RaiseFormat(t.Context(), 1))
	version, err := c.docs.Store.Put(t.Context(), headKey, []byte("{"), store.Overwrite)
	must(t, version, err)
	c.writeAll(2)
	c.requireFormats(ledgerKey, 1, 2)
	must(t, "", c.docs.Head().Delete(t.Context()))
	c.writeAll(3)
	c.requireFormats(ledgerKey, 1, 2)
}
