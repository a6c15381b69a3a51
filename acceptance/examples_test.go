//go:build acceptance

package acceptance

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var hclBlock = regexp.MustCompile("(?ms)^[ \t]*```(?:hcl|terraform|tf)[ \t]*\n(.*?)^[ \t]*```")

// validate returns what init or validate says against a directory, if anything.
func (w workspace) validate() error {
	// make tools puts the real aws and google providers beside Ray.
	providers := filepath.Join(filepath.Dir(filepath.Dir(rayPath)), "plugins")
	for _, args := range [][]string{{"init", "-backend=false", "-plugin-dir", pluginsPath, "-plugin-dir", providers}, {"validate"}} {
		if output, err := w.command(args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", args[0], err, output)
		}
	}
	return nil
}

func TestTheExamplesAreValid(t *testing.T) {
	t.Parallel()
	s, examples := newFixture(t), os.DirFS("../examples")
	var roots []string
	var reference strings.Builder
	s.must(fs.WalkDir(examples, ".", func(path string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(path, "/")
		switch {
		case err != nil:
			return err
		// A module is validated with the root that calls it.
		case entry.Name() == "modules" || entry.Name() == ".terraform":
			return fs.SkipDir
		case filepath.Ext(path) != ".tf":
		// The examples of the reference pages make one configuration between them.
		case slices.Contains([]string{"provider", "resources", "data-sources"}, top):
			text, err := fs.ReadFile(examples, path)
			reference.Write(text)
			return err
		case !slices.Contains(roots, filepath.Dir(path)):
			roots = append(roots, filepath.Dir(path))
		}
		return nil
	}))
	if len(roots) == 0 || reference.Len() == 0 {
		t.Fatal("no examples were found")
	}
	s.newWorkspace(reference.String()).run(succeeds, "validate")
	for _, root := range roots {
		t.Run(root, func(t *testing.T) {
			// An example may use the modules of another.
			copied := t.TempDir()
			w := workspace{newFixture(t), filepath.Join(copied, root)}
			w.must(os.CopyFS(copied, examples))
			w.must(w.validate())
		})
	}
}

func TestTheManualsHCLIsValid(t *testing.T) {
	t.Parallel()
	s, blocks := newFixture(t), 0
	guides, err := filepath.Glob("../docs/guides/*.md")
	s.must(err)
	for _, page := range append(guides, "../README.md") {
		text, err := os.ReadFile(page)
		s.must(err)
		for _, at := range hclBlock.FindAllSubmatchIndex(text, -1) {
			blocks++
			if err := s.validateExcerpt(string(text[at[2]:at[3]])); err != nil {
				t.Errorf("%s:%d: %v", page, strings.Count(string(text[:at[2]]), "\n")+1, err)
			}
		}
	}
	if blocks == 0 {
		t.Error("no HCL was found")
	}
}

func TestAnExcerptsContextHidesNoMistake(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	for excerpt, want := range map[string]string{
		"idle_timeout = var.idle\nnode_type = rayfleet_node_type.gpu.name\nmin_replicas = local.least": "",
		`output "a" { value = [data.rayfleet_cluster_status.a.phase, aws_subnet.a.id] }`:               "",
		`output "a" { value = rayfleet_cluster.main.address }`:                                         `"address"`,
		`provider "rayfleet" { azure = {} }`:                                                           `"azure"`,
	} {
		if err := s.validateExcerpt(excerpt); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", excerpt, err, want)
		}
	}
}
