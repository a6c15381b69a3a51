package store_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/formattest"
)

// reader reads a document through the Cluster method for its kind. The name is the part of the key that the last * matches.
type reader func(t *testing.T, docs store.Cluster, name string) any

func named[T any](document func(store.Cluster, string) store.Document[T]) reader {
	return func(t *testing.T, docs store.Cluster, name string) any {
		value, version, err := document(docs, name).Read(t.Context())
		must(t, version, err)
		return value
	}
}

func single[T any](document func(store.Cluster) store.Document[T]) reader {
	return named(func(docs store.Cluster, _ string) store.Document[T] { return document(docs) })
}

func withBackup[T any](documents func(store.Cluster) store.WithBackup[T]) reader {
	return named(func(docs store.Cluster, name string) store.Document[T] {
		if strings.HasSuffix(name, "-spare") {
			return documents(docs).Backup
		}
		return documents(docs).Main
	})
}

// readers has a line for each kind of document. Every kind must have a fixture, and every fixture a kind.
var readers = map[string]reader{
	"spec/*/cluster.json":                 single(store.Cluster.Spec),
	"spec/*/node-types/*.json":            named(store.Cluster.NodeType),
	"spec/*/groups/*.json":                named(store.Cluster.Group),
	"spec/*/capacity-requests/*.json":     named(store.Cluster.Request),
	"spec/*/jobs/*.json":                  named(store.Cluster.Job),
	"heads/*/head.json":                   single(store.Cluster.Head),
	"secrets/*/token.json":                single(store.Cluster.Token),
	"templates/*/*.json":                  named(store.Cluster.Template),
	"templates/*/python/environment.json": single(store.Cluster.Python),
	"logs/*/*.json":                       named(store.Cluster.Log),
	"jobs/*/*/log.json":                   named(store.Cluster.JobLog),
	"status/*/ledger.json":                single(store.Cluster.Ledger),
	"status/*/report.json":                single(store.Cluster.Report),
	"status/*/scenario.json":              single(store.Cluster.Scenario),
	"status/*/claim.json":                 single(store.Cluster.LeaseBackup),
	"status/*/events*.json":               withBackup(store.Cluster.Events),
	"status/*/history*.json":              withBackup(store.Cluster.History),
	"status/*/upgrade.json":               single(store.Cluster.UpgradeResult),
}

func TestRecordedDocumentsAreReadWhole(t *testing.T) {
	for pattern := range readers {
		formattest.Find(t, "store/"+pattern)
	}
	for _, root := range formattest.Find(t, "store") {
		err := fs.WalkDir(os.DirFS(root), ".", func(key string, entry fs.DirEntry, err error) error {
			// The local cloud's own tests read its VMs.
			if err == nil && !entry.IsDir() && !strings.HasPrefix(key, "vms/") {
				file := filepath.Join(root, key)
				formattest.RequireWhole(t, file, formattest.Load[struct{ Data json.RawMessage }](t, file).Data, readRecorded(t, dir.New(root), key))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestRecordedScenariosParse(t *testing.T) {
	for _, file := range formattest.Find(t, "store/status/*/scenario.json") {
		if _, err := scenario.Parse(bytes.NewReader(formattest.Load[struct{ Data json.RawMessage }](t, file).Data)); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func readRecorded(t *testing.T, recorded store.Store, key string) any {
	if key == "store.json" {
		id, err := store.ID(t.Context(), recorded)
		must(t, "", err)
		return map[string]string{"id": id}
	}
	steps := strings.Split(strings.TrimSuffix(key, ".json"), "/")
	for pattern, read := range readers {
		if matches, _ := path.Match(pattern, key); matches {
			name := steps[strings.Count(pattern[:strings.LastIndex(pattern, "*")], "/")]
			return read(t, store.Cluster{Store: recorded, Name: steps[1]}, name)
		}
	}
	t.Fatalf("%s has no line in readers", key)
	return nil
}

// If a hash changed, an upgrade would replace every node.
func TestRecordedLaunchHashesAreUnchanged(t *testing.T) {
	for _, file := range formattest.Find(t, "store/templates/*/*.json") {
		if hash := formattest.Load[struct{ Data fleet.Template }](t, file).Data.Hash(); hash+".json" != filepath.Base(file) {
			t.Errorf("%s now hashes to %s", file, hash)
		}
	}
	for _, state := range formattest.Find(t, "state.json") {
		recorded := dir.New(filepath.Join(filepath.Dir(state), "store"))
		names, err := store.ClusterNames(t.Context(), recorded)
		must(t, "", err)
		docs := store.Cluster{Store: recorded, Name: names[0]}
		cluster, version, err := docs.Spec().Read(t.Context())
		must(t, version, err)
		specs, err := store.NewSpecReader(recorded, cluster.Ref()).Read(t.Context())
		must(t, "", err)
		head, err := cluster.HeadTemplate()
		must(t, "", err)
		derived := []string{head.Hash()}
		for name, group := range specs.Groups {
			template, err := specs.NodeTypes[group.NodeType].Template(cluster)
			must(t, "", err)
			derived = append(derived, template.InGroup(name).Hash())
		}
		launched, err := recorded.List(t.Context(), "templates/")
		must(t, "", err)
		for _, entry := range launched {
			if !slices.Contains(derived, strings.TrimSuffix(path.Base(entry.Key), ".json")) {
				t.Errorf("the specs in %s made %s, and now make %v", recorded.Location(), entry.Key, derived)
			}
		}
	}
}
