//go:build acceptance

package acceptance

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm/vmtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/formattest"
)

var recording = flag.String("record", "", "keep what the tests write as new fixtures of this name; see testdata/format1/README.md")

var seedInUserData = regexp.MustCompile(`seed\.json <<<'(.*)'`)

// keep writes one file of a recording, without the place of this machine's tools. It replaces none.
func keep(part, name string, content []byte) error {
	file := filepath.Join(formattest.Root(), *recording+"-"+part, name)
	if _, err := os.Stat(file); err == nil {
		return fmt.Errorf("%s exists; record under another name", file)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	tools := filepath.Dir(filepath.Dir(rayPath))
	return os.WriteFile(file, bytes.ReplaceAll(content, []byte(tools), []byte("/opt/ray")), 0o644)
}

// record keeps the configuration, the state, the documents and a cloud's head, if the run is a recording.
func (w workspace) record(cloud string, docs store.Store, head *vmtest.Instance) {
	if *recording == "" {
		return
	}
	w.run(succeeds, "fmt")
	for from, to := range map[string]string{"main.tf": "", "src/hello.sh": "", "terraform.tfstate": "state.json"} {
		content, err := os.ReadFile(filepath.Join(w.path, from))
		w.must(err)
		w.must(keep(cloud, cmp.Or(to, from), content))
	}
	keys := w.files()
	if head != nil {
		keys = []string{"store.json"}
		for _, folder := range []string{"spec/", "heads/", "secrets/", "templates/"} {
			entries, err := docs.List(w.Context(), folder)
			w.must(err)
			for _, entry := range entries {
				keys = append(keys, entry.Key)
			}
		}
		tags, err := json.MarshalIndent(head.Tags, "", "  ")
		w.must(err)
		w.must(keep(cloud, cloud+"-tags.json", tags))
		seed, err := base64.StdEncoding.DecodeString(seedInUserData.FindStringSubmatch(head.UserData)[1])
		w.must(err)
		w.must(keep(cloud, "seed.json", seed))
	}
	for _, key := range keys {
		if path.Ext(key) == ".json" {
			content, _, err := docs.Get(w.Context(), key)
			w.must(err)
			w.must(keep(cloud, "store/"+key, content))
		}
	}
}

// sampled is the fields, by top folder, that the samples of this run show.
var sampled struct {
	sync.Mutex
	fields map[string]bool
	count  int
}

// fieldName tells a document's own fields from keys such as indexes, IDs and labels.
var fieldName = regexp.MustCompile(`^[a-z_]+$`)

// sampleDocuments watches the local store until the test ends, and keeps each passing document that shows a field for the first time.
func (s *fixture) sampleDocuments() {
	var watching sync.WaitGroup
	s.Cleanup(watching.Wait)
	watching.Go(func() {
		for ; s.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			for _, key := range s.files() {
				if path.Ext(key) == ".json" && key != "store.json" {
					s.sample(key)
				}
			}
		}
	})
}

func (s *fixture) sample(key string) {
	var document any
	content, err := os.ReadFile(filepath.Join(s.store, key))
	if err != nil || json.Unmarshal(content, &document) != nil {
		return
	}
	sampled.Lock()
	defer sampled.Unlock()
	steps := strings.SplitN(key, "/", 3)
	kind := steps[0]
	if kind == "status" || strings.HasPrefix(steps[2], "python/") {
		kind += steps[2]
	}
	fields := map[string]bool{}
	for leaf := range formattest.Leaves(s, document) {
		names := slices.DeleteFunc(strings.Split(leaf, "."), func(name string) bool { return !fieldName.MatchString(name) })
		// The last name is enough, and leaves out most keys of maps, such as groups and jobs.
		if len(names) > 0 && !sampled.fields[kind+" "+names[len(names)-1]] {
			fields[kind+" "+names[len(names)-1]] = true
		}
	}
	if len(fields) == 0 {
		return
	}
	sampled.fields, sampled.count = fleet.Merge(sampled.fields, fields), sampled.count+1
	if err := keep("samples", fmt.Sprintf("store/%s/%02d/%s", steps[0], sampled.count, steps[2]), content); err != nil {
		s.Error(err)
	}
}
